"""Reading a stack in chunks, one ahead of the work."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from arena.backends.workers import core_count
from arena.io.lazy_arrays import Pixels
from arena.io.threads import Attempt

_USUAL_PIXELS = 1 << 21
_MOST_FRAMES = 64
_MOST_PIXELS = 1 << 25
_MOST_BYTES = 1 << 29
_GPU_BYTES, _MOST_CHUNKS = 1 << 26, 8


def chunk_length(frame_shape: tuple[int, ...], dtype: np.dtype[Any], stored_together: int) -> int:
    """How many frames are worth one call. It does not depend on the stack's length."""
    pixels = math.prod(frame_shape)
    one_per_core = min(core_count(), _MOST_PIXELS // pixels)
    length = max(1, one_per_core, min(_MOST_FRAMES, _USUAL_PIXELS // pixels))
    together = max(1, min(stored_together, _MOST_BYTES // (pixels * dtype.itemsize)))
    return math.ceil(length / together) * together


def gpu_length(chunk_length: int, frame_bytes: int) -> int:
    """A GPU takes several chunks at once, since it waits for the Python around each call."""
    return chunk_length * min(max(_GPU_BYTES // (chunk_length * frame_bytes), 1), _MOST_CHUNKS)


def runs(frames: range, length: int) -> Iterator[slice]:
    return (slice(start, min(start + length, frames.stop)) for start in frames[::length])


class ReadAhead:
    """Once runs of frames are asked for one after another, reads the next while the caller works."""

    def __init__(self, first: int = -1) -> None:
        """`first` is the frame with which the caller is known to start."""
        self._last_stop = first
        # Taken out in one step, so that no two threads are given the same array.
        self._pending: dict[range, Attempt[Pixels]] = {}

    def get(self, wanted: range, count: int, read: Callable[[range], Pixels], then: int = 0) -> Pixels:
        """`read(wanted)`, from a stack of `count` frames. The next run has `then` frames, or else as many."""
        pending = self._pending.pop(wanted, None)
        self.drop()
        in_order, self._last_stop = wanted.start == self._last_stop, wanted.stop
        frames = pending.settle() if pending else None
        if frames is None:
            frames = read(wanted)
        following = range(wanted.stop, min(wanted.stop + (then or len(wanted)), count))
        if in_order and following and frames.nbytes <= _MOST_BYTES:
            self._pending[following] = Attempt(partial(read, following))
        return frames

    def drop(self) -> None:
        """Forget what was read ahead. Waiting for it frees its file for the next read."""
        for wanted in self._pending.copy():
            if pending := self._pending.pop(wanted, None):
                pending.settle()


class Feed:
    """One caller's pass over `frames`. Whatever it asks for in order is read about `length` frames at a time.

    Their memory is used again once the caller has dropped them.
    """

    def __init__(self, read: Callable[[range], Pixels], frames: range, length: int) -> None:
        self._read, self._frames, self.length = read, frames, length
        self._ahead, self._next = ReadAhead(frames.start), frames.start
        self._held: tuple[range, Pixels] | None = None

    def runs(self, frames: range | None = None) -> Iterator[slice]:
        return runs(self._frames if frames is None else frames, self.length)

    def __getitem__(self, run: slice) -> Pixels:
        wanted, in_order, self._next = range(run.start, run.stop), run.start == self._next, run.stop
        if self._held is None or wanted[0] not in self._held[0] or wanted[-1] not in self._held[0]:
            # A whole number of the caller's runs, so that none lies in two of ours.
            length = len(wanted) * (math.ceil(self.length / len(wanted)) if in_order else 1)
            block = range(run.start, max(min(run.start + length, self._frames.stop), run.stop))
            self._held = None
            self._held = block, self._ahead.get(block, self._frames.stop, self._read)
        block, frames = self._held
        return frames[run.start - block.start : run.stop - block.start]

    def parts(self, run: slice) -> Iterator[tuple[slice, Pixels]]:
        """For a caller whose runs may be too long to hold, and need not be a multiple of ours."""
        length = min(self.length, run.stop - run.start)
        for part in runs(range(run.start, run.stop), length):
            end = run.stop if part.stop < run.stop else self._frames.stop
            yield part, self._ahead.get(range(part.start, part.stop), end, self._read, length)

    def close(self) -> None:
        self._held = None
        self._ahead.drop()
