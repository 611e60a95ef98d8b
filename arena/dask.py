"""Registration on a Dask cluster: workers read, measure and move their own frames."""

import copy
import math
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from arena.arrays.arena import Arena, allocator_for
from arena.io.chunks import runs
from arena.io.lazy_arrays import Pixels
from arena.io.optional import require
from arena.io.stack import Stack
from arena.layout import DType, Shape, stored_dtype
from arena.registration.align import motion_for
from arena.registration.api import Registration
from arena.registration.destinations import moved_dtype
from arena.registration.flat_field import FlatField
from arena.registration.frames import frame_shape
from arena.registration.offsets import Offsets
from arena.registration.recipe import Recipe
from arena.registration.shifting import Interpolation, checked_interpolation
from arena.registration.streaming import Motion, moved

__all__ = ["align", "register"]

# A stack on disk is cut into about this many tasks, each short enough to be redone if its worker dies.
_TASKS = 1024
_MOST_CHUNKS_A_TASK = 32
_IMAGES = ("mask", "flat", "dark")


def register(reference: Any, frames: Any, **options: Any) -> Offsets:
    """`arena.register` for a Dask array, or a stack from `arena.io.open_stack`, on Dask's current scheduler.

    Each worker gets the reference once, and measures in its own `Arena.current()`. `options` are those
    of `Registration`. A stack's files must have the same paths on every worker.
    """
    dask = require("dask", "arena.dask.register")
    measurer = _checked_measurer(dask, reference, frames, options, "arena.register")
    shape, shared = measurer.reference.shape, _node(measurer, "reference")
    if isinstance(frames, Stack) and frames.shape != shape:
        stack = _node(frames, "stack")
        tasks = [dask.delayed(_Measurer.measure_stored)(shared, stack, each) for each in _shares(frames)]
    else:
        blocks = _in_whole_frames(frames, shape).to_delayed().ravel()
        tasks = [dask.delayed(_Measurer.measure)(shared, block) for block in blocks]
    with _large_graphs_allowed():
        parts = dask.compute(*tasks)
    offsets: Offsets = parts[0] if frames.shape == shape else _joined(parts)
    return offsets


def align(
    reference: Any,
    frames: Any,
    offsets: Any = None,
    *,
    interpolation: Interpolation | str = "fourier",
    dtype: DTypeLike | None = None,
    **options: Any,
) -> Any:
    """``Registration(reference, **options).align(frames, offsets)``, as a lazy Dask array.

    The reference, the frames and `options` are as in `register`. Without `offsets`, each block is measured
    when it is computed. `dtype` gives the result that an `out=` of that type would get.
    """
    dask = require("dask", "arena.dask.align")
    measurer = _checked_measurer(dask, reference, frames, options, "arena.Registration.align")
    shape, kind = measurer.reference.shape, checked_interpolation(interpolation)
    flat_field, blocks = measurer.recipe().flat_field, _in_whole_frames(frames, shape)
    usual = moved_dtype(frames.dtype, kind, flat_field is not None)
    made = stored_dtype(usual if dtype is None else np.dtype(dtype))
    motion = None if offsets is None else motion_for(_computed(offsets), shape, kind)
    numbers: tuple[Any, ...] = ()
    axes, array = "nzyx"[-blocks.ndim :], require("dask.array", "arena.dask.align")
    if motion is not None and not motion.shared:
        _check_count(len(motion.table), 1 if blocks.shape == shape else blocks.shape[0])
        if blocks.shape != shape:
            numbers = array.arange(len(blocks), chunks=blocks.chunks[:1]), axes[0]
    mover = _Mover(
        shape, measurer if motion is None else motion, kind, flat_field, made, options.get("arena")
    )
    # Each computation moves with a copy, so that the array itself holds nothing in an arena.
    shared = dask.delayed(_Mover.fresh)(_node(mover, "motion"))
    meta = np.empty((0,) * blocks.ndim, made)
    return array.blockwise(
        _Mover.move, axes, shared, None, blocks, axes, *numbers, meta=meta, align_arrays=False, token="align"
    )


def _checked_measurer(
    dask: Any, reference: Any, frames: Any, options: dict[str, Any], without_dask: str
) -> "_Measurer":
    if not isinstance(frames, Stack) and not isinstance(frames, require("dask.array", "arena.dask").Array):
        raise TypeError(
            f"frames must be a Dask array or a stack from arena.io.open_stack, not {type(frames).__name__}; "
            f"wrap them with dask.array.from_array, or use {without_dask}"
        )
    in_process = [dask.base.named_schedulers[name] for name in ("sync", "threads")]
    if options.get("arena") is not None and dask.base.get_scheduler() not in (None, *in_process):
        raise ValueError(
            "an arena cannot be sent to other processes; leave arena= out, and each uses its own"
        )
    measurer = _Measurer(reference, options)
    axes = len(frame_shape(measurer.reference.shape, "the reference"))
    if frames.ndim not in (axes, axes + 1) or frames.shape[-axes:] != measurer.reference.shape:
        raise ValueError(
            f"frames of shape {frames.shape} do not match the reference's {measurer.reference.shape}; "
            "give one frame like it, or a stack of them"
        )
    return measurer


