"""Measuring a stack in batches that fit the arena, with few waits for the device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from arena.backends.registration import RECORD_FLOATS
from arena.core.call import Call
from arena.layout import Span
from arena.pipelines.registration._cleaning import Cleaner
from arena.pipelines.registration._estimator import Estimator, Meter, Preparation, Records, records_layout
from arena.pipelines.registration._frames import Feeder, Reader, Stack, batches
from arena.pipelines.registration._packing import largest

if TYPE_CHECKING:
    from arena.core.arena import Arena
    from arena.core.array import Array

LABEL = "Registration"
# Records wait on the device until there are about this many.
RECORDS_AT_ONCE = 4096
CLEANED_PIXELS = 1 << 24


class Prepared(NamedTuple):
    """A reference that stays in the arena. A plain `Stack` is one that each call prepares in its scratch."""

    kept: Array
    scale: float


def measure(
    arena: Arena, stream: Any, estimator: Estimator, reference: Prepared | Stack, stack: Stack
) -> Records:
    if not stack.count:
        return np.empty((0, RECORD_FLOATS), np.float32)
    with Call(arena, stream, LABEL) as call:
        records = _sweep(call, estimator, reference, stack, [(0, stack.count)], estimator.cleans_all)
    if not estimator.cleans_all and (again := estimator.troubled(records)).size:
        runs = [
            (int(run[0]), int(run[-1]) + 1) for run in np.split(again, np.flatnonzero(np.diff(again) > 1) + 1)
        ]
        with Call(arena, stream, LABEL) as call:
            records[again] = _sweep(call, estimator, reference, stack, runs, True)
    return records


def _sweep(
    call: Call,
    estimator: Estimator,
    reference: Prepared | Stack,
    stack: Stack,
    runs: list[tuple[int, int]],
    cleaning: bool,
) -> Records:
    """The records of the frames in `runs`, from one request for scratch."""
    registrar, reader = call.registrar(estimator.settings), Reader(call, stack)
    lengths = [stop - start for start, stop in runs]
    total, most = sum(lengths), min(max(lengths), registrar.batch_limit)
    if not reader.direct:
        most = min(most, reader.batch_limit)
    if cleaning:
        most = min(most, max(CLEANED_PIXELS // (reader.shape[0] * reader.shape[1]), 1))
    if isinstance(reference, Prepared):
        preparation, held = None, (call.span(reference.kept), None)
    else:
        image = Reader(call, reference)
        preparation = Preparation(call, estimator, image.dtype, filling=estimator.has_holes)
        held = estimator.kept.layout, image.buffer_layout(1)  # type: ignore[assignment]

    def requests(count: int) -> list[Any]:
        block = None if preparation is None else preparation.layout
        if cleaning:
            block = largest(block, Cleaner(call, reader.shape, reader.dtype, count).layout)
        waiting = records_layout(count if total == count else max(count, RECORDS_AT_ONCE * (count > 1)))
        return [
            *held,
            block,
            waiting,
            *Feeder.layouts(call, reader, count, total),
            *registrar.batch_layouts(count),
        ]

    count, (kept, image_buffer, block, waiting, first, second, *scratch) = call.scratch_batches(
        most, requests
    )
    if isinstance(reference, Prepared):
        scale = reference.scale
    elif preparation is not None:
        scale = preparation.run(block, image.read(0, 1, image_buffer), kept, scratch)
    meter = Meter(call, estimator, kept, scratch)
    cleaner = Cleaner(call, reader.shape, reader.dtype, count) if cleaning else None

    records, done, queued = np.empty((total, RECORD_FLOATS), np.float32), 0, 0
    with Feeder(call, reader, first, second) as feeder:
        for start, stop in batches(runs, count):
            frames = feeder.read(start, stop)
            rows = _rows(waiting, queued, stop - start)
            if cleaner is None:
                meter.measure(frames, scale, rows)
            else:
                meter.measure_filled(cleaner, block, meter.fill(cleaner, block, frames), rows)
            queued += stop - start
            if done + queued == total or queued + count > len(waiting):
                call.store(records[done : done + queued], _rows(waiting, 0, queued))
                done, queued = done + queued, 0
    return records


def _rows(records: Span, start: int, count: int) -> Span:
    return Span(records.address + start * records.strides[0], records_layout(count))
