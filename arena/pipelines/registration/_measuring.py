"""Measuring a stack in batches that fit the arena, with few waits for the device."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.registration import RECORD_FLOATS
from arena.core.call import Call
from arena.layout import Span
from arena.pipelines.registration._cleaning import Cleaner
from arena.pipelines.registration._estimator import Estimator, Meter, Preparation, Records, records_layout
from arena.pipelines.registration._frames import Feeder, Reader, Stack, batches
from arena.pipelines.registration._guiding import Guide
from arena.pipelines.registration._judging import MASS_COLUMN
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


class _Effort(enum.IntEnum):
    PLAIN = 0
    CLEANED = 1
    GUIDED = 2


def measure(
    arena: Arena, stream: Any, estimator: Estimator, reference: Prepared | Stack, stack: Stack
) -> Records:
    """Every frame is measured the cheapest way that may do, and again with more effort if it did not."""
    if not stack.count:
        return np.empty((0, RECORD_FLOATS), np.float32)

    def sweep(runs: list[tuple[int, int]], effort: _Effort) -> Records:
        with Call(arena, stream, LABEL) as call:
            return _Sweep(call, estimator, reference, stack, runs, effort).run()

    records = sweep([(0, stack.count)], _Effort.CLEANED if estimator.cleans_all else _Effort.PLAIN)
    if (
        not estimator.cleans_all
        and (again := np.flatnonzero(~estimator.is_sound(records[:, MASS_COLUMN]))).size
    ):
        records[again] = sweep(_runs(again), _Effort.CLEANED)
    if estimator.guiding is not None:
        found = estimator.judge.stack(records)
        if (again := np.flatnonzero(~found.valid & (found.score > 0))).size:
            guided = sweep(_runs(again), _Effort.GUIDED)
            better = estimator.judge.stack(guided).valid
            records[again[better]] = guided[better]
    return records


def _runs(indices: NDArray[np.intp]) -> list[tuple[int, int]]:
    return [
        (int(run[0]), int(run[-1]) + 1) for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    ]


class _Sweep:
    """Measures the frames in `runs`, from one request for scratch."""

    def __init__(
        self,
        call: Call,
        estimator: Estimator,
        reference: Prepared | Stack,
        stack: Stack,
        runs: list[tuple[int, int]],
        effort: _Effort,
    ) -> None:
        self._call, self._estimator, self._runs, self._effort = call, estimator, runs, effort
        self._registrar, self._reader = call.registrar(estimator.settings), Reader(call, stack)
        self._total = sum([stop - start for start, stop in runs])
        self._preparation: Preparation | None = None
        if isinstance(reference, Prepared):
            self._held: tuple[Any, Any] = call.span(reference.kept), None
            self._scale = reference.scale
        else:
            self._image = Reader(call, reference)
            self._preparation = Preparation(call, estimator, self._image.dtype, filling=estimator.has_holes)
            self._held = estimator.kept.layout, self._image.buffer_layout(1)

    def _largest_batch(self) -> int:
        reader = self._reader
        most = min(max([stop - start for start, stop in self._runs]), self._registrar.batch_limit)
        if not reader.direct:
            most = min(most, reader.batch_limit)
        if self._effort:
            most = min(most, max(CLEANED_PIXELS // (reader.shape[0] * reader.shape[1]), 1))
        return most

    def _requests(self, count: int) -> list[Any]:
        """This also sets up the helpers for batches of `count`."""
        call, reader = self._call, self._reader
        self._cleaner = Cleaner(call, reader.shape, reader.dtype, count) if self._effort else None
        self._guide = Guide(call, self._estimator.settings, count) if self._effort is _Effort.GUIDED else None
        shared = [step.layout for step in (self._preparation, self._cleaner) if step is not None]
        return [
            *self._held,
            largest(*shared) if shared else None,
            None if self._guide is None else self._guide.layout,
            records_layout(count if count in (1, self._total) else max(count, RECORDS_AT_ONCE)),
            *Feeder.layouts(call, reader, count, self._total),
            *self._registrar.batch_layouts(count),
        ]

    def run(self) -> Records:
        call = self._call
        count, spans = call.scratch_batches(self._largest_batch(), self._requests)
        kept, image_buffer, block, guiding, waiting, first, second, *scratch = spans
        if self._preparation is not None:
            self._scale = self._preparation.run(block, self._image.read(0, 1, image_buffer), kept, scratch)
        meter = Meter(call, self._estimator, kept, scratch)
        if self._guide is not None:
            meter.set_up(self._guide, guiding)

        records, done, queued = np.empty((self._total, RECORD_FLOATS), np.float32), 0, 0
        with Feeder(call, self._reader, first, second) as feeder:
            for start, stop in batches(self._runs, count):
                frames, rows = feeder.read(start, stop), _rows(waiting, queued, stop - start)
                if self._cleaner is None:
                    meter.measure(frames, self._scale, rows)
                else:
                    meter.measure_cleaned(self._cleaner, block, frames, rows, self._guide)
                queued += stop - start
                if done + queued == self._total or queued + count > len(waiting):
                    call.store(records[done : done + queued], _rows(waiting, 0, queued))
                    done, queued = done + queued, 0
        return records


def _rows(records: Span, start: int, count: int) -> Span:
    if count == records.shape[0]:
        return records
    return Span(records.address + start * records.strides[0], records_layout(count))
