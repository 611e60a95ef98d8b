"""A specimen that bends: its field of shifts, and the frame warped back, drawn in field_of_shifts.jpg.

The micrograph comes with scikit-image.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

from arena import register_field, warp


def bend(y, x):
    return np.stack([6 * np.sin(x / 70 - 1), 5 * np.cos(y / 60) * np.sin(x / 110)], -1)


rng = np.random.default_rng(0)
scene = data.immunohistochemistry().mean(axis=2)
pixels = np.indices((256, 256))
reference = ndimage.map_coordinates(scene, pixels + 128 - np.moveaxis(bend(*pixels), -1, 0))
frame = scene[128:384, 128:384].copy()
frame[150:210, 40:100] = scene[:60, :60]  # debris, which the reference does not have
reference, frame = (rng.poisson(20 * image).astype("uint16") for image in (reference, frame))

field = register_field(reference, frame, window=32)
straight = warp(frame, field)

y, x = field.centres[..., 0], field.centres[..., 1]
errors = np.linalg.norm(field.shift - bend(y, x), axis=-1)
print(f"Valid windows: {field.valid.mean():.0%}. Their median error: {np.median(errors[field.valid]):.3f} px")

figure = Figure(figsize=(9, 3.3), layout="constrained")
left, before, after = figure.subplots(1, 3)
left.imshow(frame, cmap="gray")
for chosen, colour, label in ((field.valid, "yellow", "valid"), (~field.valid, "red", "filled in")):
    down, across = field.shift[chosen].T
    left.quiver(x[chosen], y[chosen], across, down, color=colour, label=label, angles="xy", scale=100)
left.legend(loc="upper right", facecolor="0.6")
for axes, image in ((before, frame), (after, straight)):
    axes.imshow(image.astype(float) - reference, cmap="RdBu", vmin=-1200, vmax=1200)
titles = "The frame and its shifts", "Frame less reference", "The same after warp"
for axes, title in zip((left, before, after), titles, strict=True):
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig("field_of_shifts.jpg")
