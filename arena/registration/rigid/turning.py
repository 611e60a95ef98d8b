"""Moving each frame of a batch by its own pose, in a compiled function."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.ndimage.boundaries import counting
from arena.ndimage.splines import Spline, sampled
from arena.registration.rigid.poses import COLUMNS
from arena.registration.shifting import Interpolation, shifted

# A turn is no product in the spectrum. The cubic spline comes closest to what "fourier" does for a shift.
_ORDERS = {"fourier": 3, "cubic": 3, "linear": 1}


def posed(frames: Any, poses: Any, interpolation: Interpolation) -> tuple[Any, Any]:
    """As `shifted`, for poses with or without an angle."""
    if poses.shape[1] != COLUMNS:
        return shifted(frames, poses, interpolation)
    down, right, angle, log_scale = (poses[:, column, None, None] for column in range(COLUMNS))
    cos, sin = (wave(angle * (math.pi / 180)) * xp.exp(-log_scale) for wave in (xp.cos, xp.sin))
    ends = [side - 1 for side in frames.shape[1:]]
    y, x = (counting(frames, frames.shape, axis) - end / 2 for axis, end in enumerate(ends, 1))
    at = [(ends[0] / 2 - down + cos * y) + sin * x, (ends[1] / 2 - right - sin * y) + cos * x]
    in_rows, in_columns = ((each >= -0.5) & (each <= end + 0.5) for each, end in zip(at, ends, strict=True))
    # Unlike `clip`, this turns NaN into a limit.
    at = [xp.where(each > 0, xp.minimum(each, end), 0) for each, end in zip(at, ends, strict=True)]
    if interpolation == "nearest":
        rows, columns = (xp.floor(each + 0.5).astype(np.int64) for each in at)
        values = gather(frames, [counting(frames, frames.shape, 0), rows, columns])
    else:
        values = sampled(frames, frames.dtype, at, Spline(_ORDERS[interpolation], "constant", True), 0.0)
    return values, in_rows & in_columns
