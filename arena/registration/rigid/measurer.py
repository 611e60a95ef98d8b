"""Measuring frames against one reference with `motion=`, in batches that fit the arena."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.array import Array
from arena.layout import DType, Layout, Shape, working_dtype
from arena.registration.bounds import Bounds
from arena.registration.frames import Reader, Stack, batches
from arena.registration.options import Options
from arena.registration.packing import largest
from arena.registration.rigid import poses
from arena.registration.rigid.chain import Chain, Slot, place, room_for
from arena.registration.rigid.newton import Model
from arena.registration.rigid.pyramid import factors_for
from arena.registration.rigid.solver import Preparation, Solver
from arena.registration.rigid.validity import judged
from arena.registration.search import showing, still_structure, without
from arena.registration.translation.validity import VALID, Estimates, estimates_layout
from arena.registration.workspace import LABEL, Workspace
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call, NewArray

# The GPU needs many pixels to a batch to hide its waits, and the host few enough for its caches.
BATCH_PIXELS = {"cuda": 1 << 25, "host": 1 << 18}
MOST_FRAMES = 256
# Roughly what a frame takes, for each pixel and for the search. Planning a batch that cannot fit is slow.
PIXEL_BYTES, SEARCH_BYTES = 32, 3 << 20


def turning_bytes(shape: Shape, dtype: DType) -> int:
    """Enough to measure, align or average one frame beside two prepared references, without planning that."""
    pixels, wide = math.prod(shape), working_dtype(dtype).itemsize > 4
    searched = pixels // factors_for(shape)[-1] ** 2
    return (144 if wide else 100) * pixels + 64 * searched + SEARCH_BYTES


class RigidSearch:
    """As `Search`, with a pose in place of each shift."""

    def __init__(
        self, work: Workspace, image: Stack, options: Options, bounds: Bounds, keep: bool, *, scales: bool
    ) -> None:
        limits = tuple(math.inf if limit is None else limit for limit in bounds.limits)
        self._allocator, self._options, self._model = (
            work.allocator,
            options,
            Model(options.shape, scales, limits),
        )
        self._still = still_structure(work, image, options.mask)
        self._measurer = _Measurer(work.allocator, image, options, self._model)
        if keep:
            self._measurer.keep(work.stream)

    def estimates(self, stream: Any, stack: Stack) -> Estimates:
        if self._still is None or not stack.count:
            return self._measurer.estimates(stream, stack, np.ones(stack.count, bool))
        work = Workspace(self._allocator, stream, stack.frame_shape)
        parts = work.parts(stack) if stack.lazy else [stack]  # so that it is read once
        return np.concatenate([self._beside_structure(work, part) for part in parts])

    def close(self) -> None:
        self._measurer.close()

    def _beside_structure(self, work: Workspace, stack: Stack) -> Estimates:
        """Frames that share the reference's surround, overlay or stuck pixels are measured without them."""
        still, shown = self._still, showing(work, self._still, stack)
        assert still is not None
        if not shown.any():
            return self._measurer.estimates(work.stream, stack, ~shown)
        options = without(self._options, still.pixels)
        estimates = _Measurer(work.allocator, Stack(still.image), options, self._model).estimates(
            work.stream, stack, shown
        )
        # With nothing else to go by, saturated beads at rest are the scene.
        plain = ~shown | (still.soft & (estimates[:, VALID] == 0))
        estimates[plain] = self._measurer.estimates(work.stream, stack, plain)[plain]
        return estimates


class _Measurer:
    """It holds nothing of a back end's, and is safe to share among threads."""

    def __init__(self, allocator: Allocator, image: Stack, options: Options, model: Model) -> None:
        self._allocator, self._image, self._options, self._model = allocator, image, options, model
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
        del self._image

    def close(self) -> None:
        if self._kept is not None:
            self._kept[0].release()

    def estimates(self, stream: Any, stack: Stack, wanted: NDArray[np.bool_]) -> Estimates:
        """The rows of frames that are not `wanted` mean nothing."""
        rows = np.zeros(estimates_layout(stack.count, poses.COLUMNS).shape)
        if not wanted.any():
            return rows
        with Call(self._allocator, stream, LABEL) as call:
            frames = Reader(call, stack)
            count, solver = self._solver(call, frames)
            for start, stop in batches([(0, stack.count)], count):
                if wanted[start:stop].any():
                    rows[start:stop] = judged(solver.solve(frames.data(start, stop)), self._model)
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
