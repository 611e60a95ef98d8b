"""More steps in the form of loops.py, written without sight of the compiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.loops import Case, noise


def through_slice(xp: Any, waves: Any, potential: Any, propagator: Any) -> tuple[Any, ...]:
    """Electron probes cross one slice of a crystal and propagate to the next."""
    sigma = 7.29e-4  # rad / (V Å) at 200 kV
    transmission = xp.exp(1j * sigma * potential)
    return (xp.fft.ifft2(xp.fft.fft2(waves * transmission) * propagator),)


def multislice(probes: int, *shape: int) -> Case:
    pixel, wavelength, thickness = 0.05, 0.0251, 2.0  # Å
    ky, kx = np.meshgrid(*(np.fft.fftfreq(side, pixel) for side in shape), indexing="ij", sparse=True)
    k2 = ky**2 + kx**2
    band_limit = k2 < (1 / (3 * pixel)) ** 2  # two thirds of Nyquist, against aliasing
    propagator = band_limit * np.exp(-1j * np.pi * wavelength * thickness * k2)
    aperture = k2 < (0.02 / wavelength) ** 2  # 20 mrad
    positions = noise((probes, 2), 0) * shape * pixel
    waves = np.fft.ifft2([aperture * np.exp(-2j * np.pi * (ky * y + kx * x)) for y, x in positions])
    waves /= np.abs(waves).max()
    # Columns of atoms, 64 pixels apart.
    potential = 400 * np.outer(*(np.cos(np.pi * np.arange(side) / 64) ** 40 for side in shape))
    constants = [potential.astype(np.float32), propagator.astype(np.complex64)]
    return Case(through_slice, [waves.astype(np.complex64)], constants)


def spinodal_decomposition(xp: Any, c: Any, k2: Any) -> tuple[Any, ...]:
    """A semi-implicit spectral step of the Cahn-Hilliard equation."""
    dt, kappa = 0.25, 1.0
    bulk = c**3 - c
    c_hat = (xp.fft.rfftn(c) - dt * k2 * xp.fft.rfftn(bulk)) / (1 + dt * kappa * k2**2)
    return (xp.fft.irfftn(c_hat, c.shape, (0, 1, 2)),)


def cahn_hilliard(*shape: int) -> Case:
    frequencies = [*(np.fft.fftfreq(side) for side in shape[:-1]), np.fft.rfftfreq(shape[-1])]
    k2 = sum((2 * np.pi * each) ** 2 for each in np.meshgrid(*frequencies, indexing="ij", sparse=True))
    return Case(spinodal_decomposition, [0.4 * (noise(shape, 0) - 0.5)], [np.asarray(k2, np.float32)])


def centred(xp: Any, transform: Callable[..., Any], x: Any) -> Any:
    axes = (-2, -1)
    return xp.fft.fftshift(transform(xp.fft.ifftshift(x, axes), None, axes, "ortho"), axes)


def coil_splitting(xp: Any, image: Any, dual: Any, maps: Any, mask: Any, kspace: Any) -> tuple[Any, ...]:
    """ADMM for a sparse image from undersampled multi-coil MRI, with the coil images split off."""
    rho, threshold = 0.5, 0.01
    predicted = centred(xp, xp.fft.fft2, maps * image - dual)
    coils = centred(xp, xp.fft.ifft2, (mask * kspace + rho * predicted) / (mask + rho))
    combined = xp.sum(xp.conj(maps) * (coils + dual), 0)
    image = combined * xp.clip(1 - threshold / (xp.abs(combined) + 1e-8), 0, None)
    return image, dual + coils - maps * image


def sense_admm(coils: int, *shape: int) -> Case:
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij", sparse=True)
    offsets = x + 1j * y - 1.5 * np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None]
    maps = 1 / offsets  # a ring of wires around the field of view
    maps = (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)
    vessels = (x**2 + y**2 < 0.8) * (0.1 + (noise(shape, 0) > 0.95)) * np.exp(1j * x * y)
    # A random quarter of the phase-encoding lines, and the centre.
    mask = ((noise((shape[0], 1), 1) < 0.25) | (np.abs(y) < 0.06)).astype(np.float32)
    kspace = (mask * centred(np, np.fft.fft2, maps * vessels)).astype(np.complex64)
    zero_filled = np.sum(np.conj(maps) * centred(np, np.fft.ifft2, kspace), 0).astype(np.complex64)
    return Case(coil_splitting, [zero_filled, np.zeros_like(maps)], [maps, mask, kspace])


CASES: dict[str, Callable[[], Case]] = {
    "multislice 8 x 1024²": partial(multislice, 8, 1024, 1024),
    "Cahn-Hilliard 192³": partial(cahn_hilliard, 192, 192, 192),
    "SENSE ADMM 16 x 384 x 320": partial(sense_admm, 16, 384, 320),
}
