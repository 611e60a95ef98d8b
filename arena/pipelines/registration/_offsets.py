"""What a measurement returns, and how a registrar's records are judged."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.registration import Settings

# The coarse peak must stand this many standard errors above the highest that noise alone would reach.
PEAK_MARGIN = 4.0
# A peak under this many times the surface's RMS rests on so few frequencies that any two frames fit.
LEAST_CONTRAST = 2.5
# What the refining passes must show besides, in standard errors, and what is enough with half that margin.
LEAST_COHERENCE = 12.0
AMPLE_COHERENCE = 35.0
LEAST_CHECK = 0.15
# Below this score the peak must also lead its rival by a share of its height: this one, less half the score.
AMPLE_SCORE = 0.75
LEAST_LEAD = 0.6
# In pixels. A frame that is less certain than this may well be a whole pixel off.
LARGEST_SIGMA = 0.4
LARGEST_LAST_STEP = 0.5

# Errors of neighbouring bins are correlated under a window, which the sums do not know.
SANDWICH_FACTOR = 1.3
PHASE_FACTOR = 4.0
# A fixed window pulls the peak toward zero by about this * shift * (peak width / side)^2.
WINDOW_PULL = 6.0
# Filled holes stay put while the scene moves, which costs about this * (their share)^2 pixels.
FILLING_ERROR = 0.6
ROUNDING_VARIANCE = 1 / 12
# Aliasing leaves about this much in a clean photograph, unseen in the sums.
LEAST_SIGMA = 0.001


@dataclass(frozen=True, eq=False)
class Offsets:
    """The measured shifts of n frames. For a single frame, the arrays have no leading axis.

    `shift`, (n, 2), is (row, column) in pixels, to apply to the frame to put it on the reference; it is
    always finite. `sigma` is the expected distance from the true shift, in pixels, and infinite without
    a peak. `score`, from 0 to 1, is how well the phases of the two spectra agree at that shift. `valid` is
    False where the shift should not be trusted.
    """

    shift: NDArray[np.float64]
    sigma: NDArray[np.float64]
    score: NDArray[np.float64]
    valid: NDArray[np.bool_]


class Judge:
    """Turns records into `Offsets`, by the same operations on a stack's columns or a frame's numbers."""

    def __init__(self, settings: Settings, limits: tuple[float, float], filled: float) -> None:
        """`filled` is the share of the pixels in use that are filled holes."""
        self._filling_variance = (FILLING_ERROR * filled**2) ** 2 if settings.subpixel else 0.0
        self._settings = settings
        self._free = [radius > 0 for radius in settings.radius]
        self._limits = np.array(limits) if settings.subpixel else np.floor(limits)
        self._least_variance = LEAST_SIGMA**2 + (not settings.subpixel) * sum(self._free) * ROUNDING_VARIANCE
        self._noise_peak = math.sqrt(2 * math.log(math.prod(settings.shape)))

    def __call__(self, records: NDArray[np.float32]) -> Offsets:
        """`records` is (n, RECORD_FLOATS), or one row."""
        columns = records.T.astype(float, order="C")
        with np.errstate(all="ignore"):
            variance, score, valid = self._assess(*columns)
            found = columns[:2].T
            shift = np.fmax(np.fmin(found, self._limits), -self._limits, order="C")
            # What `max_shift` cuts off is an error too.
            excess = (found - shift).T
            variance = variance + self._filling_variance + excess[0] * excess[0] + excess[1] * excess[1]
            sigma = np.sqrt(variance + self._least_variance)
            valid = valid & (variance < LARGEST_SIGMA**2)
            shift[~(score > 0)] = 0
            return Offsets(
                shift, np.asarray(np.fmin(sigma, np.inf)), np.asarray(np.fmax(score, 0)), np.asarray(valid)
            )

    def _assess(self, *record: Any) -> tuple[Any, Any, Any]:
        """The variance of the shift, which is NaN without a peak; the score; and whether the peak is real."""
        y, x, peak, mass, energy, height, *matrices, check, residual, step_y, step_x = record
        settings = self._settings
        score = np.minimum(peak / (energy if settings.method == "phase" else mass), 1)
        contrast = peak / np.sqrt(energy)
        margin = (contrast / np.sqrt(1.001 - score * score) - self._noise_peak) * (contrast > LEAST_CONTRAST)
        if settings.method == "phase":
            real = (margin > PEAK_MARGIN) & (check > LEAST_CHECK) & (check > 0.8 * score)
        else:
            # In a sparse scene, such as stars or beads, chance alone lines up a few features in many places.
            unrivalled = (score > AMPLE_SCORE) | (check > LEAST_LEAD - score / 2)
            margin = margin * unrivalled
            real = margin > PEAK_MARGIN
        if not settings.subpixel:
            return 0 * score, score, real

        yy, yx, xx = self._inverse(*matrices[:3])
        if not settings.passes:
            width = height * (yy + xx)
            variance = width * 2 * (1 - score) * energy / (peak * peak)
            if settings.method == "phase":
                return PHASE_FACTOR**2 / 2 * variance, score, real
            rows, columns = settings.shape
            return variance + (WINDOW_PULL * width) ** 2 * (y * y / rows**4 + x * x / columns**4), score, real

        scatter_yy, scatter_yx, scatter_xx = matrices[3:]
        sandwich = (
            (yy * yy + yx * yx) * scatter_yy
            + 2 * yx * (yy + xx) * scatter_yx
            + (xx * xx + yx * yx) * scatter_xx
        )
        coherence, last_step = height / np.sqrt(2 * residual), step_y * step_y + step_x * step_x
        real = (real & (coherence > LEAST_COHERENCE)) | (
            (margin > PEAK_MARGIN / 2) & (coherence > AMPLE_COHERENCE)
        )
        return 2 * SANDWICH_FACTOR**2 * abs(sandwich), score, real & (last_step < LARGEST_LAST_STEP**2)

    def _inverse(self, yy: Any, yx: Any, xx: Any) -> tuple[Any, Any, Any]:
        """The inverse of a curvature over the free axes. It is NaN unless the surface is a dome."""
        free_y, free_x = self._free
        yy, yx, xx = yy if free_y else 1, yx if free_y and free_x else 0, xx if free_x else 1
        determinant = yy * xx - yx * yx
        determinant = np.where((yy > 0) & (determinant > 0), determinant, np.nan)[()]
        return free_y * xx / determinant, -yx / determinant, free_x * yy / determinant
