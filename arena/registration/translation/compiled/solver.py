"""The compiled estimator as a solver: it goes through frames in groups of one size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.backends.protocol import identity
from arena.backends.workers import thread_count
from arena.compiled.programs import Program, shared_scratch
from arena.layout import Layout, Span
from arena.registration.translation.compiled import grid
from arena.registration.translation.compiled.coarse import coarse_records, weighted_columns, weighted_spectra
from arena.registration.translation.compiled.phase_check import checked_records
from arena.registration.translation.compiled.refine import refined_records
from arena.registration.translation.compiled.rings import ring_table, table_layout
from arena.registration.translation.records import records_layout
from arena.registration.translation.settings import Settings
from arena.runtime.call import Call

# Frames go in groups, to share the cost of starting each kernel. The host's are for each of its threads.
GROUP_PIXELS = {"host": 2**21, "cuda": 2**26}
FEW_THREADS = 4  # fewer get groups as long, since the cost of starting is the same
LONGEST_GROUP = 2**12
# A larger group may be one and a half times a power of two long, since empty places cost more than a trace.
SMALL_GROUP_PIXELS = 2**20


def _flat(frames: Span) -> Span:
    shape, strides = (len(frames), math.prod(frames.shape[1:])), (frames.strides[0], frames.dtype.itemsize)
    return frames.as_layout(Layout(shape, frames.dtype, strides))


class CompiledSolver:
    """It belongs to one call. Groups come in few lengths, so that few programs are compiled."""

    def __init__(self, call: Call, settings: Settings) -> None:
        self._call, self._settings, self.periods = call, settings, settings.periods
        name, self._pixels = call.backend.name, math.prod(self.periods)
        threads = max(thread_count(), FEW_THREADS) if name == "host" else 1
        most = GROUP_PIXELS[name] * threads // self._pixels
        self.batch_limit = min(1 << max(most, 1).bit_length() - 1, LONGEST_GROUP)

    def expect(self, dtype: np.dtype[Any]) -> None:
        """Its programs depend on the size of a group, so they wait for the frames."""

    def _signals(self, count: int) -> Layout:
        return Layout.of((count, *self._settings.shape), np.float32)

    def _guesses(self, count: int) -> Layout:
        return Layout.of((count, len(self.periods)), np.int32)

    def reference_layouts(self) -> Sequence[Any]:
        settings = self._settings
        return [
            Layout.of((1, *self.periods[:-1], weighted_columns(settings)), np.complex64),
            table_layout(settings),
            self._signals(1) if settings.passes or settings.method == "phase" else None,
            Layout.of(settings.shape, np.float32) if settings.passes and settings.weighted else None,
        ]

    def _weighing(self) -> Program:
        table = self.reference_layouts()[1]
        return Program(self._call, weighted_spectra, self._signals(1), table, settings=self._settings)

    def _stages(self, group: int, guessing: bool) -> list[Program]:
        settings, (weighted, table, reference, weights) = self._settings, self.reference_layouts()
        signals, records = self._signals(group), records_layout(group, len(self.periods))

        def program(function: Any, *operands: Any) -> Program:
            return Program(self._call, function, *filter(None, operands), settings=settings)

        coarse, later = (
            program(coarse_records, weighted, signals, self._guesses(group) if guessing else None),
            [],
        )
        if settings.method == "phase":
            later = [program(checked_records, records, reference, signals)]
        elif settings.passes:
            later = [program(refined_records, records, reference, signals, table, weights)] * settings.passes
        return [coarse, *later]

    def batch_layouts(self, count: int, guessing: bool = False) -> Sequence[Layout]:
        count = min(max(count, 1), self.batch_limit)
        group = 1 << (count - 1).bit_length()
        if group * self._pixels > SMALL_GROUP_PIXELS and 4 * count <= 3 * group:
            group = 3 * group // 4
        work = shared_scratch(self._weighing(), *self._stages(group, guessing))
        records = records_layout(group, len(self.periods))
        return [self._signals(group), self._guesses(group), records, records, work]

    def _load(self, signals: Span, frames: Span, scale: float) -> None:
        call, reach, flat = self._call, grid.reach(self._settings), _flat(signals)
        stop = flat.shape[1] - reach
        # Also the places that no frame takes, where whatever lay there might be slow to compute with.
        for rest in (flat[:, :reach], flat[:, stop:], flat[len(frames) :]):
            if rest.size:
                call.map(identity, rest, 0.0)
        operands = grid.signal_operands(_flat(frames), self._settings)
        call.map(grid.signal, flat[: len(frames), reach:stop], scale, *operands)

    def set_reference(
        self, reference: Span, weights: Span | None, kept: Sequence[Any], scratch: Sequence[Span], stream: Any
    ) -> None:
        call, weighing, (weighted, table, kept_signal, kept_weights) = self._call, self._weighing(), kept
        signal, work = scratch[0][:1] if kept_signal is None else kept_signal, scratch[-1]
        call.load(table, ring_table(self._settings))
        if kept_weights is not None and weights is not None:
            call.store(kept_weights, weights)
        self._load(signal, reference[None], 1.0)
        weighing.run(work, signal, table, weighted)

    def measure(
        self,
        frames: Span,
        scale: float,
        guesses: Span | None,
        kept: Sequence[Any],
        scratch: Sequence[Span],
        records: Span,
        stream: Any,
    ) -> None:
        call, settings, (weighted, table, reference, weights) = self._call, self._settings, kept
        signals, near, found, other, work = scratch
        group, (coarse, *later) = len(signals), self._stages(len(signals), guesses is not None)
        assert coarse.scratch.size <= work.size
        tables = [table, *([] if weights is None else [weights])] if settings.passes else []
        for start in range(0, len(frames), group):
            part, count = slice(start, start + group), min(group, len(frames) - start)
            self._load(signals, frames[part], scale)
            if guesses is not None:
                call.store(near[:count], guesses[part])
            coarse.run(work, weighted, signals, *([] if guesses is None else [near]), found)
            for stage in later:
                stage.run(work, found, reference, signals, *tables, other)
                found, other = other, found
            call.store(records[part], found[:count])
