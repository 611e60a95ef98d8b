"""From offsets to the motion that undoes them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.arena import Arena
from arena.layout import Shape
from arena.registration.fields.field import Field
from arena.registration.flat_field import FlatField
from arena.registration.frames import allocator_for_frames, argument_on_host
from arena.registration.offsets import Offsets, RigidOffsets
from arena.registration.rigid.poses import checked_poses
from arena.registration.rigid.turning import posed
from arena.registration.shifting import Interpolation, checked_interpolation, shifted
from arena.registration.streaming import Motion, moved


def _are_whole(shifts: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((shifts == np.rint(shifts)).all(1))


def motion_for(offsets: Any, shape: Shape, interpolation: Interpolation) -> Motion:
    """From `Offsets` or plain shifts. One without a leading axis serves every frame."""
    if isinstance(offsets, Field):
        raise TypeError("align takes Offsets or shifts, and a Field goes to arena.warp(frames, field)")
    given = argument_on_host("offsets", offsets.shift if isinstance(offsets, Offsets) else offsets)
    axes = len(shape)
    if given.dtype.kind not in "iuf" or given.ndim > 2 or given.shape[-1:] != (axes,):
        raise ValueError(
            f"offsets are Offsets, or real shifts of shape (n, {axes}) or ({axes},), "
            f"not {given.shape} {given.dtype}"
        )
    shifts = given.astype(float)
    rows = shifts.reshape(-1, axes)
    if (wrong := np.flatnonzero(~np.isfinite(rows).all(1))).size:
        raise ValueError(f"the shift of frame {wrong[0]} is not finite: {rows[wrong[0]]}")
    if isinstance(offsets, RigidOffsets):
        return Motion(posed, checked_poses(offsets, shifts, shape), interpolation, shared=shifts.ndim == 1)
    return Motion(shifted, shifts, interpolation, shared=shifts.ndim == 1, whole=_are_whole)


def align(
    frames: Any,
    offsets: Any,
    shape: Shape,
    *,
    out: Any = None,
    interpolation: str = "fourier",
    flat: Any = None,
    dark: Any = None,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """As `Registration.align`, for frames of `shape` that have no reference."""
    motion = motion_for(offsets, shape, checked_interpolation(interpolation))
    allocator = allocator_for_frames(arena, frames, out)
    return moved(allocator, stream, frames, shape, motion, out, FlatField.of(shape, flat, dark))
