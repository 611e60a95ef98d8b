"""A second opinion on plain phase correlation, whose frame edges make a false peak near either axis."""

from __future__ import annotations

import numpy as np

from arena.registration.translation.host.grid import Array
from arena.registration.translation.host.loaders import as_real
from arena.registration.translation.settings import CHECK_GRID, CHECK_LAG, SHORTEST_AXIS

NEIGHBOURS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])


def check_phase(reference: Array, frame: Array, scale: float, shift: Array) -> float:
    """The correlation of pixel differences at `shift`, or 0 if it is higher a lag away."""
    whole = np.rint(shift).astype(int)
    if abs(whole).min() > 1:
        return 1.0
    lags = np.where(np.array(frame.shape) < SHORTEST_AXIS, 0, CHECK_LAG)
    spans = frame.shape - abs(whole) - 3 * lags
    if spans.min() <= 0:
        return 0.0
    along_y, along_x = (
        np.arange(count) * span // count
        for count, span in zip(np.minimum(spans, CHECK_GRID), spans, strict=True)
    )
    width = frame.shape[1]
    points, pitch = (along_y[:, None] * width + along_x).ravel(), np.array([width, 1])

    def differences(image: Array, corners: Array) -> Array:
        places = (corners @ pitch)[..., None] + points
        rise: Array = as_real(image.take(places + lags @ pitch)) - as_real(image.take(places))
        return rise.astype(float)

    corner = np.maximum(whole, 0) + lags
    fixed, moved = (
        differences(reference, corner + NEIGHBOURS * lags),
        scale * differences(frame, corner - whole),
    )
    found = np.nan_to_num(
        np.vecdot(fixed, moved) / np.sqrt(np.vecdot(fixed, fixed) * np.vecdot(moved, moved))
    )
    return float(found[0]) if found[0] >= found.max() else 0.0
