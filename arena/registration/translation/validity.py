"""From a solver's records to estimates: how certain a shift is, and whether its peak is real.

The rules are a formula, which the back end applies while the caller waits for it anyway.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import Formula
from arena.layout import Layout, Shape, Span
from arena.registration.offsets import Offsets
from arena.registration.translation.records import (
    Record,
    chosen,
    inverse_curvature,
    records_layout,
    total,
    triangle,
)
from arena.registration.translation.settings import Settings
from arena.registration.translation.unrolled import unrolled
from arena.runtime.call import Call

# The coarse peak must stand this many standard errors above the highest that noise alone would reach.
PEAK_MARGIN = 4.0
# A peak under this many times the surface's RMS rests on so few frequencies that any two frames fit.
LEAST_CONTRAST = 2.5
# What the refining passes must show, in standard errors: always, with that margin, and with half of it.
LEAST_COHERENCE = 12.0
CLEAR_COHERENCE = 18.0
AMPLE_COHERENCE = 35.0
# "phase": the least correlation of pixel differences, and its least share of the score.
LEAST_CHECK = 0.15
CHECK_SHARE = 0.8
# Below this score the peak must also lead its rival by a share of its height: this one, less half the score.
AMPLE_SCORE = 0.75
LEAST_LEAD = 0.6
# A summit that comes closer to the peak than this share of its height is another period of a lattice.
LEAST_CLEARANCE = 0.11
# Among a few particles, some line up by chance, and noise is no measure of that. The evidence is the
# coherence beyond what one bright feature gives. Its form was fitted to particle images and sparse fields.
LEAST_EVIDENCE = 5.0
# Most chance matches lie far out. In a frame that is not small, less overlap than this takes that coherence.
AMPLE_OVERLAP = 0.8
FAR_COHERENCE = 60.0
# Chance is no worse than noise if the rival stays under this many times the highest that noise would reach.
NOISY_RIVAL = 1.2
# The less a peak leads, the surer it must be, with a sigma under RIDGE_SIGMA times its lead. That holds on a
# ridge near zero, where a fixed pattern may hold the peak, and anywhere in a small frame.
SMALL_FRAME = 48**2
PATTERN_REACH = 3.0
RIDGE_SIGMA = 0.4
RIDGE_LEAD = 0.25
# In pixels. A frame that is less certain than this may well be a whole pixel off.
LARGEST_SIGMA = 0.4
LARGEST_REFINED_SIGMA = 0.29  # one in 2,000 is then a pixel off, even if all its error lies along one line
LARGEST_LAST_STEP = {1: 0.5, 2: 0.5, 3: 0.25}  # by the number of passes
# A peak near zero that scores less than this may be the sensor's fixed pattern, as with a closed shutter.
PATTERN_SCORE = 0.85
# A refining pass's mean squared frequency along an axis is 1.15 where all rings are equally coherent, and
# less for a scene.
NEARLY_WHITE = 1.0
BEYOND_WHITE = 1.3
# In a white scene, a pixel's share of the coherence is under this times score / sqrt(1 - score^2).
WHITE_COHERENCE = 0.7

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

# Float32 is safe for frames whose scale is within about this factor of the reference's.
SCALE_RANGE = 1e5

# A row for each frame: its shift, then these. SOUND is 0 for holes, or a scale far from the reference's.
Estimates = NDArray[np.float64]
SIGMA, SCORE, VALID, SOUND = range(-4, 0)


def estimates_layout(count: int, axes: int = 2) -> Layout:
    return Layout.of((count, axes - SIGMA), np.float64)


def as_offsets(estimates: Estimates) -> Offsets:
    """From rows, or from one row."""
    shift, sigma, score = estimates[..., :SIGMA], estimates[..., SIGMA], estimates[..., SCORE]
    return Offsets(shift.copy(), sigma.copy(), score.copy(), estimates[..., VALID].astype(bool))


class _Numbers(NamedTuple):
    """What varies from one registration to the next without calling for another kernel."""

    noise_peak: float
    white_coherence: float
    filling_variance: float
    least_variance: float
    largest_mass: float
    largest_step: float
    limits: Sequence[float]
    sides: Sequence[float]


def _squared(vector: Sequence[Any]) -> Any:
    return total([each * each for each in vector])


def _is_scene(record: Record, score: Any, as_coherent_as_scored: Any) -> Any:
    """A fixed pattern alone is coherent only at the high frequencies, where the reference's scene is weak."""
    axes = len(record.shift)
    sharpness = total([record.curvature[axis, axis] for axis in range(axes)]) / (axes * record.height)
    broad = (sharpness < NEARLY_WHITE) | ((sharpness < BEYOND_WHITE) & as_coherent_as_scored)
    return broad | (score > PATTERN_SCORE) | (_squared(record.shift) > 1)


