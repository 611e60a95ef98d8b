"""`build_reference`: a sharp mean of a drifting stack."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.layout import Layout, Span, checked_count, working_dtype
from arena.registration.averaging import Averager, averaging_layouts
from arena.registration.fourier_shift import batch_size
from arena.registration.frames import (
    Reader,
    Stack,
    allocator_for_frames,
    frame_shape,
    is_iterable_of_frames,
)
from arena.registration.options import checked_options
from arena.registration.still.stacks import find_overlay
from arena.registration.translation.measurer import estimator_for, masking
from arena.registration.translation.solver import solver_for
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.output import Output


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
    estimator = estimator_for(allocator, stream, stack, checked_options(shape, **options))
    overlay = find_overlay(allocator, stream, stack, estimator.options) if rounds else None
    if overlay is not None:
        estimator = masking(allocator, stream, estimator, overlay.pixels)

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
        averager = Averager(call, estimator, reader, count, [None if staying else buffer, *spans])
        return output.finish(averager.mean(rounds, overlay))


def _fits(call: Call, frames: int, others: int) -> bool:
    """With room to spare: the arena may be in pieces, and one that grows should not fill the card."""
    stats = call.allocator.stats()
    obtainable = stats.largest_free + call.backend.free_memory() // 2
    return frames + 2 * others <= min(call.allocator.queue.room(), obtainable)
