"""Stacks of frames at a standard level and at coarser grids. A hole is NaN throughout.

Pixel `i` of a level lies at pixel `factor * i` of the frame.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import Shape
from arena.ndimage.boundaries import counting, region
from arena.ndimage.running import stored
from arena.ndimage.separable import symmetric
from arena.registration.bad_pixels import may_have_holes
from arena.registration.flat_field import corrected
from arena.registration.preprocessing import despiked
from arena.registration.workspace import library_function

# The coarsest level keeps at least this many pixels, and this many along its shorter side.
LEAST_AREA, LEAST_SIDE = 100 * 100, 48
LARGEST_STEP = 4  # from one level to the next; a fit must start within a pixel of the finer one
LEAST_KNOWN = 0.25  # of the pixels under a blur

_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def factors_for(shape: Shape) -> list[int]:
    """How many of the frame's pixels lie along one of each level's, from the frame itself to the coarsest."""
    most = min(math.sqrt(math.prod(shape) / LEAST_AREA), min(shape) / LEAST_SIDE)
    factors = [1]
    while 2 * factors[-1] <= most:
        factors.append(factors[-1] * (LARGEST_STEP if LARGEST_STEP * factors[-1] <= most else 2))
    return factors


def places(like: Any, shape: Shape, axis: int) -> Any:
    return counting(like, shape, axis).astype(np.float32)


def stacked(arrays: Sequence[Any], axis: int) -> Any:
    """`xp.stack` of arrays that broadcast, as one kernel however many they are."""
    whole, *others = (xp.expand_dims(x, axis) for x in arrays)
    place = counting(whole, (len(arrays),) * whole.ndim, axis)
    for index, x in enumerate(others, 1):
        whole = xp.where(place == index, x, whole)
    return whole


def or_zero(x: Any) -> Any:
    return xp.where(xp.isnan(x), 0, x)


def moved(x: Any, down: int, right: int) -> Any:
    """Each pixel's neighbour that far away, and NaN beyond the frame."""
    return region(x, (0, down, right), x.shape, "constant", math.nan)


def inset(room: Any, margin: int, down: int = 0, right: int = 0) -> Any:
    """The same for frames that have a margin, and without it."""
    return room[
        :, margin + down : room.shape[1] - margin + down, margin + right : room.shape[2] - margin + right
    ]


def bell(sigma: float, radius: int) -> list[float]:
    """Half of a Gaussian, from its centre on. Its sum is no matter to `blurred`."""
    return [math.exp(-0.5 * (distance / sigma) ** 2) for distance in range(radius + 1)]


def blurred(x: Any, half: Sequence[Any], step: int = 1) -> Any:
    """The weighted mean of the known pixels around every `step`th one, or NaN where those are too few."""

    def total(values: Any) -> Any:
        rows = symmetric(values, 1, half, "nearest", 0.0)[:, ::step]
        return symmetric(rows, 2, half, "nearest", 0.0)[:, :, ::step]

    known, whole = total((x == x).astype(np.float32)), (2 * sum(half) - half[0]) ** 2
    return xp.where(known > LEAST_KNOWN * whole, total(or_zero(x)) / known, math.nan)


def _standardised(values: Any) -> Any:
    """Float32 frames of mean 0 and mean deviation 1."""
    known = values == values
    count = known.sum((1, 2), dtype=float, keepdims=True)
    part = 0.5 ** math.prod(values.shape[1:]).bit_length()  # which keeps a sum finite, and rounds nothing

    def mean(x: Any) -> Any:
        total = xp.where(known, x.astype(float) * part, 0).sum((1, 2), keepdims=True)
        return (total / (count * part)).astype(values.dtype)

    centred = values - mean(values)
    return (centred / mean(abs(centred))).astype(np.float32)


def _bridged(x: Any) -> Any:
    """With each narrow hole filled from pixels on opposite sides, which moves no edge. Wide ones stay."""
    room = stored(region(x, (0, -2, -2), (len(x), x.shape[1] + 4, x.shape[2] + 4), "constant", math.nan))

    def between(reach: int) -> Any:
        pairs = [
            inset(room, 2, reach * y, reach * z) + inset(room, 2, -reach * y, -reach * z)
            for y, z in _DIRECTIONS
        ]
        count = functools.reduce(operator.add, ((pair == pair).astype(np.float32) for pair in pairs))
        return functools.reduce(operator.add, map(or_zero, pairs)) / (2 * count)

    own, near = inset(room, 2), between(1)
    return xp.where(own == own, own, xp.where(near == near, near, between(2)))


@library_function
def levels(frames: Any, good: Any, *, despike: bool) -> list[Any]:
    """From the finest to the coarsest. `good` is a mask, or one True."""
    values = xp.where(good, corrected(frames), math.nan)
    found = [_standardised(despiked(values) if despike else values)]
    if good.ndim or despike or may_have_holes(frames.dtype):
        found = [_bridged(found[0])]
    for fine, coarse in itertools.pairwise(factors_for(frames.shape[1:])):
        step = coarse // fine
        found.append(blurred(found[-1], bell(0.45 * step, step), step))
    return found
