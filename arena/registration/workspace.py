"""Arrays that last from one library call to the next, as a mean or corrected frames do.

Memory that is held while a call waits for more could starve other threads, so such arrays lie in the arena
only while it has ample room, and otherwise on the host.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from arena.compiled.function import Compiled
from arena.errors import ArenaExhausted
from arena.layout import DType, Layout, Shape, Span, numeric_array, stored_dtype
from arena.registration.batching import batch_size
from arena.registration.frames import BATCH_BYTES, Reader, Stack, batches
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call, NewArray

LABEL = "Registration"
# The room that stays free for the calls: enough to measure a float64 frame with masks and holes.
SPARE_BYTES_A_PIXEL, SPARE_BYTES = 128, 1 << 20
# Frames on the GPU are taken this many times as many at once as others, since each part ends with a wait.
DEVICE_PARTS = 4
MOST_FRAMES = 1 << 14


def library_function(function: Callable[..., Any]) -> Compiled:
    """Compiled, without the warning that it meets many shapes."""
    return Compiled(function, warns=False)


class Workspace:
    """For frames of `shape`, during one call of the user's."""

    def __init__(self, allocator: Allocator, stream: Any, shape: Shape) -> None:
        self.allocator, self.stream, self.shape = allocator, stream, shape
        self.on_gpu = allocator.backend_name == "cuda"

    def call(self) -> Call:
        return Call(self.allocator, self.stream, LABEL)

    def run(self, function: Compiled, *args: Any, **static: Any) -> Any:
        return function.using(arena=self.allocator.arena, stream=self.stream)(*args, **static)

    def is_ample(self, nbytes: int = 0) -> bool:
        spare = SPARE_BYTES_A_PIXEL * math.prod(self.shape) + SPARE_BYTES
        return nbytes + spare <= self.allocator.queue.room()

    def empty(self, shape: Shape, dtype: DTypeLike) -> Any:
        held = self._held(Layout.of(shape, np.dtype(dtype)), lambda call, span: None)
        return np.empty(shape, dtype) if held is None else held

    def copy(self, data: Any, dtype: DType) -> Any:
        """Of an array anywhere."""
        held = self._held(
            Layout.of(tuple(data.shape), dtype), lambda call, span: call.load(span, call.source(data))
        )
        return self.on_host(data) if held is None else held

    def on_host(self, data: Any) -> Any:
        """A copy."""
        with self.call() as call:
            source = call.source(data)
            return call.get(source) if isinstance(source, Span) else source.copy()

    def in_arena(self, data: Any) -> Any:
        """A copy in the arena, whatever room that leaves."""
        with self.call() as call:
            source = call.source(data)
            request = NewArray(Layout.of(source.shape, stored_dtype(source.dtype)))
            call.load(call.scratch(request)[0], source)
        return request.array

    def uploaded(self, stack: Stack) -> Stack:
        """The frames on the GPU, if they are to be uploaded and there is room, or else as they are."""
        if not self.on_gpu or stack.on_device or not stack.count:
            return stack
        layout = Layout.of((stack.count, *stack.frame_shape), self.dtype(stack))
        held = self._held(layout, lambda call, span: Reader(call, stack).move_to(span))
        return stack if held is None else Stack(held, stack.axes)

    def dtype(self, stack: Stack) -> DType:
        with self.call() as call:
            return Reader(call, stack).dtype

    def frames(self, stack: Stack, start: int, stop: int) -> Any:
        """An array with a leading axis."""
        if stack.lazy:
            with self.call() as call:
                return numeric_array(Reader(call, stack).data(start, stop))
        data = stack.data
        if not hasattr(data, "__getitem__"):  # it has only an interface to its memory
            data = self.in_arena(data)
        return data[None] if stack.single else data[start:stop]

    def parts(
        self, stack: Stack, start: int = 0, stop: int | None = None, *, copied: bool = False
    ) -> Iterator[Stack]:
        """The frames as arrays, few enough at a time to be held as floats if they are read or `copied`."""
        pixels = math.prod(self.shape)
        nbytes = BATCH_BYTES * (DEVICE_PARTS if self.on_gpu and stack.on_device else 1)
        most = max(min(nbytes // 4, self.allocator.queue.room() // 32) // pixels, 1)
        if stack.on_device and not copied:
            most = MOST_FRAMES
        for first, last in batches([(start, stack.count if stop is None else stop)], _power_of_two(most)):
            yield Stack(self.frames(stack, first, last), stack.axes)

    def in_batches(self, count: int, bytes_a_pixel: int, work: Callable[[slice], object]) -> None:
        """Call `work` for slices of `count` frames. It does nothing if it lacks room, about so many bytes."""
        fitting = self.allocator.queue.room() // (bytes_a_pixel * math.prod(self.shape))
        most = batch_size(self.allocator.backend_name, self.shape, MOST_FRAMES)
        most *= 2 if self.on_gpu else 1  # where each batch ends with a wait
        size, start = min(most, _power_of_two(max(fitting, 1))), 0
        while start < count:
            try:
                work(slice(start, min(start + size, count)))
                start += size
            except ArenaExhausted:
                if min(size, count - start) == 1:
                    raise
                size = _power_of_two(min(size, count - start) - 1)

    def _held(self, layout: Layout, fill: Callable[[Call, Span], object]) -> Any:
        if not self.is_ample(layout.nbytes):
            return None
        request = NewArray(layout, kept=True)
        with self.call() as call:
            # An arena that grows should not fill the card.
            large = layout.nbytes > DEVICE_PARTS * BATCH_BYTES
            if (
                large
                and layout.nbytes > self.allocator.stats().largest_free + call.backend.free_memory() // 2
            ):
                return None
            try:
                (span,) = call.scratch(request, optional=True)
            except ArenaExhausted:  # the room is there, but in pieces
                return None
            if self.is_ample():  # other threads may have counted on the same room
                fill(call, span)
                return request.array
            request.array.release()
        return None


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1
