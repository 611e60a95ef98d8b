"""Measuring a stack in batches that fit the arena, with few waits for the device."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.core.call import Call
from arena.layout import Span
from arena.pipelines.registration._cleaning import Cleaner
from arena.pipelines.registration._estimator import Estimator, Meter, Preparation, records_layout
from arena.pipelines.registration._frames import Feeder, Reader, Stack, batches
from arena.pipelines.registration._guiding import Guide
from arena.pipelines.registration._judging import SCORE, SOUND, VALID, Verdicts, verdicts_layout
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
    arena: Arena,
    stream: Any,
    estimator: Estimator,
    reference: Prepared | Stack,
    stack: Stack,
    verdicts: Verdicts | None = None,
) -> Verdicts:
    """Every frame is measured the cheapest way that may do, and again with more effort if it did not.

    `verdicts` are those of the plain first measurement, if the caller has made it.
    """
    if not stack.count:
        return np.empty(verdicts_layout(0).shape)

    def sweep(runs: list[tuple[int, int]], effort: _Effort) -> Verdicts:
        with Call(arena, stream, LABEL) as call:
            return _Sweep(call, estimator, reference, stack, runs, effort).run()

    if verdicts is None:
        verdicts = sweep([(0, stack.count)], _Effort.CLEANED if estimator.cleans_all else _Effort.PLAIN)
    if not estimator.cleans_all and np.count_nonzero(verdicts[:, SOUND]) < stack.count:
        again = np.flatnonzero(verdicts[:, SOUND] == 0)
        verdicts[again] = sweep(_runs(again), _Effort.CLEANED)
    if estimator.guiding is not None:
        again = np.flatnonzero((verdicts[:, VALID] == 0) & (verdicts[:, SCORE] > 0))
        if again.size:
            guided = sweep(_runs(again), _Effort.GUIDED)
            better = guided[:, VALID] == 1
            verdicts[again[better]] = guided[better]
    return verdicts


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
        waiting = count if count in (1, self._total) else max(count, RECORDS_AT_ONCE)
        return [
            *self._held,
            largest(*shared) if shared else None,
            None if self._guide is None else self._guide.layout,
            records_layout(waiting),
            verdicts_layout(waiting),
            *Feeder.layouts(call, reader, count, self._total),
            *self._registrar.batch_layouts(count),
        ]

    def run(self) -> Verdicts:
        call = self._call
        count, spans = call.scratch_batches(self._largest_batch(), self._requests)
        kept, image_buffer, block, guiding, waiting, judged, first, second, *scratch = spans
        if self._preparation is not None:
            self._scale = self._preparation.run(block, self._image.read(0, 1, image_buffer), kept, scratch)
        meter = Meter(self._estimator, kept, scratch)
        if self._guide is not None:
            meter.set_up(self._guide, guiding)

        verdicts, queued = [], 0
        with Feeder(call, self._reader, first, second) as feeder:
            for start, stop in batches(self._runs, count):
                if queued + count > len(waiting):
                    verdicts.append(meter.judge(call, _rows(waiting, 0, queued), judged))
                    queued = 0
                self._measure(meter, block, feeder.read(start, stop), _rows(waiting, queued, stop - start))
                queued += stop - start
            verdicts.append(meter.judge(call, _rows(waiting, 0, queued), judged))
        return np.concatenate(verdicts)

    def _measure(self, meter: Meter, block: Span, frames: Span, records: Span) -> None:
        if self._cleaner is None:
            return meter.measure(self._call, frames, self._scale, records)
        standard, _ = self._cleaner.standardise(block, meter.fill(self._cleaner, block, frames))
        guesses = None if self._guide is None else meter.guess(self._guide, frames, standard)
        meter.measure(self._call, standard, 1.0, records, guesses)


def _rows(records: Span, start: int, count: int) -> Span:
    return Span(records.address + start * records.strides[0], records_layout(count))
