"""Reading a stack in chunks, one ahead of the work."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from arena.backends.workers import core_count
from arena.io.lazy_arrays import Pixels

_USUAL_PIXELS = 1 << 21
_MOST_FRAMES = 64
_MOST_PIXELS = 1 << 25
_MOST_BYTES = 1 << 29


def chunk_length(frame_shape: tuple[int, ...], dtype: np.dtype[Any], stored_together: int) -> int:
    """How many frames are worth one call. It does not depend on the stack's length."""
    pixels = math.prod(frame_shape)
    one_per_core = min(core_count(), _MOST_PIXELS // pixels)
    length = max(1, one_per_core, min(_MOST_FRAMES, _USUAL_PIXELS // pixels))
    together = max(1, min(stored_together, _MOST_BYTES // (pixels * dtype.itemsize)))
    return math.ceil(length / together) * together


def runs(frames: range, length: int) -> Iterator[slice]:
    return (slice(start, min(start + length, frames.stop)) for start in frames[::length])


class ReadAhead:
    """Once runs of frames are asked for one after another, reads the next while the caller works."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="arena-reader")
        self._last_stop = -1
        self._pending: tuple[range, Future[Pixels | None]] | None = None

    def get(self, wanted: range, count: int, read: Callable[[range], Pixels]) -> Pixels:
        """`read(wanted)`, from a stack of `count` frames."""
        with self._lock:
            pending, self._pending = self._pending, None
            in_order, self._last_stop = wanted.start == self._last_stop, wanted.stop
        frames = pending[1].result() if pending and pending[0] == wanted else None
        if frames is None:
            frames = read(wanted)
        following = range(wanted.stop, min(wanted.stop + len(wanted), count))
        if in_order and following and frames.nbytes <= _MOST_BYTES:
            self._pending = following, self._reader.submit(_attempt, read, following)
        return frames

    def drop(self) -> None:
        self._pending = None


def _attempt(read: Callable[[range], Pixels], frames: range) -> Pixels | None:
    """A fault is left for the caller to meet, if it does ask for these frames."""
    try:
        return read(frames)
    except Exception:
        return None
