"""The mean of aligned frames, in which each pixel counts only the frames that have a value there."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.layout import DType, Layout, Shape, working_dtype
from arena.registration.bad_pixels import may_have_holes
from arena.registration.filling import filled
from arena.registration.flat_field import corrected
from arena.registration.frames import Stack
from arena.registration.options import Options
from arena.registration.preprocessing import despiked
from arena.registration.ranges import are_plain, in_units
from arena.registration.rigid.turning import posed
from arena.registration.shifting import spectrum_bytes
from arena.registration.workspace import Workspace, library_function

# A moved pixel counts if this share of it comes from pixels that have a value.
LEAST_KNOWN = 0.75
BYTES_A_PIXEL = 64  # that adding may take, at the most
SCRATCH_FRAMES = 5  # each with a transform's margin


def _add(sums: Any, values: Any, counted: Any, weight: Any, units: Any = 1.0) -> None:
    total, cover = sums
    total += (xp.where(counted, values, 0).astype(np.float64) * (units * weight)).sum(0)
    cover += xp.broadcast_to(counted, values.shape).sum(0, dtype=cover.dtype)


@library_function
def _add_plain(sums: Any, frames: Any, shifts: Any, weight: Any) -> Any:
    """Gives whether it could: if any frame has holes or an extreme scale, nothing is added."""
    x = corrected(frames)
    values, inside = posed(x, shifts, "fourier")
    if not may_have_holes(frames.dtype):
        _add(sums, values, inside, weight)
        return True
    plain = are_plain(xp.abs(x).max(tuple(range(1, x.ndim)))).all()
    _add(sums, values, inside & plain, weight)
    return plain


@library_function
def _add_any(sums: Any, frames: Any, shifts: Any, weight: Any, good: Any, despike: bool) -> None:
    """Without `shifts`, as they lie."""
    x, units = in_units(corrected(frames) if good is None else xp.where(good, corrected(frames), np.nan))
    values, counted = x, x == x
    if despike:  # plane by plane
        values = despiked(x.reshape(-1, *x.shape[-2:])).reshape(x.shape)
    if despike or shifts is not None:
        values = filled(values)
    if shifts is not None:
        # What fills the holes would blur the mean, where other frames have the real thing.
        counted = posed(counted.astype(np.float32), shifts, "fourier")[0] > LEAST_KNOWN
        values, inside = posed(values, shifts, "fourier")
        counted = counted & inside
    _add(sums, values, counted, weight, units.astype(np.float64))


@library_function
def _clear(sums: Any) -> None:
    for each in sums:
        each[...] = 0


@library_function
def _divide(mean: Any, weight: Any, *sums: Any) -> Any:
    """Gives whether the mean has a value everywhere."""
    total, cover = (sum(parts[1:], parts[0]) for parts in zip(*sums, strict=True))
    most = float(np.finfo(mean.dtype).max)
    mean[...] = xp.clip(total / cover / weight, -most, most).astype(mean.dtype)
    return cover.min() > 0


@library_function
def _fill(image: Any) -> None:
    x, units = in_units(image[None])
    image[...] = (filled(x) * units)[0]


def adding_layouts(shape: Shape, dtype: DType) -> list[Layout]:
    """Enough to add one frame to sums that lie on the host, without planning that."""
    scratch = Layout.of((SCRATCH_FRAMES * spectrum_bytes(shape, working_dtype(dtype)),), np.uint8)
    return [*(Layout.of(shape, each) for each in (dtype, float, float, np.int32, bool)), scratch]


class Sum:
    """Of up to `most` frames, read with the mask and `despike` of `options`."""

    def __init__(self, work: Workspace, options: Options, most: int) -> None:
        self._work, self._despike, self._weight = work, options.despike, 0.5 ** most.bit_length()
        self._good = None if options.mask is None else work.copy(options.mask, options.mask.dtype)
        self._are_plain = options.mask is None and not options.despike
        # The frames' sum, times a weight that keeps it finite, and how many of them cover each pixel.
        self._sums = work.empty(options.shape, float), work.empty(options.shape, np.int32)
        self.clear()

    def clear(self) -> None:
        self._work.run(_clear, self._sums)

    def add(self, stack: Stack, shifts: NDArray[np.float64] | None, valid: Any = True) -> None:
        """The `valid` frames of an array, moved by `shifts` or else as they lie."""
        work, frames = self._work, self._work.frames(stack, 0, stack.count)
        if shifts is not None:
            shifts = np.where(np.reshape(valid, (-1, 1)), shifts, 2.0 * max(work.shape))  # out of the picture

        def add_batch(part: slice) -> None:
            operands = self._sums, frames[part], None if shifts is None else shifts[part], self._weight
            if shifts is not None and self._are_plain:
                self._are_plain = bool(work.run(_add_plain, *operands))
            if shifts is None or not self._are_plain:
                work.run(_add_any, *operands, self._good, self._despike)

        work.in_batches(stack.count, BYTES_A_PIXEL, add_batch)

    def mean(self, dtype: DType, *others: Sum, fills: bool = True) -> Any:
        """With the frames of `others` too. A pixel that no frame covers is filled, or else NaN."""
        mean = self._work.empty(self._work.shape, dtype)
        covered = self._work.run(_divide, mean, self._weight, *(each._sums for each in (self, *others)))
        if fills and not covered:
            self._work.run(_fill, mean)
        return mean
