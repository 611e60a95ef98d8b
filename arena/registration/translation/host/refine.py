"""A refining pass: windows that follow the shift, and rings weighted by their measured coherence."""

from __future__ import annotations

import numpy as np

from arena.registration.translation.host.grid import UNUSED, Array, Grid, climb, second_moments, slope_of
from arena.registration.translation.host.loaders import WindowLoader
from arena.registration.translation.settings import (
    FINE_LOW_PASS,
    FINE_TAPER,
    LONGEST_FINE_STEP,
    PATTERN_DAMPING,
    PATTERN_RING,
    RING_FLOOR,
    RING_SCALE,
    SIGNIFICANCE,
    SPECTRUM_FLOOR,
    Settings,
)


class RefiningPass:
    def __init__(self, settings: Settings, grid: Grid) -> None:
        self._settings, self._grid = settings, grid
        self._size = grid.ring_size[:RING_SCALE]  # the rings inside |k| = pi
        self._low_y, self._low_x = (
            np.exp(-FINE_LOW_PASS * k * k).astype(np.float32)[None] for k in (grid.ky, grid.kx)
        )

    def run(
        self,
        reference: Array,
        weights: Array | None,
        frames: Array,
        scale: float,
        work: Array,
        records: Array,
    ) -> None:
        """Take one Newton step in `records`. `work` is two groups of spectra."""
        shifts = records["shift"].astype(float)
        self._transform(np.broadcast_to(reference, frames.shape), 1.0, shifts, weights, work[0])
        self._transform(frames, scale, -shifts, weights, work[1])
        along_y, along_x = self._grid.ramps(shifts)
        gain, pattern = self._weigh_rings(self._cross(work[0], work[1], along_y, along_x))
        signal, pull, noise = self._sum(work[0], gain, along_y.conj(), along_x.conj())

        records["height"], records["curvature"] = signal[:, 0, 0].real, second_moments(signal)
        records["residual"], records["scatter"] = noise[:, 0, 0], second_moments(noise)
        slope = slope_of(signal) - pattern * slope_of(pull)
        free = np.array(self._settings.radius) > 0
        records["step"] = climb(slope, second_moments(signal), free, LONGEST_FINE_STEP)
        records["shift"] += records["step"]

    def _transform(
        self, frames: Array, scale: float, shifts: Array, weights: Array | None, spectra: Array
    ) -> None:
        self._grid.transform(
            WindowLoader(self._settings.shape, FINE_TAPER, scale, shifts, weights), frames, spectra
        )

    def _cross(self, first: Array, second: Array, along_y: Array, along_x: Array) -> Array:
        """Leave the cross-spectrum, with the shift taken out, in `first`. Return five sums for each ring."""
        totals: list[Array] = []
        for strip in self._grid.strips:
            a, b = first[:, strip.rows], second[:, strip.rows]
            inverse = self._grid.inverse_laplacian(strip.rows)
            a *= inverse
            b *= inverse
            ramp = along_y[:, strip.rows, None] * along_x[:, None]
            terms = np.empty((5, *a.shape), np.float32)
            np.abs(a, out=terms[0])
            np.abs(b, out=terms[1])
            terms[:2] **= 2
            terms[2] = ramp.real
            a *= np.conjugate(b, out=b)
            terms[3] = a.real
            a *= ramp
            terms[4] = a.real
            totals.append(self._grid.ring_sums(terms, strip))
        total: Array = np.sum(totals, 0)[..., :RING_SCALE]
        return total

    def _weigh_rings(self, sums: Array) -> tuple[Array, Array]:
        """Each ring's weight, and the power of the white pattern that does not move with the scene."""
        _, _, cosine, still, coherent = sums[..., PATTERN_RING:].sum(-1, keepdims=True) / max(
            self._size[PATTERN_RING:].sum(), 1
        )
        pattern = np.maximum((still - cosine * coherent) / (1 - cosine**2 + PATTERN_DAMPING), 0)

        size = np.maximum(self._size, 1)
        power_a, power_b, cosine, _, coherent = sums / size
        power = np.sqrt(power_a * power_b)
        signal = coherent - pattern * cosine
        noise = np.maximum(power - signal, RING_FLOOR * power) + SPECTRUM_FLOOR * power.max(1, keepdims=True)
        signal -= SIGNIFICANCE * noise / np.sqrt(size * self._grid.filled)
        gain = np.zeros((len(power), UNUSED + 1), np.float32)
        gain[:, :RING_SCALE] = np.where(signal > 0, signal / (noise * (2 * signal + noise)), 0)
        return gain, pattern

    def _sum(self, cross: Array, gain: Array, back_y: Array, back_x: Array) -> tuple[Array, Array, Array]:
        """The weighted moments of the cross-spectrum, of a fixed pattern, and of the unexplained phase."""
        grid, low_y, low_x = self._grid, self._low_y, self._low_x
        of_pattern, of_noise = (low_y * back_y, low_x * back_x), (low_y**2, low_x**2)
        signal, pull = np.zeros((2, len(cross), 3, 3), complex)
        noise = np.zeros((len(cross), 3, 3))
        for rows, _, _ in grid.strips:
            weight = gain.take(grid.ring[rows], axis=1)
            weighted = weight * cross[:, rows]
            signal += grid.moments(weighted, low_y, low_x, rows)
            pull += grid.moments(weight, *of_pattern, rows)
            noise += grid.moments(weighted.imag**2, *of_noise, rows)
        return signal, pull, noise / grid.filled
