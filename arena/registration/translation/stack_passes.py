"""Measuring a stack in batches that fit the arena, with few waits for the device."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.arrays.array import Array
from arena.layout import Layout, Span
from arena.registration.frames import DoubleBuffer, Reader, Stack, batches
from arena.registration.packing import Packing, largest
from arena.registration.preprocessing import Preprocessor
from arena.registration.translation.estimator import Estimator, Matcher, Preparation
from arena.registration.translation.fused.filler import Filler
from arena.registration.translation.masked_guess import MaskedGuess
from arena.registration.translation.records import records_layout
from arena.registration.translation.solver import solver_for
from arena.registration.translation.validity import SCORE, SOUND, VALID, Estimates, estimates_layout
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call, NewArray

LABEL = "Registration"
# Records wait on the device until there are about this many.
RECORDS_AT_ONCE = 4096
CLEANED_PIXELS = 1 << 24


class Prepared(NamedTuple):
    """A reference that stays in the arena. A plain `Stack` is one that each call prepares in its scratch."""

    kept: Array
    scale: float


def prepare(
    call: Call, estimator: Estimator, image: Stack, spare: Layout | None = None, *, optional: bool = False
) -> tuple[Prepared, Span | None]:
    """The reference, and `spare` scratch in the same array. This makes the call's one request."""
    own = Packing(estimator.kept.layout, spare)
    reader, request = Reader(call, image), NewArray(own.layout, kept=True)
    preparation = Preparation(call, estimator, reader.dtype, filling=estimator.has_holes)
    kept, buffer, block, *scratch = call.scratch(
        request,
        reader.buffer_layout(1),
        preparation.layout,
        *solver_for(call, estimator.settings).batch_layouts(1),
        optional=optional,
    )
    scale = preparation.run(block, reader.read(0, 1, buffer), kept, scratch)
    return Prepared(request.array, scale), own.spans(kept)[1]


class _Effort(enum.IntEnum):
    PLAIN = 0
    FILLED = 1  # and measured at the reference's scale, as plain frames are
    CLEANED = 2  # filled and standardised
    GUESSED = 3


def measure(
    allocator: Allocator,
    stream: Any,
    estimator: Estimator,
    reference: Prepared | Stack,
    stack: Stack,
    indices: NDArray[np.intp],
    estimates: Estimates | None = None,
) -> Estimates:
    """The frames at `indices` are measured the cheapest way that may do, and with more effort if it did not.

    `estimates` are those of the plain first measurement, if the caller has made it.
    """
    if not indices.size:
        return np.empty(estimates_layout(0, stack.axes).shape)

    def run_pass(chosen: NDArray[np.intp], effort: _Effort) -> Estimates:
        with Call(allocator, stream, LABEL) as call:
            return _Pass(call, estimator, reference, stack, _runs(chosen), effort).run()

    efforts = [] if estimator.cleans_all else [_Effort.PLAIN]
    if Filler.serves(allocator.backend_name, stack.frame_shape):
        efforts.append(_Effort.FILLED)
    first, *further = *efforts, _Effort.CLEANED
    if estimates is None:
        estimates = run_pass(indices, first)
    for effort in further:
        if np.count_nonzero(estimates[:, SOUND]) == indices.size:
            break
        again = np.flatnonzero(estimates[:, SOUND] == 0)
        estimates[again] = run_pass(indices[again], effort)
    if estimator.guess_mask is not None:
        again = np.flatnonzero((estimates[:, VALID] == 0) & (estimates[:, SCORE] > 0))
        if again.size:
            guessed = run_pass(indices[again], _Effort.GUESSED)
            better = guessed[:, VALID] == 1
            estimates[again[better]] = guessed[better]
    return estimates


def _runs(indices: NDArray[np.intp]) -> list[tuple[int, int]]:
    if indices[-1] - indices[0] == indices.size - 1:  # as is usual, and splitting takes a frame's time
        return [(int(indices[0]), int(indices[-1]) + 1)]
    return [
        (int(run[0]), int(run[-1]) + 1) for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    ]


class _Pass:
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
        self._solver, self._reader = solver_for(call, estimator.settings), Reader(call, stack)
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
        most = min(max([stop - start for start, stop in self._runs]), self._solver.batch_limit)
        if not reader.direct:
            most = min(most, reader.batch_limit)
        if self._effort is _Effort.FILLED:
            most = min(most, Filler.batch_limit(reader.shape))
        elif self._effort:
            most = min(most, max(CLEANED_PIXELS // math.prod(reader.shape), 1))
        return most

    def _requests(self, count: int) -> list[Any]:
        """This also sets up the helpers for batches of `count`."""
        call, reader = self._call, self._reader
        cleaner = Filler if self._effort is _Effort.FILLED else Preprocessor
        self._cleaner = cleaner(call, reader.shape, reader.dtype, count) if self._effort else None
        self._guesser = (
            MaskedGuess(call, self._estimator.settings, count) if self._effort is _Effort.GUESSED else None
        )
        shared = [step.layout for step in (self._preparation, self._cleaner) if step is not None]
        waiting = count if count in (1, self._total) else max(count, RECORDS_AT_ONCE)
        return [
            *self._held,
            largest(*shared) if shared else None,
            None if self._guesser is None else self._guesser.layout,
            records_layout(waiting, len(reader.shape)),
            estimates_layout(waiting, len(reader.shape)),
            *DoubleBuffer.layouts(call, reader, count, self._total),
            *self._solver.batch_layouts(count, self._guesser is not None),
        ]

    def run(self) -> Estimates:
        call = self._call
        count, spans = call.scratch_batches(self._largest_batch(), self._requests)
        kept, image_buffer, block, guessing, waiting, estimates_work, first, second, *scratch = spans
        if self._preparation is not None:
            self._scale = self._preparation.run(block, self._image.read(0, 1, image_buffer), kept, scratch)
        matcher = Matcher(self._estimator, kept, scratch)
        if self._guesser is not None:
            matcher.set_up(self._guesser, guessing)

        estimates, queued = [], 0
        buffers = DoubleBuffer(call, self._reader, first, second)
        for start, stop in batches(self._runs, count):
            if queued + count > len(waiting):
                estimates.append(matcher.validate(call, waiting[:queued], estimates_work))
                queued = 0
            self._measure(matcher, block, buffers.read(start, stop), waiting[queued:][: stop - start])
            queued += stop - start
        estimates.append(matcher.validate(call, waiting[:queued], estimates_work))
        return np.concatenate(estimates)

    def _measure(self, matcher: Matcher, block: Span, frames: Span, records: Span) -> None:
        filled = frames if self._cleaner is None else matcher.fill(self._cleaner, block, frames)
        if not isinstance(self._cleaner, Preprocessor):
            return matcher.measure(self._call, filled, self._scale, records)
        standard, _ = self._cleaner.standardise(block, filled)
        guesses = None if self._guesser is None else matcher.guess(self._guesser, frames, standard)
        matcher.measure(self._call, standard, 1.0, records, guesses)
