"""Filling and despiking 2-D frames on the GPU, in about one trip through memory."""

from __future__ import annotations

import functools
import itertools
import math
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from arena.layout import DType, Layout, Shape, Span, working_dtype
from arena.registration.packing import Packing
from arena.registration.preprocessing import SPIKE_SPREADS, SPIKE_STEPS, pyramid_shapes
from arena.registration.translation.fused.kernels import FRAMES, Kernel, pixel_types, source_of
from arena.registration.translation.fused.replay import Replayer
from arena.registration.translation.fused.steps import Launch, Steps
from arena.runtime.call import Call

if TYPE_CHECKING:
    from arena.backends.cuda.backend import CudaBackend

STRIP = 8  # the pixels of a column that one thread takes
TILE_ROWS, TILE_COLUMNS = 32, 64
LEVEL_THREADS = 256
FIRST_LEVELS = 3  # those that `mark_holes` makes from its strips
# The small levels take a launch each, which a long batch hides.
BATCH_PIXELS = 2**26
LONGEST_BATCH = 2**15  # frames, which are an axis of a launch's grid
MOST_PIXELS = 2**29  # the kernels count a frame's pixels in 32 bits

_STACK = "Pii"  # `Level` and `Holes` in holes.cu


class FillingKernels(NamedTuple):
    sum_steps: Kernel
    bound_spikes: Kernel
    mark_holes: Kernel
    halve_level: Kernel
    fill_level: Kernel
    fill_holes: Kernel


@functools.cache
def filling_kernels(dtype: DType, *, masked: bool, despike: bool) -> FillingKernels:
    source = source_of(
        "holes.cu",
        {
            **pixel_types(dtype),
            **{"MASKED": masked, "DESPIKE": despike, "LEVEL_THREADS": LEVEL_THREADS},
            **{"SPIKE_SPREADS": SPIKE_SPREADS, "SPIKE_STEPS": SPIKE_STEPS},
            **{"STRIP": STRIP, "TILE_ROWS": TILE_ROWS, "TILE_COLUMNS": TILE_COLUMNS},
        },
    )
    tile_threads = TILE_ROWS * TILE_COLUMNS // STRIP
    return FillingKernels(
        Kernel(source, "sum_steps", f"{FRAMES}PPd", tile_threads),
        Kernel(source, "bound_spikes", "PPi"),
        Kernel(source, "mark_holes", f"{FRAMES}PP{_STACK * (2 + FIRST_LEVELS)}", tile_threads),
        Kernel(source, "halve_level", _STACK * 2, LEVEL_THREADS),
        Kernel(source, "fill_level", _STACK * 2, LEVEL_THREADS),
        Kernel(source, "fill_holes", _STACK * 3),
    )


def _stack(span: Span) -> tuple[int, ...]:
    return span.address, *span.shape[1:]


class Filler:
    """As a `Preprocessor`, for `fill` alone. It takes less room, and gives contiguous frames."""

    @staticmethod
    def serves(backend: str, shape: Shape) -> bool:
        has_levels = max(shape) > 2 ** (FIRST_LEVELS - 1)
        return backend == "cuda" and len(shape) == 2 and has_levels and math.prod(shape) <= MOST_PIXELS

    @staticmethod
    def batch_limit(shape: Shape) -> int:
        return min(max(BATCH_PIXELS // math.prod(shape), 1), LONGEST_BATCH)

    def __init__(self, call: Call, shape: Shape, dtype: DType, count: int) -> None:
        self._call, real, (rows, columns) = call, working_dtype(dtype), shape
        self._tiles = math.ceil(rows / TILE_ROWS) * math.ceil(columns / TILE_COLUMNS)
        above = pyramid_shapes(shape)[2:]
        levels = [shape, *((2 * down, 2 * across) for down, across in above), above[-1]]
        self._packing = Packing(
            Layout.of((count, self._tiles), np.float64),
            Layout.of((count,), real),
            Layout.of((count, math.ceil(rows / STRIP), columns), np.uint8),
            *(Layout.of((count, *level), real) for level in levels),
        )
        self.layout = self._packing.layout

    def fill(self, block: Span, frames: Span, mask: Span | None = None, *, despike: bool = False) -> Span:
        """Each of `frames` is contiguous, and so is `mask`."""
        partials, least, holes, *levels = self._packing.spans(block)
        kernels = filling_kernels(frames.dtype, masked=mask is not None, despike=despike)
        shape, count = frames.shape[1:], len(frames)
        pixels = frames.address, frames.strides[0] // frames.dtype.itemsize, 1.0, *shape
        source, each_tile = (*pixels, 0 if mask is None else mask.address), (self._tiles, count, 1)

        def over(threads: int, kernel: Kernel, *spans: Span) -> Launch:
            grid = math.ceil(threads / kernel.block), count, 1
            return Launch(kernel, grid, tuple(itertools.chain(*map(_stack, spans))))

        def steps() -> Steps:
            if despike:
                yield Launch(kernels.sum_steps, each_tile, (*source, partials.address, 1 / math.prod(shape)))
                yield Launch(
                    kernels.bound_spikes, (1, count, 1), (partials.address, least.address, self._tiles)
                )
            written = itertools.chain(*map(_stack, (holes, *levels[: 1 + FIRST_LEVELS])))
            yield Launch(kernels.mark_holes, each_tile, (*source, least.address, *written))
            for fine, coarse in itertools.pairwise(levels[FIRST_LEVELS:]):
                yield over(math.prod(coarse.shape[1:]), kernels.halve_level, fine, coarse)
            for coarse, fine in itertools.pairwise(levels[:0:-1]):
                yield over(math.prod(fine.shape[1:]) // 4, kernels.fill_level, fine, coarse)
            yield over(math.prod(holes.shape[1:]), kernels.fill_holes, holes, *levels[:2])

        Replayer(cast("CudaBackend", self._call.backend).kernels).run(steps(), self._call.stream)
        return cast(Span, levels[0][:count])
