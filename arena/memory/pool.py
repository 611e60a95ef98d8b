"""Leases on blocks, safe under threads, finalizers and interrupts."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from heapq import heappop, heappush
from typing import ParamSpec, Protocol, TypeVar

from arena.errors import ArenaClosed, ArenaError
from arena.memory.records import Block, Details, Fence, Lease, Pin, PinTicket, Reservation, Shelf, Ticket
from arena.memory.report import Stats
from arena.memory.store import Store

P = ParamSpec("P")
T = TypeVar("T")

# An interrupt leaves the pool TORN, and the next request rebuilds it from the tickets.
IDLE, BUSY, TORN, CLOSED, FORKED = range(5)

CLOSED_MESSAGE = "this arena is closed; make a new one"
FORKED_MESSAGE = (
    "CUDA cannot be used in a process forked after it started: make workers with "
    'multiprocessing.get_context("spawn"), or use backend="host" in them'
)


class Device(Protocol):
    """What the pool needs from outside."""

    def reserve(self, nbytes: int) -> Reservation: ...

    def retire(self, ticket: Ticket, details: Details) -> Collection[Fence]:
        """Take leave of a block, and return the fences that its next user must wait for."""

    def record_all(self) -> Fence: ...


class Taken:
    """The outcome of one request."""

    __slots__ = ("leases", "slabs")

    def __init__(self, leases: list[Lease], slabs: list[Reservation]) -> None:
        self.leases = leases
        self.slabs = slabs  # holding these keeps the memory valid past close()


class Pool:
    """`held` and the pins' records are the truth; every other field can be rebuilt from them."""

    def __init__(self, device: Device, capacity: int, limit: int) -> None:
        self.limit = limit
        self.state = IDLE
        self._device: Device | None = device
        self._first_size = capacity
        self._store = Store(device.reserve, limit)
        self._store.add_slab(capacity)
        self._first_slab = next(iter(self._store.slabs))
        # Re-entrant, so that a finalizer which calls in meets an error and not a deadlock.
        self._lock = threading.RLock()
        self._held: set[Ticket] = set()
        self._pins: dict[PinTicket, Ticket] = {}
        self._returned: deque[Ticket | PinTicket] = deque()
        self._give_back = self._returned.append
        self._in_use = self._exported = self._peak = self._hits = self._misses = 0

    @property
    def takes(self) -> int:
        return self._hits + self._misses

    def take_cached(self, shelf: Shelf) -> Lease | None:
        """The fast path: a cached block that no stream but the default has used, if there is one."""
        with self._lock:
            if self.state:
                self._recover()
            try:
                self.state = BUSY
                returned, held = self._returned, self._held
                last = returned[0] if len(returned) == 1 else None
                if (
                    type(last) is Ticket
                    and last.shelf is shelf
                    and not (last.details or shelf.blocks)
                    and not (shelf.former and shelf.former[0] < last.block)
                    and last in held
                ):
                    # A loop's usual round: the block passes straight on, and the accounts stay as they are.
                    returned.popleft()
                    lease = Lease()
                    lease.ticket = ticket = Ticket(lease, self._give_back)
                    ticket.block = last.block
                    ticket.shelf = shelf
                    ticket.ended = False
                    ticket.details = None
                    held.remove(last)
                    held.add(ticket)
                else:
                    self._drain()
                    blocks, former = shelf.blocks, shelf.former
                    if (
                        not blocks
                        or blocks[0].address in self._store.fences
                        or (former and former[0] < blocks[0])
                    ):
                        self.state = IDLE
                        return None
                    lease = self._lease(shelf, heappop(blocks))
                self._hits += 1
                self.state = IDLE
            except BaseException:
                self.state = TORN
                raise
        return lease

    def take_all(self, shelves: Sequence[Shelf], *, grow: bool = False) -> Taken | None:
        """A lease for each shelf, with the fences to wait for in its details, or None and nothing taken."""
        return self._locked(self._take_all, shelves, grow)

    def release(self, ticket: Ticket) -> None:
        if not ticket.ended:
            ticket.ended = True
            self._give_back(ticket)

    def pin(self, ticket: Ticket) -> Pin | None:
        """None if the lease is over."""
        return self._locked(self._pin, ticket)

    def snapshot(self) -> tuple[Stats, list[Ticket]]:
        return self._locked(lambda: (self._stats(), list(self._held)))

    def stats(self) -> Stats:
        return self._locked(self._stats)

    def unheld(self) -> int:
        """The bytes under the limit that nobody holds."""
        return self._locked(lambda: self.limit - self._in_use - self._exported)

    def forget_places(self) -> None:
        """Let the next requests pack afresh."""
        self._locked(lambda: self._store.former.forget())

    def drain(self) -> None:
        self._locked(lambda: None)

    def trim(self) -> None:
        self._locked(self._trim)

    def close(self) -> None:
        with self._lock:
            if self.state == BUSY:
                self._recover()
            self.state = CLOSED
            for ticket in self._held:
                ticket.ended = True
                if ticket.details is not None:
                    ticket.details.streams.clear()
                    ticket.details.fences.clear()
            self._store.forget_cache()
            # A slab goes back to the driver now, or with the last pin on it.
            self._store = Store(_refuse, 0)
            self._device = None
            self._held.clear()
            self._pins.clear()
            self._returned.clear()

    def after_fork(self, *, usable: bool) -> None:
        """Called in the child, where the threads that were inside the pool do not exist."""
        self._lock = threading.RLock()
        if self.state != CLOSED:
            self.state = TORN if usable else FORKED

    def check_open(self) -> None:
        if self.state == CLOSED:
            raise ArenaClosed(CLOSED_MESSAGE)
        if self.state == FORKED:
            raise ArenaError(FORKED_MESSAGE)

    def _locked(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            if self.state:
                self._recover()
            try:
                self.state = BUSY
                self._drain()
                result = action(*args, **kwargs)
                self.state = IDLE
            except BaseException:
                self.state = TORN
                raise
        return result

    def _recover(self) -> None:
        self.check_open()
        if self.state == BUSY:
            raise ArenaError(
                "a finalizer or signal handler used the arena while this thread was inside it; "
                "only release() is safe there"
            )
        try:
            self.state = BUSY
            self._rebuild()
            self.state = IDLE
        except BaseException:
            self.state = TORN
            raise

    def _rebuild(self) -> None:
        assert self._device is not None
        self._store.rebuild([ticket.block for ticket in self._held], self._device.record_all())
        # An ended lease counts as in use until the next drain sorts it out again.
        self._in_use = sum(ticket.block.size for ticket in self._held)
        self._exported = 0
        for ticket in self._held:
            if ticket.details is not None:
                ticket.details.pins, ticket.details.exported = 0, False
            if ticket.over:
                self._give_back(ticket)
        for record in self._pins:
            record.details.pins += 1
            if record() is None:
                self._give_back(record)

    def _lease(self, shelf: Shelf, block: Block) -> Lease:
        lease = Lease()
        lease.ticket = ticket = Ticket(lease, self._give_back)
        ticket.block = block
        ticket.shelf = shelf
        ticket.ended = False
        ticket.details = None
        self._held.add(ticket)
        self._in_use = in_use = self._in_use + shelf.size
        if in_use > self._peak:
            self._peak = in_use
        return lease

    def _drain(self) -> None:
        returned, held = self._returned, self._held
        while returned:
            ticket = returned.pop()
            if ticket.details is not None:
                self._settle(ticket, ticket.details)
            elif ticket in held:  # a released lease comes back again when it dies
                held.remove(ticket)
                shelf = ticket.shelf
                self._in_use -= shelf.size
                if not shelf.blocks:
                    self._store.shelves.add(shelf)
                heappush(shelf.blocks, ticket.block)

    def _settle(self, record: Ticket | PinTicket, details: Details) -> None:
        """Account for the end of a lease with details, or of a pin."""
        if isinstance(record, Ticket):
            ticket = record
            if ticket not in self._held or details.exported:
                return
            details.exported = True
            self._in_use -= ticket.block.size
            self._exported += ticket.block.size
        elif record in self._pins:
            ticket = self._pins.pop(record)
            details.pins -= 1
        else:
            return
        if details.exported and not details.pins:
            assert self._device is not None
            fences = self._device.retire(ticket, details)
            if fences and ticket.block.size:
                self._store.fences[ticket.block.address] = fences
            self._held.remove(ticket)
            self._exported -= ticket.block.size
            self._store.shelves.add(ticket.shelf)
            heappush(ticket.shelf.blocks, ticket.block)

    def _take_all(self, shelves: Sequence[Shelf], grow: bool) -> Taken | None:
        store = self._store
        found = store.take_all(shelves)
        if found is None and grow and self.limit > self._first_size:
            found = store.take_growing(shelves)
        if found is None:
            return None
        blocks, hits = found
        self._hits += hits
        self._misses += len(blocks) - hits
        leases = [self._lease(shelf, block) for shelf, block in zip(shelves, blocks, strict=True)]
        for lease in leases:
            details = lease.ticket.details = Details()
            details.fences.update(store.fences.pop(lease.ticket.block.address, ()))
        return Taken(leases, [store.slabs[block.slab].reservation for block in blocks if block.size])

    def _pin(self, ticket: Ticket) -> Pin | None:
        if ticket.over:
            return None
        if ticket.details is None:
            ticket.details = Details()
        slab = self._store.slabs.get(ticket.block.slab)
        pin = Pin(ticket.details, slab.reservation if slab else None)
        record = PinTicket(pin, self._give_back)
        record.details = ticket.details
        self._pins[record] = ticket
        ticket.details.pins += 1
        return pin

    def _trim(self) -> None:
        store = self._store
        first = store.slabs.get(self._first_slab)
        store.drop_empty_slabs(keep=self._first_slab if first and first.size == self._first_size else None)
        if not store.slabs and store.grow(self._first_size):
            self._first_slab = next(iter(store.slabs))

    def _stats(self) -> Stats:
        store = self._store
        return Stats(
            capacity=store.capacity,
            in_use=self._in_use,
            exported=self._exported,
            cached=store.cached,
            peak=self._peak,
            largest_free=store.largest_free,
            hits=self._hits,
            misses=self._misses,
            reservations=store.reservations,
        )


def _refuse(nbytes: int) -> Reservation:
    raise MemoryError(nbytes)
