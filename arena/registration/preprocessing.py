"""Frames with their holes filled and their spikes removed, at a standard level and scale.

Holes are marked as NaN and filled from a pyramid of means, which gives a narrow hole the level of its
neighbours and a wide one a smooth blend.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.backends.protocol import identity
from arena.layout import DType, Layout, Shape, Span
from arena.ndimage.boundaries import region
from arena.ndimage.running import stored
from arena.registration.bad_pixels import gap_value, marked
from arena.registration.packing import Packing
from arena.runtime.call import Call

# A spike lies beyond its third highest neighbour, or third lowest, by this many times the distance between
# those two, plus this many times the frame's typical small step from pixel to pixel.
SPIKE_SPREADS = 4.0
SPIKE_STEPS = 8.0

# Every level has a border of NaN, as wide as the furthest neighbour that is read.
_BORDER = 2
_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))


def _or_zero(value: Any) -> Any:
    return np.where(np.isfinite(value), value, 0)


def _mean_of_known(*pixels: Any) -> Any:
    # Taken about one of them, so that a constant frame stays exactly constant.
    pivot = functools.reduce(np.fmax, pixels)
    known = sum(np.isfinite(pixel).astype(np.float32) for pixel in pixels)
    return pivot + sum(np.fmin(pixel - pivot, 0) for pixel in pixels) / known


def _interpolated(pixel: Any, near: Any, *next_ones: Any) -> Any:
    return np.where(np.isnan(pixel), near + 0.25 * sum(_or_zero(each - near) for each in next_ones), pixel)


def _relaxed(pixel: Any, *neighbours: Any) -> Any:
    return np.where(np.isnan(pixel), _or_zero(_mean_of_known(*neighbours)), pixel)


def _smaller_step(pixel: Any, right: Any, other: Any, below_other: Any) -> Any:
    """No one spike or line can make both steps large."""
    return _or_zero(np.minimum(abs(pixel - right), abs(other - below_other)))


def _third_highest(values: Sequence[Any]) -> Any:
    """NaN counts as lowest, since `fmax` drops it and `minimum` passes it down."""
    top: list[Any] = []
    for value in values:
        for place, held in enumerate(top):
            top[place], value = np.fmax(held, value), np.minimum(held, value)
        if len(top) < 3:
            top.append(value)
    return top[2]


def _usual_range(values: Sequence[Any]) -> tuple[Any, Any]:
    return -_third_highest([-each for each in values]), _third_highest(values)


def _stands_out(pixel: Any, low: Any, high: Any, least: Any) -> Any:
    allowed = SPIKE_SPREADS * np.maximum(high - low, 0) + least
    return (pixel - high > allowed) | (low - pixel > allowed)


def _spiked(pixel: Any, steps: Any, per_step: Any, *neighbours: Any) -> Any:
    """Infinite at a spike. `neighbours` are the eight that touch it, then the eight twice as far."""
    near, least = neighbours[:8], steps * per_step
    (low, high), (far_low, far_high) = _usual_range(near), _usual_range(neighbours[8:])
    # A cluster hides among its near neighbours. Unlike a star, it falls to the far ones' level in one step,
    # except where that step leads off the frame.
    inside = sum(np.isnan(each).astype(np.uint8) for each in near) < 3
    far_low = np.where(inside, np.minimum(far_low, high), far_low)
    far_high = np.where(inside, np.maximum(far_high, low), far_high)
    spike = _stands_out(pixel, low, high, least) | _stands_out(pixel, far_low, far_high, least)
    return np.where(spike, np.inf, pixel)


def _uncrossed(pixel: Any, *arms: Any) -> Any:
    """Spikes as holes, and so the pixel where lines of them meet, which has too many like it to stand out."""
    meeting = sum(np.isinf(arm).astype(np.uint8) for arm in arms) > 2
    return np.where(np.isinf(pixel) | meeting, np.nan, pixel)


def despiked(frames: Any) -> Any:
    """In a compiled function: a stack of 2-D float frames, with NaN at their spikes as at their holes."""
    count, rows, columns = frames.shape

    def around(x: Any, places: Sequence[tuple[int, int]]) -> list[Any]:
        shape = count, rows + 2 * _BORDER, columns + 2 * _BORDER
        level = stored(region(x, (0, -_BORDER, -_BORDER), shape, "constant", np.nan))
        return [_inside(level, (rows, columns), *place) for place in places]

    steps = _smaller_step(*around(frames, ((0, 0), (0, 1), (-2, -2), (-1, -2)))).mean((1, 2), keepdims=True)
    neighbours = around(
        frames, [(0, 0), *((far * y, far * x) for far in (1, 2) for y, x in _SIDES + _CORNERS)]
    )
    spiked = _spiked(neighbours[0], steps, SPIKE_STEPS, *neighbours[1:])
    return _uncrossed(*around(spiked, ((0, 0), *_SIDES)))


def summed_part(count: int) -> float:
    """A factor that keeps a sum of `count` terms finite, and rounds none of them."""
    return 0.5 ** count.bit_length()


def _part(pixel: Any, part: Any) -> Any:
    return pixel.astype(np.float64) * part


def _deviation(pixel: Any, total: Any, share: Any, part: Any) -> Any:
    return abs(pixel - total * share) * part


def _standardised(pixel: Any, total: Any, deviations: Any, share: Any) -> Any:
    return _or_zero((pixel - total * share) / (deviations * share))


def _halved(shape: Shape) -> Shape:
    return tuple((side + 1) // 2 for side in shape)


def pyramid_shapes(shape: Shape) -> list[Shape]:
    """From a frame's up to one pixel."""
    return [shape, *(pyramid_shapes(_halved(shape)) if max(shape) > 1 else [])]


