"""Drift correction: the mean of a noisy, drifting stack before and after, drawn in drift_correction.png.

The micrograph comes with scikit-image.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

from arena import Registration

rng = np.random.default_rng(0)
scene = data.immunohistochemistry().mean(axis=2)
drift = np.cumsum(rng.normal((0.5, -0.3), 0.6, (32, 2)), axis=0)
drift -= drift[0]
stack = rng.poisson([ndimage.shift(scene, step)[128:384, 128:384] for step in drift]).astype("uint16")

with Registration(stack[0]) as registration:
    offsets = registration.measure(stack)
    aligned = registration.align(stack, offsets)
print(f"Largest error: {np.abs(offsets.shift + drift).max():.3f} px")

figure = Figure(figsize=(8, 4.3), layout="constrained")
for axes, frames, title in zip(figure.subplots(1, 2), (stack, aligned), ("Before", "After"), strict=True):
    axes.imshow(frames.mean(axis=0)[24:-24, 24:-24], cmap="gray", vmin=40, vmax=240)
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig("drift_correction.png")
