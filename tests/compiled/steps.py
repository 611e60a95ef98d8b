"""The steps of `benchmarks/loops.py`, at small sizes."""

from collections import namedtuple

import numpy as np
import scipy.fft

Case = namedtuple("Case", "step state constants")


def noise(shape, seed):
    return np.random.default_rng(seed).random(shape, np.float32)


def low_pass(shape):
    squared = np.add.outer(np.fft.fftfreq(shape[0]) ** 2, np.fft.rfftfreq(shape[1]) ** 2)
    return ((1 + 2000 * squared) ** -2).astype(np.float32)


def filtered(xp, image, gain):
    return xp.fft.irfft2(gain * xp.fft.rfft2(image), image.shape[-2:])


def hybrid_input_output(xp, guess, measured, inside):
    suffix = "n" if inside.ndim == 3 else "2"
    spectrum = getattr(xp.fft, f"fft{suffix}")(guess)
    projected = getattr(xp.fft, f"ifft{suffix}")(spectrum * (measured / (xp.abs(spectrum) + 1e-12)))
    return (xp.where(inside, projected, guess - 0.9 * projected),)


def hio(*shape, axes=2):
    inside = np.zeros(shape[-axes:], bool)
    inside[tuple(slice(side // 3) for side in inside.shape)] = True
    measured = np.abs(scipy.fft.fftn(noise(shape, 0) * inside, axes=range(-axes, 0), workers=-1))
    return Case(hybrid_input_output, [noise(shape, 1) + 1j * noise(shape, 2)], [measured, inside])


def accelerated_descent(xp, estimate, ahead, gain, projected):
    better = xp.clip(ahead - (filtered(xp, ahead, gain) - projected) - 1e-3, 0, None)
    return better, better + 0.9 * (better - estimate)


def fista(*shape):
    return Case(accelerated_descent, [noise(shape, 0), noise(shape, 1)], [low_pass(shape), noise(shape, 2)])


def conjugate_gradients(xp, x, residual, direction, power, gain):
    applied = filtered(xp, direction, gain) + 1e-4 * direction
    length = power / xp.sum(direction * applied)
    residual = residual - length * applied
    left = xp.sum(residual * residual)
    return x + length * direction, residual, residual + left / power * direction, left


def cg(*shape):
    residual = noise(shape, 0) - 0.5
    state = [np.zeros_like(residual), residual, residual.copy(), np.asarray(np.sum(residual**2))]
    return Case(conjugate_gradients, state, [low_pass(shape)])


def total_variation(xp, down, across, image):
    misfit = down - xp.roll(down, 1, 0) + across - xp.roll(across, 1, 1) - 10 * image
    slopes = [xp.roll(misfit, -1, axis) - misfit for axis in (0, 1)]
    length = 1 + 0.125 * xp.sqrt(slopes[0] * slopes[0] + slopes[1] * slopes[1])
    return (down + 0.125 * slopes[0]) / length, (across + 0.125 * slopes[1]) / length


def tv(*shape):
    return Case(total_variation, [np.zeros(shape, np.float32) for _ in range(2)], [noise(shape, 0)])


def phase_filter(xp, frames, dark, flat, gain):
    return (-xp.log(xp.clip(filtered(xp, (frames - dark) / (flat - dark), gain), 1e-6, None)),)


def paganin(*shape):
    """It has no state, and so is timed as single calls."""
    frames, frame = (2000 + 20000 * noise(shape, 0)).astype(np.int16), shape[1:]
    return Case(
        phase_filter, [], [frames, 100 * noise(frame, 1), 30000 + 100 * noise(frame, 2), low_pass(frame)]
    )


def diffusion(xp, image):
    """Perona and Malik's, with no flow across the border."""
    down, across = image[1:] - image[:-1], image[:, 1:] - image[:, :-1]
    down, across = (each * xp.exp(-25 * each * each) for each in (down, across))
    row, column = xp.zeros_like(image[:1]), xp.zeros_like(image[:, :1])
    down, across = xp.concatenate([row, down, row], 0), xp.concatenate([column, across, column], 1)
    return (image + 0.2 * (down[1:] - down[:-1] + across[:, 1:] - across[:, :-1]),)


def perona_malik(*shape):
    return Case(diffusion, [noise(shape, 0)], [])


def likelihood_ascent(xp, estimate, image, gain):
    estimate = estimate * filtered(xp, image / (filtered(xp, estimate, gain) + 1e-6), gain)
    return (estimate * (xp.mean(image) / xp.mean(estimate)),)


def richardson_lucy(*shape):
    return Case(likelihood_ascent, [1 + noise(shape, 0)], [1 + noise(shape, 1), low_pass(shape)])


def error_reduction(xp, waves, probe, measured):
    """Many views of one object, each through a probe of its own."""
    spectra = xp.fft.fft2(waves)
    revised = xp.fft.ifft2(measured * spectra / (xp.abs(spectra) + 1e-9))
    weight = xp.sum(xp.abs(probe) ** 2, 0)
    return (probe * (xp.sum(xp.conj(probe) * revised, 0) / weight),)


def coded_diffraction(*shape):
    probe = np.exp(6j * noise(shape, 0))
    return Case(error_reduction, [probe * noise(shape[1:], 1)], [probe, 100 * noise(shape, 2)])


CASES = {
    "hio": hio(32, 32),
    "hio of a stack": hio(3, 16, 16),
    "hio of a volume": hio(8, 8, 8, axes=3),
    "fista": fista(24, 40),
    "cg": cg(32, 32),
    "tv": tv(32, 48),
    "paganin": paganin(3, 32, 32),
    "Perona-Malik": perona_malik(32, 32),
    "Richardson-Lucy": richardson_lucy(32, 32),
    "coded diffraction": coded_diffraction(4, 16, 16),
}
