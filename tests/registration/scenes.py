"""Scenes with known shifts."""

from dataclasses import fields

import numpy as np
from scipy import fft, ndimage

SHIFT = (5, -3)
FRACTIONAL = (2.4, -1.3)
MARGIN = 32
METHODS = ("precise", "fast", "phase")
TAPERED = ("precise", "fast")


def in_turn(*choices):
    """Cases in which every value appears. All their combinations would each be traced, and take too long."""
    choices = [list(values) for values in choices]
    return [
        tuple(values[index % len(values)] for values in choices) for index in range(max(map(len, choices)))
    ]


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def texture(blur, shape=(128, 128), seed=0):
    """Blurred white noise of unit variance, with a margin around `shape`."""
    scene = ndimage.gaussian_filter(noise(np.add(shape, 2 * MARGIN), seed), blur, mode="wrap")
    return scene / scene.std()


def stars(count, shape=(128, 128), seed=0):
    scene = np.zeros(np.add(shape, 2 * MARGIN))
    scene[*np.random.default_rng(seed).integers(scene.shape, size=(count, 2)).T] = 1
    scene = ndimage.gaussian_filter(scene, 1.2, mode="wrap")
    return scene / scene.std()


def crop(scene, shift=(0, 0)):
    """The view of `scene` that `shift` puts on the unshifted one."""
    moved = fft.ifft2(ndimage.fourier_shift(fft.fft2(scene), np.negative(shift))).real
    return moved[MARGIN:-MARGIN, MARGIN:-MARGIN].copy()


def pair(blur, shift=SHIFT, shape=(128, 128), seed=0):
    scene = texture(blur, shape, seed)
    return crop(scene), crop(scene, shift)


def drifting(count, shape=(64, 64), blur=1.0, reach=4.0, dtype="float32"):
    """A reference, frames and their shifts, in counts on a pedestal."""
    scene, shifts = (
        2000 + 300 * texture(blur, shape),
        np.random.default_rng(1).uniform(-reach, reach, (count, 2)),
    )
    return crop(scene).astype(dtype), np.array([crop(scene, shift) for shift in shifts]).astype(dtype), shifts


def assert_found(offsets, shift, tolerance=0.05):
    np.testing.assert_allclose(
        offsets.shift, np.broadcast_to(shift, offsets.shift.shape), atol=tolerance, rtol=0
    )
    assert offsets.valid.all()


def assert_alike(first, second, index=..., tolerance=1e-4):
    """`first`, or its frames at `index`, against `second`."""
    for field in fields(first):
        ours, theirs = getattr(first, field.name)[index], getattr(second, field.name)
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0, err_msg=field.name)


class Lazy:
    """A stack with a shape and slicing, which notes what is read."""

    dtype = "not NumPy's, like a tensor's"

    def __init__(self, frames):
        self._frames, self.shape, self.reads = frames, frames.shape, []

    def __getitem__(self, index):
        self.reads.append(range(self.shape[0])[index])
        return self._frames[index].copy()
