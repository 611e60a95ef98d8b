"""Frames bent onto the reference by a field."""

from __future__ import annotations

from typing import Any

import numpy as np

from arena.ndimage.boundaries import counting
from arena.ndimage.splines import Spline, sampled
from arena.registration.fields.grid import Places, Points, interpolated


def sources(frames: Any, shift: Any, centres: Places, binning: Any, *, smoothing: bool) -> list[Any]:
    """Where in `frames` each pixel of the reference lies. `shift` is (frame, axis, row, column)."""
    down, across = map(Points.of_pixels, frames.shape[1:], binning)
    dense = interpolated(shift, centres, (down, across), smoothing=smoothing)
    return [
        counting(frames, frames.shape, 1 + axis).astype(shift.dtype) - dense[:, axis] * (1 / binning[axis])
        for axis in (0, 1)
    ]


def deformed(frames: Any, shift: Any, centres: Places, order: int, binning: Any = (1, 1)) -> Any:
    """For measuring: the field and the pixels are both smoothed, and what lies outside is NaN."""
    places = sources(frames, shift, centres, binning, smoothing=True)
    return sampled(frames, frames.dtype, places, Spline(order, "grid-constant", prefilter=False), np.nan)
