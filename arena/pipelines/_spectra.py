"""In-place transforms of scratch buffers, which the FFT pipelines are made of."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from arena.backends.protocol import PlanKey
from arena.core.call import Call, Data
from arena.layout import DType, Layout, Shape, Span, WorkArea
from arena.memory.sizes import ALIGNMENT


class Transforms:
    """The unnormalised FFT and its inverse over the last axes of buffers of shape `batch + lengths`."""

    def __init__(self, call: Call, lengths: Shape, dtype: DType, batch: Shape = ()) -> None:
        self._call = call
        real = dtype.kind == "f"
        key = PlanKey(lengths, dtype, math.prod(batch), in_place=real)
        self._forward, self._inverse = call.plan(key), call.plan(key._replace(inverse=True))
        self.buffer = buffer_layout((*batch, *lengths), dtype)
        self.work = largest_work([self._forward.work, self._inverse.work])
        self.scale = np.finfo(dtype).dtype.type(1 / math.prod(lengths))

    def forward(self, buffer: Span, work: Span) -> Span:
        self._forward.run(buffer, buffer, work, self._call.stream)
        return spectrum_in(buffer)

    def inverse(self, buffer: Span, work: Span) -> None:
        self._inverse.run(buffer, buffer, work, self._call.stream)

    def multiply(self, target: Span, first: Span, second: Span, conjugate: bool) -> None:
        """Multiply the spectra in two buffers, scaled for the inverse, into a third or into the first."""
        formula = _times_conjugate if conjugate else _times
        self._call.map(formula, spectrum_in(target), spectrum_in(first), spectrum_in(second), self.scale)


def _times(first: Any, second: Any, scale: Any) -> Any:
    return first * (second * scale)


def _times_conjugate(first: Any, second: Any, scale: Any) -> Any:
    return first * (np.conjugate(second) * scale)


def buffer_layout(shape: Shape, dtype: DType) -> Layout:
    return Layout.padded(shape, dtype) if dtype.kind == "f" else Layout.of(shape, dtype)


def spectrum_in(buffer: Span) -> Span:
    return buffer.half_spectrum() if buffer.dtype.kind == "f" else buffer


def largest_work(layouts: Iterable[Layout]) -> WorkArea:
    """One work area for steps that run in turn."""
    return WorkArea.of((max(layout.footprint for layout in layouts),), np.uint8)


def packed(*phases: Iterable[Layout]) -> Layout:
    """One block in which the phases of a call take turns, each `unpacked` into its layouts."""
    return Layout.of((max(sum(map(_rounded_bytes, layouts)) for layouts in phases),), np.uint8)


def unpacked(block: Span, layouts: Sequence[Layout]) -> list[Span]:
    offsets = itertools.accumulate(map(_rounded_bytes, layouts), initial=0)
    return [Span(block.address + offset, layout) for layout, offset in zip(layouts, offsets, strict=False)]


def _rounded_bytes(layout: Layout) -> int:
    return -(-layout.footprint // ALIGNMENT) * ALIGNMENT


def window(span: Span, shape: Shape, start: Shape | None = None) -> Span:
    """`shape` elements of the last axes, from `start` or from the first."""
    starts = start or (0,) * len(shape)
    return span[(..., *(slice(first, first + side) for first, side in zip(starts, shape, strict=True)))]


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
