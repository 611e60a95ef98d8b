"""One pass over the pixels of a level: the sums from which a Newton step and its error follow.

The frame is resampled on the reference's grid, and its correlation with the reference's slopes is 0 where the
two are aligned. The slopes are the reference's alone, so the frame's noise, which interpolation smooths more
between pixels than on them, pulls nowhere. Each tile has its own brightness and contrast, and counts for less
where the images differ by more.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import Shape
from arena.ndimage.boundaries import region
from arena.ndimage.running import stored
from arena.ndimage.splines import Spline, sampled
from arena.registration.rigid.pyramid import blurred, moved, or_zero, places, program, stacked

TILES, SHORTEST_TILE, LONGEST_TILE = 64, 8, 64  # how many are wanted, and their sides in pixels
BLURS, LEAST_BLUR, BLUR_RATIO, BLUR_RADIUS = 6, 0.5, math.sqrt(2), 7
SPLINE_VARIANCE = 2 / 3  # the blur of the B-spline and of a central difference, in pixels squared
NOISE_FROM = 0.7 * math.pi  # the frequency beyond which a spectrum is taken for noise
LEAST_MISMATCH = 1e-4  # of the frame's variance, so that a clean frame's empty tiles do not outweigh the rest
LEAST_VARIANCE = 1e-6  # under which an image is flat over a tile, but for rounding
LIGHT = "y", "x"  # besides a constant

# The rows of `sums`. Those of a symmetric matrix are yy, yx and xx.
PULL, CURVATURE, SCATTER, NOISE = slice(0, 2), slice(2, 5), slice(5, 8), slice(8, 11)
COVARIANCE, REFERENCE_VARIANCE, FRAME_VARIANCE, PIXELS = range(11, 15)
# Its columns: the totals over the tiles, times these powers of their row and column.
MOMENTS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))

# Without its prefilter the B-spline smooths a little, alike in all directions, and the reference follows suit.
_CUBIC = Spline(3, "constant", False)
_AS_THE_SPLINE = [4.0, 1.0]
_MARGIN = 2


def _tiling(shape: Shape) -> tuple[Shape, Shape]:
    """How many tiles lie along each axis, and their sides."""
    side = min(max(math.sqrt(math.prod(shape) / TILES), SHORTEST_TILE), LONGEST_TILE)
    counts = tuple(max(round(each / side), 4) for each in shape)
    return counts, tuple(4 * math.ceil(each / count / 4) for each, count in zip(shape, counts, strict=True))


def _best_blur(reference: Any) -> Any:
    """The Gaussian under which the slopes give the least error, by the spectrum of the pixels' steps."""
    shape = reference.shape[1:]
    steps = [or_zero(moved(reference, *side) - reference)[0] for side in ((1, 0), (0, 1))]
    power = sum(abs(xp.fft.rfft2(each)) ** 2 for each in steps)
    y, x = (places(reference, power.shape, axis) * (2 * math.pi / shape[axis]) for axis in range(2))
    y = xp.minimum(y, 2 * math.pi - y)
    squared, white = y * y + x * x, 4 - 2 * xp.cos(y) - 2 * xp.cos(x)
    # Not quite all, for the sake of a scene that is white itself.
    high = squared > NOISE_FROM**2
    noise = 0.9 * white * (xp.where(high, power, 0).sum() / xp.where(high, white, 0).sum())
    blurs = LEAST_BLUR * BLUR_RATIO ** places(reference, (BLURS, 1, 1), 0)
    passed = xp.exp(-0.5 * (blurs * blurs + SPLINE_VARIANCE) * squared)
    signal = xp.maximum((passed * (power - noise)).sum((1, 2)), 0)
    variance = (passed * passed * (2 * power - noise)).sum((1, 2)) / signal / signal
    return xp.where(variance == variance.min(), blurs[:, 0, 0], LEAST_BLUR).max()


@program
def template(reference: Any, holes: Any) -> tuple[Any, Any]:
    """The reference and its slopes along both axes, in whole tiles; and the blur of the slopes.

    The first is NaN where a pixel does not count, as where `holes` is.
    """
    blur = _best_blur(reference)
    smooth = blurred(reference, [xp.exp(-0.5 * (k / blur) ** 2) for k in range(BLUR_RADIUS + 1)])
    slopes = [(moved(smooth, y, x) - moved(smooth, -y, -x)) * 0.5 for y, x in ((1, 0), (0, 1))]
    unknown = 0 * (holes + slopes[0] + slopes[1] + moved(reference, 1, 1) + moved(reference, -1, -1))
    planes = stacked([blurred(reference, _AS_THE_SPLINE) + unknown, *slopes], 1)[0]
    whole = tuple(map(math.prod, zip(*_tiling(reference.shape[1:]), strict=True)))
    return region(planes, (0, 0, 0), (3, *whole), "constant", math.nan), blur


