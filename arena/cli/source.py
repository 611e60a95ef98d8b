"""The stage that reads: runs of frames come ahead of the work, and go up to a GPU once."""

from typing import Any, NamedTuple

import numpy as np

from arena.arrays.arena import Arena
from arena.io.buffers import Allocate
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.registration.frames import pixel_dtype
from arena.registration.workspace import SPARE_BYTES_A_PIXEL, Workspace
from arena.runtime.buffer import on_device

# The host back end reads frames where they lie.
_UPLOADING = ("cuda",)
# Upper bound for each pixel of a run: the frames as read, corrected, written and shown, and the sums.
_BYTES_A_PIXEL = 48


class Frames(NamedTuple):
    host: Pixels
    # A copy in the arena, or else `host`.
    data: Any


class Source:
    """One pass over a stack, or over these `numbers`. It keeps the last run, which every stage asks for."""

    def __init__(self, stack: Stack, pool: Arena, numbers: range | None = None) -> None:
        self.stack, self.pool, self.numbers = stack, pool, numbers
        self.work = Workspace(pool._allocator, None, stack.shape[1:])
        self.allocate: Allocate = pool._allocator.open_backend().pinned
        self.feed = stack._arena_feed(self.allocate, self.work.on_gpu, numbers)
        self._last: tuple[slice, Frames] | None = None

    def __getitem__(self, run: slice) -> Frames:
        if self._last is None or self._last[0] != run:
            self._last = None  # Its memory serves the next run.
            host = self.feed[run]
            self._last = run, Frames(host, self._uploaded(host))
        return self._last[1]

    def _uploaded(self, frames: Pixels) -> Any:
        """In a tight arena they stay here, and each stage uploads what it has room for.

        So do all planes, which only one stage needs. The upload is complete on return.
        """
        if self.pool.backend not in _UPLOADING or self.stack._all_planes:
            return frames
        if not self.work.is_ample(_BYTES_A_PIXEL * frames.size + SPARE_BYTES_A_PIXEL * frames[0].size):
            return frames
        return self.work.copy(frames, pixel_dtype(frames.dtype))

    def empty_beside(self, frames: Frames, dtype: np.dtype[Any]) -> Any:
        """For results, in the arena if the frames are."""
        return (self.work.empty if on_device(frames.data) else np.empty)(frames.host.shape, dtype)

    def close(self) -> None:
        self._last = None
        self.feed.close()
