"""Random stacks with known shifts, made on the GPU."""

from typing import Any, NamedTuple

import numpy as np

STEPS = 4  # the scene is this much finer than a frame, so shifts come in quarters of a pixel
REACH = 8  # the largest shift, in pixels
NOISE = 0.1  # of the scene's deviation


class Drift(NamedTuple):
    """CuPy arrays of float32, and the shifts that put `frames` on `reference`."""

    reference: Any
    frames: Any
    shifts: np.ndarray

    def error(self, measured: np.ndarray) -> float:
        """The worst error along an axis, in pixels. `measured` may cover the stack several times over."""
        return float(np.abs(measured.reshape(-1, *self.shifts.shape) - self.shifts).max())


def drifting(shape: tuple[int, int], count: int, *, still: bool = False) -> Drift:
    """Noisy, non-periodic views of one texture, which is white noise blurred by 0.75 px.

    A `still` stack has no shifts, only noise.
    """
    import cupy

    random = cupy.random.default_rng(0)
    height, width = (STEPS * (side + 2 * REACH) for side in shape)
    squared = cupy.fft.fftfreq(height)[:, None] ** 2 + cupy.fft.rfftfreq(width) ** 2
    blur = cupy.exp(-2 * (np.pi * 0.75 * STEPS) ** 2 * squared).astype("float32")
    scene = cupy.fft.irfft2(cupy.fft.rfft2(random.standard_normal((height, width), "float32")) * blur)
    scene /= scene.std()

    def view(y: int, x: int) -> cupy.ndarray:
        return scene[STEPS * REACH + y :: STEPS, STEPS * REACH + x :: STEPS][: shape[0], : shape[1]]

    steps = np.random.default_rng(0).integers(-STEPS * REACH, STEPS * REACH, (count, 2)) * (not still)
    frames = random.standard_normal((count, *shape), "float32")
    frames *= NOISE
    for frame, (y, x) in zip(frames, steps.tolist(), strict=True):
        frame += view(y, x)
    reference = view(0, 0) + NOISE * random.standard_normal(shape, "float32")
    return Drift(reference, frames, steps / STEPS)


def drifting_volumes(side: int, count: int) -> Drift:
    """The same for cubes. Each is cut from a larger one that has been shifted in the Fourier domain."""
    import cupy

    random, size = cupy.random.default_rng(0), (side + 4 * REACH,) * 3
    k = [
        2 * np.pi * each.astype("float32")
        for each in cupy.meshgrid(*map(cupy.fft.fftfreq, size), indexing="ij", sparse=True)
    ]
    texture = cupy.fft.fftn(random.standard_normal(size, "float32")) * cupy.exp(
        -(0.75**2) / 2 * sum(each**2 for each in k)
    )

    def view(shift: list[float]) -> cupy.ndarray:
        ramp = cupy.exp(1j * sum(each * by for each, by in zip(k, shift, strict=True)))
        cube = cupy.fft.ifftn(texture * ramp).real[(slice(2 * REACH, -2 * REACH),) * 3]
        return (cube / cube.std() + NOISE * random.standard_normal(cube.shape, "float32")).astype("float32")

    shifts = np.random.default_rng(0).uniform(-REACH, REACH, (count, 3))
    return Drift(view([0, 0, 0]), cupy.stack([view(shift) for shift in shifts.tolist()]), shifts)
