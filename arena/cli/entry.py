"""The command's start. It imports nothing slow until it can catch Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_SIGNALLED = 128


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's arguments, and return the exit status."""
    received: list[int] = []

    def check_signals() -> None:
        if received:
            raise KeyboardInterrupt

    try:
        with _unwinding_on_signals(received):
            from arena.cli.commands import run

            check_signals()
            return run(argv, check_signals)
    except (KeyboardInterrupt, Exception) as error:
        # An interrupt inside an import can come out as another error, or not at all.
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
    if sys.stderr is not None:
        with suppress(OSError):
            print("arena: interrupted", file=sys.stderr, flush=True)
    return _SIGNALLED + (received[0] if received else signal.SIGINT)


@contextmanager
def _unwinding_on_signals(received: list[int]) -> Iterator[None]:
    """Treat a batch system's SIGTERM and a lost terminal like Ctrl-C, so that partial files are removed."""

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def report(unraisable: "sys.UnraisableHookArgs") -> None:
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            earlier_hook(unraisable)

    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup, SIGHUP is ignored and must stay so.
    usual = (signal.SIG_DFL, signal.default_int_handler)
    taken = {number: handler for number in numbers if (handler := signal.getsignal(number)) in usual}
    earlier_hook, sys.unraisablehook = sys.unraisablehook, report
    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        sys.unraisablehook = earlier_hook
        for number, handler in taken.items():
            signal.signal(number, handler)
