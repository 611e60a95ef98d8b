"""Moving each frame of a batch by its own shift, one axis after another, in a compiled function."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, Literal, get_args

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather, iota
from arena.fft.sizes import fast_length
from arena.layout import DType, Shape
from arena.ndimage.boundaries import along, counting

Interpolation = Literal["fourier", "cubic", "linear", "nearest"]

MARGIN = 24
LEVEL_SAMPLES = 16  # along each axis


def checked_interpolation(name: Any) -> Interpolation:
    for known in get_args(Interpolation):
        if isinstance(name, str) and name == known:
            found: Interpolation = known
            return found
    raise ValueError(f"interpolation is 'fourier', 'cubic', 'linear' or 'nearest', not {name!r}")


def _part(x: Any, axis: int, part: slice) -> Any:
    return x[(*[slice(None)] * axis, part)]


def _continued_side(side: int) -> int:
    """A fast length that leaves a margin no wider than the frame, which is mirrored into it."""
    return fast_length(side + min(MARGIN, side // 2), largest_prime=5)


def spectrum_bytes(shape: Shape, dtype: DType) -> int:
    """Of a frame's largest spectrum along one axis."""
    return max(math.prod(shape) // side * (_continued_side(side) + 2) for side in shape) * dtype.itemsize


def _continued(x: Any, axis: int) -> Any:
    """With a margin of mirror images that blends one edge into the other, so that no step rings."""
    side = x.shape[axis]
    if not (margin := _continued_side(side) - side):
        return x
    near, far = (xp.flip(_part(x, axis, part), axis) for part in (slice(-margin, None), slice(margin)))
    rise = xp.clip((iota(x, margin) + 0.5) * (1.5 / margin) - 0.25, 0, 1)
    share = xp.square(xp.sin(0.5 * math.pi * rise)).astype(x.dtype).reshape(along(axis, x.ndim, margin, 1))
    return xp.concatenate([x, near + share * (far - near)], axis)


def _fourier_response(frequency: Any, shift: Any) -> Any:
    return xp.exp(-1j * (frequency * shift))


def _spline_response(frequency: Any, shift: Any) -> Any:
    """The cubic B-spline's four taps over its prefilter's three."""
    whole = xp.floor(shift)
    taps = []
    for tap in range(-1, 3):
        distance = xp.abs(shift - whole - tap)
        weight = (xp.maximum(2 - distance, 0) ** 3 - 4 * xp.maximum(1 - distance, 0) ** 3) / 6
        taps.append(weight * _fourier_response(frequency, whole + tap))
    return functools.reduce(operator.add, taps) * (3 / (2 + xp.cos(frequency)))


def _filtered(x: Any, axis: int, shift: Any, interpolation: Interpolation) -> Any:
    if x.shape[axis] == 1:
        return x
    continued = _continued(x, axis)
    length, spectrum = continued.shape[axis], xp.fft.rfft(continued, axis=axis)
    response = _fourier_response if interpolation == "fourier" else _spline_response
    # In double precision, since a long shift turns the phase many times.
    factors = response(counting(x, spectrum.shape, axis) * (2 * math.pi / length), shift) / length
    moved = xp.fft.irfft(spectrum * factors.astype(spectrum.dtype), length, axis=axis, norm="forward")
    return _part(moved, axis, slice(x.shape[axis]))


def _taken(x: Any, steps: dict[int, Any]) -> Any:
    """The pixels that lie whole `steps` further along some axes, or at the edge."""
    places = [counting(x, x.shape, axis) for axis in range(x.ndim)]
    for axis, step in steps.items():
        places[axis] = xp.clip(places[axis] + step, 0, x.shape[axis] - 1).astype(np.int64)
    return gather(x, places)


def _blended(x: Any, axis: int, shift: Any) -> Any:
    step = xp.floor(-shift)
    before, after = _taken(x, {axis: step}), _taken(x, {axis: step + 1})
    return before + (-shift - step).astype(x.dtype) * (after - before)


def shifted(frames: Any, shifts: Any, interpolation: Interpolation) -> tuple[Any, Any]:
    """The moved frames, and where they come from at most half a pixel outside. `shifts` has a row a frame."""
    each = along(0, frames.ndim, len(frames), 1)
    by = {axis: shifts[:, axis - 1].reshape(each) for axis in range(frames.ndim - 1, 0, -1)}
    origins = {axis: counting(frames, frames.shape, axis) - shift for axis, shift in by.items()}
    inside = functools.reduce(
        operator.and_, ((at >= -0.5) & (at <= frames.shape[axis] - 0.5) for axis, at in origins.items())
    )
    if interpolation == "nearest":
        return _taken(frames, {axis: xp.floor(0.5 - shift) for axis, shift in by.items()}), inside
    if interpolation == "linear":
        for axis, shift in by.items():
            frames = _blended(frames, axis, shift)
        return frames, inside
    # A pedestal would cost the transforms their digits.
    samples = frames[:, *(slice(None, None, -(-side // LEVEL_SAMPLES)) for side in frames.shape[1:])]
    level = samples.mean(tuple(by)[::-1], dtype=np.float64, keepdims=True).astype(frames.dtype)
    frames = frames - level
    for axis, shift in by.items():
        frames = _filtered(
            frames, axis, xp.clip(shift, -frames.shape[axis], frames.shape[axis]), interpolation
        )
    return frames + level, inside
