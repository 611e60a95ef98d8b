"""Stream order for blocks.

Every stream that the library is given follows the default stream, so work there needs no record. A lease's
details list the rest: fences behind the library's own work, streams that the user declared, and exports
whose streams are unknown.
"""

from __future__ import annotations

import weakref

from arena.backends.protocol import Backend, Stream
from arena.memory.records import Details, Fence, Pin

MOST_STREAMS = 16


class CallFence:
    """Behind one call's work. It exists before that work does, so an interrupt cannot leave a block bare."""

    def __init__(self, backend: Backend, stream: Stream) -> None:
        self._open: tuple[Backend, Stream] | None = (backend, stream)
        self._sealed: Fence | None = None

    @property
    def sealed(self) -> bool:
        return self._open is None

    def seal(self) -> None:
        self._sealed = self._now()
        self._open = None

    def order(self, stream: Stream) -> None:
        self._now().order(stream)

    def done(self) -> bool:
        return self._sealed is not None and self._sealed.done()

    def _now(self) -> Fence:
        if (pending := self._open) is not None:
            return pending[0].record(pending[1])
        assert self._sealed is not None
        return self._sealed


def order_behind(backend: Backend, details: Details, stream: Stream, own: Fence | None = None) -> list[Fence]:
    """Order `stream` behind a block's pending work, and return the fences that it is wholly behind."""
    if details.consumers:
        gone = [consumer for consumer in details.consumers.copy() if consumer() is None]
        backend.record_all().order(stream)
        details.consumers.difference_update(gone)
    for declared in details.streams.copy().values():
        if declared != stream:
            backend.record(declared).order(stream)
    earlier = details.fences - {own}
    complete = [fence for fence in earlier if not isinstance(fence, CallFence) or fence.sealed]
    for fence in earlier:
        fence.order(stream)
    return complete


def follow(backend: Backend, details: Details, stream: Stream, successor: Fence | None) -> None:
    """Order `stream` behind a block's pending work, which `successor` then stands for.

    Without a successor, `stream` is the default one, or is declared on the block.
    """
    pending = details.fences or details.streams or details.consumers
    passed = order_behind(backend, details, stream, successor) if pending else ()
    if successor is not None:
        details.fences.add(successor)
    details.fences.difference_update(passed)
    # Last, since until now the default stream could be given work on the block, or take over its fences.
    if stream is not None:
        backend.follow_default(stream)


def declare(backend: Backend, details: Details, stream: Stream) -> None:
    """Note that the user may queue work on `stream`, at any time until the lease ends."""
    if stream is not None:
        details.streams[stream.handle] = stream
        for handle, oldest in list(details.streams.items())[:-MOST_STREAMS]:
            details.fences.add(backend.record(oldest))
            details.streams.pop(handle, None)
    follow(backend, details, stream, None)


def add_consumer(pin: Pin) -> None:
    """Note an export that may work on any stream for as long as `pin` lives."""
    pin.details.consumers.add(weakref.ref(pin))


def final_fences(backend: Backend, details: Details) -> tuple[Fence, ...]:
    """What the next user of an ended lease's block waits for. The lease lets go of it all."""
    if details.consumers:
        details.fences.add(backend.record_all())
    details.fences.update([backend.record(stream) for stream in details.streams.copy().values()])
    details.streams.clear()
    fences = tuple(details.fences)
    details.fences.clear()  # a stale array must not keep the context alive through them
    return fences
