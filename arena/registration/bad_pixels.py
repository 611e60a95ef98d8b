"""Which pixels are holes: those that are masked, not finite, or a detector's sentinel."""

from typing import Any

import numpy as np

from arena.layout import DType, working_dtype


def sentinel(dtype: DType) -> int | None:
    """The value with which detectors mark their gaps in frames of this type."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" and dtype.itemsize == 4 else None


def may_have_holes(dtype: DType) -> bool:
    return dtype.kind == "f" or sentinel(dtype) is not None


def gap_value(dtype: DType) -> np.floating[Any]:
    """The sentinel, or NaN, which no pixel equals, as the working dtype."""
    gap = sentinel(dtype)
    value: np.floating[Any] = working_dtype(dtype).type(np.nan if gap is None else gap)
    return value


def has_value(pixel: Any, gap: Any, good: Any) -> Any:
    return np.isfinite(pixel) & (pixel != gap) & good


def marked(pixel: Any, gap: Any, good: Any) -> Any:
    """The pixel in the working dtype, or NaN at a hole."""
    return np.where(has_value(pixel, gap, good), pixel, gap * np.nan)
