"""Runs a sub-command, and turns the way it ends into an exit status."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from arena import __version__
from arena.backends.selection import describe
from arena.cli.arguments import parse
from arena.cli.console import Console
from arena.cli.register import register_files
from arena.errors import ArenaError

_BAD_INPUT = 2
_SIGNALLED = 128


class _Stopped(KeyboardInterrupt):
    """A signal asked the process to end. Its number is the argument."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's arguments, and return the exit status."""
    with Console() as console:
        try:
            with _unwinding_on_signals():
                _run(argv, console)
        except BrokenPipeError:
            _discard_unwritten()
        except KeyboardInterrupt as stop:
            console.say("interrupted")
            return _SIGNALLED + int(stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
        except (ArenaError, ImportError, MemoryError, OSError, ValueError) as error:
            console.say(f"error: {_cause(error)}")
            _discard_unwritten()
            return _BAD_INPUT
    return 0


def _run(argv: Sequence[str] | None, console: Console) -> None:
    if job := parse(argv):
        register_files(job, console)
        return
    facts = describe() | {"pycuda-arena": __version__}  # A checkout that is not installed has no metadata.
    width = max(map(len, facts)) + 1
    print("\n".join(f"{name + ':':<{width}} {value}" for name, value in facts.items()), flush=True)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"cannot read {os.fsdecode(error.filename)}: {error.strerror}"
    if isinstance(error, MemoryError) and not isinstance(error, ArenaError):
        return f"this machine ran out of memory: {str(error) or 'an allocation failed'}"
    return str(error)


def _discard_unwritten() -> None:
    """Python would try again at exit to write what standard output refused, and complain."""
    if sys.stdout is None:
        return
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Treat a batch system's SIGTERM and a lost terminal like Ctrl-C, so that partial files are removed."""

    def stop(number: int, frame: object) -> None:
        raise _Stopped(number)

    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup, SIGHUP is ignored and must stay so.
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
