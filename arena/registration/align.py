"""Putting a stack on the reference, in batches that fit the arena."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.layout import DType, Layout, Shape, Span, span_of, stored_dtype, working_dtype
from arena.registration.bad_pixels import may_have_holes
from arena.registration.fourier_shift import Shifter, batch_size
from arena.registration.frames import Reader, Stack, batches, on_host
from arena.registration.offsets import Offsets
from arena.registration.packing import largest
from arena.registration.preprocessing import Preprocessor
from arena.registration.rounding import write_integers
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, Data
from arena.runtime.output import Output


def checked_shifts(offsets: Any) -> NDArray[np.float64]:
    """(n, 2), from `Offsets` or from plain shifts."""
    given = on_host(offsets.shift if isinstance(offsets, Offsets) else offsets)
    if given.dtype.kind not in "iuf" or given.ndim > 2 or given.shape[-1:] != (2,):
        raise ValueError(
            f"offsets are Offsets, or real shifts of shape (n, 2), not {given.shape} {given.dtype}"
        )
    shifts = given.reshape(-1, 2).astype(float)
    if (wrong := np.flatnonzero(~np.isfinite(shifts).all(1))).size:
        raise ValueError(f"the shift of frame {wrong[0]} is not finite: {shifts[wrong[0]]}")
    return shifts


def check_count(shifts: int, frames: int) -> None:
    if shifts != frames:
        raise ValueError(f"the offsets hold {shifts} shifts, but there are {frames} frames")


def is_lazy_output(out: Any) -> bool:
    """Whether `out` is written by slices, as a dataset in a file is."""
    storing = all(hasattr(out, name) for name in ("shape", "dtype", "__setitem__"))
    return storing and not isinstance(out, np.ndarray) and not on_device(out)


class _Destination:
    """`out`, or a new array like the frames, seen as a stack."""

    def __init__(self, call: Call, stack: Stack, out: Any, dtype: DType) -> None:
        self._call, self._out, self._single = call, out, stack.single
        self._output, self.request = None, None
        if is_lazy_output(out):
            if tuple(out.shape) != stack.shape:
                raise ValueError(f"out= has shape {tuple(out.shape)}, but the result has shape {stack.shape}")
            self.dtype, self.direct = stored_dtype(out.dtype), False
            return
        given = isinstance(out, np.ndarray) or on_device(out)
        self.dtype = stored_dtype(call.borrow(out).dtype) if given else dtype
        self._output = Output(call, out, Layout.of(stack.shape, self.dtype), stack.on_device)
        self.request = self._output.request
        self.direct = self.request is not None or isinstance(self._output.target, Span)
        if given and not stack.lazy:
            _refuse_partial_overlap(self._output.target, call.borrow(stack.data))

    def part(self, start: int, stop: int) -> Data:
        assert self._output is not None
        return self._output.target[None] if self._single else self._output.target[start:stop]

    def store(self, start: int, stop: int, frames: Span) -> None:
        if self._output is not None:
            self._call.store(self.part(start, stop), frames)
            return
        finished = self._call.get(frames[0] if self._single else frames)
        with self._call.user_code():
            self._out[... if self._single else slice(start, stop)] = finished

    def finish(self) -> Any:
        return self._out if self._output is None else self._output.finish()


def _refuse_partial_overlap(out: Data, frames: Data, place: int | None = None) -> None:
    """A batch is read before it is written, which is safe only if each frame goes where it came from.

    `place` is where in `out` the frames go, if they are a single one.
    """
    whole, source = (each if isinstance(each, Span) else span_of(each) for each in (out, frames))
    target = whole if place is None or place >= len(whole) else whole[place]
    in_place = (target.address, target.shape) == (source.address, source.shape)
    if whole.overlaps(source) and not (in_place and target.layout.addresses_like(source.layout)):
        raise ValueError(
            "out= overlaps the frames without being the same array; pass the frames themselves, or a copy"
        )


def kept_apart(allocator: Allocator, stream: Any, frames: Iterable[Any], out: Any) -> Iterator[Any]:
    """The frames, each checked to lie either outside `out` or at its own place there."""
    for index, frame in enumerate(frames):
        if isinstance(frame, np.ndarray) or on_device(frame):
            with Call(allocator, stream, "align") as call:
                _refuse_partial_overlap(call.borrow(out), call.borrow(frame), index)
        yield frame


def align_layouts(call: Call, shape: Shape, dtype: DType, count: int, result: DType | None) -> list[Layout]:
    """The preprocessor's block, which also takes a `result` on its way to the host, and the shifter's."""
    preprocessor = Preprocessor(call, shape, dtype, count, filling=may_have_holes(dtype))
    staged = None if result is None else Layout.of((count, *shape), result)
    return [largest(preprocessor.layout, staged), Shifter(call, shape, working_dtype(dtype), count).layout]


def align(call: Call, stack: Stack, shifts: NDArray[np.float64], out: Any) -> Any:
    check_count(len(shifts), stack.count)
    reader = Reader(call, stack)
    shape, dtype = reader.shape, reader.dtype
    destination = _Destination(call, stack, out, working_dtype(dtype))
    if not stack.count:
        call.scratch(destination.request)
        return destination.finish()

    def requests(count: int) -> list[Any]:
        blocks = align_layouts(call, shape, dtype, count, None if destination.direct else destination.dtype)
        return [destination.request, reader.buffer_layout(count), *blocks]

    count, (_, buffer, block, shifting) = call.scratch_batches(batch_size(shape, stack.count), requests)
    preprocessor = Preprocessor(call, shape, dtype, count, filling=may_have_holes(dtype))
    shifter = Shifter(call, shape, working_dtype(dtype), count)
    shifter.set_up(shifting)
    for start, stop in batches([(0, stack.count)], count):
        frames = reader.read(start, stop, buffer)
        if preprocessor.finds_holes(block, frames):
            frames = preprocessor.fill(block, frames)
        target = destination.part(start, stop) if destination.direct else None
        direct = isinstance(target, Span)
        written = (
            target
            if isinstance(target, Span)
            else block.as_layout(Layout.of(frames.shape, destination.dtype))
        )
        moved = shifter.move(frames, shifts[start:stop])
        if written.dtype.kind in "biu":
            write_integers(call, written, shifter, frames, shifts[start:stop], moved)
        else:
            moved.write_floats(call, written)
        if not direct:
            destination.store(start, stop, written)
    return destination.finish()
