"""Running the passes on a stack, in batches that fit the arena."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.compiled.programs import Program, is_block, shared_scratch
from arena.layout import Layout, Span
from arena.memory.records import Fence
from arena.registration.fields.detail import details
from arena.registration.fields.plan import Plan
from arena.registration.fields.refine import PASSES, refine, report
from arena.registration.fields.search import search
from arena.registration.frames import Reader, Stack, batches
from arena.runtime.call import Call

LABEL = "register_field"
# Enough to keep each back end busy. More would only take room.
BATCH_PIXELS = {"cuda": 1 << 24, "host": 1 << 19}
BYTES_A_PIXEL = 64  # roughly, so as not to compile for a batch that cannot fit


class Run(NamedTuple):
    """Frames of a stack that follow each other."""

    stack: Stack
    start: int
    number: int


class _Side:
    """The references or the frames, and the room for their details."""

    def __init__(self, call: Call, reader: Reader, count: int, corrections: list[Layout], plan: Plan) -> None:
        self._call, self._reader = call, reader
        self.pixels = Layout.of((count, *reader.shape), reader.dtype)
        self.program = Program(call, details, self.pixels, *corrections, plan=plan)

    def prepare(self, start: int, stop: int, buffer: Span, scratch: Span, *operands: Span) -> None:
        """A short batch leaves the rest of `buffer` as it was, since no frame affects another."""
        pixels: Any = self._reader.data(start, stop)
        if stop - start < len(buffer) or not is_block(pixels) or pixels.dtype != buffer.dtype:
            self._call.load(buffer[: stop - start], pixels)
            pixels = buffer
        self.program.run(scratch, pixels, *operands)


class _Passes:
    def __init__(
        self, call: Call, readers: list[Reader], paired: bool, corrections: list[Any], plan: Plan, count: int
    ) -> None:
        tables = [Layout.of(each.shape, each.dtype) for each in corrections]
        self.references = _Side(call, readers[0], count if paired else 1, tables, plan)
        self.frames = _Side(call, readers[1], count, tables, plan)
        levels = self.references.program.results, self.frames.program.results
        self.search = Program(call, search, *levels[0], *levels[1], plan=plan)
        operands = self.search.results[0], levels[0][0], levels[1][0]
        self.refine = Program(call, refine, *operands, repeats=True, plan=plan)
        self.report = Program(call, report, *operands, plan=plan)
        programs = self.references.program, self.frames.program, self.search, self.refine, self.report
        self.requests = [
            *(shared_scratch(*programs), self.references.pixels, self.frames.pixels),
            *(*self.search.results, *self.report.results * 2, *levels[0], *levels[1], *tables),
        ]


def _batch_size(call: Call, frames: int, pixels: int) -> int:
    """A power of two, since each size is compiled anew."""
    most = min(BATCH_PIXELS[call.backend.name], call.allocator.queue.room() // BYTES_A_PIXEL) // pixels
    return 1 << min(int(max(most, 1)).bit_length() - 1, (frames - 1).bit_length())


def empty_results(plan: Plan, count: int) -> list[NDArray[Any]]:
    """For `shift`, `sigma`, `score` and `valid`."""
    shape = count, plan.reported[0].number, plan.reported[1].number
    return [np.empty((*shape, 2)), np.empty(shape), np.empty(shape), np.empty(shape, bool)]


def _collect(call: Call, done: Fence, side: Any, targets: list[NDArray[Any]], sources: list[Span]) -> None:
    """On a stream of its own, so that the device goes on with the next batch."""
    for target in targets:
        target.fill(0)  # New memory is slow to touch, and this is before the wait.
    done.order(side)
    for target, source in zip(targets, sources, strict=True):
        call.backend.download(target, source[: len(target)], side)


def _rest_without_peaks(shift: NDArray[Any], sigma: NDArray[Any]) -> None:
    """Against a blank image, the search has followed its own rounding errors."""
    for index in np.flatnonzero(np.isinf(sigma[:, 0, 0])):
        if np.isinf(sigma[index]).all():
            shift[index] = 0


def measure(
    call: Call, references: Run, frames: Run, corrections: list[Any], plan: Plan
) -> list[NDArray[Any]]:
    """The arrays of a `Field`, without its centres."""
    readers, paired = [Reader(call, each.stack) for each in (references, frames)], not references.stack.single
    passes_for = functools.cache(functools.partial(_Passes, call, readers, paired, corrections, plan))
    most = _batch_size(call, frames.number, math.prod(readers[1].shape))
    count, spans = call.scratch_batches(most, lambda count: passes_for(count).requests)
    passes, results, depth = passes_for(count), empty_results(plan, frames.number), len(plan.searches)
    scratch, reference_buffer, buffer, shift, *rest = spans
    reports, spare, fixed, moving = ([rest.pop(0) for _ in range(n)] for n in (4, 4, depth, depth))
    for room, table in zip(rest, corrections, strict=True):
        call.load(room, table)
    side, collect = call.backend.side_stream(), None
    call.defer(functools.partial(call.backend.synchronize, side))
    for start, stop in batches([(0, frames.number)], count):
        if paired or not start:
            place = (references.start + start, references.start + stop) if paired else (0, 1)
            passes.references.prepare(*place, reference_buffer, scratch, *rest, *fixed)
        passes.frames.prepare(frames.start + start, frames.start + stop, buffer, scratch, *rest, *moving)
        passes.search.run(scratch, *fixed, *moving, shift)
        operands = scratch, shift, fixed[0], moving[0]
        passes.refine.set_up(*operands)
        passes.refine.run(*operands, rounds=PASSES - 1)
        passes.report.run(*operands, *reports)
        done = call.backend.record(call.stream)
        if collect is not None:
            collect()
        collect = functools.partial(
            _collect, call, done, side, [each[start:stop] for each in results], reports
        )
        reports, spare = spare, reports
    assert collect is not None
    collect()
    _rest_without_peaks(*results[:2])
    return results
