"""What a measurement returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Offsets:
    """The measured shifts of n frames. For a single frame, the arrays have no leading axis.

    `shift` is (row, column) in pixels, or (plane, row, column) for volumes, to apply to the frame to put it
    on the reference; it is always finite. `sigma` is the expected distance from the true shift, in pixels,
    and infinite without a peak. `score`, from 0 to 1, is how well the phases of the two spectra agree at that
    shift. `valid` is False where the shift should not be trusted.
    """

    __module__ = "arena"

    shift: NDArray[np.float64]
    sigma: NDArray[np.float64]
    score: NDArray[np.float64]
    valid: NDArray[np.bool_]

    @cached_property
    def angle(self) -> NDArray[np.float64]:
        """In degrees, for `scipy.ndimage.rotate` to turn the shifted frame by. 0 without `motion=`."""
        return np.zeros(np.shape(self.shift)[:-1])

    @cached_property
    def scale(self) -> NDArray[np.float64]:
        """How much to magnify the shifted frame about its centre. 1 unless `motion="similarity"`."""
        return np.ones(np.shape(self.shift)[:-1])

    @property
    def matrix(self) -> NDArray[np.float64]:
        """(n, 3, 3), with which `scipy.ndimage.affine_transform` puts a frame on the reference."""
        return matrices(self.shift, self.angle, self.scale, getattr(self, "centre", 0.0))


@dataclass(frozen=True, eq=False)
class RigidOffsets(Offsets):
    """Offsets that also turn and magnify each frame about `centre`, after the shift.

    `sigma` and `valid` speak of the frame's worst corner. Every field has a row for each frame.
    """

    angle: NDArray[np.float64] = field()
    scale: NDArray[np.float64] = field()
    centre: NDArray[np.float64] = field(repr=False)


def rigid_offsets(offsets: Offsets, angle: Any, scale: Any, shape: tuple[int, ...]) -> RigidOffsets:
    """`offsets` with these angles and scales, for frames of `shape`."""
    frames, centre = np.shape(offsets.shift)[:-1], (np.array(shape) - 1) / 2
    added = np.full(frames, angle, float), np.full(frames, scale, float), np.full((*frames, 2), centre)
    return RigidOffsets(offsets.shift, offsets.sigma, offsets.score, offsets.valid, *added)


def matrices(shift: Any, angle: Any, scale: Any, centre: Any) -> NDArray[np.float64]:
    """From the reference's homogeneous coordinates to each frame's."""
    *frames, axes = np.shape(shift)
    matrix, centre = np.tile(np.eye(axes + 1), (*frames, 1, 1)), np.broadcast_to(centre, np.shape(shift))
    linear = matrix[..., :axes, :axes]
    linear[..., -1, -1] = linear[..., -2, -2] = np.cos(np.deg2rad(angle)) / scale
    linear[..., -2, -1] = np.sin(np.deg2rad(angle)) / scale
    linear[..., -1, -2] -= linear[..., -2, -1]
    matrix[..., :axes, axes] = centre - (linear @ centre[..., None])[..., 0] - shift
    return matrix
