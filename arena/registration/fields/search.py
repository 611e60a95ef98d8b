"""A first field, from the correlation peaks of ever smaller windows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.compiled.function import compile
from arena.ndimage.boundaries import counting
from arena.ndimage.running import stored
from arena.registration.fields.deform import deformed
from arena.registration.fields.grid import Grid, centres_of, cut, interpolated
from arena.registration.fields.neighbours import agrees, bounded, filled
from arena.registration.fields.plan import Plan

BLUR = 0.9  # of the correlation, in pixels, against noise
# A peak must stand this many deviations above the highest that chance gives on average.
MARGIN = 0.3
NOISE = 0.3  # of a peak's place, in binned pixels


def _levelled(x: Any) -> Any:
    """With holes at 0, and square roots so that one bright speck does not decide a window's shift."""
    return stored(xp.where(x == x, xp.copysign(xp.sqrt(xp.abs(x)), x), 0))


def _lags(like: Any, axis: int, centre: int) -> Any:
    return (counting(like, like.shape, axis) - centre).astype(np.float32)


def _correlations(reference: Any, frames: Any, grid: Grid) -> Any:
    """(frame, row, column, y, x), circular, with no shift at the middle less one.

    The square of the transform of `a + ib` holds the convolution of `a` and `b` as its imaginary part, so
    with `b` reversed one transform each way correlates them, and a window never leaves its kernel.
    """
    a, b = (cut(cut(_levelled(x), 2, grid[1]), 1, grid[0]).transpose(0, 1, 3, 2, 4) for x in (reference, frames))
    spectra = xp.fft.fft2(a + 1j * b[..., ::-1, ::-1])
    like, weight = spectra[0, 0, 0], 1
    for axis, each in enumerate(grid):
        index = counting(like, like.shape, axis)
        frequency = xp.minimum(index, each.size - index).astype(np.float32) * (2 * math.pi / each.size)
        # The changing sign moves the middle of the surface to where the peak is expected.
        weight = weight * stored(xp.exp(frequency * frequency * (-BLUR**2 / 2)) * (1 - 2 * (index % 2)).astype(np.float32))
    return stored(xp.fft.ifft2(spectra * spectra * stored(weight), norm="forward").imag)


def _top(before: Any, peak: Any, after: Any) -> Any:
    """Of a parabola through three points."""
    return xp.fmin(xp.fmax((after - before) / (2 * (2 * peak - before - after)), -0.5), 0.5)


def _peaks(surfaces: Any, grid: Grid, predicted: Any, limits: tuple[float, float]) -> tuple[Any, Any]:
    """Each window's shift, and whether its peak is more than chance."""
    (down, across), allowed = grid, xp.fmax(surfaces, 0)
    for axis, each in enumerate(grid):
        lags = _lags(surfaces, 3 + axis, each.size // 2 - 1) * each.binning
        near = xp.abs(predicted[:, axis, :, :, None, None] + lags) < limits[axis] + each.binning
        allowed = xp.where(near, allowed, 0)
    # Positive floats sort as their bits do, so one maximum gives the peak and its place, unlike `argmax`
    # in the same pass as the sum.
    places = counting(surfaces, surfaces.shape, 3) * across.size + counting(surfaces, surfaces.shape, 4)
    best = ((allowed.view(np.int32).astype(np.int64) << 32) | places).max((3, 4))
    power = xp.square(surfaces).mean((3, 4))
    place, area = best & 0xFFFFFFFF, down.size * across.size
    y, x = place // across.size, place % across.size
    starts = xp.reshape(counting(best, (best.size,), 0), best.shape) * area

    def at(dy: int, dx: int) -> Any:
        return gather(surfaces.reshape(-1), [starts + (y + dy) % down.size * across.size + (x + dx) % across.size])

    peak = (best >> 32).astype(np.int32).view(np.float32)
    moves = [
        (whole.astype(np.float32) - (each.size // 2 - 1) + _top(at(-dy, -dx), peak, at(dy, dx))) * each.binning
        for whole, each, dy, dx in ((y, down, 1, 0), (x, across, 0, 1))
    ]
    chance = math.sqrt(2 * math.log(area / 4)) + MARGIN
    return predicted + xp.stack(moves, 1), (peak > chance * xp.sqrt(power))[:, None]


@compile
def search(*details: Any, plan: Plan) -> Any:
    """The shifts of the deforming grid, from the reference's details and then the frames'."""
    count, shift, centres = len(plan.searches), None, centres_of(plan.searches[-1])
    for level in reversed(range(count)):
        grid, reference, frames = plan.searches[level], details[level], details[count + level]
        binning = grid[0].binning, grid[1].binning
        if shift is None:
            predicted = xp.zeros_like(frames, shape=(len(frames), 2, grid[0].number, grid[1].number))
        else:
            predicted = stored(interpolated(shift, centres, centres_of(grid)))
            frames = deformed(frames, shift, centres, 1, binning)
        found, trusted = _peaks(_correlations(reference, frames, grid), grid, predicted, plan.limits)
        good = agrees(found, trusted, predicted, NOISE * max(binning))
        shift, centres = stored(bounded(filled(found, good, predicted), plan.limits)), centres_of(grid)
    return bounded(interpolated(shift, centres, centres_of(plan.deforming), smoothing=False), plan.limits)
