"""The depths of a frame: choosing among them, and projecting along them."""

from typing import Any

import numpy as np

from arena.io.errors import InputError, dimensions
from arena.io.lazy_arrays import Pixels
from arena.io.series import Series
from arena.registration.bad_pixels import gap_value, has_value, may_have_holes

# "mean", "max", "volume", or the number of one depth.
Depth = str | int | None


def selected_depths(series: Series, depth: Depth) -> slice | None:
    if depth is None:
        return None
    if series.depths == 1:
        raise InputError(
            f"{series.path} has no depth beside its frames (its shape is {dimensions(series.array.shape)}); "
            "leave out --depth, or name the axes with --axes"
        )
    if isinstance(depth, str):
        return slice(0, series.depths)
    if not 0 <= depth < series.depths:
        raise InputError(f"{series.path} has no depth {depth}; --depth takes 0 to {series.depths - 1}")
    return slice(depth, depth + 1)


def mean_from(total: Pixels, counts: Pixels) -> Pixels:
    """NaN where nothing was counted."""
    return np.asarray(np.divide(total, counts, np.full_like(total, np.nan), where=counts > 0))


def projected(volumes: Pixels, stored: np.dtype[Any], how: Depth) -> Pixels:
    """The mean or the maximum along axis 1, of the pixels that have a value."""
    if not may_have_holes(volumes.dtype):
        return np.asarray(volumes.max(axis=1))
    good = has_value(volumes, gap_value(stored), True)
    counts = good.sum(axis=1, dtype=np.int32)
    if how == "mean":
        total = volumes.sum(axis=1, where=good)
        return mean_from(total, counts)
    lowest = -np.inf if volumes.dtype.kind == "f" else np.iinfo(volumes.dtype).min
    return np.where(counts, volumes.max(axis=1, where=good, initial=lowest), volumes[:, 0])
