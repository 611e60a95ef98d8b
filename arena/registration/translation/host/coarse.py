"""The first estimate: the peak of a weighted correlation, and the climb to its top between pixels."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from arena.backends.host.fft import transform_in_place
from arena.registration.translation.host.grid import (
    TRANSFORM_PIXELS,
    UNUSED,
    Array,
    Grid,
    Loader,
    climb,
    second_moments,
    slope_of,
)
from arena.registration.translation.host.loaders import OffsetLoader, WindowLoader
from arena.registration.translation.settings import (
    COARSE_TAPER,
    GUESS_RADIUS,
    LONGEST_STEP,
    NEWTON_STEPS,
    RADIAL_STEPS,
    Settings,
)
from arena.registration.translation.weights import coarse_weights

# A bin whose magnitude is below this has no phase.
LEAST_REFERENCE_MAGNITUDE = 1e-10
LEAST_MAGNITUDE = 1e-15
CONVERGED = 0.02


class Ridges(NamedTuple):
    """For each frame and searched row of its surface, the highest value and the shift along x that has it."""

    tops: Array
    places: Array

    def of(self, frames: slice) -> Ridges:
        return Ridges(self.tops[frames], self.places[frames])


class CoarsePass:
    def __init__(self, settings: Settings, grid: Grid) -> None:
        self._settings, self._grid = settings, grid
        self._phase_only = settings.method == "phase"
        self._ys, self._xs = map(_shifts_within, (grid.height, grid.width), settings.radius)
        # The half spectrum's columns that have any weight. An odd number spreads a reference over the cache.
        weighted = min(math.ceil(settings.band * grid.width / 2) | 1, grid.kx.size)
        self.columns = grid.kx.size if self._phase_only else weighted

    def loader(self, scale: float) -> Loader:
        if self._phase_only:
            return OffsetLoader(scale)
        return WindowLoader(self._settings.shape, COARSE_TAPER, scale, np.zeros((1, 2)))

    def ridges(self, count: int) -> Ridges:
        return Ridges(np.empty((count, self._ys.size), np.float32), np.empty((count, self._ys.size), int))

    def weigh_reference(self, reference: Array, spectra: Array, weighted: Array) -> None:
        """Fill `weighted` with the conjugate of what a frame's conjugate spectrum is multiplied by."""
        grid, spectrum = self._grid, spectra[0]
        grid.transform(self.loader(1.0), reference[None], spectra)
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
        self,
        loader: Loader,
        frames: Array,
        guesses: Array | None,
        weighted: Array,
        work: Array,
        ridges: Ridges,
        records: Array,
    ) -> None:
        """Start `records`, and fill `ridges`. `work` is two groups of half spectra."""
        self._grid.transform(loader, frames, work[0], self.columns)
        mirrored = work[0, ..., : self.columns]  # the conjugate of the cross-spectrum
        self._cross(mirrored, weighted, records)
        self._search(mirrored, work[1], guesses, ridges)
        highest = list(enumerate(ridges.tops.argmax(1).tolist()))  # a fancy index would hand the GIL over
        records["shift"] = [(self._ys[row], ridges.places[frame, row]) for frame, row in highest]
        records["peak"] = records["height"] = [ridges.tops[place] for place in highest]
        if self._settings.subpixel:
            self._climb(mirrored, records)

    def lead(self, ridges: Ridges) -> Array:
        """Each frame's 1 - rival / peak."""
        row = ridges.tops.argmax(1)[:, None]
        peak, x = (np.take_along_axis(each, row, 1) for each in ridges)
        distance = np.maximum(abs(self._ys - self._ys[row]), abs(ridges.places - x))
        lead: Array = (
            1 - ridges.tops.max(1, where=distance > self._settings.rival_distance, initial=0) / peak[:, 0]
        )
        return lead

    def _cross(self, spectra: Array, weighted: Array, records: Array) -> None:
        count = self._grid.count[: self.columns]
        for rows in self._grid.cut(self._grid.height, TRANSFORM_PIXELS):
            cross = spectra[:, rows]
            cross *= weighted[rows]
            magnitude = abs(cross)
            records["mass"] += np.vecdot(magnitude.sum(1), count)
            if self._phase_only:
                _normalise(cross, magnitude, LEAST_MAGNITUDE)
                np.greater_equal(magnitude, LEAST_MAGNITUDE, out=magnitude)
            power = np.einsum("fyx,fyx->fx", magnitude, magnitude)
            records["energy"] += np.vecdot(power, count) / self._grid.filled

    def _search(self, mirrored: Array, spare: Array, guesses: Array | None, ridges: Ridges) -> None:
        grid, ys, xs = self._grid, self._ys, self._xs
        np.conjugate(mirrored, out=spare[..., : self.columns])
        spare[..., self.columns :] = 0
        transform_in_place(fft.ifft, spare[..., : self.columns], axis=1, norm="forward", workers=1)
        for strip in grid.cut(ys.size, TRANSFORM_PIXELS):
            rows = strip if ys.size == grid.height else ys[strip]
            surface = fft.irfft(spare[:, rows], grid.width, norm="forward", workers=1)
            if xs.size < grid.width:
                surface = surface.take(xs, 2, mode="wrap")
            if guesses is not None:
                far_y, far_x = abs(ys[strip] - guesses[:, :1]), abs(xs - guesses[:, 1:])
                surface[(far_y[:, :, None] > GUESS_RADIUS) | (far_x[:, None] > GUESS_RADIUS)] = -np.inf
            columns = surface.argmax(2)
            starts = np.arange(0, surface.size, xs.size).reshape(columns.shape)
            surface.take(starts + columns, out=ridges.tops[:, strip], mode="clip")
            xs.take(columns, out=ridges.places[:, strip], mode="clip")
            del surface  # before the next is made

    def _climb(self, mirrored: Array, records: Array) -> None:
        free, moving = np.array(self._settings.radius) > 0, np.ones((len(mirrored), 1), bool)
        for _ in range(NEWTON_STEPS):
            moments = self._grid.moments(mirrored, *self._grid.ramps(records["shift"], self.columns)).conj()
            curvature = second_moments(moments)
            step = climb(slope_of(moments), curvature, free, LONGEST_STEP)
            # A frame that has arrived is left alone, so that its result does not depend on its neighbours.
            np.add(records["shift"], step, out=records["shift"], where=moving)
            np.copyto(records["curvature"], curvature, where=moving)
            np.copyto(records["peak"], moments[:, 0, 0].real, where=moving[:, 0])
            records["height"] = records["peak"]
            moving &= abs(step).max(1, keepdims=True) > CONVERGED
            if not moving.any():
                break


def _normalise(values: Array, magnitude: Array, least: float) -> None:
    values *= np.where(magnitude < least, np.float32(0), 1 / magnitude)


def _shifts_within(side: int, radius: int) -> Array:
    """The shifts that the indices of a transformed axis stand for, as far as `radius`."""
    shifts = np.arange(side)
    shifts[side // 2 + 1 :] -= side
    return shifts[abs(shifts) <= radius]
