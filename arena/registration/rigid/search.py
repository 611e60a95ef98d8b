"""The motion to within a pixel of the coarsest level, with no guess to start from.

The magnitude of a spectrum turns and shrinks with its image, and does not see a shift. In log-polar
coordinates both are translations, so a correlation proposes angles and scales (Reddy and Chatterji's
Fourier-Mellin method). A magnitude is the same after a half-turn, and the highest peak may be chance, so
several proposals are each undone both ways and phase-correlated with the reference.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.fft.sizes import fast_length
from arena.layout import Shape
from arena.ndimage.running import stored
from arena.ndimage.splines import Spline, sampled
from arena.registration.rigid.pyramid import bell, blurred, or_zero, places, stacked
from arena.registration.workspace import library_function

LARGEST_SCALE = 2.0  # and its inverse is the smallest
LOWEST, HIGHEST = 0.03, 0.42  # the frequencies compared, in cycles a pixel
ANGLES, RADII, PADDED_RADII = 256, 128, 192
LOG_STEP = math.log(HIGHEST / LOWEST) / RADII
PROPOSALS = 3  # that are tried at a time
LOCAL = 4.0  # in pixels: detail is what differs from the mean over this distance
CONTRAST_FLOOR = 0.3  # of a frame's mean contrast
ROUND_TAPER, EDGE_TAPER = 0.5, 0.25  # of the way from the edge to the centre
# A match counts the detail that the reference's blur leaves, and this many pixels more; or the broad detail.
FINE, BROAD = 0.3, 2.0
FINE_OVER_BROAD = 1.2  # the most by which a scene's phases agree better in the first
AT_REST = 1.5  # in pixels, how far a match at rest reaches

_LINEAR = Spline(1, "constant", False)


def _ramp(inside: Any) -> Any:
    """From 0 where `inside` is 0 or less, smoothly to 1 where it is 1 or more."""
    t = xp.clip(inside, 0, 1)
    return t * t * (3 - 2 * t)


def _from_centre(like: Any, shape: Shape) -> list[Any]:
    """Each row and column, from -1 at one edge to 1 at the other."""
    return [(places(like, shape, axis) - (side - 1) / 2) * (2 / side) for axis, side in enumerate(shape)]


def _tapered(x: Any) -> Any:
    rows, columns = (_ramp((1 - abs(each)) / EDGE_TAPER) for each in _from_centre(x, x.shape[-2:]))
    return x * (rows * columns)


def _lengths(shape: Shape) -> Shape:
    return tuple(fast_length(side, even=True) for side in shape[-2:])


def _signed(index: Any, length: int) -> Any:
    return xp.where(2 * index > length, index - length, index)


def _power(spectrum: Any) -> Any:
    return xp.real(spectrum) ** 2 + xp.imag(spectrum) ** 2


def _squared_frequencies(like: Any, lengths: Shape) -> Any:
    """Of half a spectrum, in radians a pixel."""
    shape = lengths[0], lengths[1] // 2 + 1
    rows, columns = _signed(places(like, shape, 0), lengths[0]), places(like, shape, 1)
    return (rows * (2 * math.pi / lengths[0])) ** 2 + (columns * (2 * math.pi / lengths[1])) ** 2


def _detail(x: Any) -> Any:
    """Without the lighting, and with contrast evened out, so that no one feature decides. Holes are 0."""
    half = bell(LOCAL, round(2 * LOCAL))
    fine = x - blurred(x, half)
    contrast = or_zero(blurred(abs(fine), half))
    return or_zero(fine / (contrast + CONTRAST_FLOOR * contrast.mean((1, 2), keepdims=True)))


def _polar_spectrum(detail: Any, blur: Any) -> Any:
    """The transform of the magnitudes in log-polar coordinates, each ring of them relative to its mean."""
    rows, columns = _from_centre(detail, detail.shape[1:])
    window = _ramp((1 - xp.sqrt(rows * rows + columns * columns)) / ROUND_TAPER)  # round, so that it can turn
    lengths = _lengths(detail.shape)
    magnitudes = xp.sqrt(xp.sqrt(_power(xp.fft.rfft2(detail * window, lengths))))
    shape = 1, ANGLES, RADII
    angle, ring = places(detail, shape, 1) * (math.pi / ANGLES), places(detail, shape, 2)
    radius = LOWEST * xp.exp(ring * LOG_STEP)
    at = [radius * xp.cos(angle) * lengths[0], radius * xp.sin(angle) * lengths[1]]
    polar = sampled(magnitudes, magnitudes.dtype, at, Spline(1, "grid-wrap", False), 0.0)
    # A longer ring holds more independent values, until the scene sinks into the noise.
    weight = radius * xp.exp(-0.5 * (2 * math.pi * radius * blur) ** 2) * _ramp((RADII - ring) / 8)
    relative = or_zero(polar / polar.mean(1, keepdims=True) - 1)
    return xp.fft.rfft2(relative * weight, (ANGLES, PADDED_RADII))


def _phases(spectrum: Any) -> Any:
    power = _power(spectrum)
    return spectrum * xp.where(power > 0, 1 / xp.sqrt(power), 0)


def spectra(reference: Any, blur: Any) -> tuple[Any, Any, Any]:
    """What the frames' spectra are multiplied by: for `profile`, for `matches`, and for `_at_rest`.

    `blur` is how much the reference needs against its noise. Chance alone gives correlations of about 1.
    """
    detail, lengths = _detail(reference), _lengths(reference.shape)
    squared = _squared_frequencies(detail, lengths)
    high_pass = 1 - xp.exp(-0.5 * LOCAL**2 * squared)
    fine, broad = (xp.exp(-0.5 * width**2 * squared) * high_pass for width in (blur + FINE, blur + BROAD))
    fine = fine / xp.sqrt(2 * (fine * fine).sum())
    broad = broad * (fine.sum() / broad.sum())
    phases = xp.conj(_phases(xp.fft.rfft2(_tapered(detail), lengths)))
    return xp.conj(_polar_spectrum(detail, blur)), phases * fine, phases * broad


def _at_rest(tapered: Any, phases: Any, broad: Any) -> Any:
    """(n, 2): how well each frame matches as it lies, and the most of that which can be the scene's.

    A sensor's fixed pattern matches there too, but unlike a scene it does so only in its fine detail.
    """
    own = _phases(xp.fft.rfft2(tapered, _lengths(tapered.shape)))
    fine, coarse = (2 * xp.real(own * each).sum((1, 2)) for each in (phases, broad))
    return stacked([fine, FINE_OVER_BROAD * coarse + 2 * xp.sqrt(_power(broad).sum())], 1)


def _vertex(before: Any, top: Any, after: Any) -> Any:
    """How far beyond the middle one a parabola through three values has its top."""
    bend = 2 * top - before - after
    return xp.clip(xp.where(bend > 0, 0.5 * (after - before) / bend, 0), -0.5, 0.5)


@library_function
def profile(
    frames: Any, polar: Any, phases: Any, broad: Any, blur: Any, *, scales: bool
) -> tuple[Any, Any, Any]:
    """The frames' detail, their match `_at_rest`, and (n, 2, ANGLES).

    The last has each angle's best correlation, and the log of the scale that gives it.
    """
    detail = _detail(frames)
    for_matches = (tapered := _tapered(detail)), _at_rest(tapered, phases, broad)
    cross = _polar_spectrum(detail, blur) * polar
    lengths = ANGLES, PADDED_RADII
    cross = cross / xp.sqrt(xp.sqrt(_power(cross) + 1e-30))  # half-way to its phases, for a sharper peak
    cross = cross * xp.exp(-0.5 * _squared_frequencies(detail, lengths))
    surface = xp.fft.irfft2(cross, lengths)
    if not scales:
        return *for_matches, stacked([surface[..., 0], 0 * surface[..., 0]], 1)
    reach = math.ceil(math.log(LARGEST_SCALE) / LOG_STEP)
    surface = xp.roll(surface, reach + 1, 2)[..., : 2 * reach + 3]
    best = surface[..., 1:-1].argmax(2, keepdims=True)
    around = [_picked(surface, best + step)[..., 0] for step in range(3)]
    lag = (best[..., 0] - reach).astype(np.float32) + _vertex(*around)
    return *for_matches, stacked([around[1], lag * LOG_STEP], 1)


def _picked(lines: Any, index: Any) -> Any:
    """`take_along_axis` along the last axis, without the check that would wait for the device."""
    flat = lines.reshape(-1, lines.shape[-1])
    at = index.reshape(len(flat), -1).astype(float)
    return sampled(flat, lines.dtype, [at], Spline(0, "nearest", False), 0.0).reshape(index.shape)


def proposals(profiles: NDArray[np.float32], count: int) -> NDArray[np.complex128]:
    """(n, count) linear maps from the reference to each frame: none, and then the highest peaks."""
    heights, logs = profiles[:, 0], profiles[:, 1]
    before, after = np.roll(heights, 1, 1), np.roll(heights, -1, 1)
    peaks = np.where((heights > before) & (heights >= after), heights, -np.inf)
    chosen = np.arange(len(peaks))[:, None], np.argsort(-peaks, 1, kind="stable")[:, : count - 1]
    bend = 2 * heights[chosen] - before[chosen] - after[chosen]
    angles = chosen[1] + 0.5 * (after[chosen] - before[chosen]) / np.where(bend > 0, bend, np.inf)
    found = np.exp(1j * np.pi / ANGLES * angles - logs[chosen])
    return np.concatenate([np.ones((len(found), 1)), np.nan_to_num(found, nan=1)], 1)


@library_function
def matches(detail: Any, at_rest: Any, maps: Any, limits: Any, phases: Any) -> Any:
    """(n, k, 3): the height, row and column of the peak, once each frame is turned back by each of its maps.

    `maps`, (n, k, 4), are a linear map's real and imaginary parts, and the row and column of its centre.
    `limits` bound the centre's shift along the frame's axes.
    """
    (count, tried, _), shape, lengths = maps.shape, detail.shape[1:], _lengths(detail.shape)
    cos, sin, *centre = (maps[:, :, part, None, None] for part in range(4))
    y, x = (places(detail, shape, axis) - centre[axis] for axis in range(2))
    at = [centre[0] + cos * y - sin * x, centre[1] + sin * y + cos * x]
    turned = stored(_tapered(sampled(detail, detail.dtype, at, _LINEAR, 0.0)))
    surface = xp.fft.irfft2(_phases(xp.fft.rfft2(turned, lengths)) * phases, lengths, norm="forward")
    y, x = (_signed(places(detail, lengths, axis), lengths[axis]) for axis in range(2))
    still = (xp.hypot(cos - 1, sin) * (math.hypot(*shape) / 2) < 2 * AT_REST) & (y * y + x * x < AT_REST**2)
    surface = xp.where(still, xp.minimum(surface, at_rest[:, 1, None, None, None]), surface)
    allowed = (abs(cos * y - sin * x) <= limits[0]) & (abs(sin * y + cos * x) <= limits[1])
    best = xp.where(allowed, surface, -math.inf).reshape(count, tried, -1).argmax(2, keepdims=True)
    row, column, flat = best // lengths[1], best % lengths[1], surface.reshape(count, tried, -1)

    def near(down: int, right: int) -> Any:
        return _picked(flat, (row + down) % lengths[0] * lengths[1] + (column + right) % lengths[1])

    top = near(0, 0)
    y = _signed(row, lengths[0]).astype(np.float32) + _vertex(near(-1, 0), top, near(1, 0))
    x = _signed(column, lengths[1]).astype(np.float32) + _vertex(near(0, -1), top, near(0, 1))
    return stacked([top, y, x], 2)[..., 0]
