"""A sample that turns while the magnification drifts: its frames before and after, drawn in rotation.png.

The micrograph comes with scikit-image.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

from arena import Registration

rng = np.random.default_rng(0)
scene = data.immunohistochemistry().mean(axis=2)
angles, scales = np.array([0, 17, 75, -140]), np.array([1, 1.05, 1.3, 0.8])


def view(angle: float, scale: float) -> np.ndarray:
    """What a 192 px camera records, with the sample a few pixels off its centre."""
    cos, sin = scale * np.cos(np.deg2rad(angle)), scale * np.sin(np.deg2rad(angle))
    back = np.array([[cos, -sin], [sin, cos]])
    offset = 256 - back @ (96, 96) + rng.uniform(-6, 6, 2)
    return rng.poisson(4 * ndimage.affine_transform(scene, back, offset, (192, 192))).astype("uint16")


stack = np.array([view(angle, scale) for angle, scale in zip(angles, scales, strict=True)])

with Registration(stack[0], motion="similarity") as registration:
    offsets = registration.measure(stack)
    aligned = registration.align(stack, offsets)
assert offsets.valid.all()
angle_error, scale_error = abs(offsets.angle - angles).max(), abs(offsets.scale - scales).max()
print(f"Largest errors: {angle_error:.3f} degrees, and {scale_error:.5f} in scale")

figure = Figure(figsize=(8, 4.6), layout="constrained")
titles = (
    ["Reference", "Frame 1", "Frame 2", "Frame 3"],
    [f"{angle:z.2f}°, scale {scale:.3f}" for angle, scale in zip(offsets.angle, offsets.scale, strict=True)],
)
for row, frames, names in zip(figure.subplots(2, len(stack)), (stack, aligned), titles, strict=True):
    for axes, frame, name in zip(row, frames, names, strict=True):
        axes.imshow(frame, cmap="gray", vmin=160, vmax=980)
        axes.set_title(name, fontsize=10)
        axes.set_axis_off()
figure.savefig("rotation.png")
