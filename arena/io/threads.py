"""Work on another thread that neither Ctrl-C nor `fork` can leave half done.

`threading.Thread.start` and futures wait on locks written in Python, which an interrupt can leave held. Here
a thread starts in one call, and every wait is in C.
"""

import _thread
import atexit
import functools
import os
import queue
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

_attempts: "set[weakref.ref[Attempt[Any]]]" = set()


class Attempt(Generic[Result]):
    """Starts `work` on a thread. Whoever finds no result does the work, and so meets any fault in it."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work: Callable[[], Result] | None = work
        self._result: Result | None = None
        self._running, self._process = _thread.allocate_lock(), os.getpid()
        _settle_first_on_fork(len(sys.modules))
        _attempts.add(weakref.ref(self, _attempts.discard))
        with suppress(RuntimeError):  # No more threads, or the process is exiting.
            _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        with self._running, suppress(Exception):
            work, self._work = self._work, None
            self._result = work() if work else None

    def settle(self) -> Result | None:
        """Wait for the work if it has begun, and call it off if not."""
        self._work = None
        if self._process != os.getpid():
            return None
        with self._running:
            return self._result


def _settle_all() -> None:
    """A thread that is cut off inside a format's library would leave that library's locks held."""
    for reference in _attempts.copy():
        if attempt := reference():
            attempt.settle()


@functools.lru_cache(maxsize=1)
def _settle_first_on_fork(modules: int) -> None:
    """Again after any import: the latest hook runs first, and h5py's takes a lock that a read may need."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_settle_all)


def shielded(work: Callable[[], Result]) -> Result:
    """`work()`, on a thread that no interrupt reaches. The wait for it can be interrupted."""
    outcome: queue.SimpleQueue[list[Result] | BaseException] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcome.put([work()])
        except BaseException as error:
            outcome.put(error)

    _thread.start_new_thread(run, ())
    if isinstance(ended := outcome.get(), BaseException):
        raise ended
    return ended[0]


atexit.register(_settle_all)
