"""The mean of aligned frames, in which each pixel counts only the frames that have a value there."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.compiled.programs import staged
from arena.layout import DType, working_dtype
from arena.registration.bad_pixels import may_have_holes
from arena.registration.filling import filled
from arena.registration.flat_field import corrected
from arena.registration.frames import Reader, Stack
from arena.registration.options import Options
from arena.registration.preprocessing import Preprocessor
from arena.registration.ranges import are_plain, in_units
from arena.registration.shifting import shifted
from arena.registration.workspace import Workspace, library_function

# A moved pixel counts if this share of it comes from pixels that have a value.
LEAST_KNOWN = 0.75
BYTES_A_PIXEL = 64  # that adding may take, at the most


def _add(sums: Any, values: Any, counted: Any, weight: Any, units: Any = 1.0) -> None:
    sums[0] += (xp.where(counted, values, 0).astype(np.float64) * (units * weight)).sum(0)
    sums[1] += xp.broadcast_to(counted, values.shape).sum(0, dtype=np.float32).astype(np.float64) * weight


@library_function
def _add_plain(sums: Any, frames: Any, shifts: Any, weight: Any) -> Any:
    """Gives whether it could: if any frame has holes or an extreme scale, nothing is added."""
    x = corrected(frames)
    values, inside = shifted(x, shifts, "fourier")
    if not may_have_holes(frames.dtype):
        _add(sums, values, inside, weight)
        return True
    plain = are_plain(xp.abs(x).max(tuple(range(1, x.ndim)))).all()
    _add(sums, values, inside & plain, weight)
    return plain


@library_function
def _add_any(sums: Any, frames: Any, shifts: Any, weight: Any, good: Any, despiked: Any) -> None:
    """Without `shifts`, as they lie. `despiked` are the same frames without spikes or holes, or None."""
    x, units = in_units(corrected(frames) if good is None else xp.where(good, corrected(frames), np.nan))
    values, counted = x if despiked is None else despiked / units, x == x
    if shifts is not None:
        # What fills the holes would blur the mean, where other frames have the real thing.
        counted = shifted(counted.astype(np.float32), shifts, "fourier")[0] > LEAST_KNOWN
        values, inside = shifted(filled(x) if despiked is None else values, shifts, "fourier")
        counted = counted & inside
    _add(sums, values, counted, weight, units.astype(np.float64))


@library_function
def _clear(sums: Any) -> None:
    sums[...] = 0


@library_function
def _divide(mean: Any, *sums: Any, fills: bool) -> None:
    total = sum(sums[1:], sums[0])
    ratio = (total[0] / total[1])[None]
    if fills:
        x, units = in_units(ratio)
        ratio = filled(x) * units
    most = float(np.finfo(mean.dtype).max)
    mean[...] = xp.clip(ratio[0], -most, most).astype(mean.dtype)


class Sum:
    """Of up to `most` frames, read with the mask and `despike` of `options`."""

    def __init__(self, work: Workspace, options: Options, most: int) -> None:
        self._work, self._despike, self._weight = work, options.despike, 0.5 ** most.bit_length()
        self._good = None if options.mask is None else work.copy(options.mask, options.mask.dtype)
        self._are_plain = options.mask is None and not options.despike
        # The frames' sum and how many of them cover each pixel, both times a weight that keeps them finite.
        self._sums = work.empty((2, *options.shape), float)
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
                despiked = self._despiked(Stack(frames[part], stack.axes)) if self._despike else None
                work.run(_add_any, *operands, self._good, despiked)

        work.in_batches(stack.count, BYTES_A_PIXEL, add_batch)

    def _despiked(self, stack: Stack) -> Any:
        result = self._work.empty(stack.shape, working_dtype(self._work.dtype(stack)))
        with self._work.call() as call:
            reader, good = Reader(call, stack), None if self._good is None else call.source(self._good)
            preprocessor = Preprocessor(call, reader.shape, reader.dtype, stack.count)
            mask = None if good is None else staged(good, good.dtype)
            block, buffer, mask = call.scratch(preprocessor.layout, reader.buffer_layout(stack.count), mask)
            if good is not None:
                call.load(mask, good)
            frames = reader.read(0, stack.count, buffer)
            call.store(call.borrow(result), preprocessor.fill(block, frames, mask, despike=True))
        return result

    def mean(self, dtype: DType, *others: Sum, fills: bool = True) -> Any:
        """With the frames of `others` too. A pixel that no frame covers is filled, or else NaN."""
        mean = self._work.empty(self._work.shape, dtype)
        self._work.run(_divide, mean, self._sums, *(other._sums for other in others), fills=fills)
        return mean
