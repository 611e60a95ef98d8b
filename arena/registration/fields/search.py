"""A first field, from the correlation peaks of ever smaller windows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.arrays.indexing import iota
from arena.compiled.function import compile
from arena.ndimage.boundaries import counting
from arena.ndimage.running import stored
from arena.ndimage.splines import taken
from arena.registration.fields.deform import deformed
from arena.registration.fields.grid import Grid, Places, centres_of, cut, interpolated
from arena.registration.fields.neighbours import agrees, bounded, filled
from arena.registration.fields.plan import Plan
from arena.runtime.dispatch import evaluate

# Among few windows the neighbours cannot expose a false peak, so it must stand this far above chance.
FEW_WINDOWS, MARGIN_AMONG_FEW = 3, 1.3
MOST_DISAGREEMENT = 0.15  # of a window's size; random peaks would pass the median test by their own spread
BLUR = 0.9  # of the correlation, in pixels, against noise
NOISE = 0.3  # of a peak's place, in binned pixels


def _without_holes(x: Any) -> Any:
    return stored(xp.where(x == x, x, 0))


def _weights(grid: Grid) -> NDArray[np.float32]:
    """For the spectrum: a blur, and a changing sign that moves the peak of no shift to the middle."""
    down, across = (
        np.exp(-2 * (np.pi * BLUR * np.fft.fftfreq(each.size)) ** 2) * (-1) ** np.arange(each.size)
        for each in grid
    )
    return np.outer(down, across).astype(np.float32)


def _correlations(reference: Any, frames: Any, grid: Grid) -> Any:
    """(guess, frame, row, column, y, x), circular, with no shift just before the middle.

    The square of the transform of `a + ib` holds the convolution of `a` and `b` as its imaginary part, so
    with `b` reversed one transform each way correlates them, and a window never leaves its kernel.
    """
    a, b = (
        cut(cut(_without_holes(x), 3, grid[1]), 2, grid[0]).swapaxes(3, 4) for x in (reference[None], frames)
    )
    spectra = xp.fft.fft2(a + 1j * b[..., ::-1, ::-1])
    return xp.fft.ifft2(spectra * spectra * _weights(grid), norm="forward").imag


def _top(before: Any, peak: Any, after: Any) -> Any:
    """Of a parabola through three points."""
    return xp.fmin(xp.fmax((after - before) / (2 * (2 * peak - before - after)), -0.5), 0.5)


def _peaks(surfaces: Any, grid: Grid, guesses: Any, limits: tuple[float, float]) -> tuple[Any, Any]:
    """Each window's shift, and its peak's height over that which chance would reach."""
    rows, columns = surfaces.shape[-2:]
    lags, allowed = [counting(surfaces, surfaces.shape, axis) for axis in (4, 5)], surfaces
    for axis, (each, limit) in enumerate(zip(grid, limits, strict=True)):
        if limit < math.inf:
            moves = ((lags[axis] - (each.size // 2 - 1)) * each.binning).astype(np.float32)
            near = xp.abs(guesses[:, :, axis, :, :, None, None] + moves) < limit + each.binning
            allowed = xp.where(near, allowed, 0)
    # Positive floats sort as their bits do, so one maximum gives the peak and its place. Unlike `argmax`,
    # that fuses with the work around it.
    best = ((allowed.view(np.int32).astype(np.int64) << 32) | (lags[0] * columns + lags[1])).max((4, 5))
    power = xp.square(surfaces).mean((4, 5))
    y, x = divmod(best.astype(np.int32), columns)
    starts = iota(best, best.size).reshape(best.shape) * (rows * columns)

    def at(down: int, across: int) -> Any:
        return evaluate(
            taken, surfaces, starts + (y + down) % rows * columns + (x + across) % columns, static=(0,)
        )

    peak = (best >> 32).astype(np.int32).view(np.float32)
    moves = [
        (whole.astype(np.float32) - (each.size // 2 - 1) + _top(at(-dy, -dx), peak, at(dy, dx)))
        * each.binning
        for whole, each, dy, dx in ((y, grid[0], 1, 0), (x, grid[1], 0, 1))
    ]
    chance = math.sqrt(2 * math.log(rows * columns / 4))
    return guesses + xp.stack(moves, 2), (peak / (chance * xp.sqrt(power)))[:, :, None]


def _searched(reference: Any, frames: Any, grid: Grid, coarser: tuple[Any, Places] | None, plan: Plan) -> Any:
    binning = grid[0].binning, grid[1].binning
    if coarser is None:
        predicted, guesses = (
            xp.zeros_like(frames, shape=(len(frames), 2, grid[0].number, grid[1].number)),
            [frames],
        )
    else:
        predicted, guesses = (
            interpolated(*coarser, centres_of(grid)),
            [deformed(frames, *coarser, 1, binning)],
        )
        # Where it costs little, the frames are also tried as they lie, in case a coarser level erred.
        guesses += [frames] * (max(binning) > 2)
    tried = xp.stack([predicted, xp.zeros_like(predicted)][: len(guesses)])
    moves, heights = _peaks(_correlations(reference, xp.stack(guesses), grid), grid, tried, plan.limits)
    found, height = moves[0], heights[0]
    if len(guesses) > 1:
        found, height = xp.where(heights[1] > height, moves[1], found), xp.fmax(height, heights[1])
    trusted = height > (MARGIN_AMONG_FEW if min(each.number for each in grid) <= FEW_WINDOWS else 1)
    good = agrees(
        stored(found),
        trusted,
        predicted,
        NOISE * max(binning),
        MOST_DISAGREEMENT * max(each.size * each.binning for each in grid),
    )
    return bounded(filled(found, good, predicted), plan.limits)


@compile
def search(*details: Any, plan: Plan) -> Any:
    """The shifts of the deforming grid, from the reference's details and then the frames'."""
    count, coarser = len(plan.searches), None
    for level in reversed(range(count)):
        grid = plan.searches[level]
        coarser = _searched(details[level], details[count + level], grid, coarser, plan), centres_of(grid)
    assert coarser is not None
    return interpolated(*coarser, centres_of(plan.deforming), smoothing=False)
