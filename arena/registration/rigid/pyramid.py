"""Stacks of frames at a standard level and at coarser grids. A hole is NaN throughout.

Pixel `i` of a level lies at pixel `factor * i` of the frame.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import Shape
from arena.ndimage.boundaries import counting, region
from arena.ndimage.separable import symmetric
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


@library_function
def standardised(frames: Any, good: Any, *, despike: bool) -> tuple[Any, Any]:
    """Float32 frames of mean 0 and mean deviation 1, and how many pixels of each have a value."""
    values = xp.where(good, corrected(frames), math.nan)
    values = despiked(values) if despike else values
    known = values == values
    count = known.sum((1, 2), dtype=float, keepdims=True)
    part = 0.5 ** math.prod(frames.shape[1:]).bit_length()  # which keeps a sum finite, and rounds nothing

    def mean(x: Any) -> Any:
        total = xp.where(known, x.astype(float) * part, 0).sum((1, 2), keepdims=True)
        return (total / (count * part)).astype(values.dtype)

    centred = values - mean(values)
    return xp.where(known, centred / mean(abs(centred)), math.nan).astype(np.float32), count


@library_function
def bridged(x: Any) -> Any:
    """With each narrow hole filled from pixels on opposite sides, which moves no edge. Wide ones stay."""

    def between(reach: int) -> Any:
        pairs = [moved(x, reach * y, reach * z) + moved(x, -reach * y, -reach * z) for y, z in _DIRECTIONS]
        count = functools.reduce(operator.add, ((pair == pair).astype(np.float32) for pair in pairs))
        return functools.reduce(operator.add, map(or_zero, pairs)) / (2 * count)

    near = between(1)
    return xp.where(x == x, x, xp.where(near == near, near, between(2)))


@library_function
def coarser(x: Any, *, step: int) -> Any:
    return blurred(x, bell(0.45 * step, step), step)
