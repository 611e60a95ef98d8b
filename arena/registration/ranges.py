"""Which frames can be transformed as they are, and a safe unit for the others."""

from __future__ import annotations

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.signal.spectra import large_unit, safe_unit


def magnitude(pixel: Any, gap: Any) -> Any:
    """A formula, which is not finite at a hole."""
    return np.where(pixel == gap, np.inf, np.absolute(pixel.astype(gap.dtype)))


def are_plain(peaks: Any) -> Any:
    """From each frame's largest `magnitude`: whether it has no holes, and is safe to transform."""
    large = large_unit(peaks.dtype)
    return (peaks <= large) & ((peaks >= 1 / large) | (peaks == 0))


def in_units(x: Any) -> tuple[Any, Any]:
    """In a compiled function: frames, with NaN for holes, each in a unit that is safe, and those units."""
    peaks = np.fmax(xp.abs(x), 0).max(tuple(range(1, x.ndim)), keepdims=True)
    units = safe_unit(peaks, large_unit(x.dtype)).astype(x.dtype)
    return x / units, units
