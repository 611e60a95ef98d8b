"""One pass over the pixels of a level: the sums from which a Newton step and its error follow.

The frame is resampled on the reference's grid, and its correlation with the reference's slopes is 0 where the
two are aligned. The slopes are the reference's alone, so the frame's noise, which interpolation smooths more
between pixels than on them, pulls nowhere. Each tile has its own brightness and contrast, and counts for less
where the images differ by more.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import Shape
from arena.ndimage.boundaries import region
from arena.ndimage.running import stored
from arena.ndimage.splines import Spline, sampled
from arena.registration.rigid.pyramid import blurred, inset, moved, or_zero, places, stacked
from arena.registration.workspace import library_function

TILES, SHORTEST_TILE, LONGEST_TILE = 64, 8, 64  # how many are wanted, and their sides in pixels
BLURS, LEAST_BLUR, BLUR_RATIO, BLUR_RADIUS = 6, 0.5, math.sqrt(2), 7
SPLINE_VARIANCE = 2 / 3  # the blur of the B-spline and of a central difference, in pixels squared
NOISE_FROM = 0.7 * math.pi  # the frequency beyond which a spectrum is taken for noise
CHANCE_ERRORS = 4.0  # by which a scene's power exceeds the noise's before it counts
NEARLY = 0.98  # of the best blur's precision
LEAST_MISMATCH = 1e-4  # of the frame's variance, so that a clean frame's empty tiles do not outweigh the rest
FAINT = 0.3  # the correlation at which a tile counts half
LEAST_VARIANCE = 1e-6  # under which an image is flat over a tile, but for rounding
LIGHT = "y", "x"  # besides a constant
LIGHT_PIXELS = 10  # the noise that goes out of a tile with its lighting is that of so many

# A tile can move along y and x, and turn and grow about its middle. These are the pairs of those four ways.
WAYS = 4
PAIRS = list(itertools.combinations_with_replacement(range(WAYS), 2))
# The rows of `sums`: one for each way, three times one for each pair, and three more.
PULL, CURVATURE, SCATTER, NOISE = slice(0, 4), slice(4, 14), slice(14, 24), slice(24, 34)
COVARIANCE, REFERENCE_VARIANCE, FRAME_VARIANCE = range(34, 37)
# Its columns: the totals over the tiles, times these powers of their row and column.
MOMENTS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))

# Without its prefilter the B-spline smooths a little, alike in all directions. The reference follows suit.
_CUBIC = Spline(3, "constant", False)
_AS_THE_SPLINE, _NOISE_LEFT = [4.0, 1.0], 0.25
_MARGIN = 2


def _tiling(shape: Shape) -> tuple[Shape, Shape]:
    """How many tiles lie along each axis, and their sides."""
    side = min(max(math.sqrt(math.prod(shape) / TILES), SHORTEST_TILE), LONGEST_TILE)
    sides = tuple(4 * math.ceil(each / max(round(each / side), 4) / 4) for each in shape)  # for wide loads
    return tuple(-(-each // side) for each, side in zip(shape, sides, strict=True)), sides


def _blur_and_noise(reference: Any) -> tuple[Any, Any]:
    """The Gaussian under which the slopes give the least error, and the variance of a pixel's noise."""
    shape = reference.shape[1:]
    steps = [or_zero(moved(reference, *side) - reference)[0] for side in ((1, 0), (0, 1))]
    power = abs(xp.fft.rfft2(steps[0])) ** 2 + abs(xp.fft.rfft2(steps[1])) ** 2
    y, x = (places(reference, power.shape, axis) * (2 * math.pi / shape[axis]) for axis in range(2))
    y = xp.minimum(y, 2 * math.pi - y)
    # The spectrum of the steps of white noise, with what leaks from the ends of each line.
    squared, white = y * y + x * x, (4 + 2 / shape[0] + 2 / shape[1]) - 2 * xp.cos(y) - 2 * xp.cos(x)
    high = squared > NOISE_FROM**2
    level = xp.where(high, power, 0).sum() / xp.where(high, white, 0).sum()
    noise = white * level
    blurs = LEAST_BLUR * BLUR_RATIO ** places(reference, (BLURS, 1, 1), 0)
    passed = xp.exp(-0.5 * (blurs * blurs + SPLINE_VARIANCE) * squared)
    # A scene that is white itself has no excess beyond chance, and gets the least blur.
    chance = CHANCE_ERRORS * xp.sqrt(xp.square(passed * noise).sum((1, 2)))
    signal = xp.maximum((passed * (power - noise)).sum((1, 2)) - chance, 0)
    precision = signal / xp.sqrt((passed * passed * (2 * power - noise)).sum((1, 2)))
    # Of those that are nearly as good, the widest, since a fixed pattern pulls least on it.
    blur = xp.where(precision > NEARLY * precision.max(), blurs[:, 0, 0], LEAST_BLUR).max()
    return blur, level / (reference == reference).astype(np.float32).sum()


def template(reference: Any, counted: Any) -> tuple[Any, Any, Any]:
    """The reference and its slopes along both axes, in whole tiles; its noise there; and the slopes' blur.

    The first is NaN where a pixel does not count.
    """
    blur, noise = _blur_and_noise(reference)
    smooth = blurred(reference, [xp.exp(-0.5 * (k / blur) ** 2) for k in range(BLUR_RADIUS + 1)])
    slopes = [(moved(smooth, y, x) - moved(smooth, -y, -x)) * 0.5 for y, x in ((1, 0), (0, 1))]
    unknown = slopes[0] + slopes[1] + moved(reference, 1, 1) + moved(reference, -1, -1)
    planes = stacked(
        [xp.where(counted & (unknown == unknown), blurred(reference, _AS_THE_SPLINE), math.nan), *slopes], 1
    )[0]
    whole = tuple(map(math.prod, zip(*_tiling(reference.shape[1:]), strict=True)))
    return region(planes, (0, 0, 0), (3, *whole), "constant", math.nan), noise * _NOISE_LEFT, blur


