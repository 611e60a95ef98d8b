"""The whole estimator as one traceable function, for frames that each have a reference of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.function import compile
from arena.registration.translation.compiled import grid
from arena.registration.translation.compiled.coarse import coarse_records, weighted_spectra
from arena.registration.translation.compiled.phase_check import checked_records
from arena.registration.translation.compiled.refine import refined_records
from arena.registration.translation.compiled.rings import ring_table
from arena.registration.translation.settings import Settings
from arena.registration.translation.validity import Validator

__all__ = ["measure_pairs", "ring_table"]


@compile
def measure_pairs(
    references: Any, frames: Any, rings: Any, settings: Settings, limits: tuple[float, ...] | None = None
) -> Any:
    """The estimates of `frames`, (n, *shape), against `references`, which are as many or one.

    `rings` is `ring_table(settings)`, and `limits` bound the shift, by default at the settings' radius.
    The images may have any real dtype and scale, but no holes.
    """
    fixed, moved = (_standard_signals(images, settings) for images in (references, frames))
    records = coarse_records(weighted_spectra(fixed, rings, settings), moved, settings=settings)
    if settings.method == "phase":
        records = checked_records(records, fixed, moved, settings=settings)
    for _ in range(settings.passes):
        records = refined_records(records, fixed, moved, rings, settings=settings)
    record = grid.as_record(records.astype(float), settings)
    estimate = Validator(settings, limits or settings.radius, 0.0).estimate(xp, record)
    return grid.as_rows([each.astype(float) for each in estimate])


def _standard_signals(images: Any, settings: Settings) -> Any:
    signals = grid.signal(1, *grid.signal_operands(images.reshape(len(images), -1), settings))
    standard = (signals / abs(signals).max(1, keepdims=True)).astype(np.float32)
    return xp.pad(standard, [(0, 0), (grid.reach(settings),) * 2]).reshape(images.shape)
