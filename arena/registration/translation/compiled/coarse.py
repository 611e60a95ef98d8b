"""The first estimate: the peak of a weighted correlation, and the climb to its top between pixels."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.compiled.function import compile
from arena.registration.translation.compiled import grid
from arena.registration.translation.compiled.grid import along
from arena.registration.translation.compiled.rings import Rings, power
from arena.registration.translation.records import Record, total, triangle
from arena.registration.translation.settings import (
    COARSE_TAPER,
    GUESS_RADIUS,
    HANDICAP,
    LARGEST_HANDICAP,
    LONGEST_STEP,
    NEWTON_STEPS,
    RADIAL_STEPS,
    Settings,
)
from arena.registration.translation.weights import coarse_weights

# A bin whose magnitude is below this has no phase.
LEAST_REFERENCE_MAGNITUDE = 1e-10
LEAST_MAGNITUDE = 1e-15


def weighted_columns(settings: Settings) -> int:
    """Those of the half spectrum that have any weight. An odd number spreads its rows over the cache."""
    period = settings.periods[-1]
    band = 1 if settings.method == "phase" else settings.band
    return min(math.ceil(band * period / 2) | 1, period // 2 + 1)


def _spectrum(signals: Any, settings: Settings, columns: int) -> Any:
    at_rest = [xp.zeros(1, np.float32)] * len(settings.shape)
    return grid.spectrum(signals, settings, columns, COARSE_TAPER, at_rest)


@compile
def weighted_spectra(signals: Any, table: Any, settings: Settings) -> Any:
    """What a frame's spectrum is multiplied by, to give the conjugate of its cross-spectrum."""
    periods, columns, axes = settings.periods, weighted_columns(settings), len(settings.shape)
    whole = _spectrum(signals, settings, periods[-1] // 2 + 1)
    spectra, ks = whole[..., :columns], grid.frequencies(periods, columns)
    squared = total(along(xp.square(k / math.pi), axis, axes) for axis, k in enumerate(ks))
    if settings.method == "phase":
        magnitude = abs(spectra)
        used = (squared > 0) & (magnitude >= LEAST_REFERENCE_MAGNITUDE)
        for axis, (k, period) in enumerate(zip(ks, periods, strict=True)):
            used &= along(2 * xp.arange(len(k)) != period, axis, axes)
        return spectra.conj() * xp.where(used, 1 / magnitude, 0)
    rings = Rings(table, settings, inside=False)
    sums = (power(rings.take(whole)) * rings.weight).sum(1), rings.count[None].sum(1)
    weights = coarse_weights(settings, *map(rings.totals, sums))
    step = xp.minimum(RADIAL_STEPS * xp.sqrt(squared[0]), RADIAL_STEPS - 1).astype(np.int32)
    laplacian = total(along(grid.response(k).astype(np.float32), axis, axes) for axis, k in enumerate(ks))
    weight = gather(weights, [step], 1) / xp.square(laplacian + settings.softening)  # the frame's too
    return spectra.conj() * xp.where(squared > 0, weight, 0)


@compile
def coarse_records(weighted: Any, signals: Any, guesses: Any = None, *, settings: Settings) -> Any:
    """A row of `Record`'s columns for each frame. Each is sought near its row of `guesses`, if given."""
    axes, columns = tuple(range(1, signals.ndim)), weighted.shape[-1]
    cross = _spectrum(signals, settings, columns) * weighted
    if settings.method == "phase":
        magnitude = abs(cross)
        cross = cross * xp.where(magnitude < LEAST_MAGNITUDE, 0, 1 / magnitude)
    shift, peak, leads = _search(*grid.surface(cross, settings), guesses, settings)
    # Summed after the inverse transform, which can then share a kernel with the forward one.
    (cross, ks), count = _within_band(cross, settings), grid.multiplicity(xp.arange(columns))
    if settings.method == "phase":
        squares = xp.where(magnitude < LEAST_MAGNITUDE, 0, count)
    else:
        magnitude = abs(cross)
        squares = magnitude * count * magnitude
    mass, energy = (magnitude * count).sum(axes), squares.sum(axes)

    nothing = xp.zeros_like(peak)
    curvature = zeros = dict.fromkeys(triangle(range(len(axes))), nothing)
    for _ in range(NEWTON_STEPS * settings.subpixel):
        peak, slope, curvature = _derivatives(cross, ks, shift)
        step = grid.newton_step(slope, curvature, settings, LONGEST_STEP)
        # As one array it is stored, and not worked out again by each kernel that follows.
        shift = xp.unstack(grid.as_rows([old + by for old, by in zip(shift, step, strict=True)]), axis=1)
    energy, step = energy / settings.filled, [nothing] * len(axes)
    return grid.as_rows(
        Record(shift, peak, mass, energy, peak, curvature, zeros, leads[0], leads[1], nothing, step).columns()
    )


def _within_band(cross: Any, settings: Settings) -> tuple[Any, list[Any]]:
    """The box around the bins that have any weight, and the frequencies along each of its axes."""
    ks = grid.frequencies(settings.periods, cross.shape[-1])
    for axis, period in enumerate(settings.periods[:-1] if settings.method != "phase" else ()):
        if 2 * (reach := math.ceil(settings.band * period / 2)) < period:
            cross = grid.around_zero(cross, axis + 1, reach, 2 * reach)
            ks[axis] = xp.arange(-reach, reach) * (2 * math.pi / period)
    return cross, ks


def _search(surface: Any, shifts: Sequence[Any], guesses: Any, settings: Settings) -> tuple[Any, Any, Any]:
    """The whole-pixel shift, its height, and its leads over any rival and any summit among the rows' tops."""
    count, axes = len(surface), len(shifts)
    for axis, values in enumerate(shifts if guesses is not None else ()):
        near = abs(values - guesses[:, axis, None]) <= GUESS_RADIUS
        surface = xp.where(along(near, axis, axes), surface, -math.inf)
    frame, column = xp.arange(count), surface.argmax(-1)
    rows = [along(xp.arange(side), axis, axes - 1) for axis, side in enumerate(surface.shape[1:-1])]
    tops = gather(surface, [frame.reshape(-1, *[1] * len(rows)), *rows, column]).reshape(count, -1)
    best = tops.argmax(-1)
    places = [
        xp.broadcast_to(along(values, axis, axes - 1), surface.shape[:-1]).reshape(count, -1)
        for axis, values in enumerate(shifts[:-1])
    ]
    places.append(gather(shifts[-1], [column.reshape(count, -1)]))
    peak, *shift = (gather(values, [frame, best]) for values in (tops, *places))
    distance = functools.reduce(
        xp.maximum, [abs(each - by[:, None]) for each, by in zip(places, shift, strict=True)]
    )
    rivals = summits = xp.where((distance > settings.rival_distance) & (tops > 0), tops, 0)
    for axis, by in itertools.product(range(1, axes), (-1, 1)):
        beside = xp.roll(tops.reshape(surface.shape[:-1]), by, axis).reshape(count, -1)
        summits = xp.where(tops >= beside, summits, 0)
    summit = (summits * _handicap(places, settings)).max(-1) / _handicap(shift, settings)
    return [each.astype(np.float32) for each in shift], peak, [1 - rivals.max(-1) / peak, 1 - summit / peak]


def _handicap(shift: Sequence[Any], settings: Settings) -> Any:
    squares = (
        xp.square(by.astype(np.float32) / side) for by, side in zip(shift, settings.shape, strict=True)
    )
    return xp.minimum(1 + HANDICAP * total(squares), LARGEST_HANDICAP)


def _derivatives(cross: Any, ks: Sequence[Any], shift: Sequence[Any]) -> tuple[Any, list[Any], Any]:
    """The surface's height, slope and curvature at `shift`, from its conjugate spectrum."""
    count, axes = len(cross), len(shift)
    order, moments = xp.arange(3), cross
    for axis, k in reversed(list(enumerate(ks))):
        powers = xp.where(order == 0, 1, xp.where(order == 1, k[:, None], xp.square(k)[:, None]))
        if axis == axes - 1:
            powers = powers * grid.multiplicity(k)[:, None]
        ramp = xp.exp(-1j * (shift[axis][:, None] * k)).astype(np.complex64)
        factors = ramp[..., None] * powers.astype(np.float32)
        moments = moments @ factors.reshape(count, *[1] * (moments.ndim - 3), len(k), 3)
        moments = moments.reshape(*cross.shape[: axis + 1], -1)
        moments = moments.mT if axis else moments

    def moment(*of: int) -> Any:
        """The sum of cross * exp(-i k . shift), times k along the axes `of`."""
        return moments[:, sum(3**axis for axis in of)]

    curvature = {pair: moment(*pair).real for pair in triangle(range(axes))}
    return moment().real, [moment(axis).imag for axis in range(axes)], curvature
