"""Moving a stack in batches that fit the arena, by any function that moves one batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.compiled.function import compile
from arena.compiled.programs import shared_scratch, staged
from arena.layout import DType, Layout, Shape, Span, working_dtype
from arena.registration.bad_pixels import gap_value, may_have_holes
from arena.registration.batching import Step, batch_size, in_blocks
from arena.registration.destinations import Destination, moved_dtype
from arena.registration.filling import filled
from arena.registration.flat_field import FlatField, corrected
from arena.registration.frames import Reader, Stack, batches
from arena.registration.ranges import are_plain, in_units, magnitude
from arena.registration.rounding import Rounder, converted, misfits
from arena.registration.shifting import Interpolation, spectrum_bytes
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call

SCRATCH_FRAMES = 3  # that any step needs, each with a transform's margin
SURVEYED_AT_ONCE = 4096  # frames


class Motion(NamedTuple):
    """`move(frames, rows of table, interpolation)` gives a moved batch, and where that has values.

    It is traced, so it must be hashable. It gets float frames without holes, or for "nearest" any frames.
    """

    move: Callable[[Any, Any, Any], tuple[Any, Any]]
    table: NDArray[Any]  # a row for each frame
    interpolation: Interpolation
    shared: bool = False  # the table is one row, for all frames
    # For each row, whether it moves by whole pixels, which rounding cannot bias.
    whole: Callable[[NDArray[Any]], NDArray[np.bool_]] | None = None
    name: str = "offsets"  # of the argument that gave the table, for errors

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        if self.shared:
            return np.broadcast_to(self.table, (stop - start, *self.table.shape))
        return self.table[start:stop]

    def layout(self, count: int) -> Layout:
        return Layout.of((count, *self.table.shape[not self.shared :]), self.table.dtype)

    def fractional(self, start: int, stop: int) -> NDArray[np.bool_]:
        return np.ones(stop - start, bool) if self.whole is None else ~self.whole(self.rows(start, stop))


@compile
def _cleaned(frames: Any, tables: Any = None, *, fills: bool) -> tuple[Any, Any]:
    x, units = in_units(corrected(frames, tables))
    return filled(x) if fills else x, units


@compile
def _moved(
    frames: Any, table: Any, units: Any = None, *, move: Any, interpolation: str, dtype: DType, counts: bool
) -> Any:
    """In `dtype`. Results that are to be rounded are float, with NaN outside, and their `misfits` count."""
    x = frames if interpolation == "nearest" else frames.astype(working_dtype(frames.dtype))
    values, inside = move(x, table, interpolation)
    if units is not None:
        most = float(np.finfo(x.dtype).max)
        x, values = x * units, xp.clip(values * units, -most, most)  # ringing beside it stops there
    if dtype.kind in "fc" or interpolation == "nearest":
        return xp.where(inside, converted(values, dtype), dtype.type(0))
    values = xp.where(inside, values, np.nan).astype(x.dtype)
    return (values, misfits(x, dtype)) if counts else values


class _Pass:
    """One call's work. Filling takes room and many kernels, so a pass is first tried without it."""

    def __init__(
        self, call: Call, stack: Stack, motion: Motion, flat_field: FlatField | None, out: Any, fills: bool
    ) -> None:
        self._call, self._motion = call, motion
        self._reader = reader = Reader(call, stack)
        self._tables = None if flat_field is None else call.source(flat_field.tables)
        copies = motion.interpolation == "nearest" and flat_field is None
        dead_pixels = flat_field is not None and flat_field.good is not None
        self._fills = fills or dead_pixels
        self._surveys = may_have_holes(reader.dtype) and not copies and not dead_pixels
        given = np.dtype(bool) if getattr(stack.data, "dtype", None) == np.dtype(bool) else reader.dtype
        dtype = moved_dtype(given, motion.interpolation, flat_field is not None)
        self.destination = Destination(call, stack, out, dtype)

    def _requests(self, first: int, count: int) -> list[Any]:
        """This also makes the steps for batches of `count`."""
        call, reader, motion, dtype = self._call, self._reader, self._motion, self.destination.dtype
        sizes = count, (reader.count - first) % count or count
        raw, rows = Layout.of((count, *reader.shape), reader.dtype), motion.layout(count)
        tables = None if self._tables is None else staged(self._tables, self._tables.dtype)
        floats, units = Layout.of(raw.shape, working_dtype(reader.dtype)), None
        rounds = dtype.kind in "biu" and motion.interpolation != "nearest"
        counts = rounds and not (tables is None and np.can_cast(reader.dtype, dtype))
        how = {"move": motion.move, "interpolation": motion.interpolation, "dtype": dtype, "counts": counts}
        self._move = Step(call, _moved, sizes, raw, rows, **how) if tables is None else None
        steps: list[Any] = [self._move]
        if self._fills or tables is not None:
            fixed = () if tables is None else (tables,)
            self._clean = Step(call, _cleaned, sizes, raw, fixed=fixed, fills=self._fills)
            units = self._clean.results[1]
            self._move_cleaned = Step(call, _moved, sizes, floats, rows, units, **how)
            steps += self._clean, self._move_cleaned
        self._rounder = Rounder(call, sizes, floats, dtype) if rounds else None
        steps.append(self._rounder)
        self._in_place = reader.direct and in_blocks(reader.data(0, reader.count), first, count)
        peaks = Layout.of((min(reader.count, SURVEYED_AT_ONCE) if self._in_place else count,), floats.dtype)
        own = self.destination.own
        return [
            self.destination.request,
            shared_scratch(*(step for step in steps if step is not None)),
            None if self._in_place else raw,
            None if own is not None and in_blocks(own, first, count) else Layout.of(raw.shape, dtype),
            rows,
            tables,
            *((None, None) if units is None else (floats, units)),
            *((peaks, call.backend.reduce_work) if self._surveys else (None, None)),
            *(self._rounder.layouts if self._rounder else ()),
        ]

    def run(self, first: int) -> int:
        """Move the frames from `first` on. Gives their end, or where a hole or a scale stopped it."""
        call, reader, motion = self._call, self._reader, self._motion
        if not reader.count:
            call.scratch(self.destination.request)
            return 0
        most = batch_size(call.backend.name, reader.shape, reader.count - first)
        count, spans = call.scratch_batches(most, partial(self._requests, first))
        _, scratch, buffer, made, rows, tables, floats, units, peaks, work, *rounding = spans
        if self._tables is not None:
            call.load(tables, self._tables)
        own: Any = self.destination.own
        plain = np.ones(reader.count, bool)
        if self._surveys and self._in_place:  # all at once, so that the batches need no wait
            for start, stop in batches([(first, reader.count)], SURVEYED_AT_ONCE):
                plain[start:stop] = self._survey(reader.read(start, stop, None), peaks, work)
        for start, stop in batches([(first, reader.count)], count):
            size, frames = stop - start, reader.read(start, stop, buffer)
            if self._surveys and not self._in_place:
                plain[start:stop] = self._survey(frames, peaks, work)
            move, operands = self._move if plain[start:stop].all() else None, [frames, rows]
            if not (self._fills or plain[start:stop].all()):
                return start
            if move is None:
                self._clean.run(size, scratch, frames, *[] if tables is None else [tables], floats, units)
                move, operands = self._move_cleaned, [floats, rows, units]
            call.load(rows[:size], motion.rows(start, stop))
            result = own[start:stop] if made is None else made[:size]
            if self._rounder is None:
                move.run(size, scratch, *operands, result)
            else:
                unrounded = move.run(size, scratch, *operands, *rounding[: len(move.results)])
                self._rounder.write(result, unrounded, motion.fractional(start, stop), scratch, rounding)
            self.destination.store(start, stop, result)
        return reader.count

    def _survey(self, frames: Span, peaks: Span, work: Span) -> Any:
        peaks = peaks[: len(frames)]
        self._call.reduce(np.maximum, magnitude, peaks, frames, gap_value(frames.dtype), work=work)
        return are_plain(self._call.get(peaks))


def moving_layouts(call: Call, shape: Shape, dtype: DType, corrects: bool) -> list[Layout]:
    """Enough to shift one frame into any dtype, without planning that."""
    work = working_dtype(dtype)
    floats = [Layout.of(shape, work)] * (2 if corrects or may_have_holes(dtype) else 1)
    scratch = Layout.of((SCRATCH_FRAMES * spectrum_bytes(shape, work),), np.uint8)
    return [Layout.of(shape, dtype), Layout.of(shape, float), *floats, scratch, call.backend.reduce_work]


def move_stack(
    allocator: Allocator,
    stream: Any,
    stack: Stack,
    motion: Motion,
    flat_field: FlatField | None,
    out: Any,
    label: str,
) -> Any:
    done = 0
    for fills in (False, True):
        with Call(allocator, stream, label) as call:
            work = _Pass(call, stack, motion, flat_field, out, fills)
            done, out = work.run(done), work.destination.finish()
        if done == stack.count:
            break
    return out
