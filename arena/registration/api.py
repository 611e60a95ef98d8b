"""`Registration` and `register`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.errors import ArenaClosed
from arena.layout import Shape
from arena.registration.align import motion_for
from arena.registration.frames import (
    Stack,
    allocator_for_frames,
    frame_shape,
    is_iterable_of_frames,
    stacks_of,
)
from arena.registration.offsets import Offsets
from arena.registration.options import checked_options
from arena.registration.shifting import Interpolation, checked_interpolation
from arena.registration.streaming import Motion, moved
from arena.registration.translation.measurer import Measurer
from arena.registration.translation.single_batch import spare_layout
from arena.registration.translation.stack_passes import LABEL, Prepared, prepare
from arena.registration.translation.validity import as_offsets
from arena.runtime.call import Call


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

    def align(
        self,
        frames: Any,
        offsets: Any = None,
        *,
        out: Any = None,
        interpolation: Interpolation | str = "fourier",
        stream: Any = None,
    ) -> Any:
        """The frames moved onto the reference by `offsets` or plain shifts, which are measured if not given.

        One shift may serve all frames. `interpolation` is "fourier", "cubic", "linear", or "nearest", which
        keeps the frames' values and dtype. Otherwise the result is float unless `out` says otherwise, and
        integers are rounded and clipped, keeping each frame's mean. Pixels that come from more than half a
        pixel outside the frame are 0. Pixels without a value are filled from their neighbours first, while
        `mask` and `despike` bear only on measuring.
        """
        self._open()
        shape, kind = self._shape, checked_interpolation(interpolation)

        def measured(stack: Stack) -> Motion:
            return motion_for(self.measure(stack.data, stream=stream), shape, kind)

        motion = measured if offsets is None else motion_for(offsets, shape, kind)
        return moved(self._allocator, stream, frames, shape, motion, out)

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
