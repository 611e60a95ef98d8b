"""Deconvolution that stops when the estimate settles, drawn in deconvolution.png.

The picture comes with scikit-image.
"""

import numpy as np
from matplotlib.figure import Figure
from skimage import data

from arena import convolve, richardson_lucy

scene = 20 * data.hubble_deep_field()[200:520, 300:620].mean(axis=2, dtype="float32")
psf = np.exp(-np.square(np.indices((17, 17)) - 8).sum(axis=0) / 8).astype("float32")
psf /= psf.sum()
image = np.random.default_rng(0).poisson(convolve(scene, psf, "valid")).astype("uint16")
truth = scene[8:-8, 8:-8]
previous = np.zeros_like(truth)


def settled(rounds_done, estimate):
    change = np.linalg.norm(estimate - previous) / np.linalg.norm(estimate)
    previous[...] = estimate
    print(f"Round {rounds_done}: changed by {change:.2%}")
    return change < 0.004


restored = richardson_lucy(image, psf, 100, callback=settled)

figure = Figure(figsize=(8, 4.3), layout="constrained")
for axes, picture, title in zip(
    figure.subplots(1, 2), (image, restored), ("Blurred", "Restored"), strict=True
):
    print(f"{title}: RMS error {np.sqrt(np.mean(np.square(picture - truth))):.0f} photons")
    axes.imshow(picture, cmap="gray", vmin=0, vmax=truth.max())
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig("deconvolution.png")
