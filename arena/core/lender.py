"""The private side of an arena: how leases begin and end."""

from __future__ import annotations

import contextlib
import gc
from typing import TYPE_CHECKING, Any, cast

from arena.backends.protocol import Backend, Stream
from arena.core import ordering, scope
from arena.core.array import Array
from arena.core.host_array import HostArray
from arena.core.plans import PlanCache
from arena.core.steward import GUARD_BYTES, Steward, caller
from arena.core.trace import Trace
from arena.errors import ArenaClosed, ArenaError, ArenaExhausted, BufferOverrun
from arena.layout import Layout, checked_dtype, checked_shape
from arena.memory.pool import CLOSED_MESSAGE, Pool
from arena.memory.pressure import Turns, take_or_raise
from arena.memory.records import Lease, Shelf, Ticket
from arena.memory.sizes import aligned, format_size
from arena.memory.store import MOST_SHELVES

if TYPE_CHECKING:
    from arena.core.arena import Arena


class Lender:
    def __init__(self, backend: Backend, capacity: int, limit: int, debug: bool) -> None:
        steward = Steward(backend)
        self._pool = _reserved_pool(backend, steward, capacity, limit)
        # Closing drops these two, since they hold the context.
        self._backend: Backend | None = backend
        self._steward: Steward | None = steward
        self._backend_name = backend.name
        self._array_type = _array_type(backend)
        self._turns = Turns(self._pool)
        self._plans = PlanCache()
        self._shelves: dict[Any, Shelf] = {}  # by a request's arguments, and by layout
        self._traces: list[Trace] = []
        self._margin = GUARD_BYTES if debug else 0
        self._plain = not debug  # whether a take may skip `_announce`

    @property
    def _closed(self) -> bool:
        return self._backend is None

    def _open_backend(self) -> Backend:
        self._pool.check_open()
        if (backend := self._backend) is None:
            raise ArenaClosed(CLOSED_MESSAGE)
        return backend

    def _shelf(self, layout: Layout) -> Shelf:
        key = (type(layout), *layout)
        shelf = self._shelves.get(key)
        if shelf is None:
            size = aligned(layout.footprint)
            shelf = self._remember(key, Shelf(layout, size and size + 2 * self._margin))
        return shelf

    def _shelf_for_request(self, shape: Any, dtype: Any) -> Shelf:
        shelf = self._shelf(Layout.of(checked_shape(shape), checked_dtype(dtype)))
        if type(shape) in (int, tuple):
            with contextlib.suppress(TypeError):  # unhashable
                self._remember((shape, dtype), shelf).spelling = shape
        return shelf

    def _remember(self, key: Any, shelf: Shelf) -> Shelf:
        if len(self._shelves) > 2 * MOST_SHELVES:
            self._shelves.clear()
        return self._shelves.setdefault(key, shelf)

    def _take(self, layout: Layout, stream: Any, label: str = "") -> Array:
        """An array, without waiting. One with a label is the library's own, and no scope takes it."""
        backend = self._open_backend()
        token = backend.stream(stream)
        taken = take_or_raise(self._pool, [self._shelf(layout)])
        (lease,) = taken.leases
        assert lease.ticket.details is not None
        ordering.declare(backend, lease.ticket.details, token)
        self._announce(lease, backend, token, label, scoped=not label)
        return self._array_type._over(cast("Arena", self), lease, layout, self._margin)

    def _announce(self, lease: Lease, backend: Backend, stream: Stream, label: str, *, scoped: bool) -> None:
        """Tell the guards, the traces and the scope of a new lease."""
        details = lease.ticket.details
        assert details is not None
        details.label = label
        if self._margin:
            Steward(backend).guard(lease.ticket, details, stream)
        for trace in self._traces:
            trace._taken(lease)
        if scoped and scope.open_scopes.get():
            self._enter_scope(lease)

    def _enter_scope(self, lease: Lease) -> None:
        innermost = scope.innermost(cast("Arena", self))
        if innermost is not None:
            innermost._add(lease.ticket)

    def _end(self, ticket: Ticket) -> None:
        """Takes no lock and raises nothing."""
        self._pool.release(ticket)
        for trace in self._traces:
            trace._returned(ticket)

    def _release(self, ticket: Ticket) -> None:
        """An explicit release, which debug mode checks."""
        if not self._margin or ticket.over or ticket.details is None:
            self._end(ticket)
            return
        ticket.details.ended_at = caller()
        try:
            overruns = self._inspect(ticket)
        finally:
            self._end(ticket)
        with contextlib.suppress(ArenaError):
            self._pool.drain()  # which poisons the block
        self._raise_overruns(overruns)

    def _inspect(self, ticket: Ticket) -> list[str]:
        try:
            pin = self._pool.pin(ticket)
        except ArenaError:  # closed, forked, or a finalizer ran inside the pool, whose next drain inspects
            return []
        steward = self._steward
        overrun = steward.inspect(ticket, pin.details) if pin and steward else None
        return [overrun] if overrun else []

    def _find_overruns(self) -> list[str]:
        steward = self._steward
        if not self._margin or steward is None:
            return []
        found = [overrun for ticket in self._pool.snapshot()[1] for overrun in self._inspect(ticket)]
        while steward.overruns:
            found.append(steward.overruns.pop())
        return found

    @staticmethod
    def _raise_overruns(overruns: list[str]) -> None:
        if overruns:
            raise BufferOverrun("\n".join(overruns))

    def _close(self) -> None:
        overruns = []
        try:
            with contextlib.suppress(ArenaError):
                overruns = self._find_overruns()
        finally:
            self._pool.close()
            self._plans.close()
            self._backend = self._steward = None
            for trace in self._traces:
                for ticket in list(trace._watched):
                    trace._returned(ticket)
        self._raise_overruns(overruns)

    def _after_fork(self) -> None:
        self._pool.after_fork(usable=self._backend_name == "host")
        self._turns.after_fork()
        self._plans.after_fork()


def _reserved_pool(backend: Backend, steward: Steward, capacity: int, limit: int) -> Pool:
    with contextlib.suppress(MemoryError):
        return Pool(steward, capacity, limit)
    gc.collect()  # a forgotten arena may sit in someone's reference cycle
    with contextlib.suppress(MemoryError):
        return Pool(steward, capacity, limit)
    raise ArenaExhausted(
        f"cannot reserve {format_size(capacity)} on {backend.name}, where "
        f"{format_size(backend.free_memory())} is free: give a smaller capacity"
    )


def _array_type(backend: Backend) -> type[Array]:
    if backend.name == "host":
        return HostArray
    from arena.core.gpu_array import ArenaGPUArray

    return ArenaGPUArray
