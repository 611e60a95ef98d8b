"""Each frame against the one before it, in batches. That knows no masks, holes or still structure."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.layout import Layout
from arena.registration.bad_pixels import sentinel
from arena.registration.flat_field import corrected
from arena.registration.frames import Reader, Stack, batches, on_host
from arena.registration.options import Options
from arena.registration.translation.fused.pairs import FusedPairs
from arena.registration.translation.pairs import measure_pairs, ring_table
from arena.registration.translation.records import records_layout
from arena.registration.translation.settings import Settings
from arena.registration.translation.validity import (
    SIGMA,
    SOUND,
    VALID,
    Estimates,
    Validator,
    estimates_layout,
)
from arena.registration.workspace import Workspace, library_function

# Without refining passes, a step of over this share of a side may have wrapped around.
LONGEST_STEP = 1 / 16
BYTES_A_PIXEL = 64


@library_function
def _measure(before: Any, frames: Any, rings: Any, settings: Settings, limits: tuple[float, ...]) -> Any:
    before, frames = (x if sentinel(x.dtype) is None else corrected(x) for x in (before, frames))
    return measure_pairs(xp.concatenate([before[None], frames[:-1]]), frames, rings, settings, limits)


@library_function
def _deviation(image: Any) -> Any:
    x = image.astype(np.float64)
    return xp.abs(x - x.mean()).mean()


def _fused_steps(work: Workspace, options: Options, before: Any, frames: Any) -> Estimates | None:
    settings, columns = options.settings(weighted=False), np.arange(estimates_layout(1).size)
    with work.call() as call:
        if (pairs := FusedPairs.of(call, settings)) is None:
            return None
    deviation = float(work.run(_deviation, before))
    scale = 1 / deviation if 0 < deviation < math.inf else 1.0
    with work.call() as call:
        first, rest = Reader(call, Stack(before)), Reader(call, Stack(frames))

        def requests(count: int) -> list[Any]:
            rows = (
                records_layout(rest.count),
                estimates_layout(rest.count),
                Layout.of(columns.shape, np.uint8),
            )
            buffers = first.buffer_layout(1), rest.buffer_layout(count + 1)
            return [*rows, *buffers, *pairs.pair_layouts(call, count)]

        count, spans = call.scratch_batches(pairs.most_pairs(rest.count), requests)
        records, estimates, numbers, single, buffer, *scratch = spans
        call.load(numbers, columns)
        for start, stop in batches([(1, rest.count)], count):
            batch = rest.read(start - 1, stop, buffer)
            pairs.measure_pairs(call, batch[:-1], batch[1:], scale, scratch, records[start:stop])
        pairs.measure_pairs(call, first.read(0, 1, single), rest.read(0, 1, buffer), scale, scratch, records)
        validator = Validator(settings, options.trusted_limits(pairs.periods), 0.0)
        steps = validator.rows(call, records, numbers, estimates)
    steps[:, VALID] *= steps[:, SOUND]
    return steps


def _compiled_steps(work: Workspace, options: Options, before: Any, frames: Any) -> Estimates:
    settings, found = options.settings(weighted=False), []
    rings = ring_table(settings)
    rings = work.copy(rings, rings.dtype) if work.on_gpu else rings

    def measure(part: slice) -> None:
        previous = frames[part.start - 1] if part.start else before
        found.append(work.run(_measure, previous, frames[part], rings, settings, options.limits))

    work.in_batches(len(frames), BYTES_A_PIXEL, measure)
    return np.concatenate([on_host(each) for each in found])


def steps_between(work: Workspace, options: Options, before: Any, frames: Any) -> Estimates:
    """The first of `frames` is measured against `before`. An invalid step deserves a closer look."""
    steps = _fused_steps(work, options, before, frames) if work.on_gpu and len(work.shape) == 2 else None
    steps = _compiled_steps(work, options, before, frames) if steps is None else steps
    if not options.settings(weighted=False).passes:
        steps[:, VALID] *= (abs(steps[:, :SIGMA]) <= LONGEST_STEP * np.array(work.shape)).all(1)
    return steps
