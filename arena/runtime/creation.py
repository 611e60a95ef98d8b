"""New arrays that are not the result of an operation."""

from typing import Any

from numpy.typing import DTypeLike

from arena.layout import Layout, checked_dtype, stored_dtype
from arena.memory.waiting import take_or_raise
from arena.runtime import scope, stream_order
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call
from arena.runtime.casting import warn_if_complex_is_lost
from arena.runtime.dispatch import current_stream
from arena.runtime.recording import recorder


def empty(allocator: Allocator, layout: Layout, stream: Any = None, label: str = "") -> Any:
    """A new array, without waiting. One with a label is the library's own, and no scope takes it."""
    if (recording := recorder()) is not None:
        return recording.empty(layout)
    bucket, stream = allocator.bucket(layout), current_stream.get() if stream is None else stream
    if stream is None and allocator.plain and not label and (cached := allocator.pool.take_cached(bucket)):
        scope.adopt(allocator, cached)
        return allocator.array_type._over(allocator, cached, layout, 0)
    backend = allocator.open_backend()
    token = backend.stream(stream)
    taken = take_or_raise(allocator.pool, [bucket])
    (lease,) = taken.leases
    assert lease.ticket.details is not None
    stream_order.declare(backend, lease.ticket.details, token)
    allocator.announce(lease, backend, token, label)
    if not label:
        scope.adopt(allocator, lease)
    return allocator.array_type._over(allocator, lease, layout, allocator.margin)


def asarray(allocator: Allocator, data: Any, dtype: DTypeLike | None = None, stream: Any = None) -> Any:
    """A copy of any array-like, in C order."""
    if (recording := recorder()) is not None:
        copy = recording.asarray(data)
        return copy if dtype is None else copy.astype(dtype)
    with Call(allocator, current_stream.get() if stream is None else stream, "asarray") as call:
        source = call.source(data)
        kind = stored_dtype(source.dtype) if dtype is None else checked_dtype(dtype)
        warn_if_complex_is_lost(source.dtype, kind, stacklevel=4)
        array = empty(allocator, Layout.of(source.shape, kind), stream)
        try:
            call.load(call.span(array), source)
        except BaseException:
            array.release()
            raise
    return array