def _inside(level: Span, shape: Shape, *away: int, step: int = 1) -> Span:
    """The pixels of a level, less its border, or their neighbours so far `away` along the last axes."""
    starts = [_BORDER + by for by in (*[0] * (len(shape) - len(away)), *away)]
    return level[:, *(slice(at, at + step * side, step) for at, side in zip(starts, shape, strict=True))]


def _by_parity(level: Span, shape: Shape, start: Any, across: Any, step: int = 1) -> Span:
    """(frame, *odd, *place): every `step`th pixel from `start`, and from `across` further on."""
    frame, *own = level.strides
    strides = frame, *np.multiply(across, own).tolist(), *(step * each for each in own)
    layout = Layout((len(level), *[2] * len(shape), *shape), level.dtype, strides)
    return _inside(level, shape, *np.broadcast_to(start, len(shape)).tolist()).as_layout(layout)


def _each_frame(values: Span, axes: int) -> Span:
    return values[:, *[None] * axes]


class Preprocessor:
    """Works on up to `count` frames in a block of `layout`. What it returns lies in that block."""

    def __init__(self, call: Call, shape: Shape, dtype: DType, count: int, *, filling: bool = True) -> None:
        self._call, self._gap = call, gap_value(dtype)
        self._shapes = pyramid_shapes(shape) if filling else [shape]
        levels = [
            Layout.of((count, *(2 * (side + _BORDER) for side in _halved(each))), self._gap.dtype)
            for each in ([shape, *self._shapes] if filling else [])
        ]
        self._levels = Packing(*levels or [Layout.of((count, *shape), np.float32)])
        self._packing = Packing(self._levels.layout, Layout.of((2, count), float), call.backend.reduce_work)
        self.layout = self._packing.layout

    def fill(self, block: Span, frames: Span, mask: Span | None = None, *, despike: bool = False) -> Span:
        """The frames in their working dtype, with a finite value for every hole."""
        call, shape = self._call, self._shapes[0]
        memory = self._packing.spans(block)[0]
        call.map(identity, memory.view(self._gap.dtype), np.nan)
        spare, *levels = (level[: len(frames)] for level in self._levels.spans(memory))
        pixels = _inside(levels[0], shape)
        good = np.True_ if mask is None else mask
        call.map(marked, pixels, frames, self._gap, good)
        if despike:
            self._despike(block, levels[0], spare)

        rungs = list(zip(levels, levels[1:], self._shapes[1:], strict=False))
        for fine, coarse, half in rungs:
            corners = itertools.product((0, 1), repeat=len(shape))
            call.map(
                _mean_of_known, _inside(coarse, half), *(_inside(fine, half, *at, step=2) for at in corners)
            )
        units = np.eye(len(shape), dtype=int)
        for fine, coarse, half in reversed(rungs):
            known = _by_parity(fine, half, 0, 1, step=2)
            filled = _by_parity(spare if fine is levels[0] else fine, half, 0, 1, step=2)
            next_ones = (_by_parity(coarse, half, -unit, 2 * unit) for unit in units)
            call.map(_interpolated, filled, known, _by_parity(coarse, half, 0, 0), *next_ones)
        # One step toward the smoothest filling makes a lone hole the mean of its neighbours.
        sides = np.r_[units, -units].tolist()
        call.map(_relaxed, pixels, pixels, *(_inside(spare, shape, *side) for side in sides))
        return pixels

    def _despike(self, block: Span, source: Span, spare: Span) -> None:
        """A volume goes plane by plane, since a camera's hot pixel is a line through all of them."""
        shape = self._shapes[0]
        _, sums, work = self._packing.spans(block)
        steps = sums[0, : len(source)]
        pairs = (_inside(source, shape, *place) for place in ((0, 0), (0, 1), (-2, -2), (-1, -2)))
        self._call.reduce(np.add, _smaller_step, steps, *pairs, work=work)
        neighbours = (
            _inside(source, shape, far * y, far * x) for far in (1, 2) for y, x in _SIDES + _CORNERS
        )
        per_step = SPIKE_STEPS / math.prod(shape)
        pixels, spiked = _inside(source, shape), _inside(spare, shape)
        self._call.map(_spiked, spiked, pixels, _each_frame(steps, len(shape)), per_step, *neighbours)
        self._call.map(_uncrossed, pixels, spiked, *(_inside(spare, shape, *side) for side in _SIDES))

    def standardise(self, block: Span, frames: Span) -> tuple[Span, Span]:
        """Contiguous float32 frames of mean 0 and mean deviation 1, or zeros; and their sums of deviations.

        Each is times `summed_part`. `frames` have no holes, and what `fill` returned stays as it is.
        """
        memory, sums, work = self._packing.spans(block)
        totals, deviations = sums[0, : len(frames)], sums[1, : len(frames)]
        pixels, axes = math.prod(frames.shape[1:]), frames.ndim - 1
        part = summed_part(pixels)
        share, total = 1 / (pixels * part), _each_frame(totals, axes)
        self._call.reduce(np.add, _part, totals, frames, part, work=work)
        self._call.reduce(np.add, _deviation, deviations, frames, total, share, part, work=work)
        standard = memory.as_layout(Layout.of(frames.shape, np.float32))
        self._call.map(_standardised, standard, frames, total, _each_frame(deviations, axes), share)
        return standard, deviations
