"""A second opinion on plain phase correlation, whose frame edges make a false peak near each axis."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.compiled.function import compile
from arena.registration.translation.compiled import grid
from arena.registration.translation.settings import CHECK_GRID, CHECK_LAG, SHORTEST_AXIS, Settings


@compile
def checked_records(records: Any, references: Any, signals: Any, *, settings: Settings) -> Any:
    """`check` becomes the correlation of pixel differences at the shift, or 0 if it is higher a lag away."""
    record, axes = grid.as_record(records, settings), len(settings.shape)
    lags = [CHECK_LAG * (side >= SHORTEST_AXIS) for side in settings.shape]
    wholes = [xp.rint(by).astype(np.int64)[:, None, None] for by in record.shift]
    # The reference is tried at the shift, and a lag away in each direction.
    trial, point = xp.arange(2 * axes + 1)[:, None], xp.arange(CHECK_GRID if axes == 2 else CHECK_GRID // 2)
    at_shift, tried, inside = [], [], []
    for axis, (side, whole, lag) in enumerate(zip(settings.shape, wholes, lags, strict=True)):
        span = side - 3 * lag - abs(whole)
        count = xp.minimum(span, len(point))
        places = xp.maximum(whole, 0) + lag + point * span // xp.maximum(count, 1)
        aside = xp.where(trial == 2 * axis + 1, -lag, xp.where(trial == 2 * axis + 2, lag, 0))
        for found, values in ((at_shift, places - whole), (tried, places + aside), (inside, point < count)):
            found.append(
                values.reshape(*values.shape[:2], *(-1 if each == axis else 1 for each in range(axes)))
            )

    def differences(images: Any, places: list[Any]) -> Any:
        image = xp.arange(len(images)).reshape(-1, *[1] * (axes + 1))
        ends = (
            [
                xp.clip(each + far * lag, 0, side - 1)
                for each, lag, side in zip(places, lags, settings.shape, strict=True)
            ]
            for far in (0, 1)
        )
        first, last = (gather(images, [image, *end]) for end in ends)
        rise = xp.where(functools.reduce(xp.logical_and, inside), last - first, 0)
        return rise.reshape(*rise.shape[:2], -1).astype(float)

    fixed, moved = differences(references, tried), differences(signals, at_shift)
    norm = xp.sqrt(xp.square(fixed).sum(-1) * xp.square(moved).sum(-1))
    found = xp.where(norm > 0, (fixed * moved).sum(-1) / norm, 0).astype(np.float32)
    off_the_axes = functools.reduce(xp.minimum, map(abs, wholes))[:, 0, 0] > 1
    check = xp.where(off_the_axes, 1, xp.where(found[:, 0] >= found.max(1), found[:, 0], 0))
    return grid.as_rows(record._replace(check=check, clearance=xp.ones_like(check)).columns())
