"""From a registrar's records to `Offsets`: how certain a shift is, and whether its peak is real."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.registration import Settings
from arena.pipelines.registration._offsets import Offsets

# The coarse peak must stand this many standard errors above the highest that noise alone would reach.
PEAK_MARGIN = 4.0
# A peak under this many times the surface's RMS rests on so few frequencies that any two frames fit.
LEAST_CONTRAST = 2.5
# What the refining passes must show besides, in standard errors, and what is enough with half that margin.
LEAST_COHERENCE = 12.0
AMPLE_COHERENCE = 35.0
# "phase": the least correlation of pixel differences, and its least share of the score.
LEAST_CHECK = 0.15
CHECK_SHARE = 0.8
# Below this score the peak must also lead its rival by a share of its height: this one, less half the score.
AMPLE_SCORE = 0.75
LEAST_LEAD = 0.6
# In pixels. A frame that is less certain than this may well be a whole pixel off.
LARGEST_SIGMA = 0.4
LARGEST_LAST_STEP = 0.5

# Errors of neighbouring bins are correlated under a window, which the sums do not know.
SANDWICH_FACTOR = 1.3
# The edges and aliasing that "phase" suffers add this much to the error that noise explains.
PHASE_FACTOR = 2.8
# A fixed window pulls the peak toward zero by about this * shift * (peak width / side)^2.
WINDOW_PULL = 6.0
# Filled holes stay put while the scene moves, which costs about this * (their share)^2 pixels.
FILLING_ERROR = 0.6
ROUNDING_VARIANCE = 1 / 12
# Aliasing leaves about this much in a clean photograph, unseen in the sums.
LEAST_SIGMA = 0.001

# NumPy's functions for plain floats, which judge one frame several times as fast.
_FLOATS = SimpleNamespace(
    sqrt=math.sqrt,
    where=lambda condition, yes, no: yes if condition else no,
    clip=lambda value, low, high: min(max(value, low), high),
)


class _Record(NamedTuple):
    """RECORD's columns: floats for one frame, or arrays for a stack."""

    y: Any
    x: Any
    peak: Any
    mass: Any
    energy: Any
    height: Any
    curvature_yy: Any
    curvature_yx: Any
    curvature_xx: Any
    scatter_yy: Any
    scatter_yx: Any
    scatter_xx: Any
    check: Any
    residual: Any
    step_y: Any
    step_x: Any


MASS_COLUMN = _Record._fields.index("mass")


class Judge:
    def __init__(self, settings: Settings, limits: tuple[float, float], filled: float) -> None:
        """`filled` is the share of the pixels in use that are filled holes."""
        self._shape, self._subpixel = settings.shape, settings.subpixel
        self._phase_only, self._refined = settings.method == "phase", settings.passes > 0
        self._free = [radius > 0 for radius in settings.radius]
        self._limits = [float(limit if settings.subpixel else int(limit)) for limit in limits]
        self._noise_peak = math.sqrt(2 * math.log(math.prod(settings.shape)))
        self._filling_variance = settings.subpixel * (FILLING_ERROR * filled**2) ** 2
        self._least_variance = LEAST_SIGMA**2 + (not settings.subpixel) * sum(self._free) * ROUNDING_VARIANCE

    def stack(self, records: NDArray[np.float32]) -> Offsets:
        with np.errstate(all="ignore"):
            y, x, *others = self._assess(np, _Record(*records.T.astype(float, order="C")))
        return Offsets(np.stack([y, x], 1), *others)

    def frame(self, records: NDArray[np.float32]) -> Offsets:
        """For the one row of `records`, without a leading axis."""
        try:
            y, x, sigma, score, valid = self._assess(_FLOATS, _Record(*records.tolist()[0]))
        except (ArithmeticError, ValueError):  # where NumPy goes on with infinity or NaN
            found = self.stack(records)
            (y, x), sigma, score, valid = found.shift[0], found.sigma[0], found.score[0], found.valid[0]
        return Offsets(np.array((y, x)), np.array(sigma), np.array(score), np.array(valid))

    def _assess(self, ops: Any, record: _Record) -> tuple[Any, ...]:
        score = record.peak / (record.energy if self._phase_only else record.mass)
        peaked = score > 0
        score = ops.where(peaked, ops.clip(score, 0.0, 1.0), 0.0)
        variance = self._variance(ops, record, score) if self._subpixel else 0.0
        shift = []
        for found, limit in zip((record.y, record.x), self._limits, strict=True):
            allowed = ops.where(peaked, ops.clip(found, -limit, limit), 0.0)
            variance = variance + (found - allowed) ** 2  # what `max_shift` cuts off is an error too
            shift.append(allowed)
        variance = ops.where(peaked & (variance >= 0), variance + self._filling_variance, math.inf)
        valid = self._is_real(ops, record, score) & (variance < LARGEST_SIGMA**2)
        return *shift, ops.sqrt(variance + self._least_variance), score, valid

    def _is_real(self, ops: Any, record: _Record, score: Any) -> Any:
        contrast = record.peak / ops.sqrt(record.energy)
        margin = contrast / ops.sqrt(1.001 - score * score) - self._noise_peak
        plausible = contrast > LEAST_CONTRAST
        if self._phase_only:
            plausible &= (record.check > LEAST_CHECK) & (record.check > CHECK_SHARE * score)
        else:
            # In a sparse scene, such as stars or beads, chance alone lines up a few features in many places.
            plausible &= (score > AMPLE_SCORE) | (record.check > LEAST_LEAD - score / 2)
        if not self._refined:
            return plausible & (margin > PEAK_MARGIN)
        coherence = record.height / ops.sqrt(2 * record.residual)
        clear = (margin > PEAK_MARGIN) & (coherence > LEAST_COHERENCE)
        coherent = (margin > PEAK_MARGIN / 2) & (coherence > AMPLE_COHERENCE)
        return plausible & (clear | coherent) & (record.step_y**2 + record.step_x**2 < LARGEST_LAST_STEP**2)

    def _variance(self, ops: Any, record: _Record, score: Any) -> Any:
        """Of both axes together. It is NaN unless the surface is a dome."""
        yy, yx, xx = self._inverse_curvature(ops, record)
        if self._refined:
            cross = 2 * yx * (yy + xx) * record.scatter_yx
            sandwich = (
                (yy * yy + yx * yx) * record.scatter_yy + cross + (xx * xx + yx * yx) * record.scatter_xx
            )
            return 2 * SANDWICH_FACTOR**2 * abs(sandwich)
        # Without the slope's own scatter, the score gives the typical error of a phase.
        width = record.height * (yy + xx)
        variance = width * 2 * (1 - score) * record.energy / record.peak**2
        if self._phase_only:
            return PHASE_FACTOR**2 * variance
        rows, columns = self._shape
        return variance + (WINDOW_PULL * width) ** 2 * (
            (record.y / rows**2) ** 2 + (record.x / columns**2) ** 2
        )

    def _inverse_curvature(self, ops: Any, record: _Record) -> tuple[Any, Any, Any]:
        """Over the free axes, and 0 along the others."""
        free_y, free_x = self._free
        yy, xx = record.curvature_yy if free_y else 1.0, record.curvature_xx if free_x else 1.0
        yx = record.curvature_yx if free_y and free_x else 0.0
        determinant = yy * xx - yx * yx
        inverse = 1 / ops.where((yy > 0) & (determinant > 0), determinant, math.nan)
        return free_y * xx * inverse, -yx * inverse, free_x * yy * inverse