def _resampled(frames: Any, maps: Any, shape: Shape) -> list[Any]:
    """The frames on the reference's grid, and their slopes along its axes. NaN is unknown."""
    cos, sin, *origin = (maps[:, part, None, None] for part in range(4))
    wider = tuple(side + 2 * _MARGIN for side in shape)
    y, x = (places(frames, wider, axis) - _MARGIN for axis in range(2))
    at = [origin[0] + cos * y - sin * x, origin[1] + sin * y + cos * x]
    values = stored(sampled(frames, frames.dtype, at, _CUBIC, math.nan))

    def near(down: int, right: int) -> Any:
        return values[:, _MARGIN + down :, _MARGIN + right :][:, : shape[0], : shape[1]]

    slopes = (
        (near(y, x) - near(-y, -x)) * (2 / 3) - (near(2 * y, 2 * x) - near(-2 * y, -2 * x)) * (1 / 12)
        for y, x in ((1, 0), (0, 1))
    )
    return [near(0, 0), *slopes]


class _Tiles:
    """The covariances of images over each tile, where all are known."""

    def __init__(self, shape: Shape, known: Any, images: dict[str, Any]) -> None:
        (rows, columns), (height, width) = _tiling(shape)
        split = len(known), rows, height, columns, width
        known = known.reshape(split)
        self._images = {name: x.reshape(-1, *split[1:]) for name, x in images.items()}
        self._images |= {"y": places(known, split, 2), "x": places(known, split, 4)}
        self._images = {name: xp.where(known, x, 0) for name, x in self._images.items()}
        self.centres = [
            (places(known, (rows, columns), axis) + 0.5) * side - 0.5
            for axis, side in enumerate((height, width))
        ]
        self.pixels = known.astype(np.float32).sum((2, 4), dtype=float)
        self._share = 1 / xp.maximum(self.pixels, 1)
        self._sums = {name: x.sum((2, 4), dtype=float) for name, x in self._images.items()}
        self._known: dict[tuple[str, ...], Any] = {}

    def covariance(self, first: str, second: str, *beyond: str) -> Any:
        """Times the pixels. What the images named in `beyond` explain of the two is left out."""
        key = *sorted((first, second)), *beyond
        if key not in self._known:
            self._known[key] = self._partial(first, second, *beyond) if beyond else self._plain(first, second)
        return self._known[key]

    def _plain(self, first: str, second: str) -> Any:
        products = (self._images[first] * self._images[second]).sum((2, 4), dtype=float)
        return products - self._sums[first] * self._sums[second] * self._share

    def _partial(self, first: str, second: str, last: str, *others: str) -> Any:
        own, with_first, with_second = (self.covariance(last, each, *others) for each in (last, first, second))
        inverse = xp.where(own > LEAST_VARIANCE * self.pixels, 1 / own, 0)
        return self.covariance(first, second, *others) - with_first * inverse * with_second


@program
def sums(frames: Any, maps: Any, planes: Any) -> Any:
    """(n, rows, MOMENTS), with places counted from the level's first pixel.

    `maps`, (n, 4), are a linear map's real and imaginary parts, and the row and column to which it takes 0.
    """
    (r, gy, gx), (f, fy, fx) = planes, _resampled(frames, maps, planes.shape[1:])
    images = {"r": r, "gy": gy, "gx": gx, "f": f, "fy": fy, "fx": fx}
    tiles = _Tiles(frames.shape[1:], ~xp.isnan(r + f + fy + fx), images)
    pixels, (rr, rf, ff) = tiles.pixels, (tiles.covariance(*pair, *LIGHT) for pair in ("rr", "rf", "ff"))

    def left(first: str, second: str) -> Any:
        """The covariance that neither the lighting nor the reference's own values explain."""
        return tiles.covariance(first, second, "r", *LIGHT)

    def mean(x: Any) -> Any:
        return x.sum((1, 2), keepdims=True) / pixels.sum((1, 2), keepdims=True)

    mismatch = xp.maximum(left("f", "f"), 0) / xp.maximum(pixels, 1)
    typical = xp.exp(mean(pixels * xp.log(mismatch + LEAST_MISMATCH * mean(ff))))
    weight = typical / (mismatch + typical)
    y, x = (weight * left(slope, "f") for slope in ("gy", "gx"))
    across = (left("gy", "fx") + left("gx", "fy")) * 0.5
    rows = [
        *(y, x),
        *(weight * each for each in (left("gy", "fy"), across, left("gx", "fx"))),
        *(y * y, y * x, x * x),
        *(weight * weight * mismatch * left(*pair) for pair in (("gy", "gy"), ("gy", "gx"), ("gx", "gx"))),
        *(weight * each for each in (rf, rr, ff)),
        pixels,
    ]
    powers = stacked([tiles.centres[0] ** down * tiles.centres[1] ** right for down, right in MOMENTS], 0)
    return stacked([(row[:, None] * powers).sum((2, 3)) for row in rows], 1)
