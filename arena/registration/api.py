"""`Registration` and `register`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.errors import ArenaClosed
from arena.layout import Shape
from arena.registration.align import motion_for
from arena.registration.flat_field import parts_read
from arena.registration.frames import (
    Stack,
    allocator_for_frames,
    frame_shape,
    is_iterable_of_frames,
    stacks_of,
)
from arena.registration.offsets import Offsets
from arena.registration.recipe import Recipe
from arena.registration.shifting import Interpolation, checked_interpolation
from arena.registration.streaming import Motion, moved
from arena.registration.translation.validity import Estimates
from arena.registration.workspace import Workspace
from arena.runtime.allocator import Allocator


def checked_reference(reference: Any, what: str = "the reference") -> tuple[Stack, Shape]:
    stack = Stack(reference, None)
    return stack, frame_shape(stack.shape, what)


def estimates_of(frames: Any, shape: Shape, measure: Callable[[Stack], Estimates]) -> Estimates:
    """A row for each frame, in whatever form they come, or one row without an axis for a single frame."""
    if is_iterable_of_frames(frames, len(shape)):
        if parts := [measure(stack) for stack in stacks_of(frames, shape)]:
            return np.concatenate(parts)
        frames = np.empty((0, *shape), np.float32)
    stack = Stack(frames, len(shape)).fitting(shape)
    estimates = measure(stack)
    return estimates[0] if stack.single else estimates


class _Comparison:
    """Measures frames against a reference, after correcting both."""

    def __init__(self, allocator: Allocator, stream: Any, image: Stack, recipe: Recipe, keep: bool) -> None:
        self._allocator, self._recipe, self._shape = allocator, recipe, image.shape
        work = Workspace(allocator, stream, image.shape)
        self._flat_field, image = recipe.reading(work, image)
        self.search = recipe.search(work, image, keep=keep)

    def offsets(self, stream: Any, frames: Any) -> Offsets:
        def measure(stack: Stack) -> Estimates:
            if (flat_field := self._flat_field) is None or not stack.count:
                return self.search.estimates(stream, stack)
            parts = parts_read(Workspace(self._allocator, stream, self._shape), flat_field, stack)
            return np.concatenate([self.search.estimates(stream, part) for part in parts])

        return self._recipe.offsets(estimates_of(frames, self._shape, measure))


class Aligner:
    """What `Registration` and `Tracker` share."""

    _allocator: Allocator
    _recipe: Recipe
    _closed = False

    def measure(self, frames: Any, *, stream: Any = None) -> Offsets:
        raise NotImplementedError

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
        `mask` and `despike` bear only on measuring. With `flat` or `dark`, the frames come out corrected.
        """
        self._require_open()
        shape, kind = self._recipe.options.shape, checked_interpolation(interpolation)

        def measured(stack: Stack) -> Motion:
            return motion_for(self.measure(stack.data, stream=stream), shape, kind)

        motion = measured if offsets is None else motion_for(offsets, shape, kind)
        return moved(self._allocator, stream, frames, shape, motion, out, self._recipe.flat_field)

    def close(self) -> None:
        """Give its memory back. Idempotent."""
        self._closed = True
        if self._recipe.flat_field is not None:
            self._recipe.flat_field.release()

    def _require_open(self) -> None:
        if self._closed:
            raise ArenaClosed(f"this {type(self).__name__} is closed: make a new one")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        options, state = self._recipe.options, ", closed" if self._closed else ""
        where = self._allocator.backend_name
        how = options.method if self._recipe.motion == "shift" else self._recipe.motion
        return f"<{type(self).__name__} {options.shape}, {how}, on {where}{state}>"


class Registration(Aligner):
    """Measures and undoes the translation of images or volumes against one reference, transformed once.

    A shift is (row, column), to apply to the frame to put it on the reference, as in scikit-image: a frame
    equal to ``np.roll(reference, (3, -2), (0, 1))`` has shift (-3, 2). A volume's starts with the plane.

    `method` is "precise", "fast" or "phase" (plain phase correlation, with no window). `max_shift` bounds the
    shift's distance from `expected`, in pixels: one number, or one for each axis. `mask` is True where pixels
    are good, in the reference and in every frame. Pixels that are not finite, or the largest value of a
    32-bit integer type, count as masked, and so do surrounds, overlays, gaps and stuck pixels that a frame
    shares with the reference. `despike` ignores hot pixels and cosmic rays, and with them any real feature of
    a pixel or two. With `flat` or `dark`, the reference and the frames are read as
    ``(frame - dark) / (flat - dark)``.

    `motion` is "shift", or for images "rigid", which also finds an angle, or "similarity", which finds a
    scale too.

    It is a context manager, and safe to call from several threads.
    """

    __module__ = "arena"

    def __init__(
        self,
        reference: Any,
        *,
        motion: Literal["shift", "rigid", "similarity"] | str = "shift",
        method: Literal["precise", "fast", "phase"] | str = "precise",
        subpixel: bool = True,
        max_shift: float | Sequence[float | None] | None = None,
        expected: Sequence[float] | None = None,
        mask: Any = None,
        despike: bool = False,
        flat: Any = None,
        dark: Any = None,
        arena: Arena | None = None,
        stream: Any = None,
    ) -> None:
        image, shape = checked_reference(reference)
        self._allocator = allocator_for(arena, reference, mask)
        self._recipe = Recipe.checked(
            shape,
            motion=motion,
            method=method,
            subpixel=subpixel,
            max_shift=max_shift,
            expected=expected,
            mask=mask,
            despike=despike,
            flat=flat,
            dark=dark,
        )
        self._comparison = _Comparison(self._allocator, stream, image, self._recipe, keep=True)

    def measure(self, frames: Any, *, stream: Any = None) -> Offsets:
        """The offsets of one frame, a stack, anything with `shape` and slicing, or an iterable of frames."""
        self._require_open()
        return self._comparison.offsets(stream, frames)

    def close(self) -> None:
        """Give the reference's memory back. Idempotent."""
        super().close()
        self._comparison.search.close()


def register(
    reference: Any, frames: Any, *, arena: Arena | None = None, stream: Any = None, **options: Any
) -> Offsets:
    """``Registration(reference, **options).measure(frames)``, with nothing left in the arena.

    It keeps no memory while it waits for more, so many threads can share an arena with room for one.
    """
    image, shape = checked_reference(reference)
    allocator = allocator_for_frames(arena, reference, frames, options.get("mask"))
    comparison = _Comparison(allocator, stream, image, Recipe.checked(shape, **options), keep=False)
    return comparison.offsets(stream, frames)
