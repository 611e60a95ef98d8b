"""Whether one shift describes a frame's motion: nine tiles of it are measured on their own."""

import math
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.io.lazy_arrays import Pixels
from arena.io.planes import mean_from
from arena.registration.api import register
from arena.registration.bad_pixels import gap_value, has_value

_LARGEST_SIDE, _SHORTEST_SIDE = 384, 96
_LARGEST_TILE, _SMALLEST_TILE = 96, 24
_FEWEST_TILES = 5
# A tile or two may have caught something that moves on its own, or a wrong peak.
_FEWEST_APART = 3
# A motion is clearly not one shift if it leaves parts of the frame this many pixels, and sigmas, from it.
_CLEAR_PIXELS, _CLEAR_SIGMAS = 1.5, 5
# In deviations of a correlation, and pixels at a peak of one such.
_LOWEST_PEAK, _ROUGH_ERROR = 6, 100
# A simpler motion does if it leaves no more than this share of what one shift leaves.
_EXPLAINED = 0.2


def binning(shape: tuple[int, ...]) -> int:
    return max(1, min(math.ceil(max(shape) / _LARGEST_SIDE), min(shape) // _SHORTEST_SIDE))


def binned(frame: Pixels, good: Any) -> Pixels:
    """A frame that is small enough to be measured in a moment, with NaN where it has no value."""
    factor, usable = (
        binning(frame.shape),
        has_value(frame, gap_value(frame.dtype), True if good is None else good),
    )
    rows, columns = (side // factor for side in frame.shape)
    values, usable = (
        each[: rows * factor, : columns * factor] for each in (np.where(usable, frame, 0), usable)
    )
    total, count = (
        each.reshape(rows, factor, -1).sum(axis=1, dtype=float).reshape(rows, columns, factor).sum(axis=2)
        for each in (values, usable)
    )
    return mean_from(total, count)


def turn_in_words(angle: float, scale: float, radius: float) -> str | None:
    """For a frame whose corners lie `radius` from its centre."""
    turned, grown = abs(math.radians(angle)) * radius, abs(scale - 1) * radius
    if math.hypot(turned, grown) < _CLEAR_PIXELS:
        return None
    rotation, zoom = f"turned by {abs(angle):.1f}°", f"scaled by {abs(1 / scale - 1):.1%}"
    if grown < min(1, turned / 2):
        return f"is {rotation}; try --motion rigid"
    return f"is {f'{rotation} and ' * (turned >= 1)}{zoom}; try --motion similarity"


def bending(
    reference: Pixels, frame: Pixels, shift: Pixels, factor: int, pool: Arena, despike: bool, fields: bool
) -> str | None:
    """What the frame does and the flag for it, given images binned by `factor` and its rough shift.

    Without `fields`, only a rotation or a scale is reported.
    """
    corners, pairs = _tiles(reference, frame, np.rint(shift / factor).astype(int))
    if len(pairs) < _FEWEST_TILES:
        return None
    if not _may_disagree(pairs, factor):
        return None
    found = [register(*pair, arena=pool, despike=despike) for pair in pairs]
    valid = np.array([each.valid for each in found])
    if np.count_nonzero(valid) < _FEWEST_TILES:
        return None
    places = (corners[valid] - corners[valid].mean(axis=0)) * factor
    shifts = np.array([each.shift for each in found])[valid] * factor
    sigmas, distances = np.array([each.sigma for each in found])[valid] * factor, _distances(shifts)
    if np.count_nonzero(distances > np.maximum(_CLEAR_PIXELS / 2, _CLEAR_SIGMAS * sigmas)) < _FEWEST_APART:
        return None
    # As complex numbers, a rotation and a scale are one factor.
    at, by = places @ [1, 1j], (shifts - shifts.mean(axis=0)) @ [1, 1j]
    change = np.vdot(at, by) / np.vdot(at, at)
    spread = np.linalg.norm(by)
    if np.linalg.norm(by - change * at) <= _EXPLAINED * spread:
        radius = factor * math.hypot(*frame.shape) / 2
        return turn_in_words(math.degrees(np.angle(1 - change)), 1 / abs(1 - change), radius)
    smooth = np.linalg.norm(by - places @ np.linalg.lstsq(places, by)[0]) <= _EXPLAINED * spread
    far = distances > np.maximum(_CLEAR_PIXELS, _CLEAR_SIGMAS * sigmas)
    if not fields or np.count_nonzero(far) < (2 if smooth else len(far) / 2):
        return None
    apart = float(np.abs(by[:, None] - by).max())
    window = 64 if factor * min(frame.shape) >= 256 else 32
    return f"has parts that move {apart:.1f} px apart; try --field {window}"


def _tiles(reference: Pixels, frame: Pixels, whole: Pixels) -> tuple[Pixels, Pixels]:
    """Three by three tiles of the overlap, but for those that are mostly holes: their corners, and pairs."""
    low, sides = np.maximum(whole, 0), frame.shape - np.abs(whole)
    size = np.minimum(np.array(frame.shape) * 3 // 64 * 8, _LARGEST_TILE)
    corners, pairs = [], []
    for step in np.ndindex(3, 3) if min(size) >= _SMALLEST_TILE and all(sides >= 1.5 * size) else ():
        corner = low + (sides - size) * step // 2
        cuts = (reference, corner), (frame, corner - whole)
        pair = np.array([image[y:, x:][: size[0], : size[1]] for image, (y, x) in cuts])
        if np.isfinite(pair).all(axis=0).mean() > 0.5:
            corners.append(corner)
            pairs.append(pair)
    return np.array(corners), np.array(pairs)


def _may_disagree(pairs: Pixels, factor: int) -> bool:
    """By plain correlations, which clear most frames in far less time than the estimator takes to start."""
    size = np.array(pairs.shape[2:])
    signals = np.nan_to_num(pairs - np.nanmean(pairs, axis=(2, 3), keepdims=True))
    signals /= np.abs(signals).max() or 1
    spectra = np.fft.rfft2(signals * np.outer(*map(np.hanning, size)))
    cross = spectra[:, 0] * spectra[:, 1].conj()
    surfaces = np.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + np.finfo(float).tiny))
    tiles = np.arange(len(pairs))
    peaks = np.transpose(np.unravel_index(surfaces.reshape(len(pairs), -1).argmax(axis=1), size))
    shifts = (peaks + size // 2) % size - size / 2
    for axis, step in enumerate(np.eye(2, dtype=int)):
        before, at, after = (surfaces[(tiles, *((peaks + way * step) % size).T)] for way in (-1, 0, 1))
        shifts[:, axis] += (after - before) / (4 * at - 2 * (before + after) + np.finfo(float).tiny)
    heights = surfaces.max(axis=(1, 2)) / (surfaces.std(axis=(1, 2)) + np.finfo(float).tiny)
    # The lower a peak, the further noise moves it.
    noise = _ROUGH_ERROR / np.maximum(heights, 1) ** 2
    apart = _distances(shifts) > np.maximum(_CLEAR_PIXELS / 2 / factor, noise)
    return bool(np.count_nonzero(apart & (heights > _LOWEST_PEAK)) >= _FEWEST_APART)


def _distances(shifts: Pixels) -> Pixels:
    return np.asarray(np.hypot(*(shifts - np.median(shifts, axis=0)).T))
