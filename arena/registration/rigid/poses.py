"""A frame's motion as a row of numbers: its shift, and with `motion=` its angle and the log of its scale.

Zeros are no motion. Places are complex numbers, row + 1j * column, counted from the frame's centre: the
reference at `p` is the frame at `linear * p - shift`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.layout import Shape
from arena.registration.offsets import RigidOffsets, rigid_offsets
from arena.registration.translation.validity import SIGMA, Estimates, as_offsets

Poses = NDArray[np.float64]
ANGLE, LOG_SCALE = 2, 3
COLUMNS = 4  # which no plain shift has


def poses_from(linear: Any, shift: Any) -> Poses:
    columns = shift.real, shift.imag, -np.angle(linear, deg=True), -np.log(abs(linear))
    return np.asarray(np.stack(columns, -1) + 0.0)  # without negative zeros


def _linear(poses: Poses) -> Any:
    return np.exp(-poses[..., LOG_SCALE] - 1j * np.deg2rad(poses[..., ANGLE]))


def _with_shift(poses: Poses, shift: Any) -> Poses:
    poses[..., 0], poses[..., 1] = shift.real, shift.imag
    return poses


def _shift(poses: Poses) -> Any:
    return poses[..., 0] + 1j * poses[..., 1]


def chained(start: Poses, steps: Poses) -> Poses:
    """Where steps lead that follow one another from `start`. Angles add up, past half a turn too."""
    total: Poses = start + np.cumsum(steps, 0)
    if total.shape[-1] != COLUMNS:
        return total
    linear = _linear(total)
    return _with_shift(total, linear * (_shift(start) / _linear(start) + np.cumsum(_shift(steps) / linear)))


def relative(poses: Poses, origin: Poses) -> Poses:
    """The same frames' poses, to a reference that lies at `origin`."""
    found = poses - origin
    if found.shape[-1] != COLUMNS:
        return found
    return _with_shift(found, _shift(poses) - _linear(found) * _shift(origin))


def offsets_from(estimates: Estimates, shape: Shape) -> RigidOffsets:
    """From rows that start with a pose, or from one row."""
    plain = as_offsets(np.delete(estimates, np.s_[ANGLE:SIGMA], -1))
    return rigid_offsets(plain, estimates[..., ANGLE], np.exp(estimates[..., LOG_SCALE]), shape)


def checked_poses(offsets: RigidOffsets, shifts: NDArray[np.float64], shape: Shape) -> Poses:
    """For frames of `shape`. The user may have replaced any field."""
    sides = 2 * np.reshape(offsets.centre, (-1, 2)) + 1
    if len(sides) and tuple(sides[0]) != shape:
        measured = tuple(int(side) for side in sides[0])
        raise ValueError(f"these offsets turn frames of shape {measured}, but the frames have shape {shape}")
    if not np.shape(offsets.angle) == np.shape(offsets.scale) == shifts.shape[:-1]:
        raise ValueError(
            f"the offsets have shifts of shape {shifts.shape}, angles of shape {np.shape(offsets.angle)} and "
            f"scales of shape {np.shape(offsets.scale)}, but each frame needs one of each"
        )
    angles, scales = np.ravel(offsets.angle), np.ravel(offsets.scale)
    if (wrong := np.flatnonzero(~(np.isfinite(angles) & np.isfinite(scales) & (scales > 0)))).size:
        raise ValueError(
            f"frame {wrong[0]} has angle {angles[wrong[0]]} and scale {scales[wrong[0]]}: "
            "both must be finite, and the scale above 0"
        )
    return np.concatenate([shifts, np.stack([offsets.angle, np.log(offsets.scale)], -1)], -1)
