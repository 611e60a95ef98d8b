"""Normalised cross-correlation over the good pixels of two images, at every shift.

D. Padfield, "Masked object registration in the Fourier domain", IEEE Trans. Image Processing 21(5), 2012.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.backends.protocol import Formula, Scalar
from arena.layout import DType, Layout, Shape, Span
from arena.runtime.call import Call
from arena.signal.checks import Reductions
from arena.signal.modes import Geometry
from arena.signal.spectra import Transforms, cleared_window, window

# Of the largest spread, in units of rounding: anything smaller is the FFT's noise.
NOISE = 1e3
_FIRST_BUFFERS, _SECOND_BUFFERS = 3, 5


class MaskedCorrelation:
    """A part of one `Call`. It takes no memory itself, and never waits for the device.

    Ask for `layouts` as scratch and pass the spans to `use`; `set_first`, then `run` any number of times.
    Element `index` of a surface scores the shift `index - origin`, which moves the second image onto the
    first. `max_shift` leaves out the larger shifts on each axis, and so shrinks the FFTs.

    Images are real, of any dtype and strides, and masks are bool. Masked pixels may hold anything.
    """

    def __init__(
        self,
        call: Call,
        first_shape: Shape,
        second_shape: Shape,
        dtype: DType,
        max_shift: Shape | None = None,
    ) -> None:
        reach = max_shift or tuple(map(max, first_shape, second_shape))
        before = [min(side - 1, most) for side, most in zip(second_shape, reach, strict=True)]
        after = [min(side - 1, most) for side, most in zip(first_shape, reach, strict=True)]
        self.origin = tuple(before)
        self.shape = tuple(back + 1 + ahead for back, ahead in zip(before, after, strict=True))
        start = tuple(side - 1 - back for side, back in zip(second_shape, before, strict=True))
        geometry = Geometry(first_shape, second_shape, self.shape, start, correlates=True)
        self._call, self._dtype = call, np.dtype(dtype)
        self._transforms = Transforms(call, geometry.lengths, self._dtype)
        self._reductions = Reductions(call)
        buffers = [self._transforms.buffer] * (_FIRST_BUFFERS + _SECOND_BUFFERS)
        self.layouts: list[Layout] = [self._reductions.layout, self._transforms.work, *buffers]

    def use(self, scratch: Sequence[Span]) -> None:
        self._reductions.use(scratch[0])
        self._work = scratch[1]
        self._firsts, self._seconds = scratch[2 : 2 + _FIRST_BUFFERS], scratch[2 + _FIRST_BUFFERS :]

    def set_first(self, image: Span, good: Span) -> None:
        mask, values, squares = self._firsts
        statistics = self._statistics(image, good)
        self._transform(mask, self.origin, _counted, good)
        self._transform(values, self.origin, _standardised, image, good, *statistics)
        self._transform(squares, self.origin, _squared, image, good, *statistics)

    def run(self, image: Span, good: Span, overlap_ratio: float) -> Span:
        """The surface, within [-1, 1], as a view of scratch.

        It is 0 where either image is flat, or fewer good pixels overlap than `overlap_ratio` of the most.
        """
        call, (first_mask, first_values, first_squares) = self._call, self._firsts
        for_count, for_sum, for_spread, for_other_sum, for_product = self._seconds
        statistics = self._statistics(image, good)

        self._transform(for_count, None, _counted, good)
        first_sum = self._correlate(for_sum, first_values, for_count)
        spread = self._correlate(for_spread, first_squares, for_count)
        count = self._correlate(for_count, first_mask, for_count)
        call.map(np.rint, count, count)
        call.map(_scatter, spread, spread, first_sum, count)

        self._transform(for_product, None, _standardised, image, good, *statistics)
        second_sum = self._correlate(for_other_sum, first_mask, for_product)
        surface = self._correlate(for_product, first_values, for_product)
        call.map(_covariance, surface, surface, first_sum, second_sum, count)

        self._transform(for_sum, None, _squared, image, good, *statistics)
        second_squares = self._correlate(for_sum, first_mask, for_sum)
        call.map(_joint_spread, spread, spread, second_squares, second_sum, count)

        widest, most = (self._reductions.fold(np.maximum, np.positive, each) for each in (spread, count))
        noise = NOISE * float(np.finfo(self._dtype).eps)
        call.map(_score, surface, surface, spread, widest, noise, count, most, float(overlap_ratio))
        return surface

    def _statistics(self, image: Span, good: Span) -> list[Span]:
        reductions = self._reductions
        reductions.restart()
        return [
            reductions.sum(_counted, good),
            reductions.sum(_good_or, image, good, 0.0),
            reductions.fold(np.minimum, _good_or, image, good, np.inf),
            reductions.fold(np.maximum, _good_or, image, good, -np.inf),
        ]

    def _transform(
        self, buffer: Span, start: Shape | None, formula: Formula, first: Span, *others: Span | Scalar
    ) -> None:
        self._call.map(formula, cleared_window(self._call, buffer, first.shape, start), first, *others)
        self._transforms.forward(buffer, self._work)

    def _correlate(self, target: Span, first: Span, second: Span) -> Span:
        self._transforms.multiply(target, first, second, conjugate=True)
        self._transforms.inverse(target, self._work)
        return window(target, self.shape)


def _counted(good: Any) -> Any:
    return good.astype(np.float32)


def _good_or(value: Any, good: Any, otherwise: Any) -> Any:
    return np.where(good, value.astype(np.float64), otherwise)


def _standardised(value: Any, good: Any, count: Any, total: Any, least: Any, most: Any) -> Any:
    """The score ignores offset and scale, but float32 sums would not survive a pedestal."""
    return np.where(good & (most > least), (value - total / count) / (most - least), 0.0)


def _squared(value: Any, good: Any, count: Any, total: Any, least: Any, most: Any) -> Any:
    standard = _standardised(value, good, count, total, least, most)
    return standard * standard


def _covariance(products: Any, first_sum: Any, second_sum: Any, count: Any) -> Any:
    return np.where(count > 1, products - first_sum * second_sum / count, 0.0)


def _scatter(squares: Any, total: Any, count: Any) -> Any:
    return np.maximum(_covariance(squares, total, total, count), 0.0)


def _joint_spread(first_scatter: Any, squares: Any, total: Any, count: Any) -> Any:
    return np.sqrt(first_scatter * _scatter(squares, total, count))


def _score(covariance: Any, spread: Any, widest: Any, noise: Any, count: Any, most: Any, ratio: Any) -> Any:
    scored = (spread > noise * widest) & (count >= ratio * most)
    return np.where(scored, np.minimum(np.maximum(covariance / spread, -1.0), 1.0), 0.0)
