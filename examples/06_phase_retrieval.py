"""Recover a picture from the magnitudes of its spectrum, drawn in phase_retrieval.png.

The picture comes with scikit-image.
"""

import numpy as np
from matplotlib.figure import Figure
from skimage import data

import arena
import arena.numpy as xp


@arena.compile
def step(x, amplitude, support, beta):
    """Fienup's hybrid input-output, for an object that is real and not negative."""
    spectrum = xp.fft.rfft2(x)
    y = xp.fft.irfft2(spectrum * (amplitude / (xp.abs(spectrum) + 1e-12)))
    return xp.where(support & (y > 0), y, x - beta * y)


@arena.compile
def misfit(x, amplitude, support):
    return xp.linalg.norm(xp.abs(xp.fft.rfft2(x * support)) - amplitude) / xp.linalg.norm(amplitude)


# The support lacks a corner, or the picture turned upside down would fit as well.
rows, columns = np.indices((256, 256))
inside = (rows < 112) & (columns < 112) & (rows + columns < 170)
truth = np.zeros((256, 256), "float32")
truth[:128, :128] = data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3))
truth *= inside
measured = np.abs(np.fft.rfft2(truth))

with arena.Arena("16 MiB") as pool:
    amplitude, support = pool.asarray(measured), pool.asarray(inside)
    x = pool.asarray(255 * np.random.default_rng(0).random(truth.shape, "float32") * inside)
    print(step.plan(x, amplitude, support, 0.9))
    for stretch in range(1, 21):
        x = step.repeat(100, x, amplitude, support, 0.9)
        error = float(misfit(x, amplitude, support))
        print(f"Round {100 * stretch}: the magnitudes are off by {error:.2%}")
        if error < 1e-3:
            break
    retrieved = (x * support).get()

print(f"Error against the picture: {np.linalg.norm(retrieved - truth) / np.linalg.norm(truth):.2%}")
pictures = {
    "Measured magnitudes": np.log1p(np.fft.fftshift(np.abs(np.fft.fft2(truth)))),
    "Retrieved": retrieved[:112, :112],
    "Truth": truth[:112, :112],
}
figure = Figure(figsize=(10, 3.7), layout="constrained")
for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
    axes.imshow(picture, cmap="gray")
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig("phase_retrieval.png")
