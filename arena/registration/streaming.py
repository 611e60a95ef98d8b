"""Moving frames in whatever form they come, into whatever `out=` is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from arena.layout import Layout, Shape
from arena.registration.destinations import is_lazy_output, kept_apart
from arena.registration.flat_field import FlatField
from arena.registration.frames import Stack, is_iterable_of_frames, stacks_of
from arena.registration.moving import Motion as Motion
from arena.registration.moving import move_stack
from arena.runtime import creation, scope
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device


def _check_count(motion: Any, frames: int) -> None:
    if isinstance(motion, Motion) and not motion.shared and len(motion.table) != frames:
        held = (
            "the offsets hold {} shifts"
            if motion.name == "offsets"
            else f"the {motion.name} is for {{}} frames"
        )
        raise ValueError(f"{held.format(len(motion.table))}, but there are {frames} frames")


def moved(
    allocator: Allocator,
    stream: Any,
    frames: Any,
    shape: Shape,
    motion: Motion | Callable[[Stack], Motion],
    out: Any = None,
    correction: FlatField | None = None,
    label: str = "align",
) -> Any:
    """Frames of `shape`, moved. A function as `motion` measures each part, so an iterable is read once."""

    def move(stack: Stack, own: Any, target: Any) -> Any:
        found = own if isinstance(own, Motion) else own(stack)
        return move_stack(allocator, stream, stack, found, correction, target, label)

    if not is_iterable_of_frames(frames, len(shape)):
        stack = Stack(frames, len(shape)).fitting(shape)
        _check_count(motion, stack.count)
        return move(stack, motion, out)
    if out is None:
        return _joined(allocator, stream, shape, _move_each(move, frames, shape, motion, None))
    if tuple(getattr(out, "shape", ()))[1:] != shape:
        found = getattr(out, "shape", f"a {type(out).__name__}")
        raise ValueError(f"out= must be a stack of frames of shape {shape}, not {found}")
    if not is_lazy_output(out):
        checked = kept_apart(allocator, stream, frames, out)
        frames = list(checked) if isinstance(frames, Sequence) else checked  # before anything is written
    _move_each(move, frames, shape, motion, out)
    return out


def _move_each(move: Any, frames: Iterable[Any], shape: Shape, motion: Any, out: Any) -> list[Any]:
    """Gives the moved parts, if there is no `out`."""
    parts, start, own = [], 0, motion
    table = motion.table if isinstance(motion, Motion) and not motion.shared else None
    for stack in stacks_of(frames, shape):
        stop = start + stack.count
        for given, what in ((table, f"shifts in {getattr(motion, 'name', '')}"), (out, "frames in out=")):
            if given is not None and stop > given.shape[0]:
                raise ValueError(f"there are more frames than the {given.shape[0]} {what}")
        if table is not None:
            own = motion._replace(table=table[start:stop])
        place = start if stack.single else slice(start, stop)
        if out is None:
            part = move(stack, own, None)
            parts.append(scope.disown(part) if stack.on_device else part)  # `frames` may have one open
        elif is_lazy_output(out):
            out[place] = move(stack, own, np.empty(stack.shape, out.dtype))
        else:
            move(stack, own, out[place])
        start = stop
    _check_count(motion, start)
    if out is not None and out.shape[0] != start:
        raise ValueError(f"out= has room for {out.shape[0]} frames, but there were {start}")
    return parts


def _joined(allocator: Allocator, stream: Any, frame: Shape, parts: list[Any]) -> Any:
    lengths = [1 if part.ndim == len(frame) else len(part) for part in parts]
    shape, dtype = (sum(lengths), *frame), np.result_type(*{part.dtype for part in parts} or [np.float32])
    whole: Any = (
        creation.empty(allocator, Layout.of(shape, dtype), stream)
        if on_device(*parts)
        else np.empty(shape, dtype)
    )
    stop = len(whole)
    while parts:
        start = stop - lengths.pop()
        whole[start:stop], stop = parts.pop(), start
    return whole
