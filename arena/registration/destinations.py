"""Where moved frames go: a new array, the user's own, or a dataset that takes slices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from arena.layout import DType, Layout, Span, span_of, stored_dtype, working_dtype
from arena.registration.frames import Stack, pixel_dtype
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, Data
from arena.runtime.output import Output


def is_lazy_output(out: Any) -> bool:
    """Whether `out` is written by slices, as a dataset in a file is."""
    storing = all(hasattr(out, name) for name in ("shape", "dtype", "__setitem__"))
    return storing and not isinstance(out, np.ndarray) and not on_device(out)


def moved_dtype(frames: DType, interpolation: str, corrects: bool) -> DType:
    """Of a result without `out=`. Only values that are copied keep their type."""
    pixels = frames if frames.kind == "b" else pixel_dtype(frames)
    return pixels if interpolation == "nearest" and not corrects else working_dtype(pixels)


class Destination:
    """`out`, or a new array like the frames, seen as a stack. Put `request` in the call's scratch request."""

    def __init__(self, call: Call, stack: Stack, out: Any, dtype: DType) -> None:
        self._call, self._out, self._single = call, out, stack.single
        self._output, self.request = None, None
        if is_lazy_output(out):
            if tuple(out.shape) != stack.shape:
                raise ValueError(f"out= has shape {tuple(out.shape)}, but the result has shape {stack.shape}")
            self.dtype = stored_dtype(out.dtype)
            return
        given = isinstance(out, np.ndarray) or on_device(out)
        self.dtype = stored_dtype(call.borrow(out).dtype) if given else dtype
        self._output = Output(call, out, Layout.of(stack.shape, self.dtype), stack.on_device)
        self.request = self._output.request
        if given and not stack.lazy:
            _refuse_partial_overlap(self._output.target, call.borrow(stack.data))

    @property
    def own(self) -> Span | None:
        """Its memory, if results can be computed there. A new array is at address 0 until it exists."""
        if self._output is None:
            return None
        if self.request is not None and not hasattr(self.request, "array"):
            whole: Any = Span(0, self.request.layout)
        else:
            whole = self._output.target if self.request else self._output.buffer
        return (whole[None] if self._single else whole) if isinstance(whole, Span) else None

    def store(self, start: int, stop: int, frames: Span) -> None:
        if self._output is not None:
            target = self._output.target
            self._call.store(target[None] if self._single else target[start:stop], frames)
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
