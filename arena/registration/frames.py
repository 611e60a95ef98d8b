"""The forms in which frames come, as stacks that can be read in batches."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.arrays.arena import Arena, allocator_for
from arena.backends.protocol import Backend
from arena.layout import DType, Layout, Shape, Span, numeric_array, stored_dtype
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call, Data

# How much is read, stacked or uploaded at a time.
BATCH_BYTES = 32 << 20


def allocator_for_frames(arena: Arena | None, *operands: Any) -> Allocator:
    """As `allocator_for`, also looking at the first of a list of frames."""
    return allocator_for(
        arena, *(each[0] if isinstance(each, list | tuple) and each else each for each in operands)
    )


def frame_shape(shape: Shape, what: str) -> Shape:
    if len(shape) not in (2, 3) or 0 in shape:
        hint = "; choose one frame or one channel" if len(shape) > 3 else ""
        raise ValueError(
            f"{what} must be a 2-D image or a 3-D volume with at least one pixel, not shape {shape}{hint}"
        )
    if len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > 4:
        raise ValueError(
            f"{what} must be a 2-D image or a volume, but shape {shape} is that of a colour image; "
            "choose one channel"
        )
    return shape


def pixel_dtype(dtype: DType) -> DType:
    """The dtype in which a back end reads such pixels."""
    if dtype.kind not in "biuf":
        raise TypeError(f"registration needs real pixels, not dtype {dtype}")
    return np.dtype(np.uint8) if dtype.kind == "b" else stored_dtype(dtype)


def on_host(data: Any) -> NDArray[Any]:
    """A mask or a table, wherever it lies, as a NumPy array."""
    if on_device(data):
        data = data.get() if hasattr(data, "get") else np.from_dlpack(data, device="cpu")
    return numeric_array(data)


def argument_on_host(name: str, data: Any) -> NDArray[Any]:
    """As `on_host`, with errors that name the argument."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            f"{name} takes numbers, not text or a path: read a file with arena.io.open_stack first"
        )
    try:
        return on_host(data)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None


def _interface_shape(data: Any) -> Any:
    if not hasattr(data, "__cuda_array_interface__"):
        raise TypeError(f"this {type(data).__name__} does not say its shape: pass pool.asarray() of it")
    return data.__cuda_array_interface__["shape"]


