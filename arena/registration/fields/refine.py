"""One pass that deforms the frames by a field, and climbs each window's correlation from there."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.compiled.function import compile
from arena.ndimage.boundaries import region
from arena.ndimage.running import stored
from arena.registration.fields.deform import deformed
from arena.registration.fields.grid import Grid, Windows, centres_of, cut, interpolated
from arena.registration.fields.neighbours import agrees, bounded, filled
from arena.registration.fields.plan import Plan

PASSES = 3
# The planes of a record, after the shift's two.
SIGMA, SCORE, VALID, PLANES = 2, 3, 4, 5
LEAST_SIGMA, MOST_SIGMA = 0.001, 0.4
LEAST_SIGNIFICANCE = 4.0
LONGEST_STEP, SETTLED_STEP = 1.5, 0.6


class _Sums(NamedTuple):
    """Over each window, of products of the reference `r`, the frame `f`, and their slopes."""

    weight: Any
    rr: Any
    ff: Any
    rf: Any
    slope_y: Any  # of the correlation
    slope_x: Any
    bend_yy: Any  # and its curvature, negated
    bend_yx: Any
    bend_xx: Any
    steep_r: Any  # the squares of the slopes
    steep_f: Any


def _smoothed(x: Any) -> Any:
    """As `deformed` leaves a frame that has not moved."""
    for down, across in ((1, 0), (0, 1)):
        before, after = (region(x, (0, k * down, k * across), x.shape, "constant", np.nan) for k in (-1, 1))
        x = (before + after + 4 * x) * (1 / 6)
    return stored(x)


def _at_corners(x: Any) -> list[Any]:
    """The value and the two slopes where four pixels meet, each doubled."""
    a, b, c, d = x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]
    falling, rising = d - a, c - b
    return [(a + b + c + d) * 0.5, falling + rising, falling - rising]


def _taper(windows: Windows) -> NDArray[np.float32]:
    """A parabola, over the corners between a window's pixels."""
    return 1 - np.linspace(-1, 1, windows.size + 2, dtype=np.float32)[1:-1] ** 2


def _sums(reference: Any, frames: Any, grid: Grid) -> _Sums:
    down, across = (each._replace(size=each.size - 1) for each in grid)
    values = [cut(each, 1, down) for x in (reference, frames) for each in _at_corners(x)]
    known = xp.isfinite(values[0] + values[3])
    r, ry, rx, f, fy, fx = (xp.where(known, each, 0) for each in values)
    products = _Sums(
        *(known.astype(np.float32), r * r, f * f, r * f, (r * fy - f * ry) * 0.5, (r * fx - f * rx) * 0.5),
        *(ry * fy, (ry * fx + rx * fy) * 0.5, rx * fx, ry * ry + rx * rx, fy * fy + fx * fx),
    )
    taper = _taper(down)[:, None]
    strips = [cut((each * taper).sum(2), 2, across) for each in products]
    taper = _taper(across)
    return _Sums(*((each * taper).sum(3).astype(np.float64)[:, None] for each in strips))


def _step(sums: _Sums, limits: tuple[float, float]) -> tuple[Any, Any, Any]:
    """Newton's step on the logarithm of the correlation, whether there is a top, and its width squared."""
    y, x = (slope * (limit > 0) for slope, limit in zip((sums.slope_y, sums.slope_x), limits, strict=True))
    yy, xx = sums.bend_yy + y * y / sums.rf, sums.bend_xx + x * x / sums.rf
    yx = (sums.bend_yx + y * x / sums.rf) * all(limits)
    if not all(limits):  # a pinned axis is known exactly, as if its peak were very sharp
        sharp = 1e12 * sums.rf
        yy, xx = yy if limits[0] else sharp, xx if limits[1] else sharp
    determinant = yy * xx - yx * yx
    step = xp.concat([yx * x - xx * y, yx * y - yy * x], axis=1) / determinant
    return (
        step.astype(np.float32),
        (sums.rf > 0) & (yy > 0) & (determinant > 0),
        sums.rf * (yy + xx) / determinant,
    )


def _length(step: Any) -> Any:
    return xp.sqrt(step[:, :1] * step[:, :1] + step[:, 1:] * step[:, 1:])


def _measured(reference: Any, frames: Any, shift: Any, plan: Plan, grid: Grid) -> Any:
    """A record for each window of `grid`, from the shifts of the deforming grid."""
    centres = centres_of(plan.deforming)
    sums = _sums(_smoothed(reference), stored(deformed(frames, shift, centres, 3)), grid)
    predicted = interpolated(shift, centres, centres_of(grid))
    step, has_top, width = _step(sums, plan.limits)
    length = _length(step)
    found = predicted + step * xp.minimum(LONGEST_STEP / length, 1)

    gain = -(sums.slope_y * step[:, :1] + sums.slope_x * step[:, 1:]) / 2
    score = xp.fmin(xp.fmax((sums.rf + xp.where(has_top, gain, 0)) / xp.sqrt(sums.rr * sums.ff), 0), 1)
    steep = (sums.bend_yy + sums.bend_xx) / xp.sqrt(sums.steep_r * sums.steep_f)
    grain = 2 * math.pi * xp.sqrt(sums.rr * sums.ff / (sums.steep_r * sums.steep_f))
    significance = xp.arctanh(xp.minimum(xp.minimum(score, steep), 0.999)) * xp.sqrt(sums.weight / grain)
    sigma = xp.sqrt(width * (1 - score) / score * 7 / sums.weight)
    sigma = xp.hypot(sigma, _length(found - bounded(found, plan.limits)))
    sigma = xp.where(has_top, xp.fmin(xp.maximum(sigma, LEAST_SIGMA), np.inf), np.inf).astype(np.float32)
    trusted = has_top & (significance > LEAST_SIGNIFICANCE)

    found = stored(bounded(found, plan.limits))
    good = agrees(found, trusted, predicted)
    valid = good & (sigma < MOST_SIGMA) & (length < SETTLED_STEP)
    shift = bounded(filled(found, good, predicted), plan.limits)
    return xp.concat([shift, sigma, score.astype(np.float32), valid.astype(np.float32)], axis=1)


@compile
def refine(shift: Any, reference: Any, frames: Any, *, plan: Plan) -> None:
    shift[...] = _measured(reference, frames, shift, plan, plan.deforming)[:, :SIGMA]


@compile
def report(shift: Any, reference: Any, frames: Any, *, plan: Plan) -> Any:
    """The last pass, on the caller's windows."""
    return _measured(reference, frames, shift, plan, plan.reported)
