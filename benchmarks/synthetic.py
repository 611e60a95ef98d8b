"""Pairs of drawn scenes on which a wrong peak can look right, of volumes, and a changing movie."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft, ndimage

from benchmarks.pairs import Pair

VOLUME = (30, 90, 100)


def spots(places: np.ndarray, heights: np.ndarray, width: float, shape: tuple[int, ...]) -> np.ndarray:
    """Gaussians of deviation `width` at `places`, which are (n, axes)."""
    profiles = [
        np.exp(-0.5 * ((np.arange(side) - at[:, None]) / width) ** 2)
        for side, at in zip(shape, places.T, strict=True)
    ]
    axes = "zyx"[-len(shape) :]
    return np.einsum(f"n,{','.join('n' + axis for axis in axes)}->{axes}", heights, *profiles, optimize=True)


def _noisy(both: list[np.ndarray], noise: float, shift: np.ndarray, rng: np.random.Generator) -> Pair:
    reference, frame = (
        (image + noise * rng.standard_normal(image.shape)).astype(np.float32) for image in both
    )
    return Pair(reference, frame, shift)


def lattice(rng: np.random.Generator) -> Pair:
    """128 px of a square or hexagonal crystal at any angle, with 3 to 12 vacancies, at SNR 10."""
    period, turn, shift = rng.uniform(6, 16), rng.uniform(0, np.pi), rng.uniform(-12, 12, 2)
    angles = turn + np.array([0, np.pi / rng.choice([2, 3])])
    cells = np.indices((51, 51)).reshape(2, -1).T - 25 + rng.random(2)
    places = 64 + period * cells @ np.c_[np.sin(angles), np.cos(angles)]
    places = places[(abs(places - 64) < 90).all(1)]
    heights, seen = np.ones(len(places)), np.flatnonzero((abs(places - 64) < 64).all(1))
    heights[rng.choice(seen, rng.integers(3, 13), replace=False)] = 0
    both = [spots(places - by, heights, period / 5, (128, 128)) for by in (0, shift)]
    return _noisy(both, both[0].std() / 10, shift, rng)


def _particles(side: int, count: int, reach: float, width: float, rng: np.random.Generator) -> Pair:
    """About `count` in view, of unequal brightness. Each image lacks a tenth of them."""
    shift, margin = rng.uniform(-reach, reach, 2), reach + 4
    places = rng.uniform(-margin, side + margin, (round(count * (1 + 2 * margin / side) ** 2), 2))
    heights = rng.uniform(0.3, 1, len(places))
    both = [
        spots(places - by, heights * (rng.random(len(places)) > 0.1), width, (side, side))
        for by in (0, shift)
    ]
    return _noisy(both, 0.03, shift, rng)


def window(rng: np.random.Generator) -> Pair:
    """A 32 px window of a particle image, as in velocimetry: 10 to 40 particles move by up to 8 px."""
    return _particles(32, rng.integers(10, 41), 8, rng.uniform(0.7, 1.2), rng)


def sparse(rng: np.random.Generator) -> Pair:
    """128 px with 3 to 15 particles."""
    return _particles(128, rng.integers(3, 16), 12, rng.uniform(1, 2.5), rng)


def volume(rng: np.random.Generator) -> Pair:
    """At SNR 3, a texture that is 1 to 2 px coarse within planes and up to twice that across them."""
    shift, margin = rng.uniform(-1, 1, 3) * (4, 10, 10), np.array([9, 15, 14])
    size, blur = VOLUME + 2 * margin, rng.uniform(1, 2) * np.array([rng.uniform(1, 2), 1, 1])
    texture = ndimage.fourier_gaussian(fft.rfftn(rng.standard_normal(size, np.float32)), blur, size[-1])
    view = tuple(map(slice, margin, size - margin))
    both = [fft.irfftn(ndimage.fourier_shift(texture, -by, size[-1]), size)[view] for by in (0, shift)]
    return _noisy(both, both[0].std() / 3, shift, rng)


def bleaching(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Fifty frames of 128 px, and their shifts. The middle one is blank.

    The scene keeps a tenth of its likeness over twenty frames, and fades from SNR 30 to 7.
    """
    shifts = np.cumsum(np.r_[[(0, 0)], rng.normal((0.1, -0.2), 0.6, (49, 2))], 0)
    fresh = ndimage.gaussian_filter(rng.standard_normal((50, 192, 192)), (0, 1.5, 1.5), mode="wrap")
    fresh, kept = fresh / fresh.std(), 0.1 ** (1 / 20)
    frames, scene = 100 + rng.standard_normal((50, 128, 128)), fresh[-1]
    for index, shift in enumerate(shifts):
        moved = fft.irfft2(ndimage.fourier_shift(fft.rfft2(scene), -shift, 192))
        frames[index] += 30 * 0.97**index * moved[32:160, 32:160]
        scene = kept * scene + np.sqrt(1 - kept**2) * fresh[index]
    frames[25] = 0
    return frames.astype(np.float32), shifts


SCENES = {"lattices": lattice, "32 px windows": window, "sparse particles": sparse}


def drawn(scene: Callable[[np.random.Generator], Pair], count: int, seed: int = 0) -> Iterator[Pair]:
    rng = np.random.default_rng(seed)
    return (scene(rng) for _ in range(count))
