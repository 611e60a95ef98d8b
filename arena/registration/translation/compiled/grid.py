"""From frames to half spectra, and back to correlation surfaces.

Arrays have a leading axis of frames. A value for each frame has the shape (frames,).
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.layout import Shape, working_dtype
from arena.registration.bad_pixels import sentinel
from arena.registration.translation.records import Matrix, Record, chosen, inverse_curvature, total
from arena.registration.translation.settings import Settings


def _strides(settings: Settings) -> list[int]:
    return [math.prod(settings.shape[axis + 1 :]) for axis in settings.tapered]


def reach(settings: Settings) -> int:
    """So many pixels at either end of a flat frame lack a neighbour, and their signal is 0."""
    return max(_strides(settings), default=0)


def signal_operands(flat: Any, settings: Settings) -> list[Any]:
    """The views of (frames, pixels) that `signal` takes: each pixel, and what it is compared with.

    For "phase" that is one pixel of the frame. Otherwise it is the neighbours, which makes minus the
    Laplacian. That is meaningless on a frame's outermost pixels, where the windows are 0.
    """
    start, stop = reach(settings), flat.shape[1] - reach(settings)
    if settings.method == "phase":
        middle = int(np.ravel_multi_index([side // 2 for side in settings.shape], settings.shape))
        return [flat, flat[:, middle : middle + 1]]
    steps = [way * stride for stride in _strides(settings) for way in (-1, 1)]
    return [flat[:, start + step : stop + step] for step in (0, *(steps or [0]))]


def signal(scale: Any, pixel: Any, *others: Any) -> Any:
    """The formula for what is transformed. Differences come first, since they are exact under a pedestal."""
    real, gap = working_dtype(pixel.dtype), sentinel(pixel.dtype)
    if gap is not None:
        marked = tuple(np.where(each == gap, np.nan, each) for each in (pixel, *others))
        pixel, others = marked[0], marked[1:]
    pixel = pixel if pixel.dtype == real else pixel.astype(real)
    result = pixel - others[0]
    for other in others[1:]:
        result = (pixel - other) + result  # in this order NumPy reuses the difference's memory
    return result * scale


def along(values: Any, axis: int, axes: int) -> Any:
    """(length,) or (frames, length) values, which broadcast along one axis of the frames."""
    return values.reshape(-1, *(values.shape[-1] if each == axis else 1 for each in range(axes)))


def signed(index: Any, period: int) -> Any:
    """The shift or frequency that an index along a transformed axis stands for."""
    return xp.where(index > period // 2, index - period, index)


def frequencies(periods: Shape, columns: int) -> list[Any]:
    """Of a half spectrum's first `columns`, along each axis, in radians a pixel."""
    lengths = zip((*periods[:-1], columns), periods, strict=True)
    return [signed(xp.arange(length), period) * (2 * math.pi / period) for length, period in lengths]


def multiplicity(column: Any) -> Any:
    """How often a half spectrum's bins in this column occur in the full one."""
    return xp.where(column == 0, np.float32(1), np.float32(2))


def response(k: Any) -> Any:
    """The Laplacian's, along one axis."""
    return xp.square(2 * xp.sin(0.5 * k))


def tukey(side: int, taper: float, shift: Any) -> Any:
    """A window over the pixels that stay inside when they move by -shift. It is 0 on the outermost."""
    x, shift = xp.arange(side, dtype=np.float32), shift[:, None]
    low, high = xp.maximum(shift, 0) + 0.5, xp.minimum(shift, 0) + (side - 1.5)
    rise = xp.minimum(x - low, high - x) / (0.5 * taper * xp.maximum(high - low, 1))
    return xp.square(xp.sin(0.5 * math.pi * xp.clip(rise, 0, 1)))


