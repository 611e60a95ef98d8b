"""`Registration` and `register`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.errors import ArenaClosed
from arena.layout import Layout, Shape
from arena.registration.align import (
    align,
    check_count,
    checked_shifts,
    is_lazy_output,
    kept_apart,
)
from arena.registration.frames import (
    Stack,
    frame_shape,
    is_iterable_of_frames,
    stacks_of,
)
from arena.registration.offsets import Offsets
from arena.registration.options import checked_options
from arena.registration.translation.measurer import Measurer
from arena.registration.translation.single_batch import spare_layout
from arena.registration.translation.stack_passes import LABEL, Prepared, prepare
from arena.registration.translation.validity import as_offsets
from arena.runtime import creation, scope
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call


def allocator_for_frames(arena: Arena | None, *operands: Any) -> Allocator:
    """As `allocator_for`, also looking at the first of a list of frames."""
    return allocator_for(
        arena, *(each[0] if isinstance(each, list | tuple) and each else each for each in operands)
    )


def _checked_reference(reference: Any) -> tuple[Stack, Shape]:
    stack = Stack(reference, None)
    return stack, frame_shape(stack.shape, "the reference")


def _offsets(measurer: Measurer, shape: Shape, stream: Any, frames: Any) -> Offsets:
    if is_iterable_of_frames(frames, len(shape)):
        if parts := [measurer.estimates(stream, stack) for stack in stacks_of(frames, shape)]:
            return as_offsets(np.concatenate(parts))
        frames = np.empty((0, *shape), np.float32)
    stack = Stack(frames, len(shape)).fitting(shape)
    estimates = measurer.estimates(stream, stack)
    return as_offsets(estimates[0] if stack.single else estimates)


class Registration:
    """Measures and undoes the translation of images or volumes against one reference, transformed once.

    A shift is (row, column), to apply to the frame to put it on the reference, as in scikit-image: a frame
    equal to ``np.roll(reference, (3, -2), (0, 1))`` has shift (-3, 2).

    `method` is "precise", "fast" or "phase" (plain phase correlation, with no window). `max_shift` bounds the
    shift, in pixels: one number, or one for each axis. `mask` is True where pixels are good, in the reference
    and in every frame. Pixels that are not finite, or the largest value of a 32-bit integer type, count as
    masked, and so do surrounds, overlays, gaps and stuck pixels that a frame shares with the reference.
    `despike` ignores hot pixels and cosmic rays, and with them any real feature of a pixel or two.

    It is a context manager, and safe to call from several threads.
    """

    __module__ = "arena"

    def __init__(
        self,
        reference: Any,
        *,
        method: Literal["precise", "fast", "phase"] | str = "precise",
        subpixel: bool = True,
        max_shift: float | Sequence[float | None] | None = None,
        mask: Any = None,
        despike: bool = False,
        arena: Arena | None = None,
        stream: Any = None,
    ) -> None:
        image, shape = _checked_reference(reference)
        self._allocator = allocator_for(arena, reference, mask)
        options = checked_options(
            shape, method=method, subpixel=subpixel, max_shift=max_shift, mask=mask, despike=despike
        )
        self._shape, self._method = shape, method
        self._measurer = Measurer(self._allocator, stream, image, options)
        estimator = self._measurer.estimator
        with Call(self._allocator, stream, LABEL) as call:
            prepared, spare = prepare(call, estimator, image, spare_layout(call, estimator))
            self._measurer.keep(call, prepared, spare)
        self._prepared: Prepared | None = prepared

    def measure(self, frames: Any, *, stream: Any = None) -> Offsets:
        """The offsets of one frame, a stack, anything with `shape` and slicing, or an iterable of frames."""
        self._open()
        return _offsets(self._measurer, self._shape, stream, frames)

    def align(self, frames: Any, offsets: Any = None, *, out: Any = None, stream: Any = None) -> Any:
        """The frames moved onto the reference by `offsets` or plain shifts, which are measured if not given.

        Pixels that come from more than half a pixel outside the frame are 0. The result is float unless `out`
        says otherwise; integers are rounded and clipped, keeping each frame's mean. Pixels without a value
        are filled from their neighbours first, while `mask` and `despike` bear only on measuring.
        """
        self._open()
        if is_iterable_of_frames(frames, len(self._shape)):
            return self._align_each(frames, None if offsets is None else checked_shifts(offsets), out, stream)
        stack = Stack(frames, len(self._shape)).fitting(self._shape)
        shifts = checked_shifts(self.measure(stack.data, stream=stream) if offsets is None else offsets)
        with Call(self._allocator, stream, "align") as call:
            return align(call, stack, shifts, out)

    def _align_each(self, frames: Iterable[Any], shifts: Any, out: Any, stream: Any) -> Any:
        """Goes through `frames` once."""
        shape, parts, start = self._shape, [], 0
        if out is not None and tuple(getattr(out, "shape", ()))[1:] != shape:
            found = getattr(out, "shape", f"a {type(out).__name__}")
            raise ValueError(f"out= must be a stack of frames of shape {shape}, not {found}")
        if out is not None and not is_lazy_output(out):
            checked = kept_apart(self._allocator, stream, frames, out)
            frames = list(checked) if isinstance(frames, Sequence) else checked  # before anything is written
        for stack in stacks_of(frames, shape):
            stop = start + stack.count
            for given, what in ((shifts, "shifts in offsets"), (out, "frames in out=")):
                if given is not None and stop > given.shape[0]:
                    raise ValueError(f"there are more frames than the {given.shape[0]} {what}")
            place = start if stack.single else slice(start, stop)
            own = None if shifts is None else shifts[start:stop]
            if out is None:
                part = self.align(stack.data, own, stream=stream)
                parts.append(scope.disown(part) if stack.on_device else part)  # `frames` may have one open
            elif is_lazy_output(out):
                out[place] = self.align(stack.data, own, out=np.empty(stack.shape, out.dtype), stream=stream)
            else:
                self.align(stack.data, own, out=out[place], stream=stream)
            start = stop
        if shifts is not None:
            check_count(len(shifts), start)
        if out is not None and out.shape[0] != start:
            raise ValueError(f"out= has room for {out.shape[0]} frames, but there were {start}")
        return self._joined(parts, start, stream) if out is None else out

    def _joined(self, parts: list[Any], count: int, stream: Any) -> Any:
        shape = (count, *self._shape)
        dtype = np.result_type(np.float32, *{part.dtype for part in parts})
        whole: Any = (
            creation.empty(self._allocator, Layout.of(shape, dtype), stream)
            if on_device(*parts)
            else np.empty(shape, dtype)
        )
        while parts:
            part = parts.pop()
            start = count - (1 if part.ndim < len(shape) else len(part))
            whole[start:count], count = part, start
        return whole

    def _open(self) -> Prepared:
        if (prepared := self._prepared) is None:
            raise ArenaClosed("this Registration is closed: make a new one")
        return prepared

    def close(self) -> None:
        """Give the reference's memory back. Idempotent."""
        prepared, self._prepared = self._prepared, None
        if prepared is not None:
            prepared.kept.release()
            self._measurer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._prepared is None else ""
        return f"<Registration {self._shape}, {self._method}, on {self._allocator.backend_name}{state}>"


def register(
    reference: Any, frames: Any, *, arena: Arena | None = None, stream: Any = None, **options: Any
) -> Offsets:
    """``Registration(reference, **options).measure(frames)``, with nothing left in the arena.

    It keeps no memory while it waits for more, so many threads can share an arena with room for one.
    """
    image, shape = _checked_reference(reference)
    allocator = allocator_for_frames(arena, reference, frames, options.get("mask"))
    measurer = Measurer(allocator, stream, image, checked_options(shape, **options))
    return _offsets(measurer, shape, stream, frames)
