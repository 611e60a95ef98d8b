"""Runs a sub-command, and turns a fault into one line."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from arena import __version__
from arena.backends.selection import describe
from arena.cli.apply import apply_table
from arena.cli.arguments import parse
from arena.cli.combinations import check_combinations
from arena.cli.console import Console
from arena.cli.register import register_files
from arena.errors import ArenaError

_BAD_INPUT = 2


def run(argv: Sequence[str] | None, check_signals: Callable[[], None]) -> int:
    """The exit status. `check_signals` raises if a signal came, which a library may have called a fault."""
    with Console(check_signals) as console:
        try:
            _run(argv, console)
        except BrokenPipeError:
            _discard_unwritten()
        except (ArenaError, ImportError, MemoryError, OSError, ValueError) as error:
            check_signals()
            console.say(f"error: {_cause(error)}")
            _discard_unwritten()
            return _BAD_INPUT
    return 0


def _run(argv: Sequence[str] | None, console: Console) -> None:
    if job := parse(argv):
        check_combinations(job)
        (apply_table if job.table else register_files)(job, console)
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
