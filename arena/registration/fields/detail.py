"""Frames as the passes see them: their fine detail at each level of binning, with NaN at the holes."""

from __future__ import annotations

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.function import compile
from arena.layout import working_dtype
from arena.ndimage.boundaries import region
from arena.ndimage.running import stored
from arena.registration.bad_pixels import gap_value, marked, may_have_holes
from arena.registration.fields.plan import Plan

# Detail is what differs from the mean of a square that reaches this far.
BACKGROUND_RADIUS, BINNED_BACKGROUND_RADIUS = 7, 3


def _moved(x: Any, down: int, across: int) -> Any:
    return region(x, (0, down, across), x.shape, "constant", np.nan)


def _mended(x: Any) -> Any:
    """Narrow holes take the mean of opposite neighbours, since each would cost the 25 pixels around it."""
    pairs = [_moved(x, *way) + _moved(x, -way[0], -way[1]) for way in ((0, 1), (1, 0), (1, 1), (1, -1))]
    known = sum((pair == pair).astype(x.dtype) for pair in pairs)
    return xp.where(x == x, x, sum(xp.where(pair == pair, pair, 0) for pair in pairs) / (2 * known))


def _above_mean(x: Any, down: int, across: int, radius: int) -> Any:
    """Over a line. Pixels count in opposite pairs, so a ramp of light leaves nothing at a hole or an edge."""
    twice, total = x + x, x - x
    for k in range(1, radius + 1):
        bend = twice - (_moved(x, k * down, k * across) + _moved(x, -k * down, -k * across))
        total = total + xp.where(bend == bend, bend, 0)
    return total * (1 / (2 * radius + 1))


def _detail(x: Any, radius: int) -> Any:
    blurred = stored(x - _above_mean(x, 1, 0, radius))
    return ((x - blurred) + _above_mean(blurred, 0, 1, radius)).astype(np.float32)


def _binned(x: Any, down: int, across: int) -> Any:
    count, rows, columns = len(x), x.shape[1] // down, x.shape[2] // across
    blocks = x[:, : rows * down, : columns * across].reshape(count, rows, down, columns, across)
    known = blocks == blocks
    return stored(xp.where(known, blocks, 0).sum((2, 4)) / known.astype(x.dtype).sum((2, 4)))


@compile
def details(frames: Any, mask: Any = None, *, plan: Plan) -> list[Any]:
    """For each of the plan's searches."""
    has_holes = mask is not None or plan.despike or may_have_holes(frames.dtype)
    x = frames.astype(working_dtype(frames.dtype))
    if has_holes:
        x = marked(x, gap_value(frames.dtype), True if mask is None else mask)
    # A power of two rounds nothing, and keeps products in range whatever the unit.
    largest = xp.fmax(xp.abs(x), 0).max((1, 2), keepdims=True)
    unit = xp.exp2(-xp.ceil(xp.log2(xp.maximum(largest, np.finfo(x.dtype).tiny))))
    x = stored(x * stored(unit))
    if has_holes:
        x = stored(_mended(x))
    found, done = [_detail(x, BACKGROUND_RADIUS)], (1, 1)
    for down, across in plan.searches[1:]:
        x = _binned(x, down.binning // done[0], across.binning // done[1])
        found.append(_detail(x, BINNED_BACKGROUND_RADIUS))
        done = down.binning, across.binning
    return found
