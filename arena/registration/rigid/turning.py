"""Moving each frame of a batch by its own matrix, in a compiled function."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.layout import Shape
from arena.ndimage.boundaries import counting
from arena.ndimage.splines import Spline, sampled
from arena.registration.offsets import RigidOffsets
from arena.registration.shifting import Interpolation

# A turn has no Fourier shift, and the cubic spline comes closest to one.
_ORDERS = {"fourier": 3, "cubic": 3, "linear": 1}


def checked_matrices(offsets: RigidOffsets, shape: Shape) -> NDArray[np.float64]:
    """The first two rows of each matrix."""
    sides = 2 * np.reshape(offsets.centre, (-1, 2)) + 1
    if len(shape) != 2 or (sides != shape).any():
        measured = tuple(int(side) for side in sides[0]) if len(sides) else "(rows, columns)"
        raise ValueError(f"these offsets turn frames of shape {measured}, but the frames have shape {shape}")
    frames = np.shape(offsets.shift)[:-1]
    if not np.shape(offsets.angle) == np.shape(offsets.scale) == frames:
        raise ValueError(f"the offsets need an angle and a scale for each shift, in arrays of shape {frames}")
    angles, scales = np.ravel(offsets.angle), np.ravel(offsets.scale)
    if (wrong := np.flatnonzero(~(np.isfinite(angles) & np.isfinite(scales) & (scales > 0)))).size:
        raise ValueError(
            f"frame {wrong[0]} has angle {angles[wrong[0]]} and scale {scales[wrong[0]]}: "
            "both must be finite, and the scale above 0"
        )
    return offsets.matrix[..., :2, :]


def turned(frames: Any, matrices: Any, interpolation: Interpolation) -> tuple[Any, Any]:
    """The moved frames, and where they come from at most half a pixel outside."""
    y, x = (counting(frames, frames.shape, axis) for axis in (1, 2))
    entries, sides = matrices[..., None, None], frames.shape[1:]
    at = [entries[:, axis, 0] * y + entries[:, axis, 2] + entries[:, axis, 1] * x for axis in range(2)]
    down, across = ((each >= -0.5) & (each <= side - 0.5) for each, side in zip(at, sides, strict=True))
    at = [xp.clip(each, 0, side - 1) for each, side in zip(at, sides, strict=True)]
    if interpolation == "nearest":
        rows, columns = (xp.floor(each + 0.5).astype(np.int64) for each in at)
        return gather(frames, [counting(frames, frames.shape, 0), rows, columns]), down & across
    spline = Spline(_ORDERS[interpolation], "constant", prefilter=True)
    return sampled(frames, frames.dtype, at, spline, 0.0), down & across
