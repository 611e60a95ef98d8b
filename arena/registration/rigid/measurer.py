"""Measuring frames against one reference with `motion=`, in batches that fit the arena."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.array import Array
from arena.layout import Layout
from arena.registration.frames import Reader, Stack, batches
from arena.registration.options import Options
from arena.registration.packing import largest
from arena.registration.rigid.newton import Model
from arena.registration.rigid.solver import Preparation, Solver
from arena.registration.rigid.validity import COLUMNS, judged
from arena.registration.rigid.chain import Slot, Chain, place, room_for
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call, NewArray

LABEL = "Registration"
# The GPU needs many pixels to a batch to hide its waits, and the host few enough for its caches.
BATCH_PIXELS = {"cuda": 1 << 25, "host": 1 << 18}
MOST_FRAMES = 256
# Roughly what a frame takes, for each pixel and for the search. Planning a batch that cannot fit is slow.
PIXEL_BYTES, SEARCH_BYTES = 32, 3 << 20


class RigidMeasurer:
    """It holds nothing of a back end's, and is safe to share among threads."""

    def __init__(self, allocator: Allocator, image: Stack, options: Options, scales: bool) -> None:
        self._allocator, self._image, self._options = allocator, image, options
        self._model = Model(options.shape, scales, (options.limits[0] > 0, options.limits[1] > 0))
        self._kept: tuple[Array, list[Layout]] | None = None

    def keep(self, stream: Any) -> None:
        """Prepare the reference once, and no longer read the caller's image, which may change."""
        with Call(self._allocator, stream, LABEL) as call:
            chain, image = Chain(call), Reader(call, self._image)
            preparation = Preparation(chain, self._options, image.dtype)
            kept = NewArray(room_for(preparation.kept), kept=True)
            block, scratch = call.scratch(kept, room_for(chain.slots))
            place(preparation.kept, block)
            place(chain.slots, scratch)
            preparation.run(image.data(0, 1))
        self._kept = kept.array, [slot.layout for slot in preparation.kept]

    def close(self) -> None:
        if self._kept is not None:
            self._kept[0].release()

    def estimates(self, stream: Any, stack: Stack) -> NDArray[np.float64]:
        rows = np.empty((stack.count, len(COLUMNS)))
        if not stack.count:
            return rows
        with Call(self._allocator, stream, LABEL) as call:
            frames = Reader(call, stack)
            count, solver = self._solver(call, frames)
            for start, stop in batches([(0, stack.count)], count):
                rows[start:stop] = judged(solver.solve(frames.data(start, stop)), self._options.limits)
        return rows

    def _solver(self, call: Call, frames: Reader) -> tuple[int, Solver]:
        """For the largest batch that fits, with all memory taken in one request."""
        preparing, reference = Chain(call), None
        if self._kept is None:
            image = Reader(call, self._image)
            preparation = Preparation(preparing, self._options, image.dtype)
            kept = preparation.kept
        else:
            reference, kept = call.span(self._kept[0]), [Slot(x.shape, x.dtype) for x in self._kept[1]]
        planned: dict[int, tuple[Chain, Solver]] = {}

        def requests(count: int) -> list[Any]:
            chain = Chain(call)
            planned[count] = chain, Solver(chain, self._options, self._model, kept, frames.dtype, count)
            return [reference or room_for(kept), largest(room_for(chain.slots), room_for(preparing.slots))]

        count, (block, scratch) = call.scratch_batches(self._batch_size(call, frames.count), requests)
        chain, solver = planned[count]
        place(kept, block)
        if reference is None:
            place(preparing.slots, scratch)
            preparation.run(image.data(0, 1))
        place(chain.slots, scratch)
        solver.set_up()
        return count, solver

    def _batch_size(self, call: Call, frames: int) -> int:
        """A power of two, since each size has kernels of its own."""
        pixels = math.prod(self._options.shape)
        fitting = call.allocator.queue.room() / (PIXEL_BYTES * pixels + SEARCH_BYTES)
        most = min(BATCH_PIXELS[call.backend.name] / pixels, fitting, MOST_FRAMES, 2 * frames - 1)
        return 1 << max(int(most).bit_length() - 1, 0)