def _check_count(shifts: int, frames: float) -> None:
    if math.isnan(frames):
        raise ValueError(
            "offsets cannot be paired with frames in blocks of unknown length; "
            "call frames.compute_chunk_sizes() first"
        )
    if shifts != frames:
        raise ValueError(f"the offsets hold {shifts} shifts, but there are {frames} frames")


class _Measurer:
    """A reference and its options. Each process that gets a copy builds one `Registration` from it.

    It is a node of the graph, not scattered data, so a worker that replaces a dead one can still get it.
    `kind` is a class to build in its place.
    """

    def __init__(
        self,
        reference: Any,
        options: dict[str, Any],
        make_arena: Callable[[], Arena] | None = None,
        kind: Callable[..., Any] | None = None,
    ) -> None:
        self.reference = _on_host(reference)
        images: dict[str, Any] = {
            name: _on_host(options[name]) for name in _IMAGES if options.get(name) is not None
        }
        self._options, self._make_arena, self._kind = options | images, make_arena, kind
        self._lock = threading.Lock()
        self._arena: Arena | None = None
        self._registration: Registration | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Measurer, (self.reference, self._options, self._make_arena, self._kind)

    def recipe(self) -> Recipe:
        """The options, checked without an arena."""
        options = {name: value for name, value in self._options.items() if name not in ("arena", "stream")}
        return Recipe.checked(self.reference.shape, **options)

    @property
    def arena(self) -> Arena:
        """The one from `make_arena`."""
        assert self._make_arena is not None
        with self._lock:
            self._arena = self._arena or self._make_arena()
            return self._arena

    def measure(self, frames: Any) -> Offsets:
        own: dict[str, Any] = {"arena": self.arena} if self._make_arena else {}
        with self._lock:
            if self._registration is None:
                self._registration = (self._kind or Registration)(self.reference, **self._options, **own)
        return self._registration.measure(frames)

    def measure_stored(self, stack: Stack, frames: range) -> Offsets:
        return _joined([self.measure(stack[chunk]) for chunk in runs(frames, stack._chunk_length)])


@dataclass(frozen=True, eq=False)
class _Mover:
    shape: Shape
    motion: Motion | _Measurer
    interpolation: Interpolation
    flat_field: FlatField | None
    dtype: DType
    arena: Arena | None

    def fresh(self) -> "_Mover":
        return replace(self, motion=copy.copy(self.motion))

    def move(self, frames: Any, numbers: Pixels | None = None) -> Any:
        """`numbers` are the frames' rows in the motion's table."""
        if isinstance(motion := self.motion, _Measurer):
            motion = motion_for(motion.measure(frames), self.shape, self.interpolation)
        elif numbers is not None:
            motion = motion._replace(table=motion.table[numbers])
        out = np.empty(frames.shape, self.dtype)
        return moved(allocator_for(self.arena), None, frames, self.shape, motion, out, self.flat_field)


def _computed(value: Any) -> Any:
    return value.compute() if hasattr(value, "compute") else value


def _on_host(image: Any) -> Pixels:
    image = _computed(image)
    array: Pixels = np.asanyarray(image.get() if hasattr(image, "get") else image)
    return array


def _node(value: object, name: str) -> Any:
    """`value` in a graph, where each worker fetches it once."""
    delayed = require("dask", "arena.dask").delayed
    return delayed(value, name=f"arena-{name}-{uuid.uuid4().hex}", traverse=False)


def _shares(stack: Stack) -> list[range]:
    """The frames of each task, in order."""
    chunks = min(math.ceil(len(stack) / stack._chunk_length / _TASKS), _MOST_CHUNKS_A_TASK)
    numbers = range(len(stack))
    return [numbers[run] for run in runs(numbers, chunks * stack._chunk_length)]


def _in_whole_frames(frames: Any, shape: Shape) -> Any:
    """A Dask array none of whose blocks splits a frame of `shape`."""
    if not isinstance(frames, Stack):
        return frames.rechunk(dict.fromkeys(range(frames.ndim)[-len(shape) :], -1))
    chunks = (frames._chunk_length, *shape)[-frames.ndim :]
    name, meta = f"arena-stack-{uuid.uuid4().hex}", np.empty((0,) * frames.ndim, frames.dtype)
    return require("dask.array", "arena.dask").from_array(frames, chunks, name=name, meta=meta, fancy=False)


@contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    """Dask's advice on seeing a large reference in the graph is to scatter it, which is not as safe."""
    with require("dask", "arena.dask").config.set(
        {"distributed.admin.large-graph-warning-threshold": "1 TB"}
    ):
        yield


def _joined(parts: Sequence[Offsets]) -> Offsets:
    """Of the parts' own type. A field's centres are the same for every frame."""
    names = [field.name for field in fields(parts[0]) if field.name != "centres"]
    return replace(
        parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    )
