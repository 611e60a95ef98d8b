"""The compiled estimator as a solver: groups of frames of one size, on the host with a thread for each."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.backends import workers
from arena.backends.protocol import identity
from arena.compiled.programs import Program, shared_scratch
from arena.layout import Layout, Span
from arena.registration.packing import Packing
from arena.registration.translation.compiled import grid
from arena.registration.translation.compiled.coarse import coarse_records, weighted_columns, weighted_spectra
from arena.registration.translation.compiled.phase_check import checked_records
from arena.registration.translation.compiled.refine import refined_records
from arena.registration.translation.compiled.rings import ring_table, table_layout
from arena.registration.translation.records import records_layout
from arena.registration.translation.settings import Settings
from arena.runtime.call import Call

# Small frames go in groups, to share the cost of starting each kernel. Fewer pixels do not pay for a thread.
LEAST_GROUP_PIXELS = 2**18
GROUP_PIXELS = {"host": 2**20, "cuda": 2**25}
LONGEST_GROUP = 2**12
GROUPS_A_THREAD = 4


class _Stages(NamedTuple):
    """The programs for one size of group, and the places of what passes between them."""

    coarse: Program
    later: list[Program]
    packing: Packing


class CompiledSolver:
    """It belongs to one call. A group's size is a power of two, so that few are compiled."""

    def __init__(self, call: Call, settings: Settings) -> None:
        self._call, self._settings, self.periods = call, settings, settings.periods
        self._threads = workers.thread_count() if call.backend.name == "host" else 1
        self._least_group, self._largest_group = (
            min(1 << (max(pixels // math.prod(self.periods), 1).bit_length() - 1), LONGEST_GROUP)
            for pixels in (LEAST_GROUP_PIXELS, GROUP_PIXELS[call.backend.name])
        )
        self.batch_limit = self._largest_group * GROUPS_A_THREAD * self._threads

    def _signals(self, count: int) -> Layout:
        return Layout.of((count, *self._settings.shape), np.float32)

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

    def _stages(self, group: int, guessing: bool = False) -> _Stages:
        settings, (weighted, table, reference, weights) = self._settings, self.reference_layouts()
        signals, records = self._signals(group), records_layout(group, len(self.periods))
        guesses = Layout.of((group, len(self.periods)), np.int32)

        def program(function: Any, *operands: Any) -> Program:
            return Program(self._call, function, *filter(None, operands), settings=settings)

        coarse, later = program(coarse_records, weighted, signals, guesses if guessing else None), []
        if settings.method == "phase":
            later = [program(checked_records, records, reference, signals)]
        elif settings.passes:
            later = [program(refined_records, records, reference, signals, table, weights)] * settings.passes
        return _Stages(
            coarse, later, Packing(signals, guesses, records, records, shared_scratch(coarse, *later))
        )

    def batch_layouts(self, count: int, guessing: bool = False) -> Sequence[Layout]:
        share = min(max(math.ceil(count / self._threads), self._least_group), self._largest_group, count)
        group = 1 << (max(share, 1) - 1).bit_length()
        threads = max(min(self._threads, math.ceil(count / group)), 1)
        room = threads * self._stages(group, guessing).packing.layout.size
        weighing = Packing(self._signals(1), self._weighing().scratch).layout.size
        # The first two sides tell `measure` how the room is divided.
        return [Layout.of((threads, group, -(-max(room, weighing) // (threads * group))), np.uint8)]

    def _load(self, signals: Span, frames: Span, scale: float) -> None:
        target = signals[: len(frames)][grid.inside(self._settings)]
        self._call.map(grid.signal, target, scale, *grid.signal_operands(frames, self._settings))

    def set_reference(
        self, reference: Span, weights: Span | None, kept: Sequence[Any], scratch: Sequence[Span], stream: Any
    ) -> None:
        call, weighing, (weighted, table, kept_signal, kept_weights) = self._call, self._weighing(), kept
        signal, work = Packing(self._signals(1), weighing.scratch).spans(scratch[0])
        signal = signal if kept_signal is None else kept_signal
        call.load(table, ring_table(self._settings))
        if kept_weights is not None and weights is not None:
            call.store(kept_weights, weights)
        call.map(identity, signal, 0.0)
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
        threads, group, _ = scratch[0].shape
        coarse, later, packing = self._stages(group, guesses is not None)
        assert threads * packing.layout.size <= scratch[0].nbytes
        tables = [table, *([] if weights is None else [weights])] if settings.passes else []

        def drain(queue: Iterator[int], room: Span) -> None:
            signals, near, found, other, work = packing.spans(room)
            call.map(identity, signals, 0.0)
            for start in queue:
                # What lies behind the last frame of a short group is measured too, and dropped.
                part, count = slice(start, start + group), min(group, len(frames) - start)
                self._load(signals, frames[part], scale)
                if guesses is not None:
                    call.store(near[:count], guesses[part])
                coarse.run(work, weighted, signals, *([] if guesses is None else [near]), found)
                for stage in later:
                    stage.run(work, found, reference, signals, *tables, other)
                    found, other = other, found
                call.store(records[part], found[:count])

        starts, size = range(0, len(frames), group), packing.layout.size
        rooms = [Span(scratch[0].address + index * size, packing.layout) for index in range(threads)]
        queue = iter(starts)
        workers.run_all([functools.partial(drain, queue, room) for room in rooms[: len(starts)]])
