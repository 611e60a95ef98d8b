"""Filling holes from a pyramid of means, in a compiled function.

That gives a narrow hole the level of its neighbours, and a wide one a smooth blend.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import Shape
from arena.ndimage.boundaries import along, region


def _or_zero(x: Any) -> Any:
    return xp.where(xp.isfinite(x), x, 0)


def _mean_of_known(parts: Sequence[Any]) -> Any:
    # Taken about one of them, so that a constant frame stays exactly constant.
    pivot = functools.reduce(np.fmax, parts)
    known = functools.reduce(operator.add, ((part == part).astype(part.dtype) for part in parts))
    return pivot + functools.reduce(operator.add, (np.fmin(part - pivot, 0) for part in parts)) / known


def _neighbour(x: Any, axis: int, way: int) -> Any:
    return region(x, along(axis, x.ndim, way), x.shape, "nearest", 0)


def _corners(x: Any) -> list[tuple[Shape, tuple[slice, ...]]]:
    """Each corner of the blocks that become one pixel a level up, and the pixels that lie there."""
    corners = itertools.product((0,), *(range(min(side, 2)) for side in x.shape[1:]))
    return [(corner, (slice(None), *(slice(odd, None, 2) for odd in corner[1:]))) for corner in corners]


def _from_coarser(x: Any) -> Any:
    if max(x.shape[1:]) == 1:
        return x
    even = region(x, (0,) * x.ndim, (len(x), *(side + side % 2 for side in x.shape[1:])), "nearest", 0)
    coarse = _from_coarser(_mean_of_known([even[pixels] for _, pixels in _corners(x)]))
    result = x.copy()
    for corner, pixels in _corners(x):
        slopes = (_neighbour(coarse, axis, 2 * odd - 1) - coarse for axis, odd in enumerate(corner) if axis)
        guess, known = coarse + 0.25 * functools.reduce(operator.add, slopes), x[pixels]
        result[pixels] = xp.where(xp.isnan(known), guess[tuple(map(slice, known.shape))], known)
    return result


def filled(frames: Any) -> Any:
    """Float frames, behind a batch axis, with a finite value for each NaN. A frame without any value is 0."""
    rough = _from_coarser(frames)
    # One step toward the smoothest filling makes a lone hole the mean of its neighbours.
    first, *others = (_neighbour(rough, axis, way) for axis in range(1, frames.ndim) for way in (-1, 1))
    mean = first + functools.reduce(operator.add, (other - first for other in others)) / (len(others) + 1)
    return xp.where(xp.isnan(frames), _or_zero(mean), frames)
