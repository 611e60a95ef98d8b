"""Measure the drift of a noisy stack made from a real micrograph, and denoise a frame in a compiled loop."""

import time

import numpy as np
from scipy import ndimage
from skimage import data

import arena
import arena.numpy as xp
from arena import Arena, Registration

FRAMES, ROUNDS = 40, 100

rng = np.random.default_rng(0)
drift = np.cumsum(rng.normal((0.3, -0.2), 0.5, (FRAMES, 2)), axis=0)
drift -= drift[0]
spectrum = np.fft.fft2(data.cell())
# Cropping after the shift lets new scenery in at the edges, as in a real drift.
scenes = [np.fft.ifft2(ndimage.fourier_shift(spectrum, step)).real[74:586, 40:510] for step in drift]
stack = rng.poisson(20 * np.clip(scenes, 0, None)).astype(np.uint16)

with Arena("256 MiB") as pool, Registration(stack[0], arena=pool) as registration:
    registration.measure(stack)  # the first call compiles and plans
    start = time.perf_counter()
    offsets = registration.measure(stack)
    seconds = time.perf_counter() - start

# A shift is what puts a frame back, so it is minus the drift.
errors = np.hypot(*(offsets.shift + drift).T)
print(f"Back end: {pool.backend}")
print(f"{FRAMES} frames of {stack.shape[1]} x {stack.shape[2]} in {seconds * 1e3:.1f} ms")
print(f"Valid: {offsets.valid.sum()}")
print(f"Drift: up to {np.hypot(*drift.T).max():.1f} px")
print(f"Error against the known drift: median {np.median(errors):.3f} px, worst {errors.max():.3f} px")


def denoised(down, across, image, weight):
    return image - weight * (down - xp.roll(down, 1, 0) + across - xp.roll(across, 1, 1))


@arena.compile
def step(down, across, image, weight):
    """A round of Chambolle's total-variation denoising."""
    estimate = denoised(down, across, image, weight) / (-8 * weight)
    slopes = [xp.roll(estimate, -1, axis) - estimate for axis in (0, 1)]
    length = 1 + xp.sqrt(slopes[0] ** 2 + slopes[1] ** 2)
    return (down + slopes[0]) / length, (across + slopes[1]) / length


with Arena("256 MiB") as pool:
    noisy = pool.asarray(stack[0], "float32")
    start = xp.zeros_like(noisy)
    plan = step.plan(start, start, noisy, 30.0)
    step.repeat(ROUNDS, start, start, noisy, 30.0)[0].get()  # the first call compiles
    begun = time.perf_counter()
    result = denoised(*step.repeat(ROUNDS, start, start, noisy, 30.0), noisy, 30.0).get()
    seconds = time.perf_counter() - begun

before, after = (np.std(each - 20 * scenes[0]) for each in (stack[0], result))
print(f"Compiled denoising: {ROUNDS} rounds in {seconds * 1e3:.1f} ms")
print(f"Kernels a round: {plan.kernels}, with {plan.peak_bytes / 2**20:.1f} MiB beyond the arguments")
print(f"Noise: {before:.1f} photons before, {after:.1f} after")
