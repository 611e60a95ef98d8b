"""`warp`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.arrays.arena import Arena
from arena.arrays.indexing import gather
from arena.layout import Shape
from arena.ndimage.boundaries import counting
from arena.ndimage.splines import Spline, sampled
from arena.registration.fields.deform import sources
from arena.registration.fields.field import Field
from arena.registration.fields.grid import Places, Points
from arena.registration.flat_field import FlatField
from arena.registration.frames import Stack, allocator_for_frames, is_iterable_of_frames, on_host, peeked
from arena.registration.shifting import checked_interpolation
from arena.registration.streaming import Motion, moved

ORDERS = {"cubic": 3, "linear": 1, "nearest": 0}
ROUNDING = 0.01  # in pixels, of centres that come from a table
FURTHEST = np.float32(1e9)  # a longer shift leaves any frame, and must not overflow


@dataclass(frozen=True)
class _Bending:
    centres: Places

    def __call__(self, frames: Any, shift: Any, interpolation: str) -> tuple[Any, Any]:
        y, x = sources(frames, xp.moveaxis(shift, -1, 1), self.centres, (1, 1), smoothing=False)
        _, rows, columns = frames.shape
        inside = (y >= -0.5) & (y <= rows - 0.5) & (x >= -0.5) & (x <= columns - 0.5)
        if interpolation != "nearest":
            return sampled(
                frames, frames.dtype, [y, x], Spline(ORDERS[interpolation], "nearest", True), 0
            ), inside
        nearest = (xp.clip(at + 0.5, 0, side - 1).astype(np.int64) for at, side in ((y, rows), (x, columns)))
        return gather(frames, [counting(frames, frames.shape, 0), *nearest]), inside


def _checked_shift(field: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The centres, and the shifts."""
    if not isinstance(field, Field):
        raise TypeError(f"warp takes a Field, as register_field returns, not a {type(field).__name__}")
    centres, shift = on_host(field.centres), on_host(field.shift)
    fitting = (
        centres.ndim == 3 and centres.shape[2] == 2 and centres.size and shift.shape[-3:] == centres.shape
    )
    if not fitting or shift.ndim > 4 or {centres.dtype.kind, shift.dtype.kind} - set("iuf"):
        raise ValueError(
            "a field has real centres of shape (rows, columns, 2) and shifts of shape (n, rows, columns, 2), "
            f"not {centres.shape} {centres.dtype} and {shift.shape} {shift.dtype}"
        )
    if not np.isfinite(shift).all():
        place = np.argwhere(~np.isfinite(shift))[0, :-1]
        raise ValueError(f"the field's shift at {tuple(place.tolist())} is not finite")
    return centres.astype(float), np.clip(shift, -FURTHEST, FURTHEST, out=np.empty(shift.shape, np.float32))


def _checked_centres(centres: NDArray[Any], shape: Shape) -> Places:
    found = []
    for axis, (first, last) in enumerate(zip(centres[0, 0].tolist(), centres[-1, -1].tolist(), strict=True)):
        number = centres.shape[axis]
        points = Points(first, (last - first) / (number - 1) if number > 1 else 1, number)
        off = np.moveaxis(centres[..., axis], axis, -1) - points.places
        if not (points.step > 0 and (abs(off) <= ROUNDING).all()):
            raise ValueError(
                "a field's centres are an evenly spaced grid, with rows and columns in rising order"
            )
        found.append(points)
    # Windows leave the same margin at both ends, to within a pixel.
    sides = centres[0, 0] + centres[-1, -1] + 1
    if (abs(sides - shape) > 1 + ROUNDING).any():
        raise ValueError(
            f"this field does not belong to frames of shape {shape}: its centres lie in the middle "
            f"of frames of about {sides[0]:.0f} x {sides[1]:.0f} px"
        )
    return found[0], found[1]


def warp(
    frames: Any,
    field: Field,
    *,
    out: Any = None,
    interpolation: str = "cubic",
    flat: Any = None,
    dark: Any = None,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """The frames, bent onto the reference: the result at `p` is the frame at `p - shift`.

    A cubic spline carries the field from the centres to each pixel, and the field of a single frame serves
    a whole stack. `interpolation`, for the pixels, is "cubic", "linear" or "nearest". The frames, `out`,
    `flat`, `dark` and the result are as in `Registration.align`.
    """
    if not isinstance(interpolation, str) or interpolation not in ORDERS:
        raise ValueError(f"warp's interpolation is 'cubic', 'linear' or 'nearest', not {interpolation!r}")
    centres, shift = _checked_shift(field)
    if is_iterable_of_frames(frames):
        first, frames = peeked(frames)
        if first is None:
            raise ValueError("there are no frames to warp")
        whole = (1, *Stack(first).shape)
    else:
        stack = Stack(frames)
        whole, frames = stack.shape, stack.data
    if len(whole) not in (2, 3) or 0 in whole[-2:]:
        raise ValueError(f"a field bends 2-D frames, so give one or a stack of them, not shape {whole}")
    shape = whole[-2:]
    bending = _Bending(_checked_centres(centres, shape))
    motion = Motion(bending, shift, checked_interpolation(interpolation), shift.ndim == 3, name="field")
    allocator = allocator_for_frames(arena, frames, out)
    return moved(allocator, stream, frames, shape, motion, out, FlatField.of(shape, flat, dark), "warp")
