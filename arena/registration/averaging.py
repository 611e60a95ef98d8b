"""Aligning and averaging a drifting stack, inside a call.

Each half of the stack is aligned to the mean of the other. A frame that was measured against a mean that
holds it would find its own noise there, and stay wherever the last round had put it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import identity
from arena.layout import DType, Layout, Span, working_dtype
from arena.registration.bad_pixels import gap_value, marked
from arena.registration.fourier_shift import Shifter
from arena.registration.frames import (
    Reader,
    batches,
)
from arena.registration.offsets import Offsets
from arena.registration.packing import largest
from arena.registration.preprocessing import Preprocessor, summed_part
from arena.registration.still.stacks import Overlay
from arena.registration.translation.estimator import Estimator, Matcher, Preparation
from arena.registration.translation.records import records_layout
from arena.registration.translation.validity import as_offsets, estimates_layout
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions

_DOUBLE = np.dtype(np.float64)
# A moved pixel counts if this share of it comes from pixels that have a value.
LEAST_KNOWN = 0.75


class _Half(NamedTuple):
    start: int
    stop: int
    # (2, rows, columns), to one scale: the sum of its aligned frames, and how many of them cover each pixel
    sums: Span


def _ratio(total: Any, cover: Any) -> Any:
    return total / cover


def _joint_ratio(total: Any, cover: Any, other_total: Any, other_cover: Any) -> Any:
    return (total + other_total) / (cover + other_cover)


def _counts(known: Any, level: Any, _unit: Any, row: Any, column: Any) -> Any:
    return row & column & (known + level > LEAST_KNOWN)


def _if_counted(value: Any, level: Any, unit: Any, common_unit: Any, counted: Any) -> Any:
    return np.where(counted, (value + level) * (unit / common_unit), 0)


def _added(total: Any, value: Any, weight: Any) -> Any:
    return total + value.astype(np.float64) * weight


def _added_as_it_lies(total: Any, pixel: Any, gap: Any, weight: Any) -> Any:
    return _added(total, marked(pixel, gap, True), weight)


def _overlaid(mean: Any, overlay: Any, plain_mean: Any) -> Any:
    value = np.where(np.isinf(overlay), plain_mean, overlay)
    return np.where(np.isnan(value), mean, value)


def averaging_layouts(call: Call, estimator: Estimator, dtype: DType, count: int) -> list[Layout]:
    shape = estimator.options.shape
    preparation = Preparation(call, estimator, _DOUBLE, filling=True)
    return [
        Layout.of((5, *shape), _DOUBLE),
        largest(preparation.layout, Preprocessor(call, shape, dtype, count).layout),
        Shifter(call, shape, working_dtype(dtype), count).layout,
        Layout.of((count, *shape), bool),
        records_layout(count),
        largest(estimates_layout(count), Reductions(call).layout),
    ]


class Averager:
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

    def mean(self, rounds: int, overlay: Overlay | None) -> Span:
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
        if overlay is not None:
            self._lay_over(overlay)
        return Preprocessor(self._call, self._reader.shape, _DOUBLE, 1).fill(self._block, self._image)[0]

    def _lay_over(self, overlay: Overlay) -> None:
        call, reader, sums = self._call, self._reader, self._halves[0].sums
        values, plain_mean, gap = sums[0], sums[1], gap_value(reader.dtype)
        call.load(values, overlay.values)
        call.map(identity, plain_mean, 0.0)
        for start, stop in batches(
            [(0, reader.count)] if np.isinf(overlay.values).any() else [], self._count
        ):
            frames = reader.read(start, stop, self._buffer)
            for index in range(stop - start):
                call.map(_added_as_it_lies, plain_mean, plain_mean, frames[index], gap, 1 / reader.count)
        call.map(_overlaid, self._image, self._image, values, plain_mean)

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
                offsets = self._measure(frames)
                shifts, valid = offsets.shift - centre, offsets.valid
            applied.append(shifts[valid])
            shifts[~valid] = 2 * max(self._reader.shape)  # out of the picture
            counted = self._counted[: stop - start]
            if has_holes:  # what fills them would blur the mean, where other frames have the real thing
                self._matcher.mark_known(call, counted, raw)
                call.map(_counts, counted, *self._shifter.move(counted, shifts))
            moved = self._shifter.move(frames, shifts)
            if not has_holes:
                call.map(np.logical_and, counted, moved.rows, moved.columns)
            unit = call.get(moved.units).max() if raw.dtype.kind == "f" else moved.units.dtype.type(1)
            call.map(_if_counted, moved.values, *moved[:3], unit, counted)
            self._fold(moved.values, half.sums[0], float(unit))
            call.map(identity, moved.values, counted)
            self._fold(moved.values, half.sums[1], 1.0)
        return np.concatenate(applied)

    def _measure(self, frames: Span) -> Offsets:
        call, records, wraps = self._call, self._records[: len(frames)], self._estimator.wraps
        self._matcher.measure(call, self._preprocessor.standardise(self._block, frames)[0], 1.0, records)
        estimates = self._matcher.validate(call, records, self._estimates_work)
        if wraps is not None:
            wraps.check(call, self._estimates_work, self._image[0], frames.__getitem__, estimates)
        return as_offsets(estimates)

    def _fold(self, frames: Span, total: Span, unit: float) -> None:
        """Add the frames to `total`, in pairs, which destroys them."""
        count = len(frames)
        while count > 1:
            pairs = count // 2
            self._call.map(np.add, frames[:pairs], frames[:pairs], frames[count - pairs : count])
            count -= pairs
        self._call.map(_added, total, total, frames[0], unit * summed_part(self._reader.count))
