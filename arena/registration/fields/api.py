"""`register_field`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.layout import Shape
from arena.registration.fields.field import Field
from arena.registration.fields.measuring import Run, empty_results
from arena.registration.fields.overlay import Measurer
from arena.registration.fields.plan import checked_plan
from arena.registration.frames import (
    Stack,
    allocator_for_frames,
    frame_shape,
    is_iterable_of_frames,
    peeked,
    stacks_of,
)
from arena.registration.workspace import Workspace


def _references(reference: Any) -> tuple[Shape, Stack | Iterator[Stack]]:
    """A frame's shape, and the reference, which is an iterator if it came as an iterable of frames."""
    if is_iterable_of_frames(reference):
        first, items = peeked(reference)
        if first is None:
            raise ValueError("the reference holds no frame")
        shape = Stack(first).shape
        found: Any = stacks_of(items, shape)
        whole = (1, *shape)
    else:
        found = Stack(reference)
        shape, whole = found.frame_shape, found.shape
    if len(whole) not in (2, 3) or 0 in shape:
        raise ValueError(
            f"a field is measured on 2-D images, so the reference is one or a stack, not shape {whole}"
        )
    if 0 not in whole:
        frame_shape(whole, "the reference")  # which knows a colour image
    return shape, found


def _unequal(references: object, frames: object) -> ValueError:
    return ValueError(
        f"a stack of references is paired with the frames, but it has {references} and there are {frames}; "
        "give as many of each, or one 2-D reference for all"
    )


def _paired(
    references: Stack | Iterator[Stack], frames: Stack | Iterator[Stack]
) -> Iterator[tuple[Run, Run]]:
    """Runs of frames, each with its references."""
    stacks = [frames] if isinstance(frames, Stack) else frames
    if isinstance(references, Stack):
        if references.single:
            yield from ((Run(references, 0, 1), Run(each, 0, each.count)) for each in stacks if each.count)
            return
        if isinstance(frames, Stack) and references.count != frames.count:
            raise _unequal(references.count, frames.count)
        references = iter([references] * bool(references.count))
    current, used, done = next(references, None), 0, 0
    for stack in stacks:
        start = 0
        while start < stack.count:
            if current is None:
                raise _unequal(done, "more")
            number = min(stack.count - start, current.count - used)
            yield Run(current, used, number), Run(stack, start, number)
            start, used, done = start + number, used + number, done + number
            if used == current.count:
                current, used = next(references, None), 0
    if current is not None:
        raise _unequal("more", done)


def register_field(
    reference: Any,
    frames: Any,
    *,
    window: int | tuple[int, int] = 64,
    step: int | tuple[int, int] | None = None,
    arena: Arena | None = None,
    stream: Any = None,
    **options: Any,
) -> Field:
    """A shift for each window of each frame: the reference at `p` is the frame at `p - shift`.

    Windows are 16 px or more on a side, and lie `step` apart, half a window by default. A stack as
    `reference` pairs its frames with those of `frames`. `max_shift`, `mask`, `despike`, `flat` and `dark` are
    as in `Registration`, and as there, pixels that are not finite and still structure count as masked.
    """
    shape, references = _references(reference)
    plan, corrections = checked_plan(shape, window, step, options)
    allocator = allocator_for_frames(arena, reference, frames, options.get("mask"))
    stacks = stacks_of(frames, shape) if is_iterable_of_frames(frames) else Stack(frames).fitting(shape)
    measurer = Measurer(Workspace(allocator, stream, shape), corrections, plan)
    parts = [part for runs in _paired(references, stacks) for part in measurer.parts(*runs)]
    arrays = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(empty_results(plan, 0), *parts, strict=True))
    )
    centres = np.stack(np.meshgrid(*(each.centres.places for each in plan.reported), indexing="ij"), -1)
    single = isinstance(stacks, Stack) and stacks.single
    return Field(centres, *(each[0] if single else each for each in arrays))
