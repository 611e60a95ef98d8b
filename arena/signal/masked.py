"""Normalised cross-correlation over the good pixels of two images, at every shift.

D. Padfield, "Masked object registration in the Fourier domain", IEEE Trans. Image Processing 21(5), 2012.

Images are real and masks are bool. Masked pixels may hold anything.
"""

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.function import compile
from arena.layout import Shape
from arena.signal.modes import Geometry
from arena.signal.spectra import forward, inverse, transfer

# Of the largest spread, in units of rounding: anything smaller is the FFT's noise.
NOISE = 1e3


def shifts_within(first: Shape, second: Shape, max_shift: Shape | None = None) -> tuple[Geometry, Shape]:
    """Also an origin: element `index` scores the shift `index - origin` of the second image."""
    reach = max_shift or tuple(map(max, first, second))
    origin = tuple(min(m - 1, most) for m, most in zip(second, reach, strict=True))
    shape = tuple(back + min(n, most + 1) for back, n, most in zip(origin, first, reach, strict=True))
    start = tuple(m - 1 - back for m, back in zip(second, origin, strict=True))
    return Geometry(first, second, shape, start, correlates=True), origin


@compile
def masked_spectra(image: Any, good: Any, geometry: Geometry) -> list[Any]:
    """What `masked_correlation` needs of the first image."""
    values = _standardised(image, good)
    return [transfer(each, geometry.lengths) for each in (good.astype(image.dtype), values, values * values)]


@compile
def masked_correlation(spectra: Any, image: Any, good: Any, overlap_ratio: float, geometry: Geometry) -> Any:
    """Within [-1, 1], and 0 where an image is flat or the overlap is under that ratio of the largest."""

    def sums(second: Any, *firsts: Any) -> list[Any]:
        spectrum = forward(xp.flip(second), geometry.lengths)
        return [inverse(spectrum * first, geometry.lengths)[geometry.wanted] for first in firsts]

    def covariance(products: Any, one_sum: Any, other_sum: Any) -> Any:
        return xp.where(count > 1, products - one_sum * other_sum / count, 0)

    (mask, first, squares), second = spectra, _standardised(image, good)
    count, first_sum, first_squares = sums(good.astype(image.dtype), mask, first, squares)
    count = xp.rint(count)
    spread = xp.maximum(covariance(first_squares, first_sum, first_sum), 0)
    second_sum, products = sums(second, mask, first)
    joint = covariance(products, first_sum, second_sum)
    (second_squares,) = sums(second * second, mask)
    spread = xp.sqrt(spread * xp.maximum(covariance(second_squares, second_sum, second_sum), 0))
    noise = NOISE * float(np.finfo(image.dtype).eps) * spread.max()
    enough = count >= overlap_ratio * count.max().astype(np.float64)
    return xp.where((spread > noise) & enough, xp.clip(joint / spread, -1, 1), 0)


def _standardised(image: Any, good: Any) -> Any:
    """The score ignores offset and scale, but float32 sums would not survive a pedestal."""
    wide = image.astype(np.float64)
    mean = xp.where(good, wide, 0).sum() / good.sum()
    width = xp.where(good, wide, -np.inf).max() - xp.where(good, wide, np.inf).min()
    return xp.where(good & (width > 0), (wide - mean) / width, 0).astype(image.dtype)