def moved_weights(weights: Any, shifts: Sequence[Any], settings: Settings) -> Any:
    """weights(x) * weights(x - shift), interpolated linearly, with edges continued."""
    axes, indices, parts = len(shifts), [], []
    for axis, (shift, side) in enumerate(zip(shifts, settings.shape, strict=True)):
        whole = xp.floor(-shift)[:, None]
        places = xp.arange(side + 1) + whole.astype(np.int64)
        indices.append(along(xp.clip(places, 0, side - 1), axis, axes))
        parts.append(along(-shift[:, None] - whole, axis, axes))
    moved = gather(weights, indices)
    for axis, part in enumerate(parts, 1):
        before, after = (moved[(slice(None),) * axis + (cut,)] for cut in (slice(-1), slice(1, None)))
        moved = before + part * (after - before)
    return moved * weights


def spectrum(signals: Any, settings: Settings, columns: int, taper: float, shifts: Sequence[Any]) -> Any:
    """The first `columns` of the half spectrum, under windows that follow `shifts`."""
    periods, axes = settings.periods, len(settings.shape)
    windows = {
        axis: along(tukey(settings.shape[axis], taper, shifts[axis]), axis, axes) for axis in settings.tapered
    }
    if (last := windows.pop(axes - 1, None)) is not None:
        signals = signals * last
    half = xp.fft.rfft(signals, periods[-1])[..., :columns]
    if windows:  # after the transform, where there are fewer elements
        half = half * functools.reduce(operator.mul, windows.values()).astype(half.dtype)
    return _across(xp.fft.fftn, half, periods, "backward")


def _across(transform: Any, half: Any, periods: Shape, norm: str) -> Any:
    """Along all but the last axis. With those axes first, rows stay whole and nothing is transposed."""
    if half.shape[1:-1] != periods[:-1]:
        half = xp.pad(
            half,
            [(0, 0), *((0, new - old) for new, old in zip(periods, half.shape[1:-1], strict=False)), (0, 0)],
        )
    return xp.moveaxis(transform(xp.moveaxis(half, 0, -2), None, range(len(periods) - 1), norm), -2, 0)


def around_zero(values: Any, axis: int, before: int, length: int) -> Any:
    """A stretch of a periodic axis, which starts `before` its first element."""
    return xp.roll(values, before, axis)[(slice(None),) * axis + (slice(length),)]


def surface(cross: Any, settings: Settings) -> tuple[Any, list[Any]]:
    """The inverse of a conjugate cross-spectrum within the radius, and the shifts along each of its axes."""
    periods, shifts = settings.periods, []
    values = _across(xp.fft.ifftn, cross, periods, "forward")
    for axis, (period, radius) in enumerate(zip(periods, settings.radius, strict=True), 1):
        if axis == len(periods):
            values = xp.fft.irfft(values, period, norm="forward")
        if radius < period // 2:
            values = around_zero(values, axis, radius, 2 * radius + 1)
            shifts.append(radius - xp.arange(2 * radius + 1))
        else:
            shifts.append(signed(-xp.arange(period) % period, period))
    return values, shifts


def newton_step(slope: Sequence[Any], curvature: Matrix, settings: Settings, longest: float) -> list[Any]:
    """Toward the top: Newton's step where the surface is a dome, else a short one uphill."""
    free, steps = settings.free, []
    inverse = inverse_curvature(xp, {key: value.astype(float) for key, value in curvature.items()}, free)
    for axis, own in enumerate(slope):
        if axis not in free:
            steps.append(xp.zeros_like(own))
            continue
        newton = total(inverse[axis, other] * slope[other] for other in free).astype(own.dtype)
        uphill = xp.where(xp.isnan(own), 0, longest / 2 * xp.sign(own))
        steps.append(xp.where(xp.isnan(newton), uphill, xp.clip(newton, -longest, longest)))
    return steps


def as_rows(columns: Sequence[Any]) -> Any:
    """(frames, columns), in one kernel where `stack` would take one for each column."""
    return chosen(xp.arange(len(columns)), [each[:, None] for each in columns])


def as_record(rows: Any, settings: Settings) -> Record:
    return Record.of(xp.unstack(rows, axis=1), len(settings.shape))