class _Rules(NamedTuple):
    subpixel: bool
    phase_only: bool
    refined: bool
    axes: int
    free: Shape

    def __call__(self, column: Any, *operands: Any) -> Any:
        """The formula: one column of the estimate, from a record's columns and the flattened numbers."""
        fields = records_layout(1, self.axes).size
        doubles = [value.astype(np.float64) for value in operands[:fields]]
        return chosen(column, self.from_operands(np, *doubles, *operands[fields:]))

    def from_operands(self, ops: Any, *operands: Any) -> tuple[Any, ...]:
        axes, fields = self.axes, records_layout(1, self.axes).size
        numbers = [*operands[fields : -2 * axes], operands[-2 * axes : -axes], operands[-axes:]]
        return self.estimate(ops, Record.of(operands[:fields], axes), _Numbers._make(numbers))

    def estimate(self, ops: Any, record: Record, numbers: _Numbers) -> tuple[Any, ...]:
        score = record.peak / (record.energy if self.phase_only else record.mass)
        peaked = score > 0
        score = ops.where(peaked, ops.clip(score, 0.0, 1.0), 0.0)
        shift = [
            ops.where(peaked, ops.clip(by, -limit, limit), 0.0)
            for by, limit in zip(record.shift, numbers.limits, strict=True)
        ]
        # What `max_shift` cuts off is an error too.
        variance = _squared([found - kept for found, kept in zip(record.shift, shift, strict=True)])
        if self.subpixel:
            own = self._variance(ops, record, numbers, score)
            variance = variance + numbers.filling_variance + own
        variance = ops.where(peaked & (variance >= 0), variance, math.inf)
        valid = self._is_real(ops, record, numbers, score) & (variance < LARGEST_SIGMA**2)
        if self.refined:
            sure = variance < (RIDGE_SIGMA * record.check) ** 2
            unheld = (_squared(record.shift) > PATTERN_REACH**2) | (record.check > RIDGE_LEAD)
            valid = valid & (own < LARGEST_REFINED_SIGMA**2)
            valid = valid & (sure | (unheld & (math.prod(numbers.sides) > SMALL_FRAME)))
        sound = (record.mass > 1 / SCALE_RANGE) & (record.mass < numbers.largest_mass)
        return *shift, ops.sqrt(variance + numbers.least_variance), score, valid, sound

    def _is_real(self, ops: Any, record: Record, numbers: _Numbers, score: Any) -> Any:
        contrast = record.peak / ops.sqrt(record.energy)
        margin = contrast / ops.sqrt(1.001 - score * score) - numbers.noise_peak
        plausible = contrast > LEAST_CONTRAST
        if self.phase_only:
            checked = (record.check > LEAST_CHECK) & (record.check > CHECK_SHARE * score)
        else:
            plausible = plausible & (record.clearance > LEAST_CLEARANCE)
            # In a sparse scene, such as stars or beads, chance alone lines up a few features in many places.
            checked = (score > AMPLE_SCORE) | (record.check > LEAST_LEAD - score / 2)
        if not self.refined:
            return plausible & checked & (margin > PEAK_MARGIN)
        coherence = record.height / ops.sqrt(2 * record.residual)
        clear = (margin > PEAK_MARGIN) & (coherence > CLEAR_COHERENCE)
        coherent = (margin > PEAK_MARGIN / 2) & (coherence > AMPLE_COHERENCE)
        dense = contrast * (1 - record.check) < NOISY_RIVAL * numbers.noise_peak
        overlap = abs(
            math.prod([1 - abs(by) / side for by, side in zip(record.shift, numbers.sides, strict=True)])
        )
        evidence = coherence * overlap**1.5 / abs(contrast) ** 0.85 * math.e ** (score + 0.6 * record.check)
        evident = (coherence > LEAST_COHERENCE) & (evidence > LEAST_EVIDENCE)
        near = (
            (overlap > AMPLE_OVERLAP)
            | (coherence > FAR_COHERENCE)
            | (math.prod(numbers.sides) <= SMALL_FRAME)
        )
        real = plausible & near & (evident | (dense & checked & (clear | coherent)))
        settled = _squared(record.step) < numbers.largest_step**2
        expected = numbers.white_coherence * score / ops.sqrt(1.001 - score * score)
        return real & settled & _is_scene(record, score, coherence < expected)

    def _variance(self, ops: Any, record: Record, numbers: _Numbers, score: Any) -> Any:
        """Of all axes together. It is NaN unless the surface is a dome."""
        free, inverse = self.free, inverse_curvature(ops, record.curvature, self.free)
        if self.refined:
            sandwich = total(
                [
                    inverse[row, axis]
                    * inverse[column, axis]
                    * (record.scatter[row, column] * (1 + (row != column)))
                    for row, column in triangle(free)
                    for axis in free
                ]
            )
            return 2 * SANDWICH_FACTOR**2 * abs(sandwich)
        # Without the slope's own scatter, the score gives the typical error of a phase.
        width = record.height * total(inverse[axis, axis] for axis in free)
        variance = width * 2 * (1 - score) * record.energy / record.peak**2
        if self.phase_only:
            return PHASE_FACTOR**2 * variance
        pulls = [record.shift[axis] / numbers.sides[axis] ** 2 for axis in free]
        return variance + (WINDOW_PULL * width) ** 2 * _squared(pulls)