def _resampled(frames: Any, maps: Any, shape: Shape) -> list[Any]:
    """The frames on the reference's grid, and their slopes along its axes. NaN is unknown."""
    cos, sin, *origin = (maps[:, part, None, None] for part in range(4))
    wider = tuple(side + 2 * _MARGIN for side in shape)
    y, x = (places(frames, wider, axis) - _MARGIN for axis in range(2))
    at = [origin[0] + cos * y - sin * x, origin[1] + sin * y + cos * x]
    values = stored(sampled(frames, frames.dtype, at, _CUBIC, math.nan))

    near = functools.partial(inset, values, _MARGIN)
    slopes = (
        (near(y, x) - near(-y, -x)) * (2 / 3) - (near(2 * y, 2 * x) - near(-2 * y, -2 * x)) * (1 / 12)
        for y, x in ((1, 0), (0, 1))
    )
    return [near(0, 0), *slopes]


class _Tiles:
    """The covariances of images over each tile, where all are known.

    They are the reference "r" and the frames "f", their changes "r0" to "f3" for each way to move, and "y"
    and "x".
    """

    def __init__(self, shape: Shape, reference: Sequence[Any], frames: Sequence[Any]) -> None:
        (rows, columns), self.sides = _tiling(shape)
        split = -1, rows, self.sides[0], columns, self.sides[1]
        known = ~xp.isnan(sum(frames, reference[0])).reshape(split)
        y, x = (places(known, known.shape, axis) - (known.shape[axis] - 1) / 2 for axis in (2, 4))
        self._images = {"y": xp.where(known, y, 0), "x": xp.where(known, x, 0)}
        for name, planes in (("r", reference), ("f", frames)):
            self._images[name], down, right = (xp.where(known, each.reshape(split), 0) for each in planes)
            for way, change in enumerate((down, right, y * right - x * down, y * down + x * right)):
                self._images[f"{name}{way}"] = change
        self.centres = [
            (places(known, (rows, columns), axis) + 0.5) * side - 0.5 for axis, side in enumerate(self.sides)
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
        own, with_first, with_second = (
            self.covariance(last, each, *others) for each in (last, first, second)
        )
        inverse = xp.where(own > LEAST_VARIANCE * self.pixels, 1 / own, 0)
        return self.covariance(first, second, *others) - with_first * inverse * with_second


@library_function
def sums(frames: Any, maps: Any, planes: Any, own_noise: Any) -> Any:
    """(n, rows, MOMENTS), with places counted from the level's first pixel.

    `maps`, (n, 4), are a linear map's real and imaginary parts, and the row and column to which it takes 0.
    """
    tiles = _Tiles(frames.shape[1:], list(planes), _resampled(frames, maps, planes.shape[1:]))
    pixels, (rr, rf, ff) = tiles.pixels, (tiles.covariance(*pair, *LIGHT) for pair in ("rr", "rf", "ff"))

    def left(first: str, second: str) -> Any:
        """The covariance that neither the lighting nor the reference's own values explain."""
        return tiles.covariance(first, second, "r", *LIGHT)

    def mean(x: Any) -> Any:
        return x.sum((1, 2), keepdims=True) / pixels.sum((1, 2), keepdims=True)

    mismatch = xp.maximum(left("f", "f"), 0) / xp.maximum(pixels, 1)
    typical = xp.exp(mean(pixels * xp.log(mismatch + LEAST_MISMATCH * mean(ff))))
    fitting = typical / (mismatch + typical)
    # Between stars or beads, a tile adds nothing but noise.
    shared = xp.where(rf > 0, rf * rf, 0)
    weight = fitting * xp.where(shared > 0, shared / (shared + FAINT**2 * abs(rr * ff)), 0)
    # The reference's noise would understate the frame's contrast, and what that leaves pulls on the scale.
    # No more is taken out than if both were equally noisy, since spikes lie in some tiles only.
    scene = xp.maximum(rr - own_noise * (pixels - LIGHT_PIXELS), rf * xp.sqrt(rr / ff))
    contrast = xp.where((shared > 0) & (xp.minimum(rr, ff) > LEAST_VARIANCE * pixels), rf / scene, 0)
    pulls = [
        weight * (tiles.covariance(way, "f", *LIGHT) - contrast * tiles.covariance(way, "r", *LIGHT))
        for way in (f"r{way}" for way in range(WAYS))
    ]
    noise = {
        (i, j): weight * weight * (mismatch + 0.01 * typical) * left(f"r{i}", f"r{j}")
        for i, j in ((0, 0), (0, 1), (1, 1))
    }
    # Near enough, and it spares a fifth of the sums.
    noise[2, 2] = noise[3, 3] = (noise[0, 0] + noise[1, 1]) * (math.prod(tiles.sides) / 12)
    rows = [
        *pulls,
        *(weight * left(f"r{i}", f"f{j}") for i, j in PAIRS),
        *(pulls[i] * pulls[j] for i, j in PAIRS),
        *(noise.get(pair, 0 * weight) for pair in PAIRS),
        *(fitting * each for each in (rf, rr, ff)),
    ]
    powers = stacked([tiles.centres[0] ** down * tiles.centres[1] ** right for down, right in MOMENTS], 0)
    return stacked([(row[:, None] * powers).sum((2, 3)) for row in rows], 1)
