"""Registration on a Dask cluster: workers read and measure their own frames, and only offsets return."""

import math
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.io.chunks import runs
from arena.io.lazy_arrays import Pixels
from arena.io.optional import require
from arena.io.stack import Stack
from arena.registration.api import Registration
from arena.registration.offsets import Offsets

__all__ = ["register"]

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
    if not isinstance(frames, Stack) and not isinstance(frames, require("dask.array", "arena.dask").Array):
        raise TypeError(
            f"frames must be a Dask array or a stack from arena.io.open_stack, not {type(frames).__name__}; "
            "wrap them with dask.array.from_array, or use arena.register"
        )
    if options.get("arena") is not None and dask.base.get_scheduler() not in (None, *_in_process(dask)):
        raise ValueError(
            "an arena cannot be sent to other processes; leave arena= out, and each uses its own"
        )
    measurer = _Measurer(reference, options)
    axes = measurer.reference.ndim
    if frames.ndim not in (axes, axes + 1) or frames.shape[-axes:] != measurer.reference.shape:
        raise ValueError(
            f"frames of shape {frames.shape} do not match the reference's {measurer.reference.shape}; "
            "give one frame like it, or a stack of them"
        )
    with _large_graphs_allowed():
        parts = dask.compute(*_tasks(measurer, frames))
    offsets: Offsets = _joined(parts) if frames.ndim > axes else parts[0]
    return offsets


def _in_process(dask: Any) -> list[object]:
    return [dask.base.named_schedulers[name] for name in ("sync", "threads")]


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
        self._registration: Registration | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Measurer, (self.reference, self._options, self._make_arena, self._kind)

    def measure(self, frames: Any) -> Offsets:
        with self._lock:
            if self._registration is None:
                own: dict[str, Any] = {"arena": self._make_arena()} if self._make_arena else {}
                self._registration = (self._kind or Registration)(self.reference, **self._options, **own)
        return self._registration.measure(frames)

    def measure_stored(self, stack: Stack, frames: range) -> Offsets:
        return _joined([self.measure(stack[chunk]) for chunk in runs(frames, stack._chunk_length)])


def _on_host(image: Any) -> Pixels:
    if hasattr(image, "compute"):
        image = image.compute()
    array: Pixels = np.asanyarray(image.get() if hasattr(image, "get") else image)
    return array


def _tasks(measurer: _Measurer, frames: Any) -> list[Any]:
    """One delayed `Offsets` for each run of frames, in order."""
    delayed = require("dask", "arena.dask").delayed

    def node(value: object, name: str) -> Any:
        return delayed(value, name=f"arena-{name}-{uuid.uuid4().hex}", traverse=False)

    shared = node(measurer, "reference")
    if not isinstance(frames, Stack):
        whole_frames = frames.rechunk(dict.fromkeys(range(frames.ndim)[-measurer.reference.ndim :], -1))
        return [delayed(_Measurer.measure)(shared, block) for block in whole_frames.to_delayed().ravel()]
    if frames.ndim == measurer.reference.ndim:  # The stack is one volume.
        return [delayed(_Measurer.measure)(shared, node(frames, "stack"))]
    chunks = min(math.ceil(len(frames) / frames._chunk_length / _TASKS), _MOST_CHUNKS_A_TASK)
    stack, numbers = node(frames, "stack"), range(len(frames))
    measure = delayed(_Measurer.measure_stored)
    return [measure(shared, stack, numbers[run]) for run in runs(numbers, chunks * frames._chunk_length)]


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
