"""Frames as the passes see them: their fine detail at each level of binning, with NaN at the holes."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.function import compile
from arena.layout import Shape
from arena.ndimage.boundaries import region
from arena.ndimage.running import stored
from arena.registration.bad_pixels import may_have_holes
from arena.registration.fields.plan import Plan
from arena.registration.flat_field import corrected
from arena.registration.preprocessing import despiked

# Detail is what differs from the mean of pixels at these distances, to each side. Skipping every other one
# lets through only the finest ripple, which the passes smooth away.
BACKGROUND, BINNED_BACKGROUND = (2, 4, 6), (1, 2, 3)


def _bordered(x: Any, width: int) -> Any:
    shape = len(x), x.shape[1] + 2 * width, x.shape[2] + 2 * width
    return stored(region(x, (0, -width, -width), shape, "constant", np.nan))


def _pair(x: Any, border: tuple[int, int], down: int, across: int) -> Any:
    """For each pixel inside the border, the sum of two opposite neighbours."""
    return _inside(x, border, down, across) + _inside(x, border, -down, -across)


def _inside(x: Any, border: tuple[int, int], down: int = 0, across: int = 0) -> Any:
    top, left = border
    return x[:, top + down : x.shape[1] - top + down, left + across : x.shape[2] - left + across]


def _mended(bordered: Any) -> Any:
    """Narrow holes are bridged by opposite neighbours, since each would cost the 25 pixels around it."""
    x = _inside(bordered, (1, 1))
    pairs = [_pair(bordered, (1, 1), *way) for way in ((0, 1), (1, 0), (1, 1), (1, -1))]
    return stored(xp.where(x == x, x, (reduce(xp.fmin, pairs) + reduce(xp.fmax, pairs)) * 0.25))


def _less_mean(bordered: Any, down: int, across: int, distances: Shape) -> tuple[Any, Any]:
    """The pixels, and how far each lies above the mean along a line.

    Pixels count in opposite pairs, so a ramp of light leaves nothing even beside a hole or an edge.
    """
    border = distances[-1] * down, distances[-1] * across
    x = _inside(bordered, border)
    bends = [x + x - _pair(bordered, border, k * down, k * across) for k in distances]
    return x, reduce(xp.add, (xp.where(each == each, each, 0) for each in bends)) * (1 / (2 * len(bends) + 1))


def _detail(bordered: Any, distances: Shape) -> Any:
    tall, above = _less_mean(bordered, 1, 0, distances)
    blurred, beside = _less_mean(stored(tall - above), 0, 1, distances)
    return (_inside(tall, (0, distances[-1])) - blurred + beside).astype(np.float32)


def _binned(x: Any, down: int, across: int) -> Any:
    count, rows, columns = len(x), x.shape[1] // down, x.shape[2] // across
    blocks = x[:, : rows * down, : columns * across].reshape(count, rows, down, columns, across)
    known = blocks == blocks
    return xp.where(known, blocks, 0).sum((2, 4)) / known.astype(x.dtype).sum((2, 4))


def _unit(x: Any) -> Any:
    """A power of two, which rounds nothing, that brings each frame's mean step near 1."""
    steps = xp.fmax(xp.abs(x[:, 1:, 1:] - x[:, :-1, :-1]), 0)
    exponent = xp.floor(xp.log2((steps * (1 / steps[0].size)).sum((1, 2), keepdims=True)))
    return stored(xp.exp2(-xp.where(xp.isfinite(exponent), exponent, 0)))


@compile
def details(frames: Any, *corrections: Any, plan: Plan) -> list[Any]:
    """For each of the plan's searches. `corrections` are a mask, a flat field's tables, both or neither."""
    has_holes = bool(corrections) or plan.despike or may_have_holes(frames.dtype)
    x = corrected(frames, *(each for each in corrections if each.dtype != bool))
    if corrections and corrections[0].dtype == bool:
        x = xp.where(corrections[0], x, np.nan)
    x = despiked(x) if plan.despike else x
    x = _bordered(x * _unit(x), BACKGROUND[-1] + has_holes)
    x = _mended(x) if has_holes else x
    found, done = [_detail(x, BACKGROUND)], (1, 1)
    x = _inside(x, (BACKGROUND[-1],) * 2)
    for down, across in plan.searches[1:]:
        x = _binned(x, down.binning // done[0], across.binning // done[1])
        found.append(_detail(_bordered(x, BINNED_BACKGROUND[-1]), BINNED_BACKGROUND))
        done = down.binning, across.binning
    return found
