"""`build_reference`: a sharp mean of a drifting stack.

Each half of the stack is aligned to the mean of the other. A frame that was measured against a mean that
holds it would find its own noise there, and stay wherever the last round had put it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.arrays.arena import Arena
from arena.backends.protocol import identity
from arena.layout import DType, Layout, Span, checked_count, working_dtype
from arena.registration.api import allocator_for_frames, estimator_for
from arena.registration.fourier_shift import Moved, Shifter, batch_size
from arena.registration.frames import (
    Reader,
    Stack,
    batches,
    frame_shape,
    is_iterable_of_frames,
)
from arena.registration.packing import largest
from arena.registration.preprocessing import Preprocessor
from arena.registration.translation.estimator import Estimator, Matcher, Preparation, records_layout
from arena.registration.translation.solver import solver_for
from arena.registration.translation.validity import as_offsets, estimates_layout
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.output import Output

_DOUBLE = np.dtype(np.float64)
# A moved pixel counts if this share of it comes from pixels that have a value.
LEAST_KNOWN = 0.75


class _Half(NamedTuple):
    start: int
    stop: int
    sums: Span  # (2, rows, columns): the sum of its aligned frames, and how many of them cover each pixel


def _ratio(total: Any, cover: Any) -> Any:
    return total / cover


def _joint_ratio(total: Any, cover: Any, other_total: Any, other_cover: Any) -> Any:
    return (total + other_total) / (cover + other_cover)


def _counts(known: Any, level: Any, row: Any, column: Any) -> Any:
    return row & column & (known + level > LEAST_KNOWN)


def _if_counted(value: Any, level: Any, counted: Any) -> Any:
    return np.where(counted, value + level, 0)


def averaging_layouts(call: Call, estimator: Estimator, dtype: DType, count: int) -> list[Layout]:
    shape = estimator.options.shape
    preparation = Preparation(call, estimator, _DOUBLE, filling=True)
    return [
        Layout.of((5, *shape), _DOUBLE),
        largest(preparation.layout, Preprocessor(call, shape, dtype, count).layout),
        Shifter(call, shape, working_dtype(dtype), count).layout,
        Layout.of((count, *shape), bool),
        records_layout(count),
        estimates_layout(count),
    ]


class _Averager:
    def __init__(
        self, call: Call, estimator: Estimator, reader: Reader, count: int, spans: list[Any]
    ) -> None:
        self._call, self._estimator, self._reader, self._count = call, estimator, reader, count
        (
            self._buffer,
            self._kept,
            images,
            self._block,
            shifting,
            self._counted,
            self._records,
            self._estimates_work,
            *self._scratch,
        ) = spans
        middle = reader.count // 2
        self._halves = _Half(0, middle, images[:2]), _Half(middle, reader.count, images[2:4])
        self._image = images[4:]
        self._preparation = Preparation(call, estimator, _DOUBLE, filling=True)
        self._matcher = Matcher(estimator, self._kept, self._scratch)
        self._preprocessor = Preprocessor(call, reader.shape, reader.dtype, count)
        self._shifter = Shifter(call, reader.shape, working_dtype(reader.dtype), count)
        self._shifter.set_up(shifting)
        self._matcher.load_mask(call)

    def mean(self, rounds: int) -> Span:
        first, second = self._halves
        used = 0
        if rounds and first.stop:
            shifts = self._start()
            for turn in range(rounds):
                if turn:
                    # Without this the mean would stay where its first frame happened to lie.
                    centre = np.median(shifts, 0) if used else np.zeros(2)
                    shifts = self._add(first, centre if self._estimator.options.subpixel else np.rint(centre))
                self._refer_to(first, len(shifts))
                others = self._add(second, np.zeros(2))
                if turn + 1 < rounds:
                    self._refer_to(second, len(others))
                shifts = np.concatenate([shifts, others])
                used = len(shifts)
        if not used:
            self._add(first, None)
            self._add(second, None)
        self._call.map(
            _joint_ratio, self._image, *(half.sums[part] for half in self._halves for part in (0, 1))
        )
        return Preprocessor(self._call, self._reader.shape, _DOUBLE, 1).fill(self._block, self._image)[0]

    def _start(self) -> NDArray[np.float64]:
        """Align the first half to a seed that most of it matches: a frame or, if noisy, a plain mean."""
        first, second = self._halves
        seeds = [
            (second.start, second.start + 1),
            (second.start, second.stop),
            (second.stop - 1, second.stop),
            ((second.start + second.stop) // 2, (second.start + second.stop) // 2 + 1),
            (0, 1),
        ]
        matches = {}
        for seed in dict.fromkeys(seeds):
            shifts = self._try_seed(*seed)
            matches[seed] = len(shifts) - (seed[0] < first.stop)  # not counting itself
            if 2 * len(shifts) >= first.stop:
                return shifts
        # If none matched, as when the first half is blank, the second can still use its own last frame.
        return self._try_seed(*max(matches, key=lambda seed: (matches[seed], seed == seeds[2])))

    def _try_seed(self, start: int, stop: int) -> NDArray[np.float64]:
        seed = _Half(start, stop, self._halves[1].sums)
        self._refer_to(seed, len(self._add(seed, None)))
        return self._add(self._halves[0], np.zeros(2))

    def _refer_to(self, half: _Half, frames: int) -> None:
        """Make the mean of `half` the reference, unless no frame went into it."""
        if frames:
            self._call.map(_ratio, self._image, half.sums[0], half.sums[1])
            self._preparation.run(self._block, self._image, self._kept, self._scratch)

    def _add(self, half: _Half, centre: NDArray[np.float64] | None) -> NDArray[np.float64]:
        """Sum the valid frames, aligned to `centre`, or all as they lie. Return the shifts applied."""
        call, applied = self._call, [np.empty((0, 2))]
        call.map(identity, half.sums, 0.0)
        for start, stop in batches([(half.start, half.stop)], self._count):
            raw = frames = self._reader.read(start, stop, self._buffer)
            has_holes = self._estimator.options.mask is not None or self._preprocessor.finds_holes(
                self._block, raw
            )
            if has_holes or self._estimator.cleans_all:
                frames = self._matcher.fill(self._preprocessor, self._block, raw)
            shifts, valid = np.zeros((stop - start, 2)), np.ones(stop - start, bool)
            if centre is not None:
                records = self._records[: stop - start]
                self._matcher.measure(
                    call, self._preprocessor.standardise(self._block, frames)[0], 1.0, records
                )
                offsets = as_offsets(self._matcher.validate(call, records, self._estimates_work))
                shifts, valid = offsets.shift - centre, offsets.valid
            applied.append(shifts[valid])
            shifts[~valid] = 2 * max(self._reader.shape)  # out of the picture
            counted = self._counted[: stop - start]
            if has_holes:  # what fills them would blur the mean, where other frames have the real thing
                self._matcher.mark_known(call, counted, raw)
                call.map(_counts, counted, *self._move(counted, shifts))
            moved = self._move(frames, shifts)
            if not has_holes:
                call.map(np.logical_and, counted, moved.rows, moved.columns)
            call.map(_if_counted, moved.values, moved.values, moved.levels, counted)
            self._fold(moved.values, half.sums[0])
            call.map(identity, moved.values, counted)
            self._fold(moved.values, half.sums[1])
        return np.concatenate(applied)

    def _move(self, frames: Span, shifts: NDArray[np.float64]) -> Moved:
        return self._shifter.move(frames, self._preprocessor.totals(self._block, frames), shifts)

    def _fold(self, frames: Span, total: Span) -> None:
        """Add the frames to `total`, in pairs, which destroys them."""
        count = len(frames)
        while count > 1:
            pairs = count // 2
            self._call.map(np.add, frames[:pairs], frames[:pairs], frames[count - pairs : count])
            count -= pairs
        self._call.map(np.add, total, total, frames[0])


def _as_stack(frames: Any, allocator: Allocator, stream: Any) -> tuple[Stack, bool]:
    """The frames, gathered if need be since every round reads them, and whether they were on the device."""
    if not is_iterable_of_frames(frames):
        return Stack(frames), on_device(frames)
    gathered, from_device = [], False
    for item in frames:
        from_device |= on_device(item)
        with Call(allocator, stream, "build_reference") as call:
            source = call.source(item)
            gathered.append(call.get(source) if isinstance(source, Span) else source.copy())
        if source.shape != gathered[0].shape:
            raise ValueError(
                f"frame {len(gathered) - 1} has shape {source.shape}, but frame 0 has {gathered[0].shape}"
            )
    return Stack(np.stack(gathered) if gathered else np.empty((0, 1, 1))), from_device


def build_reference(
    frames: Any, *, rounds: int = 4, arena: Arena | None = None, stream: Any = None, **options: Any
) -> Any:
    """A sharp mean of `frames`, made by aligning and averaging `rounds` times, with `Registration`'s options.

    Invalid frames are left out, and each pixel is the mean of the frames that have a value there. From two
    rounds up it lies at the frames' median position. They stay on the device if they fit, and are read once
    a round if not.
    """
    rounds = checked_count(rounds, "rounds")
    allocator = allocator_for_frames(arena, frames, options.get("mask"))
    stack, from_device = _as_stack(frames, allocator, stream)
    if len(stack.shape) > 3 or not stack.count:
        raise ValueError(
            f"a reference is built from a stack of at least one 2-D frame, not shape {stack.shape}"
        )
    shape = frame_shape(stack.shape[-2:], "a frame")
    estimator = estimator_for(allocator, stream, stack, options)

    with Call(allocator, stream, "build_reference") as call:
        reader, solver = Reader(call, stack), solver_for(call, estimator.settings)
        output = Output(call, None, Layout.of(shape, working_dtype(reader.dtype)), from_device)
        whole = Layout.of((stack.count, *shape), reader.dtype)
        least = sum(layout.footprint for layout in averaging_layouts(call, estimator, reader.dtype, 1))
        staying = (
            rounds > 0
            and reader.uploads
            and call.backend.name == "cuda"
            and _fits(call, whole.footprint, least)
        )

        def requests(count: int) -> list[Any]:
            buffer = whole if staying else reader.buffer_layout(count)
            own = averaging_layouts(call, estimator, reader.dtype, count)
            return [output.request, buffer, estimator.kept.layout, *own, *solver.batch_layouts(count)]

        most = min(batch_size(shape, math.ceil(stack.count / 2)), solver.batch_limit)
        count, (_, buffer, *spans) = call.scratch_batches(most, requests)
        if staying:
            reader.move_to(buffer)
        averager = _Averager(call, estimator, reader, count, [None if staying else buffer, *spans])
        return output.finish(averager.mean(rounds))


def _fits(call: Call, frames: int, others: int) -> bool:
    """With room to spare: the arena may be in pieces, and one that grows should not fill the card."""
    stats = call.allocator.stats()
    obtainable = stats.largest_free + call.backend.free_memory() // 2
    return frames + 2 * others <= min(call.allocator.queue.room(), obtainable)
