"""Measure the drift of a noisy stack made from a real micrograph, and compare it with the truth."""

import time

import numpy as np
from scipy import ndimage
from skimage import data

from arena import Arena, Registration

FRAMES = 40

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
