"""Views of a scene with known turns, made with SciPy alone."""

import functools

import numpy as np
from scipy import ndimage

SHAPE = (64, 88)


@functools.cache
def scene(blur=1.2, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((360, 360)), blur)
    return ndimage.spline_filter(values / values.std())


def matrix_of(angle=0, scale=1, shift=(0, 0), shape=SHAPE):
    cos, sin = np.cos(np.deg2rad(angle)) / scale, np.sin(np.deg2rad(angle)) / scale
    matrix, centre = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]), (np.array(shape) - 1) / 2
    matrix[:2, 2] = centre - matrix[:2, :2] @ centre - shift
    return matrix


def view(matrix=None, shape=SHAPE, **kind):
    """The frame that `matrix` puts on the plain view."""
    back = np.eye(3) if matrix is None else np.linalg.inv(matrix)
    back[:2, 2] += (360 - np.array(shape)) // 2
    return ndimage.affine_transform(scene(**kind), back, None, shape, np.float32, prefilter=False)


def noisy(frames, level=0.1, seed=0):
    return frames + level * np.random.default_rng(seed).standard_normal(np.shape(frames), np.float32)


def stack(*motions):
    """Frames for these arguments of `matrix_of`, and their matrices."""
    matrices = np.array([matrix_of(*motion) for motion in motions])
    return np.array([view(matrix) for matrix in matrices]), matrices


def errors(offsets, matrices, shape=SHAPE):
    """At each frame's worst corner."""
    corners = np.array([(y, x, 1) for y in (0, shape[0] - 1) for x in (0, shape[1] - 1)]).T
    return np.linalg.norm((offsets.matrix - matrices) @ corners, axis=-2).max(-1)


def assert_found(offsets, matrices, tolerance=0.02, shape=SHAPE):
    assert offsets.valid.all()
    assert errors(offsets, matrices, shape).max() < tolerance
