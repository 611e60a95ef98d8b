"""In-place transforms of scratch buffers, which the FFT pipelines are made of.

Working out layouts would take longer than a GPU needs for a small frame, so the pure steps are cached.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from arena.backends.protocol import PlanKey
from arena.layout import DType, Layout, Shape, Span, WorkArea
from arena.memory.sizes import ALIGNMENT
from arena.runtime.call import Call, Data

remembered = functools.lru_cache(maxsize=256)


class Transforms:
    """The unnormalised FFT and its inverse over the last axes of buffers of shape `batch + lengths`."""

    def __init__(self, call: Call, lengths: Shape, dtype: DType, batch: Shape = ()) -> None:
        self._call = call
        forward, inverse, self.buffer, self.scale = _planned(lengths, dtype, batch)
        self._forward, self._inverse = call.plan(forward), call.plan(inverse)
        self.work = largest_work([self._forward.work, self._inverse.work])

    def forward(self, buffer: Span, work: Span) -> None:
        self._forward.run(buffer, buffer, work, self._call.stream)

    def inverse(self, buffer: Span, work: Span) -> None:
        self._inverse.run(buffer, buffer, work, self._call.stream)

    def multiply(self, target: Span, first: Span, second: Span, conjugate: bool) -> None:
        """Multiply the spectra in two buffers, scaled for the inverse, into a third or into one of them."""
        spectra = (each.as_layout(_spectrum_layout(each.layout)) for each in (target, first, second))
        self._call.map(_times_conjugate if conjugate else _times, *spectra, self.scale)


@remembered
def _planned(lengths: Shape, dtype: DType, batch: Shape) -> tuple[PlanKey, PlanKey, Layout, np.floating[Any]]:
    key = PlanKey(lengths, dtype, math.prod(batch), in_place=dtype.kind == "f")
    scale = np.finfo(dtype).dtype.type(1 / math.prod(lengths))
    return key, key._replace(inverse=True), buffer_layout((*batch, *lengths), dtype), scale


def _times(first: Any, second: Any, scale: Any) -> Any:
    return first * (second * scale)


def _times_conjugate(first: Any, second: Any, scale: Any) -> Any:
    return first * (np.conjugate(second) * scale)


@remembered
def buffer_layout(shape: Shape, dtype: DType) -> Layout:
    return Layout.padded(shape, dtype) if dtype.kind == "f" else Layout.of(shape, dtype)


@remembered
def _spectrum_layout(buffer: Layout) -> Layout:
    return Span(0, buffer).half_spectrum().layout if buffer.dtype.kind == "f" else buffer


def largest_work(layouts: Iterable[Layout]) -> WorkArea:
    """One work area for steps that run in turn."""
    return _largest_work(*layouts)


@remembered
def _largest_work(*layouts: Layout) -> WorkArea:
    return WorkArea.of((max(layout.footprint for layout in layouts),), np.uint8)


def packed(*phases: Iterable[Layout]) -> Layout:
    """One block in which the phases of a call take turns, each `unpacked` into its layouts."""
    return _block(max(_offsets(*layouts)[-1] for layouts in phases))


def unpacked(block: Span, layouts: Iterable[Layout]) -> list[Span]:
    parts = tuple(layouts)
    return [Span(block.address + offset, part) for part, offset in zip(parts, _offsets(*parts), strict=False)]


@remembered
def _block(nbytes: int) -> Layout:
    return Layout.of((nbytes,), np.uint8)


@remembered
def _offsets(*layouts: Layout) -> tuple[int, ...]:
    sizes = (-(-layout.footprint // ALIGNMENT) * ALIGNMENT for layout in layouts)
    return tuple(itertools.accumulate(sizes, initial=0))


def window(span: Span, shape: Shape, start: Shape | None = None) -> Span:
    """`shape` elements of the last axes, from `start` or from the first."""
    view = _window(span.layout, shape, start or (0,) * len(shape))
    return Span(span.address + view.address, view.layout)


@remembered
def _window(layout: Layout, shape: Shape, start: Shape) -> Span:
    return Span(0, layout)[
        (..., *(slice(first, first + side) for first, side in zip(start, shape, strict=True)))
    ]


def cleared_window(call: Call, buffer: Span, shape: Shape, start: Shape | None = None) -> Span:
    """A window to fill, with zeros in the rest of a whole scratch buffer."""
    inside = window(buffer, shape, start)
    if inside.shape != buffer.shape:
        call.backend.fill_bytes(buffer.address, buffer.layout.footprint, 0, call.stream)
    return inside


def embed(call: Call, buffer: Span, data: Data) -> Span:
    """Load `data` into the first corner of `buffer`, with zeros around it, and say where it lies."""
    inside = cleared_window(call, buffer, data.shape)
    call.load(inside, data)
    return inside


def safe_unit(peak: Any, large: Any) -> Any:
    """The formula for a power of two in which data that reach `peak` can be transformed.

    Their sums then neither overflow nor underflow. `large` is `large_unit` of their dtype.
    """
    return np.where(peak > large, large, np.where(peak < 1 / large, 1 / large, 1))


def large_unit(dtype: DType) -> float:
    return math.ldexp(1, np.finfo(dtype).maxexp // 2)
