"""The correlation pipelines' own steps, on the kernels in `cu`."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.source import Source
from arena.layout import DType, Shape, Span

if TYPE_CHECKING:
    from arena.backends.cuda.launch import Kernels
    from arena.backends.cuda.streams import Stream

# By a tile's side, its time for each element, in that of cuFFT's whole convolution for each element.
TILE_COSTS = {64: 0.11, 128: 0.14}
LONGEST_TILED = 1 << 30  # the kernel counts rows and columns in 32 bits
LINE_THREADS = 8
MOMENTS_BLOCK = 128
WINDOW_GROUPS = (16, 4, 1)
ROW_GROUP = 4  # along a row, longer groups put the stores of a warp too far apart
PATCH = 16

_STACK = "P3q2i"


def _vector_type(dtype: DType) -> str:
    """These kernels take complex numbers as CUDA's own pairs."""
    return c_type(np.finfo(dtype).dtype) + "2" * (dtype.kind == "c")


def tiles_source(side: int) -> Source:
    return Source("signal/steps/cu/tiles.cu", (("SIDE", side),))


def moments_source(source: DType, target: DType, group: int) -> Source:
    types = ("SOURCE", _vector_type(source)), ("TARGET", _vector_type(target))
    return Source("signal/steps/cu/moments.cu", (*types, ("BLOCK", MOMENTS_BLOCK), ("GROUP", group)))


def products_source(dtype: DType) -> Source:
    return Source("signal/steps/cu/products.cu", (("COMPLEX", _vector_type(dtype)), ("PATCH", PATCH)))


class CudaSteps:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels

    def tiler(self, kernel_shape: Shape, lengths: Shape) -> CudaTiler | None:
        side = _best_side(kernel_shape, lengths, self._kernels.limits.shared_per_block)
        return None if side is None else CudaTiler(self._kernels, side, kernel_shape)

    def window_moments(self, source: Span, out: Span, stream: Stream | None) -> None:
        outer, windows, inner = out.shape
        length = source.shape[1] - windows + 1
        most = length if inner > 1 else min(length, ROW_GROUP)
        group = next(group for group in WINDOW_GROUPS if group <= most)
        launch = self._kernels.get(moments_source(source.dtype, out.dtype, group), "window_moments", "2P4q")
        blocks = _pieces(outer * _pieces(windows, group) * inner, MOMENTS_BLOCK)
        launch(blocks, MOMENTS_BLOCK, stream, source.address, out.address, *source.shape, length)

    def inner_products(self, first: Span, second: Span, out: Span, stream: Stream | None) -> None:
        launch = self._kernels.get(products_source(out.dtype), "inner_products", "3P3q")
        blocks = math.prod(_pieces(side, PATCH) for side in out.shape)
        launch(
            blocks, PATCH**2, stream, first.address, second.address, out.address, *out.shape, first.shape[1]
        )


class CudaTiler:
    def __init__(self, kernels: Kernels, side: int, kernel_shape: Shape) -> None:
        self.tile = (side, side)
        self._step = tuple(side - m + 1 for m in kernel_shape)
        self._block, self._shared = side * LINE_THREADS, _shared_bytes(side)
        self._transform = kernels.get(tiles_source(side), "transform_kernel", f"{_STACK}P")
        self._sweep = kernels.get(tiles_source(side), "sweep_tiles", f"{_STACK}{_STACK}P7i")

    def transform(self, kernel: Span, spectrum: Span, stream: Stream | None) -> None:
        self._transform(1, self._block, stream, *_stack(kernel[None]), spectrum.address, shared=self._shared)

    def run(
        self, frames: Span, spectrum: Span, out: Span, margin: Shape, correlates: bool, stream: Stream | None
    ) -> None:
        down, across = map(_pieces, out.shape[1:], self._step)
        pairs = _pieces(down * across, 2)
        arrays = (*_stack(frames), *_stack(out), spectrum.address)
        geometry = (*reversed(margin), *reversed(self._step), across, pairs, correlates)
        self._sweep(len(frames) * pairs, self._block, stream, *arrays, *geometry, shared=self._shared)


@functools.lru_cache(maxsize=256)
def _best_side(kernel_shape: Shape, lengths: Shape, shared_limit: int) -> int | None:
    def cost(side: int) -> float:
        axes = zip(lengths, kernel_shape, strict=True)
        return TILE_COSTS[side] * side**2 * math.prod(_pieces(n - m + 1, side - m + 1) for n, m in axes)

    sides = [side for side in TILE_COSTS if side >= max(kernel_shape) and _shared_bytes(side) <= shared_limit]
    best = min(sides, key=cost, default=None)
    return best if best and cost(best) < math.prod(lengths) and max(lengths) <= LONGEST_TILED else None


def _pieces(total: int, size: int) -> int:
    return -(-total // size)


def _shared_bytes(side: int) -> int:
    """`side` times `Fft::SHARED` complex64 elements."""
    return side * (side + side // 16) * 8


def _stack(span: Span) -> tuple[int, ...]:
    return (span.address, *(stride // span.dtype.itemsize for stride in span.strides), *span.shape[1:])
