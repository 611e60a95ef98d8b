"""Steps of iterative image loops, for any NumPy-like namespace, and inputs for them.

A step takes the namespace, its state and its constants, and returns the next state.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

Shape = tuple[int, ...]


class Case(NamedTuple):
    step: Callable[..., tuple[Any, ...]]
    state: list[Any]
    constants: list[Any]


def noise(shape: Shape, seed: int) -> Any:
    return np.random.default_rng(seed).random(shape, np.float32)


def low_pass(shape: Shape) -> Any:
    squared = np.add.outer(np.fft.fftfreq(shape[0]) ** 2, np.fft.rfftfreq(shape[1]) ** 2)
    return ((1 + 2000 * squared) ** -2).astype(np.float32)


def filtered(xp: Any, image: Any, gain: Any) -> Any:
    return xp.fft.irfft2(gain * xp.fft.rfft2(image), image.shape[-2:])


def hybrid_input_output(xp: Any, guess: Any, measured: Any, inside: Any) -> tuple[Any, ...]:
    suffix = "n" if inside.ndim == 3 else "2"
    spectrum = getattr(xp.fft, f"fft{suffix}")(guess)
    projected = getattr(xp.fft, f"ifft{suffix}")(spectrum * (measured / (xp.abs(spectrum) + 1e-12)))
    return (xp.where(inside, projected, guess - 0.9 * projected),)


def hio(*shape: int, axes: int = 2) -> Case:
    inside = np.zeros(shape[-axes:], bool)
    inside[tuple(slice(side // 3) for side in inside.shape)] = True
    measured = np.abs(scipy.fft.fftn(noise(shape, 0) * inside, axes=range(-axes, 0), workers=-1))
    return Case(hybrid_input_output, [noise(shape, 1) + 1j * noise(shape, 2)], [measured, inside])


def accelerated_descent(xp: Any, estimate: Any, ahead: Any, gain: Any, projected: Any) -> tuple[Any, ...]:
    better = xp.clip(ahead - (filtered(xp, ahead, gain) - projected) - 1e-3, 0, None)
    return better, better + 0.9 * (better - estimate)


def fista(*shape: int) -> Case:
    return Case(accelerated_descent, [noise(shape, 0), noise(shape, 1)], [low_pass(shape), noise(shape, 2)])


def conjugate_gradients(
    xp: Any, x: Any, residual: Any, direction: Any, power: Any, gain: Any
) -> tuple[Any, ...]:
    applied = filtered(xp, direction, gain) + 1e-4 * direction
    length = power / xp.sum(direction * applied)
    residual = residual - length * applied
    left = xp.sum(residual * residual)
    return x + length * direction, residual, residual + left / power * direction, left


def cg(*shape: int) -> Case:
    residual = noise(shape, 0) - 0.5
    state = [np.zeros_like(residual), residual, residual.copy(), np.asarray(np.sum(residual**2))]
    return Case(conjugate_gradients, state, [low_pass(shape)])


def total_variation(xp: Any, down: Any, across: Any, image: Any) -> tuple[Any, ...]:
    misfit = down - xp.roll(down, 1, 0) + across - xp.roll(across, 1, 1) - 10 * image
    slopes = [xp.roll(misfit, -1, axis) - misfit for axis in (0, 1)]
    length = 1 + 0.125 * xp.sqrt(slopes[0] * slopes[0] + slopes[1] * slopes[1])
    return (down + 0.125 * slopes[0]) / length, (across + 0.125 * slopes[1]) / length


def tv(*shape: int) -> Case:
    return Case(total_variation, [np.zeros(shape, np.float32) for _ in range(2)], [noise(shape, 0)])


def phase_filter(xp: Any, frames: Any, dark: Any, flat: Any, gain: Any) -> tuple[Any, ...]:
    return (-xp.log(xp.clip(filtered(xp, (frames - dark) / (flat - dark), gain), 1e-6, None)),)


def paganin(*shape: int) -> Case:
    """It has no state, and so is timed as single calls."""
    frames, frame = (2000 + 20000 * noise(shape, 0)).astype(np.int16), shape[1:]
    return Case(
        phase_filter, [], [frames, 100 * noise(frame, 1), 30000 + 100 * noise(frame, 2), low_pass(frame)]
    )


def diffusion(xp: Any, image: Any) -> tuple[Any, ...]:
    """Perona and Malik's, with no flow across the border."""
    down, across = image[1:] - image[:-1], image[:, 1:] - image[:, :-1]
    down, across = (each * xp.exp(-25 * each * each) for each in (down, across))
    row, column = xp.zeros_like(image[:1]), xp.zeros_like(image[:, :1])
    down, across = xp.concatenate([row, down, row], 0), xp.concatenate([column, across, column], 1)
    return (image + 0.2 * (down[1:] - down[:-1] + across[:, 1:] - across[:, :-1]),)


def perona_malik(*shape: int) -> Case:
    return Case(diffusion, [noise(shape, 0)], [])


def likelihood_ascent(xp: Any, estimate: Any, image: Any, gain: Any) -> tuple[Any, ...]:
    estimate = estimate * filtered(xp, image / (filtered(xp, estimate, gain) + 1e-6), gain)
    return (estimate * (xp.mean(image) / xp.mean(estimate)),)


def richardson_lucy(*shape: int) -> Case:
    return Case(likelihood_ascent, [1 + noise(shape, 0)], [1 + noise(shape, 1), low_pass(shape)])


def error_reduction(xp: Any, waves: Any, probe: Any, measured: Any) -> tuple[Any, ...]:
    """Many views of one object, each through a probe of its own."""
    spectra = xp.fft.fft2(waves)
    revised = xp.fft.ifft2(measured * spectra / (xp.abs(spectra) + 1e-9))
    weight = xp.sum(xp.abs(probe) ** 2, 0)
    return (probe * (xp.sum(xp.conj(probe) * revised, 0) / weight),)


def coded_diffraction(*shape: int) -> Case:
    probe = np.exp(6j * noise(shape, 0))
    return Case(error_reduction, [probe * noise(shape[1:], 1)], [probe, 100 * noise(shape, 2)])


CASES: dict[str, Callable[[], Case]] = {
    "hio 256²": partial(hio, 256, 256),
    "hio 1024²": partial(hio, 1024, 1024),
    "hio 4096²": partial(hio, 4096, 4096),
    "hio 1024 x 128²": partial(hio, 1024, 128, 128),
    "hio 256³": partial(hio, 256, 256, 256, axes=3),
    "hio 1000²": partial(hio, 1000, 1000),
    "fista 512²": partial(fista, 512, 512),
    "fista 2048²": partial(fista, 2048, 2048),
    "fista 2160 x 2560": partial(fista, 2160, 2560),
    "cg 1024²": partial(cg, 1024, 1024),
    "tv 512²": partial(tv, 512, 512),
    "tv 4096²": partial(tv, 4096, 4096),
    "paganin 32 x 2048²": partial(paganin, 32, 2048, 2048),
}
OTHER_CASES: dict[str, Callable[[], Case]] = {
    "Perona-Malik 2048²": partial(perona_malik, 2048, 2048),
    "Richardson-Lucy 1024²": partial(richardson_lucy, 1024, 1024),
    "coded diffraction 16 x 512²": partial(coded_diffraction, 16, 512, 512),
}