@functools.cache
def _for_floats(rules: _Rules, count: int) -> Callable[..., Sequence[Any]]:
    return unrolled(rules.from_operands, count)


class Validator:
    def __init__(self, settings: Settings, limits: Sequence[float], filled: float) -> None:
        """`filled` is the share of the pixels in use that are filled holes."""
        shape, free, phase_only = settings.shape, settings.free, settings.method == "phase"
        pixels = math.prod(shape)
        self._rules = _Rules(settings.subpixel, phase_only, settings.passes > 0, len(shape), free)
        self._numbers = _Numbers(
            noise_peak=math.sqrt(2 * math.log(pixels)),
            white_coherence=WHITE_COHERENCE * math.sqrt(pixels),
            filling_variance=(FILLING_ERROR * filled**2) ** 2,
            least_variance=LEAST_SIGMA**2 + (not settings.subpixel) * len(free) * ROUNDING_VARIANCE,
            largest_mass=SCALE_RANGE * (pixels**1.5 if phase_only else 1),
            largest_step=LARGEST_LAST_STEP.get(settings.passes, 0.0),
            limits=[float(limit if settings.subpixel else int(limit)) for limit in limits],
            sides=list(map(float, shape)),
        )
        self._flat: Any = *self._numbers[:-2], *self._numbers.limits, *self._numbers.sides

    def estimate(self, ops: Any, record: Record) -> tuple[Any, ...]:
        """An estimate's columns. `ops` has the functions for the record's kind of values."""
        return self._rules.estimate(ops, record, self._numbers)

    def rows(self, call: Call, records: Span, columns: Span, work: Span) -> Estimates:
        """`columns` counts an estimate's, and `work` has room for them all. This waits for the device."""
        column = Layout((len(records), 1), records.dtype, records.strides)
        fields = [Span(records.address + offset, column) for offset in range(0, *records.strides)]
        estimates = work.as_layout(estimates_layout(len(records), self._rules.axes))
        call.map(cast(Formula, self._rules), estimates, columns, *fields, *self._flat)
        return call.get(estimates)

    def row(self, record: NDArray[np.float32]) -> Estimates | None:
        """The estimate on one record on the host, or None where that needs infinities."""
        formula = _for_floats(self._rules, len(record) + len(self._flat))
        try:
            return np.array(formula(*record.tolist(), *self._flat), float)
        except (ArithmeticError, ValueError):
            return None
