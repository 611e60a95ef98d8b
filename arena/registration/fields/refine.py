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
LONGEST_STEP = 1.5  # in pixels; further out the top is a guess
LEAST_SIGNIFICANCE, HIGHEST_SCORE = 4.0, 0.9999
# In pixels. A window that is too uncertain to be valid can still guide the next pass.
LEAST_SIGMA, MOST_SIGMA, MOST_GUIDING_SIGMA = 0.001, 0.4, 1.0
# The pixels over which noise is alike: for smoothed white noise, at most, and for each unit of its power
# over that of its slopes. These and the next are fitted to the errors on the scenes of the benchmarks.
LEAST_GRAIN, MOST_GRAIN, GRAIN_FACTOR = 7.0, 50.0, 16.0
UNRESOLVED = 0.4  # the share of the last step that counts as error, since the field bends within the window
# Along an edge or a fibre, a field that bends looks like a slide. This is the error in pixels for each time
# that the peak is more curved across than along.
SLIDE = 0.004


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
    rfrf: Any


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
        *(
            ry * fy,
            (ry * fx + rx * fy) * 0.5,
            rx * fx,
            ry * ry + rx * rx,
            fy * fy + fx * fx,
            xp.square(r * f),
        ),
    )
    taper = _taper(down)[:, None]
    strips = [cut((each * taper).sum(2), 2, across) for each in products]
    taper = _taper(across)
    return _Sums(*((each * taper).sum(3).astype(np.float64)[:, None] for each in strips))


class _Top(NamedTuple):
    """Of each window's correlation."""

    exists: Any
    step: Any  # to it, from the shift by which the frame was deformed
    height: Any
    flatness: Any  # the inverse curvatures along both axes, added
    elongation: Any  # 0 for a round peak, and near the ratio of its curvatures for a ridge


def _top(sums: _Sums, limits: tuple[float, float]) -> _Top:
    """Newton's step on the logarithm of the correlation, which is exact for a Gaussian peak."""
    y, x = (slope * (limit > 0) for slope, limit in zip((sums.slope_y, sums.slope_x), limits, strict=True))
    yy, xx = sums.bend_yy + y * y / sums.rf, sums.bend_xx + x * x / sums.rf
    yx = (sums.bend_yx + y * x / sums.rf) * all(limits)
    # A pinned axis is known exactly, as if the peak were very sharp along it.
    yy, xx = (bend if limit else 1e12 * sums.rf for bend, limit in zip((yy, xx), limits, strict=True))
    determinant = yy * xx - yx * yx
    down, across = (yx * x - xx * y) / determinant, (yx * y - yy * x) / determinant
    exists = (sums.rf > 0) & (yy > 0) & (determinant > 0)
    height = sums.rf - xp.where(exists, (y * down + x * across) / 2, 0)
    step, flatness = xp.concat([down, across], axis=1).astype(np.float32), (yy + xx) / determinant
    return _Top(exists, step, height, flatness, (flatness * (yy + xx) - 4) * all(limits))


def _judged(sums: _Sums, top: _Top) -> tuple[Any, Any, Any]:
    """The correlation coefficient, how many deviations it lies from chance, and the variance of the step."""
    power, steepness = xp.sqrt(sums.rr * sums.ff), xp.sqrt(sums.steep_r * sums.steep_f)
    score = xp.fmin(xp.fmax(top.height / power, 0), 1)
    steep_score = xp.minimum((sums.bend_yy + sums.bend_xx) / steepness, HIGHEST_SCORE)
    # Fisher's z. Chance matches more easily where a window has few independent samples: where it is smooth,
    # or where its likeness lies in a spot or two, which raises the fourth moment above a Gaussian's 3.
    pixels = xp.minimum(sums.weight, 3 * sums.rf * sums.rf / sums.rfrf)
    samples = pixels * steepness / (2 * math.pi * power)
    significance = xp.arctanh(xp.minimum(score, steep_score)) * xp.sqrt(samples)
    # What the two do not share is noise. It moves the top by its product with the scene, and with itself.
    noise, steep_noise = (1 - score) * power, (1 - steep_score) * steepness
    grain = xp.clip(GRAIN_FACTOR * noise / steep_noise, LEAST_GRAIN, MOST_GRAIN)
    variance = top.flatness * noise * grain / sums.weight * (1 + top.flatness * steep_noise / 2)
    return score, significance, variance


def _length(step: Any) -> Any:
    return xp.sqrt(step[:, :1] * step[:, :1] + step[:, 1:] * step[:, 1:])


def _measured(reference: Any, frames: Any, shift: Any, plan: Plan, grid: Grid, *, last: bool) -> Any:
    """The new shifts on `grid`, from those of the deforming grid. The `last` pass gives a `Field`'s."""
    centres = centres_of(plan.deforming)
    sums = _sums(_smoothed(reference), stored(deformed(frames, shift, centres, 3)), grid)
    predicted, top = interpolated(shift, centres, centres_of(grid)), _top(sums, plan.limits)
    score, significance, variance = _judged(sums, top)
    length = _length(top.step)
    unbounded = predicted + top.step * xp.minimum(LONGEST_STEP / length, 1)
    found = bounded(unbounded, plan.limits)
    good = top.exists & (significance > LEAST_SIGNIFICANCE) & (variance < MOST_GUIDING_SIGMA**2)
    good = agrees(found, good, predicted)
    if not last:
        return bounded(filled(found, good, predicted), plan.limits)
    variance = variance + xp.square(UNRESOLVED * length) + xp.square(_length(unbounded - found))
    sigma = xp.sqrt(variance + xp.square(SLIDE * top.elongation))
    sigma = xp.where(top.exists & (sigma == sigma), xp.maximum(sigma, LEAST_SIGMA), np.inf)
    valid = good & (sigma < MOST_SIGMA)
    # A window on an edge knows its shift across it better than its neighbours do, so it keeps its own.
    shift = bounded(filled(found, good & (variance < MOST_SIGMA**2), predicted), plan.limits)
    return (
        xp.moveaxis(shift, 1, -1),
        sigma[:, 0].astype(np.float32),
        score[:, 0].astype(np.float32),
        valid[:, 0],
    )


@compile
def refine(shift: Any, reference: Any, frames: Any, *, plan: Plan) -> None:
    shift[...] = _measured(reference, frames, shift, plan, plan.deforming, last=False)


@compile
def report(shift: Any, reference: Any, frames: Any, *, plan: Plan) -> Any:
    """The last pass, on the caller's windows."""
    return _measured(reference, frames, shift, plan, plan.reported, last=True)
