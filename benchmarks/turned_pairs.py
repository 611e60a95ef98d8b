"""Pairs of views of one scene with a known turn, scale and shift. Neither view has a blank corner."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from benchmarks.pairs import LEAST_DEVIATION, photograph

TEXTURES = ("texture", "particles")


@dataclass(frozen=True)
class TurnedPair:
    """`scipy.ndimage.affine_transform(frame, matrix)` puts the frame on the reference."""

    reference: np.ndarray
    frame: np.ndarray
    matrix: np.ndarray


def matrix_of(shape: Sequence[int], angle: float, scale: float, shift: Sequence[float]) -> np.ndarray:
    cos, sin = np.cos(np.deg2rad(angle)) / scale, np.sin(np.deg2rad(angle)) / scale
    matrix, centre = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]), (np.array(shape) - 1) / 2
    matrix[:2, 2] = centre - matrix[:2, :2] @ centre - shift
    return matrix


def worst_corner(found: np.ndarray, true: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """How far apart two matrices, or stacks of them, put the reference's corners, in pixels."""
    corners = np.array([(y, x, 1) for y in (0, shape[0] - 1) for x in (0, shape[1] - 1)]).T
    return np.linalg.norm((found - true) @ corners, axis=-2).max(-1)


@functools.cache
def _spline(name: str, blur: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    if name == "texture":
        scene = 100 * ndimage.gaussian_filter(rng.standard_normal((768, 768)), 1.5)
    elif name == "particles":
        scene = 1000 * ndimage.gaussian_filter(1.0 * (rng.random((768, 768)) < 0.01), 1.0)
    else:
        scene = photograph(name)
    return ndimage.spline_filter(ndimage.gaussian_filter(scene, blur), 5)


def _view(spline: np.ndarray, matrix: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return ndimage.affine_transform(
        spline, matrix, output_shape=shape, order=5, mode="mirror", prefilter=False
    )


def turned_pairs(
    names: Sequence[str],
    count: int,
    *,
    angles: tuple[float, float] = (0, 180),
    scales: tuple[float, float] = (1, 1),
    snr: float = 10,
    blur: float = 0,
    shape: tuple[int, int] = (256, 256),
    reach: float = 12,
    seed: int = 0,
) -> Iterator[TurnedPair]:
    """`count` float32 pairs, turned either way. A view that reaches beyond its picture sees it mirrored."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        spline, deviation = _spline(names[index % len(names)], blur), 0.0
        while deviation < LEAST_DEVIATION:
            crop = np.eye(3)
            crop[:2, 2] = rng.integers(np.maximum(np.subtract(spline.shape, shape), 0) + 1)
            reference = _view(spline, crop, shape)
            deviation = reference.std()
        angle, scale = rng.choice([-1, 1]) * rng.uniform(*angles), np.exp(rng.uniform(*np.log(scales)))
        matrix = matrix_of(shape, angle, scale, rng.uniform(-reach, reach, 2))
        both = np.array([reference, _view(spline, crop @ np.linalg.inv(matrix), shape)])
        both += deviation / snr * rng.standard_normal(both.shape)
        yield TurnedPair(*both.astype(np.float32), matrix)


def stackreg(reference: np.ndarray, frame: np.ndarray, motion: str) -> np.ndarray:
    """The matrix that pystackreg finds, with rows before columns."""
    from pystackreg import StackReg

    kind = {"rigid": StackReg.RIGID_BODY, "similarity": StackReg.SCALED_ROTATION}[motion]
    return StackReg(kind).register(reference, frame)[np.ix_([1, 0, 2], [1, 0, 2])]