class Stack:
    """One frame or a stack of them: an array, here or on the device, or a lazy one that slicing reads.

    A frame has `axes` axes, 3 for a volume. With None, `data` is one frame however many it has.
    """

    def __init__(self, data: Any, axes: int | None = 2) -> None:
        self.on_device, self.lazy = on_device(data), False
        if not self.on_device:
            sliceable = hasattr(data, "__getitem__") and not isinstance(data, np.ndarray)
            ndim = len(getattr(data, "shape", ())) if sliceable else 0
            self.lazy = ndim > (axes or 3)
            if not self.lazy:
                data = numeric_array(data[:] if ndim and not hasattr(data, "__array__") else data)
        self.data, self._feed = data, None
        self.shape = tuple(data.shape if hasattr(data, "shape") else _interface_shape(data))
        self.axes = len(self.shape) if axes is None else axes
        self.single = len(self.shape) == self.axes
        self.frame_shape = self.shape[-self.axes :]
        self.count = 1 if self.single or not self.shape else self.shape[0]

    def fitting(self, shape: Shape) -> Stack:
        if len(self.shape) > self.axes + 1 or self.frame_shape != shape:
            raise ValueError(
                f"frames of shape {self.shape} do not match the reference's {shape}: "
                f"give one frame of that shape, or a stack of shape (n, {', '.join(map(str, shape))})"
            )
        return self

    def sliced(self, backend: Backend) -> Any:
        """What reads runs of a lazy stack. One from `open_stack` reads ahead, into page-locked buffers."""
        if self._feed is None and hasattr(type(self.data), "_arena_feed"):
            self._feed = self.data._arena_feed(backend.pinned, backend.name == "cuda")
        return self._feed or self.data

    def middle_planes(self) -> Stack:
        """Of volumes in an array that can be sliced. Anything else stands for itself."""
        if self.axes == 2 or self.lazy or not hasattr(self.data, "__getitem__"):
            return self
        return Stack(self.data[..., self.frame_shape[0] // 2, :, :])


def is_iterable_of_frames(frames: Any, axes: int = 2) -> bool:
    if hasattr(frames, "shape") and hasattr(frames, "__getitem__"):
        return False
    if isinstance(frames, str | bytes | Mapping) or hasattr(frames, "__fspath__"):
        raise TypeError(
            f"frames are arrays, not a {type(frames).__name__}: open a file with arena.io.open_stack first"
        )
    if isinstance(frames, list | tuple) and frames and not hasattr(frames[0], "shape"):
        return np.ndim(frames[0]) == axes  # else nested lists of numbers
    if isinstance(frames, list | tuple) and frames:
        return len(frames[0].shape) >= axes
    return np.iterable(frames) and not hasattr(frames, "__array__") and not on_device(frames)


def peeked(frames: Iterable[Any]) -> tuple[Any, Iterable[Any]]:
    """The first frame or None, and all of them."""
    if isinstance(frames, Sequence):
        return frames[0] if frames else None, frames
    rest = iter(frames)
    first = next(rest, None)
    return first, rest if first is None else itertools.chain([first], rest)


def stacks_of(frames: Iterable[Any], shape: Shape) -> Iterator[Stack]:
    """Runs of host frames, copied as they come since a camera may reuse its buffer; device frames singly."""
    gathered, count = np.empty(0), 0
    for index, item in enumerate(frames):
        frame = Stack(item, len(shape))
        if frame.shape != shape:
            raise ValueError(f"frame {index} has shape {frame.shape}, but the reference has shape {shape}")
        dtype = None if frame.on_device else pixel_dtype(frame.data.dtype)
        if count and (dtype is None or dtype != gathered.dtype or count == len(gathered)):
            yield Stack(gathered[:count], len(shape))
            count = 0
        if dtype is None:
            yield frame
            continue
        if not count:
            gathered = np.empty((max(BATCH_BYTES // frame.data.nbytes, 1), *shape), dtype)
        gathered[count] = frame.data
        count += 1
    if count:
        yield Stack(gathered[:count], len(shape))


class Reader:
    """A stack inside one call. Frames that the back end cannot read where they lie go through a buffer."""

    def __init__(self, call: Call, stack: Stack) -> None:
        self.count, self.shape = stack.count, stack.frame_shape
        self._call, self.lazy = call, stack.lazy
        source: Any = stack.data if stack.lazy else call.source(stack.data)
        known = isinstance(getattr(source, "dtype", None), np.dtype)
        self.dtype = pixel_dtype(source.dtype if known else numeric_array(source[:1]).dtype)
        self.direct = False
        if isinstance(source, Span):
            dense, size = Layout.of(self.shape, self.dtype).strides, self.dtype.itemsize
            strides = (0, *source.strides)[-stack.axes - 1 :]
            source = Span(source.address, Layout((self.count, *self.shape), self.dtype, strides))
            self.direct = strides[1:] == dense and not strides[0] % size and not source.address % size
        elif stack.single:
            source = source[None]
        elif stack.lazy:
            source = stack.sliced(call.backend)
        self._source, self.uploads = source, not isinstance(source, Span)

    @property
    def batch_limit(self) -> int:
        """How many frames make a batch of BATCH_BYTES."""
        return max(BATCH_BYTES // (math.prod(self.shape) * self.dtype.itemsize), 2)

    def buffer_layout(self, count: int) -> Layout | None:
        return None if self.direct else Layout.of((count, *self.shape), self.dtype)

    def data(self, start: int, stop: int) -> Data:
        if not self.lazy:
            whole: Data = self._source if stop - start == self.count else self._source[start:stop]
            return whole
        with self._call.user_code():
            frames = numeric_array(self._source[start:stop])
        if frames.shape != (stop - start, *self.shape):
            raise ValueError(f"reading frames {start}:{stop} of shape {self.shape} gave shape {frames.shape}")
        return frames

    def read(self, start: int, stop: int, buffer: Span | None) -> Span:
        """The frames, in place or in `buffer`."""
        frames = self.data(start, stop)
        if buffer is None:
            assert isinstance(frames, Span)
            return frames
        self._call.load(buffer[: stop - start], frames)
        return buffer[: stop - start]

    def move_to(self, whole: Span) -> None:
        """Load all frames into `whole`, and read them from there."""
        for start, stop in batches([(0, self.count)], self.batch_limit):
            self.read(start, stop, whole[start:])
        self._source, self.lazy = whole, False


def batches(runs: Iterable[tuple[int, int]], size: int) -> Iterator[tuple[int, int]]:
    for first, last in runs:
        for start in range(first, last, size):
            yield start, min(start + size, last)


class DoubleBuffer:
    """Reads batches in turn. Of two buffers, one is filled on a side stream while the other is in use."""

    def __init__(self, call: Call, reader: Reader, first: Span | None, second: Span | None) -> None:
        self._call, self._reader, self._next, self._other = call, reader, first, second
        if second is not None:
            self._side = call.backend.side_stream()
            self._freed = call.backend.record(call.stream)
            # Pinned frames are being read, and the buffers written, until then.
            call.defer(partial(call.backend.synchronize, self._side))

    @staticmethod
    def layouts(call: Call, reader: Reader, count: int, total: int) -> tuple[Layout | None, Layout | None]:
        """Batches of one frame get one buffer, so that room for one frame does for any stack."""
        layout = reader.buffer_layout(count)
        return (
            layout,
            layout if total > count > 1 and reader.uploads and call.backend.name == "cuda" else None,
        )

    def read(self, start: int, stop: int) -> Span:
        """The caller queues all its work on one batch before it reads the next."""
        if self._next is None or self._other is None:
            return self._reader.read(start, stop, self._next)
        backend, stream = self._call.backend, self._call.stream
        buffer, frames = self._next[: stop - start], self._reader.data(start, stop)
        assert not isinstance(frames, Span)
        self._next, self._other = self._other, self._next
        self._freed.order(self._side)
        self._freed = backend.record(stream)  # behind the work on the buffer that is filled next
        backend.upload(buffer, frames, self._side, wait=self._reader.lazy)
        backend.record(self._side).order(stream)
        return buffer
