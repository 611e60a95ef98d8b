"""An arena's memory and plans: how leases begin and end."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import os
import weakref
from collections.abc import Callable, Collection
from typing import Any

from arena.backends import reclaim
from arena.backends.protocol import Backend, Stream
from arena.cache import BoundedCache
from arena.errors import ArenaClosed, ArenaError, ArenaExhausted, BufferOverrun
from arena.interrupts import Section
from arena.layout import Layout
from arena.memory.pool import CLOSED_MESSAGE, Pool
from arena.memory.records import Bucket, Details, Fence, Lease, Ticket
from arena.memory.report import Stats
from arena.memory.sizes import aligned, format_size
from arena.memory.slabs import MOST_BUCKETS
from arena.memory.waiting import WaitQueue
from arena.runtime import guards, stream_order
from arena.runtime.timeline import Timeline

MOST_PLANS = 32
MOST_PROGRAMS = 2048


class _Device:
    """The pool's link to a back end. It holds no allocator, so dropping one frees its memory at once."""

    def __init__(self, backend: Backend, overruns: list[str]) -> None:
        self._backend, self._overruns = backend, overruns
        self.reserve, self.record_all, self.reclaim = backend.reserve, backend.record_all, _trim_all

    def retire(self, ticket: Ticket, details: Details) -> Collection[Fence]:
        if details.taken_at:
            self._overruns += guards.check(self._backend, ticket, details)
            guards.poison(self._backend, ticket, details)
        return [fence for fence in stream_order.final_fences(self._backend, details) if not fence.done()]


