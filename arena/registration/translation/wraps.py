"""Telling a shift from the one that lies a whole transform away, which makes the same peak.

A shift beyond half the frame wraps around. The refining passes then find no coherence in the overlap; a
result that has not been through them is checked here, on the pixels, if its score leaves room for doubt.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from arena.layout import Shape, Span
from arena.registration.translation.settings import Settings
from arena.registration.translation.validity import SCORE, VALID, Estimates
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions

# A wrapped peak rests on a strip as wide as the shift that it seems to have. In an even scene it scores the
# strip's share of the frame, less the share that a window hides. Doubt reaches this many times that, and
# further for a wider strip, which may hold all of a sparse scene's features.
MOST_SCORE = 1.5
WIDENING = 20.0
HIDDEN_SHARE = 0.06
# Second differences are compared, over this lag.
LAG = 3
# The wrapped overlap wins if it correlates this many times as well, and by this many standard errors.
LEAST_RATIO = 2.0
LEAST_SIGNIFICANCE = 2.0


def _bend(before: Any, pixel: Any, after: Any) -> Any:
    middle = pixel.astype(np.float64)
    return (before - middle) + (after - middle)


def _fixed_bend(before: Any, pixel: Any, after: Any, scale: Any) -> Any:
    bend = _bend(before, pixel, after) * scale
    return np.where(np.isfinite(bend), bend, 0)


def _power(*fixed: Any) -> Any:
    return np.square(_fixed_bend(*fixed))


def _agreement(*operands: Any) -> Any:
    """Only the frame's signs count, so that its scale, holes and spikes do not."""
    fixed, moved = _fixed_bend(*operands[:4]), _bend(*operands[4:])
    return np.where(moved > 0, fixed, np.where(moved < 0, -fixed, 0))


def _magnitude(pixel: Any) -> Any:
    return np.fmax(abs(pixel), 0)


def _overlap(image: Span, shift: tuple[int, ...]) -> tuple[Span, Span, Span]:
    """The operands of `_bend` along the longest side of what a frame with this shift covers."""
    part = image[*(slice(max(by, 0), max(side + by, 0)) for by, side in zip(shift, image.shape, strict=True))]
    part = part.transpose(tuple(np.argsort(part.shape, kind="stable").tolist()))
    length = max(part.shape[-1] - 2 * LAG, 0)
    return part[..., :length], part[..., LAG : LAG + length], part[..., 2 * LAG :]


class WrapCheck:
    def __init__(self, settings: Settings, periods: Shape) -> None:
        self._periods, self._shape = periods, settings.shape
        self._hidden = 0.0 if settings.method == "phase" else HIDDEN_SHARE

    def _is_doubted(self, axis: int, shift: Any, score: Any) -> Any:
        side = self._shape[axis]
        share = (abs(shift) - (self._periods[axis] - side)) / side - self._hidden  # padding hides a strip too
        return (share > 0) & (share * (MOST_SCORE + WIDENING * share) > score)

    def suspects(self, estimates: Estimates) -> list[int]:
        axes = range(len(self._shape))
        if len(estimates) == 1:  # plain floats take a tenth of the time
            row = estimates[0].tolist()
            return [0] if row[VALID] and any(self._is_doubted(a, row[a], row[SCORE]) for a in axes) else []
        scores = estimates[:, SCORE]
        farthest, least = [abs(estimates[:, axis]).max(initial=0) for axis in axes], scores.min(initial=1)
        doubted = [
            self._is_doubted(axis, estimates[:, axis], scores)
            for axis in axes
            if self._is_doubted(axis, farthest[axis], least)
        ]
        return np.flatnonzero(np.any(doubted, 0) & (estimates[:, VALID] == 1)).tolist() if doubted else []

    def check(
        self, call: Call, work: Span, reference: Span, frame_of: Callable[[int], Span], estimates: Estimates
    ) -> None:
        """Make the rows that have wrapped invalid. Holes in `reference` are NaN. `work` is for sums."""
        if not (rows := self.suspects(estimates)):
            return
        reductions = Reductions(call)
        reductions.use(work)
        reductions.fold(np.maximum, _magnitude, reference)
        scale = 1 / max(reductions.read()[0], sys.float_info.min)  # which keeps the squares in range
        for row in rows:
            if self._has_wrapped(reductions, reference, scale, frame_of(row), estimates[row]):
                estimates[row, VALID] = 0

    def _has_wrapped(
        self, reductions: Reductions, reference: Span, scale: float, frame: Span, estimate: Estimates
    ) -> bool:
        choices = []
        for axis, period in enumerate(self._periods):
            by, doubted = (
                round(float(estimate[axis])),
                self._is_doubted(axis, estimate[axis], estimate[SCORE]),
            )
            choices.append([by, by - period if by > 0 else by + period] if doubted else [by])
        shifts = itertools.product(*choices)
        parts = [(_overlap(reference, each), _overlap(frame, tuple(-by for by in each))) for each in shifts]
        parts = [(fixed, moved) for fixed, moved in parts if fixed[0].size]
        for fixed, moved in parts:
            reductions.sum(_agreement, *fixed, scale, *moved)
        agreements = reductions.read()
        if not parts or (best := int(np.argmax(agreements))) == 0:
            return False
        # A frame that was rolled agrees in every part, however much detail each holds.
        for fixed, _ in (parts[0], parts[best]):
            reductions.sum(_power, *fixed, scale)
        claimed, wrapped = (
            agreements[index] / math.sqrt(power) if power else 0.0
            for index, power in zip((0, best), reductions.read(), strict=True)
        )
        areas = parts[best][0][0].size / parts[0][0][0].size
        return wrapped > max(LEAST_SIGNIFICANCE, LEAST_RATIO * claimed * math.sqrt(areas))
