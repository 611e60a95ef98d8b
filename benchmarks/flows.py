"""Pairs of images that a known field relates, and the peers that measure it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

Flow = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from rows and columns to (..., 2) shifts

PARTICLES_A_PIXEL, PARTICLE_SIGMA = 0.03, 0.75
TEXTURE_SIGMA = 2.0
MARGIN = 32  # of scene around the frame, beyond the largest shift


class Pair(NamedTuple):
    """The reference at `p` is the frame at `p - flow(p)`."""

    reference: np.ndarray
    frame: np.ndarray
    flow: Flow

    def errors(self, centres: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return np.linalg.norm(shift - self.flow(centres[..., 0], centres[..., 1]), axis=-1)


def vortices(largest: float = 6.0, wavelength: float = 768.0, drift: tuple[float, float] = (0, 0)) -> Flow:
    """Taylor and Green's cells, whose shifts are up to `largest` long."""

    def flow(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        y, x = 2 * np.pi * y / wavelength + 0.4, 2 * np.pi * x / wavelength + 1.1
        return largest * np.stack([np.sin(y) * np.cos(x), -np.cos(y) * np.sin(x)], -1) + drift

    return flow


def _spots(shape: tuple[int, int], places: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    image, nearest = np.zeros(shape), np.rint(places).astype(int)
    for offset in np.ndindex(7, 7):
        pixels = nearest + offset - 3
        inside = ((pixels >= 0) & (pixels < shape)).all(1)
        values = brightness * np.exp(-((pixels - places) ** 2).sum(1) / (2 * PARTICLE_SIGMA**2))
        np.add.at(image, tuple(pixels[inside].T), values[inside])
    return image


def _noisy(
    reference: np.ndarray, frame: np.ndarray, flow: Flow, snr: float, rng: np.random.Generator
) -> Pair:
    noise = reference.std() / snr
    images = (np.float32(each + noise * rng.standard_normal(each.shape)) for each in (reference, frame))
    return Pair(*images, flow)


def particles(
    shape: tuple[int, int], flow: Flow, snr: float = 10.0, seed: int = 0, density: float = PARTICLES_A_PIXEL
) -> Pair:
    """Gaussian spots about 3 px across, drawn where the flow has carried them."""
    rng, room = np.random.default_rng(seed), np.add(shape, 2 * MARGIN)
    places = rng.random((int(density * room.prod()), 2)) * room - MARGIN
    brightness = rng.uniform(0.5, 1, len(places))
    images = (_spots(shape, each, brightness) for each in (places, places - flow(*places.T)))
    return _noisy(*images, flow, snr, rng)


def texture(
    shape: tuple[int, int], flow: Flow, snr: float = 10.0, seed: int = 0, sigma: float = TEXTURE_SIGMA
) -> Pair:
    """Blurred white noise. The reference is sampled from the frame's scene by a quintic spline."""
    rng = np.random.default_rng(seed)
    scene = ndimage.gaussian_filter(rng.standard_normal(np.add(shape, 2 * MARGIN)), sigma)
    pixels = np.indices(shape)
    places = pixels - np.moveaxis(flow(*pixels), -1, 0) + MARGIN
    reference = ndimage.map_coordinates(scene, places, order=5, mode="mirror")
    return _noisy(reference, scene[MARGIN:-MARGIN, MARGIN:-MARGIN], flow, snr, rng)


def openpiv(pair: Pair, windows: tuple[int, ...] = (64, 32, 32, 32)) -> tuple[np.ndarray, np.ndarray]:
    """The centres and shifts, by OpenPIV's window deformation.

    It deforms the second image alone, which is the quicker way and gives shifts at the reference's places.
    """
    from openpiv import windef
    from openpiv.settings import PIVSettings

    overlap = tuple(each // 2 for each in windows)
    settings = PIVSettings(windowsizes=windows, overlap=overlap, num_iterations=len(windows))
    settings.deformation_method, settings.sig2noise_validate = "second image", False
    # It takes pixels to be brightness, which is never negative.
    level = min(pair.reference.min(), pair.frame.min())
    x, y, u, v, _ = windef.simple_multipass(pair.reference - level, pair.frame - level, settings)
    return np.stack([y[::-1], x], -1) - 0.5, np.stack([v, -u], -1)


def optical_flow(pair: Pair, centres: np.ndarray, **options: object) -> np.ndarray:
    """The shifts at `centres`, by scikit-image's iterative Lucas-Kanade."""
    from skimage.registration import optical_flow_ilk

    flow = optical_flow_ilk(pair.reference, pair.frame, **options)
    return -np.stack(
        [ndimage.map_coordinates(each, np.moveaxis(centres, -1, 0), order=1) for each in flow], -1
    )