class Allocator:
    """What an `Arena` holds. `array_type` is the subclass of `Buffer` that its arrays have."""

    def __init__(self, backend: Backend, array_type: Any, capacity: int, limit: int, debug: bool) -> None:
        self._overruns: list[str] = []  # found, and not yet raised
        self.pool = _reserved_pool(backend, _Device(backend, self._overruns), capacity, limit)
        self.backend: Backend | None = backend  # closing drops it, since it holds the context
        self.backend_name = backend.name
        self.array_type = array_type
        self.queue = WaitQueue(self.pool)
        self.plans = BoundedCache(MOST_PLANS)
        self.programs = BoundedCache(MOST_PROGRAMS)
        self.arena_type: Any = None
        self.handle: Callable[[], Any] = lambda: None  # a weak reference to its `Arena`
        self.buckets = BoundedCache(2 * MOST_BUCKETS)  # by layout, and by the arguments of `Arena.array`
        self.timelines: set[Timeline] = set()
        self.margin = guards.GUARD_BYTES if debug else 0
        self.plain = not debug  # whether a take may skip `announce`
        _all_allocators.add(weakref.ref(self, _all_allocators.discard))

    @property
    def closed(self) -> bool:
        return self.backend is None

    @property
    def arena(self) -> Any:
        """Arrays keep their allocator alive and not its `Arena`, so that is made again if need be."""
        arena = self.handle()
        if arena is None:
            arena = object.__new__(self.arena_type)
            arena._allocator, self.handle = self, weakref.ref(arena)
        return arena

    def open_backend(self) -> Backend:
        self.pool.check_open()
        if (backend := self.backend) is None:
            raise ArenaClosed(CLOSED_MESSAGE)
        return backend

    def bucket(self, layout: Layout) -> Bucket:
        def make() -> Bucket:
            size = aligned(layout.footprint)
            return Bucket(layout, size and size + 2 * self.margin)

        return self.buckets.get((type(layout), *layout), make)

    def announce(self, lease: Lease, backend: Backend, stream: Stream, label: str) -> None:
        """Label a new lease, write its guards and add it to the timelines."""
        details = lease.ticket.details
        assert details is not None
        details.label = label
        if self.margin:
            guards.write(backend, lease.ticket, details, stream)
        for timeline in self.timelines.copy():
            timeline._taken(lease)

    def end(self, ticket: Ticket) -> None:
        """End a lease. This takes no lock and raises nothing."""
        self.pool.release(ticket)
        for timeline in self.timelines.copy():
            timeline._returned(ticket)

    def release(self, ticket: Ticket) -> None:
        """End a lease at the user's request, which debug mode checks."""
        if not self.margin or ticket.over or ticket.details is None:
            self.end(ticket)
            return
        ticket.details.ended_at = guards.caller()
        try:
            overruns = self._check_guards(ticket)
        finally:
            self.end(ticket)
        with contextlib.suppress(ArenaError):
            self.pool.drain()  # which poisons the block
        raise_overruns(overruns)

    def stats(self) -> Stats:
        raise_overruns(self._find_overruns())
        stats = self.pool.stats()
        return dataclasses.replace(stats, largest_free=max(stats.largest_free - 2 * self.margin, 0))

    def record_timeline(self, section: Section[Timeline]) -> Timeline:
        """A timeline that lasts as long as `section`."""
        timeline = Timeline()

        def stop() -> None:
            timeline._finish()
            self.timelines.discard(timeline)
            self.plain = not self.margin and not self.timelines

        section.defer(stop)
        self.timelines.add(timeline)
        self.plain = False
        timeline._held_at_start(self.pool.snapshot()[1])
        return timeline

    def trim(self) -> None:
        self.pool.trim()
        self.plans.entries.clear()

    def close(self) -> None:
        overruns = []
        try:
            with contextlib.suppress(ArenaError):
                overruns = self._find_overruns()
        finally:
            self.pool.close()
            self.plans.close()
            self.programs.close()
            self.backend = None
            for timeline in self.timelines.copy():
                for ticket in list(timeline._watched):
                    timeline._returned(ticket)
        raise_overruns(overruns)

    def _check_guards(self, ticket: Ticket) -> list[str]:
        try:
            pin = self.pool.pin(ticket)
        except ArenaError:  # closed, forked, or a finalizer ran inside the pool, whose next drain checks
            return []
        backend = self.backend
        return guards.check(backend, ticket, pin.details) if pin and backend else []

    def _find_overruns(self) -> list[str]:
        if not self.margin or self.closed:
            return []
        found = [overrun for ticket in self.pool.snapshot()[1] for overrun in self._check_guards(ticket)]
        while self._overruns:
            found.append(self._overruns.pop())
        return found


def raise_overruns(overruns: list[str]) -> None:
    if overruns:
        raise BufferOverrun("\n".join(overruns))


def _reserved_pool(backend: Backend, device: _Device, capacity: int, limit: int) -> Pool:
    with contextlib.suppress(MemoryError):
        return Pool(device, capacity, limit)
    gc.collect()  # a forgotten arena may sit in someone's reference cycle
    with contextlib.suppress(MemoryError):
        return Pool(device, capacity, limit)
    raise ArenaExhausted(
        f"cannot reserve {format_size(capacity)} on {backend.name}, where "
        f"{format_size(backend.free_memory())} is free: give a smaller capacity"
    )


def _live_allocators() -> list[Allocator]:
    return [allocator for entry in _all_allocators.copy() if (allocator := entry()) is not None]


def _trim_all() -> bool:
    """Give the driver every empty added slab and idle plan."""
    if any(allocator.pool.entered() for allocator in _live_allocators()):  # it must not wait for another pool
        return False
    gc.collect()
    for allocator in _live_allocators():
        with contextlib.suppress(ArenaError):
            allocator.trim()
    return True


def _after_fork() -> None:
    for allocator in _live_allocators():
        allocator.pool.after_fork(usable=allocator.backend_name == "host")
        for part in (allocator.queue, allocator.plans, allocator.programs, allocator.buckets):
            part.after_fork()


_all_allocators: set[weakref.ref[Allocator]] = set()  # unlike a WeakSet, safe to read while threads add to it
reclaim.reclaim = _trim_all
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
