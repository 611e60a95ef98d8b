"""The first estimate: the peak of a weighted correlation, and the climb to its top between pixels."""

from __future__ import annotations

import math

import numpy as np
from scipy import fft

from arena.backends.host.registration.grid import (
    UNUSED,
    Array,
    Grid,
    climb,
    second_moments,
    slope_of,
    transform_columns,
)
from arena.backends.host.registration.pixels import Window, laplacian, levelled
from arena.backends.registration import (
    COARSE_TAPER,
    GUESS_RADIUS,
    LONGEST_STEP,
    NEWTON_STEPS,
    RADIAL_STEPS,
    Settings,
    coarse_weights,
)

# A bin whose magnitude is below this has no phase.
LEAST_REFERENCE_MAGNITUDE = 1e-10
LEAST_MAGNITUDE = 1e-15
CONVERGED = 0.02


class CoarsePass:
    def __init__(self, settings: Settings, grid: Grid) -> None:
        self._settings, self._grid = settings, grid
        self._phase_only = settings.method == "phase"
        self._window = Window(settings.shape, COARSE_TAPER, np.zeros((1, 2)))
        # The half spectrum's columns that have any weight. An odd number spreads one over the cache.
        weighted = min(math.ceil(settings.band * grid.width / 2) | 1, grid.kx.size)
        self.columns = grid.kx.size if self._phase_only else weighted

    def _transform(self, frames: Array, scale: float, spectra: Array) -> None:
        def load(rows: slice) -> Array:
            if self._phase_only:
                return levelled(frames, rows, scale)
            return self._window.apply(laplacian(frames, rows, scale), rows)

        self._grid.transform(load, frames.shape[1], spectra)

    def weigh_reference(self, reference: Array, spectra: Array, weighted: Array) -> None:
        """Fill `weighted` with the conjugate of what a frame's conjugate spectrum is multiplied by."""
        grid, spectrum = self._grid, spectra[0]
        self._transform(reference[None], 1.0, spectra)
        spectrum[grid.ring == UNUSED] = 0
        if self._phase_only:
            for strip in grid.strips:
                _normalise(spectrum[strip.rows], abs(spectrum[strip.rows]), LEAST_REFERENCE_MAGNITUDE)
        else:
            power = np.zeros_like(grid.ring_size)
            for strip in grid.strips:
                spectrum[strip.rows] *= grid.inverse_laplacian(strip.rows)
                power += grid.ring_sums(abs(spectrum[strip.rows]) ** 2, strip)
            table = np.r_[coarse_weights(self._settings, power, grid.ring_size), np.float32(0)]
            for rows, _, _ in grid.strips:
                weight = table.take((RADIAL_STEPS * grid.radius(rows)).astype(int), mode="clip")
                spectrum[rows] *= weight * grid.inverse_laplacian(rows)
        np.conjugate(spectrum[:, : self.columns], out=weighted)

    def measure(
        self, frames: Array, scale: float, guesses: Array | None, weighted: Array, work: Array, records: Array
    ) -> None:
        """Start `records`. `work` is two groups of spectra."""
        cross, spare = work
        self._transform(frames, scale, cross)
        self._cross(cross, weighted, records)
        spare[...] = cross
        self._search(spare, guesses, records)
        if self._settings.subpixel:
            self._climb(cross, records)

    def _cross(self, spectra: Array, weighted: Array, records: Array) -> None:
        count = self._grid.count[: self.columns]
        for rows, _, _ in self._grid.strips:
            cross = spectra[:, rows]
            cross *= weighted[rows]
            np.conjugate(cross, out=cross)
            magnitude = abs(cross)
            records["mass"] += np.vecdot(magnitude, count).sum(1)
            if self._phase_only:
                _normalise(cross, magnitude, LEAST_MAGNITUDE)
                magnitude = (magnitude >= LEAST_MAGNITUDE).astype(np.float32)
            records["energy"] += np.vecdot(magnitude * magnitude, count).sum(1) / self._grid.filled

    def _search(self, cross: Array, guesses: Array | None, records: Array) -> None:
        grid, frames = self._grid, np.arange(len(cross))
        transform_columns(fft.ifft, cross, norm="forward")
        ys, xs = map(_shifts_within, (grid.height, grid.width), self._settings.radius)
        tops, places = np.empty((len(cross), ys.size), np.float32), np.empty((len(cross), ys.size), int)
        for strip in grid.cut(ys.size):
            surface = fft.irfft(cross[:, ys[strip]], grid.width, norm="forward", workers=1)
            if xs.size < grid.width:
                surface = surface[..., xs]
            if guesses is not None:
                far_y, far_x = abs(ys[strip] - guesses[:, :1]), abs(xs - guesses[:, 1:])
                surface[np.maximum(far_y[:, :, None], far_x[:, None]) > GUESS_RADIUS] = -np.inf
            columns = surface.argmax(2)
            tops[:, strip] = np.take_along_axis(surface, columns[..., None], 2)[..., 0]
            places[:, strip] = xs[columns]
        row = tops.argmax(1)
        y, x, peak = ys[row, None], places[frames, row, None], tops[frames, row]
        records["shift"], records["peak"], records["height"] = np.hstack([y, x]), peak, peak
        rivals = np.maximum(abs(ys - y), abs(places - x)) > self._settings.rival_distance
        records["check"] = 1 - tops.max(1, where=rivals, initial=0) / peak

    def _climb(self, cross: Array, records: Array) -> None:
        free, moving = np.array(self._settings.radius) > 0, np.ones(len(cross), bool)
        for _ in range(NEWTON_STEPS):
            moments = self._grid.moments(cross, *self._grid.ramps(records["shift"], self.columns))
            curvature = second_moments(moments)
            step = climb(slope_of(moments), curvature, free, LONGEST_STEP)
            # A frame that has arrived is left alone, so that its result does not depend on its neighbours.
            records["shift"][moving] += step[moving]
            records["curvature"][moving] = curvature[moving]
            records["peak"][moving] = records["height"][moving] = moments[moving, 0, 0].real
            moving &= abs(step).max(1) > CONVERGED
            if not moving.any():
                break


def _normalise(values: Array, magnitude: Array, least: float) -> None:
    values *= np.where(magnitude < least, np.float32(0), 1 / magnitude)


def _shifts_within(side: int, radius: int) -> Array:
    """The shifts that the indices of a transformed axis stand for, as far as `radius`."""
    shifts = np.arange(side)
    shifts[side // 2 + 1 :] -= side
    return shifts[abs(shifts) <= radius]
