"""The likeliest whole-pixel shift between two images that may overlap only a little."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.fft.sizes import fast_length
from arena.layout import Layout, Shape
from arena.ndimage import gaussian_filter
from arena.ndimage.boundaries import counting
from arena.registration.flat_field import corrected
from arena.registration.workspace import library_function

# Detail between these two blurs, in pixels, is compared: finer is mostly noise, and coarser is lighting.
FINE, COARSE = 1.0, 3.0
# Detail levels off at this many times its mean, so that no one speck decides.
SOFT_LIMIT = 2.0
# What belongs to the instrument matches at zero, which the ordinary measurement has covered.
STILL_RADIUS = 3
SCRATCH_SURFACES = 6
NOISE_FLOOR = 1e-5  # of the largest sum of squares, for the transforms' rounding


def _detail(image: Any, good: Any) -> Any:
    """0 where there is no value."""
    x = corrected(image)
    known = (x == x) & good
    x = xp.where(known, x, 0)
    x = x / xp.maximum(xp.abs(x).max(), np.finfo(x.dtype).tiny)
    weights, count = known.astype(np.float32), xp.maximum(known.sum(), 1)
    x = (x - (x.sum() / count).astype(x.dtype)).astype(np.float32) * weights
    fine, coarse = (
        gaussian_filter(x, blur, mode="constant", truncate=3.0)
        / xp.maximum(gaussian_filter(weights, blur, mode="constant", truncate=3.0), 1e-6)
        for blur in (FINE, COARSE)
    )
    detail = (fine - coarse) * weights
    limit = (SOFT_LIMIT * xp.abs(detail).sum() / count).astype(np.float32)
    return detail / xp.maximum(xp.hypot(detail, limit), np.finfo(np.float32).tiny)


def _lengths(shape: Shape, ranges: tuple[range, ...]) -> list[int]:
    return [fast_length(side + max(-each[0], each[-1])) for side, each in zip(shape, ranges, strict=True)]


def searching_layouts(shape: Shape, ranges: tuple[range, ...]) -> list[Layout]:
    """Enough for `likeliest`, without planning it."""
    return [
        Layout.of((3, *shape), float),
        Layout.of((SCRATCH_SURFACES, *_lengths(shape, ranges)), np.float32),
    ]


@library_function
def likeliest(reference: Any, frame: Any, good: Any, ranges: tuple[range, ...]) -> Any:
    """Its place among the shifts in `ranges`, counted in C order, and how many deviations it stands out.

    The sum of products over the overlap is divided by the root of their sum of squares. That is a test of
    significance, and so it weighs a small good overlap against a large poor one.
    """
    lengths, axes = _lengths(reference.shape, ranges), tuple(range(reference.ndim))

    def correlation(fixed: Any, moved: Any) -> Any:
        product = xp.fft.rfftn(fixed, lengths, axes) * xp.fft.rfftn(moved, lengths, axes).conj()
        surface = xp.roll(xp.fft.irfftn(product, lengths, axes), [-shifts[0] for shifts in ranges], axes)
        return surface[tuple(slice(len(shifts)) for shifts in ranges)]

    fixed, moved = _detail(reference, good), _detail(frame, good)
    sums, squares = correlation(fixed, moved), correlation(fixed * fixed, moved * moved)
    scores = sums / xp.sqrt(xp.maximum(squares, 0) + NOISE_FLOOR * squares.max() + 1)
    near = (abs(counting(scores, scores.shape, axis) + ranges[axis][0]) <= STILL_RADIUS for axis in axes)
    scores = xp.where(functools.reduce(operator.and_, near), 0, scores)
    return xp.argmax(scores), scores.max() / xp.sqrt(xp.square(scores).mean())
