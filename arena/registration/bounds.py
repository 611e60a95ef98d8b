"""Where a shift is sought: `expected=` and `max_shift`, and the overlap that a shift leaves."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.layout import Shape
from arena.registration.frames import argument_on_host
from arena.registration.translation.settings import SHORTEST_AXIS
from arena.registration.translation.validity import SIGMA, VALID, Estimates

# The search beyond half the frame leaves at least this many pixels of overlap along each axis.
LEAST_OVERLAP = 12
MOST_EXCESS = 0.4  # a shift that lies this far beyond `max_shift` is invalid


class Overlap(NamedTuple):
    """The parts of the reference and of a frame that show the same, at a whole-pixel shift."""

    shift: Shape
    shape: Shape

    @classmethod
    def at(cls, shift: Any, whole: Shape) -> Overlap:
        steps = tuple(round(float(each)) for each in shift)
        return cls(steps, tuple(side - abs(step) for side, step in zip(whole, steps, strict=True)))

    @property
    def of_reference(self) -> tuple[slice, ...]:
        return self._from([max(step, 0) for step in self.shift])

    @property
    def of_frame(self) -> tuple[slice, ...]:
        return self._from([max(-step, 0) for step in self.shift])

    @property
    def is_too_small(self) -> bool:
        return any(step and side < SHORTEST_AXIS for step, side in zip(self.shift, self.shape, strict=True))

    def trimmed(self) -> Overlap:
        """To one of four sides in each octave, since every new shape has to be compiled."""
        spares = (max(side.bit_length() - 3, 0) for side in self.shape)
        return self._replace(
            shape=tuple(side >> by << by for side, by in zip(self.shape, spares, strict=True))
        )

    def _from(self, starts: list[int]) -> tuple[slice, ...]:
        return tuple(slice(start, start + side) for start, side in zip(starts, self.shape, strict=True))


@dataclass(frozen=True, eq=False)
class Bounds:
    """Shifts of up to `limits` from `centre`. A limit of None is half the overlap there."""

    shape: Shape
    centre: NDArray[np.float64]
    limits: tuple[float | None, ...]

    @classmethod
    def checked(cls, shape: Shape, expected: Any, max_shift: Any, subpixel: bool) -> Bounds:
        """`max_shift` has been through `checked_options`."""
        limits = tuple(max_shift) if np.iterable(max_shift) else (max_shift,) * len(shape)
        centre = np.zeros(len(shape)) if expected is None else argument_on_host("expected", expected)
        if centre.shape != (len(shape),) or centre.dtype.kind not in "iuf" or not np.isfinite(centre).all():
            raise ValueError(f"expected is one shift of {len(shape)} finite numbers, not {expected!r}")
        centre = centre.astype(float) if subpixel else np.rint(centre.astype(float))
        bounds = cls(shape, centre, tuple(None if limit is None else float(limit) for limit in limits))
        if bounds.overlap.is_too_small:
            raise ValueError(
                f"expected={expected!r} leaves frames of shape {shape} "
                f"less than {SHORTEST_AXIS} pixels of overlap"
            )
        return bounds

    @property
    def overlap(self) -> Overlap:
        return Overlap.at(self.centre, self.shape)

    @property
    def reaches(self) -> NDArray[np.float64]:
        sides = zip(self.limits, self.overlap.shape, self.shape, strict=True)
        return np.array(
            [0 if whole < SHORTEST_AXIS else side // 2 if at is None else at for at, side, whole in sides],
            float,
        )

    @property
    def are_wide(self) -> bool:
        """Whether they hold shifts that one correlation of the overlap cannot tell apart."""
        return bool((self.reaches >= np.array(self.overlap.shape) // 2 + 1).any())

    @property
    def are_plain(self) -> bool:
        return not self.centre.any() and not self.are_wide

    def within_overlap(self) -> tuple[float, ...]:
        """The `max_shift` for the overlap, which lies at the whole shift nearest to the centre."""
        reaches = self.reaches
        return tuple(np.where(reaches > 0, reaches + abs(self.centre - self.overlap.shift), 0).tolist())

    @property
    def hold_zero_off_centre(self) -> bool:
        """Whether what has not moved, as a sensor's pattern, makes a peak in the overlap away from 0."""
        shift = np.abs(self.overlap.shift)
        return bool(shift.any() and (shift <= np.ceil(self.reaches)).all())

    def ranges(self) -> tuple[range, ...]:
        """The whole shifts for a wide search."""
        found = []
        for centre, reach, side in zip(self.overlap.shift, self.reaches, self.shape, strict=True):
            most, steps = max(side - LEAST_OVERLAP, side // 2, abs(centre)), math.ceil(min(reach, 2 * side))
            found.append(range(max(centre - steps, -most), min(centre + steps, most) + 1))
        return tuple(found)

    def applied(self, estimates: Estimates) -> Estimates:
        """Shifts beyond them are clipped, and the distance counts against the estimate."""
        reaches = self.reaches
        shifts = np.where(reaches > 0, estimates[:, :SIGMA], self.centre)
        estimates[:, :SIGMA] = np.clip(shifts, self.centre - reaches, self.centre + reaches)
        excess = np.linalg.norm(shifts - estimates[:, :SIGMA], axis=1)
        estimates[:, SIGMA] = np.hypot(estimates[:, SIGMA], excess)
        estimates[:, VALID] *= excess < MOST_EXCESS
        return estimates
