"""A quiet exit while daemon threads are at work.

The interpreter ends a daemon thread wherever it next asks for the lock. Inside C++, or with a PyCUDA context
pushed, that aborts the process. So such threads are parked first, after all exit handlers.
"""

from __future__ import annotations

import atexit
import ctypes
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE_S = 2.0

exiting = False
# One entry for each open `activate()`: its thread. The user's code there never passes a checkpoint.
activations: dict[object, int] = {}

LIBRARY_FOLDER = str(Path(__file__).parents[1] / "_")[:-1]
_idle_code: set[CodeType] = set()
_exiting_thread = 0


def idle(function: F) -> F:
    """Mark a function whose own frame only waits."""
    _idle_code.add(function.__code__)
    return function


def checkpoint() -> None:
    """Stop a daemon thread for good if the process is exiting."""
    if exiting and threading.get_ident() != _exiting_thread:
        _sleep_forever()


@idle
def _sleep_forever() -> None:
    while True:
        time.sleep(3600)


def _at_work(thread: int, frame: FrameType | None) -> bool:
    if thread == _exiting_thread or frame is None or frame.f_code in _idle_code:
        return False
    while frame is not None and not frame.f_code.co_filename.startswith(LIBRARY_FOLDER):
        frame = frame.f_back
    return frame is not None or thread in activations.copy().values()


class _ExitHook:
    """Waits until daemon threads are idle or outside the library.

    That must follow every exit handler, so it is a finalizer: `atexit` drops its arguments last.
    """

    def __del__(self) -> None:
        global exiting, _exiting_thread
        if sys._getframe().f_back is not None:
            return  # not the exit: multiprocessing clears the handlers in a new child
        _exiting_thread, exiting = threading.get_ident(), True
        for thread in set(activations.copy().values()) - {_exiting_thread}:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
        deadline = time.monotonic() + PATIENCE_S
        while (
            any(map(_at_work, *zip(*sys._current_frames().items(), strict=True)))
            and time.monotonic() < deadline
        ):
            time.sleep(0.002)


atexit.register(id, _ExitHook())
