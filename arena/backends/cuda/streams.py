"""Stream tokens and fences."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any

import pycuda.driver

from arena.backends.cuda.context import Context, Resource, may_clean_up, run_pushed
from arena.backends.cuda.driver import NOT_READY, check, cu
from arena.errors import ContextError

DEFAULT = cu.CUstream(0)
# The legacy stream's two names, and the per-thread default stream, which is ordered with it anyway.
DEFAULT_HANDLES = (0, 1, 2)
MOST_IDLE_SIDE_STREAMS = 8

_NON_BLOCKING = int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
_UNTIMED = int(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)


class Stream:
    """A stream other than the default one, with whatever keeps it alive."""

    __slots__ = ("__weakref__", "blocking", "handle", "owner", "raw")

    def __init__(self, handle: int, blocking: bool, owner: object) -> None:
        self.handle = handle
        self.raw = cu.CUstream(handle)
        self.blocking = blocking  # whether the driver orders it with the default stream
        self.owner = owner

    @property
    def closed(self) -> bool:
        """Whether its owner has ended it early, as `cuda.core`'s `close()` does."""
        try:
            return hasattr(self.owner, "__cuda_stream__") and _handle_of(self.owner) != self.handle
        except Exception:  # each library has its own error for that
            return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.handle == other.handle

    def __hash__(self) -> int:
        return self.handle


def raw(stream: Stream | None) -> Any:
    return DEFAULT if stream is None else stream.raw


def from_handle(context: Context, handle: int, owner: object = None) -> Stream | None:
    if handle in DEFAULT_HANDLES:
        return None
    if int(context.call(cu.cuStreamGetCtx, handle)) != context.handle:
        raise ContextError("this stream belongs to another CUDA context: make it inside pool.activate()")
    return Stream(handle, not context.call(cu.cuStreamGetFlags, handle) & _NON_BLOCKING, owner)


def from_user(context: Context, stream: Any) -> Stream | None:
    if isinstance(stream, pycuda.driver.Stream):
        token = from_handle(context, stream.handle)
        if token is not None:
            current = pycuda.driver.Context.get_current()
            maker = current if current is not None and current.handle == context.handle else context.owner
            weakref.finalize(token, _drop_pycuda_stream, context, [maker, stream]).atexit = False
        return token
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(f"stream= takes a PyCUDA stream or an object with __cuda_stream__, not {stream!r}")
    return from_handle(context, _handle_of(stream), stream)


def _handle_of(stream: Any) -> int:
    protocol = stream.__cuda_stream__
    return int((protocol() if callable(protocol) else protocol)[1])


def _drop_pycuda_stream(context: Context, held: list[Any]) -> None:
    """On most threads PyCUDA leaks a stream unless the object of its context is current."""
    if may_clean_up() and context.alive:
        run_pushed(held[0], held.clear)


class Event(Resource):
    """A fence behind the work that a stream had when `record` was last called."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, cu.cuEventDestroy, cu.cuEventCreate, _UNTIMED)

    def record(self, stream: Stream | None) -> Event:
        self.context.call(cu.cuEventRecord, self.handle, raw(stream))
        return self

    def order(self, stream: Stream | None) -> None:
        self.context.call(cu.cuStreamWaitEvent, raw(stream), self.handle, 0)

    def done(self) -> bool:
        status = self.context.run(cu.cuEventQuery, self.handle)
        if status[0] == NOT_READY:
            return False
        check(status)
        return True

    def wait(self) -> None:
        self.context.call(cu.cuEventSynchronize, self.handle)


class ContextFence:
    """Behind every stream. It costs nothing until someone needs it, and then waits for the device."""

    def __init__(self, context: Context) -> None:
        self._context: Context | None = context

    def order(self, stream: Stream | None) -> None:
        if (context := self._context) is not None:
            context.call(cu.cuCtxSynchronize)
            self._context = None

    def done(self) -> bool:
        return self._context is None


class SideStreams:
    """The library's own streams. Each is lent to one caller, and comes back when that caller drops it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: deque[Resource] = deque(maxlen=MOST_IDLE_SIDE_STREAMS)

    def lend(self) -> Stream:
        try:
            owned = self._idle.pop()
        except IndexError:
            owned = Resource(self._context, cu.cuStreamDestroy, cu.cuStreamCreate, _NON_BLOCKING)
        token = Stream(int(owned.handle), False, owned)
        weakref.finalize(token, self._idle.append, owned).atexit = False
        return token
