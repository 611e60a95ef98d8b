"""Leases on blocks, safe under threads, finalizers and interrupts."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from heapq import heappop, heappush
from typing import Any, ParamSpec, Protocol, TypeVar

from arena.errors import ArenaClosed, ArenaError
from arena.memory.records import Block, Bucket, Details, Fence, Lease, Pin, PinTicket, Reservation, Ticket
from arena.memory.report import Stats
from arena.memory.slabs import Slabs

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
        """Finish with a returned block, and give the fences that its next user must wait for."""

    def record_all(self) -> Fence: ...

    def reclaim(self) -> bool:
        """Have every pool give its spare memory back, and say whether that could be done."""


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
        self._memory = Slabs(device.reserve, limit)
        self._memory.add_first_slab(capacity)
        # Re-entrant, so that a finalizer which calls in meets an error and not a deadlock.
        self.lock = threading.RLock()
        self._held: set[Ticket] = set()
        self._pins: dict[PinTicket, Ticket] = {}
        self._returned: deque[Ticket | PinTicket] = deque()
        self._give_back = self._returned.append
        self._in_use = self._exported = self._peak = self._hits = self._misses = 0

    @property
    def takes(self) -> int:
        return self._hits + self._misses

    def take_cached(self, bucket: Bucket) -> Lease | None:
        """The fast path: a cached block that no stream but the default has used, if there is one."""
        with self.lock:
            if self.state:
                self._recover()
            try:
                self.state = BUSY
                returned, held = self._returned, self._held
                last: Any = returned[0] if len(returned) == 1 else None
                if (
                    last in held
                    and last.bucket is bucket
                    and not (last.details or bucket.blocks)
                    and not (bucket.former and bucket.former[0] < last.block)
                ):
                    # A loop's usual round: the block passes straight on, and the accounts stay as they are.
                    last.ended = True
                    returned.popleft()
                    lease = Lease()
                    lease.ticket = ticket = Ticket(lease, self._give_back)
                    ticket.block = last.block
                    ticket.bucket = bucket
                    ticket.ended = False
                    ticket.details = None
                    held.remove(last)
                    held.add(ticket)
                else:
                    self._drain()
                    blocks, former = bucket.blocks, bucket.former
                    if (
                        not blocks
                        or blocks[0].address in self._memory.fences
                        or (former and former[0] < blocks[0])
                    ):
                        self.state = IDLE
                        return None
                    lease = self._lease(bucket, heappop(blocks))
                self._hits += 1
                self.state = IDLE
            except BaseException:
                self.state = TORN
                raise
        return lease

    def take_all(self, buckets: Sequence[Bucket], *, grow: bool = False) -> Taken | None:
        """A lease for each bucket, with the fences to wait for in its details, or None and nothing taken."""
        return self._locked(self._take_all, buckets, grow)

    def release(self, ticket: Ticket) -> None:
        if not ticket.ended:
            self._give_back(ticket)  # the step that counts: a drain marks the ticket too
            ticket.ended = True

    def pin(self, ticket: Ticket) -> Pin | None:
        """None if the lease is over."""
        return self._locked(self._pin, ticket)

    def slab_of(self, ticket: Ticket) -> object:
        """What keeps a block's memory valid, if it has any."""
        return self._memory.slabs.get(ticket.block.slab)

    def snapshot(self) -> tuple[Stats, list[Ticket]]:
        return self._locked(lambda: (self._stats(), list(self._held)))

    def stats(self) -> Stats:
        return self._locked(self._stats)

    def unheld(self) -> int:
        """The bytes under the limit that nobody holds."""
        return self._locked(lambda: self.limit - self._in_use - self._exported)

    def could_grow(self, nbytes: int) -> bool:
        """Whether the limit has room for such a slab, and the driver did not refuse the last one."""
        return self._locked(lambda: not self._memory.refused and nbytes <= self._memory.room_to_grow)

    def reclaim(self) -> bool:
        """If the driver refused the last slab, have other pools make room, and say whether they did."""
        device = self._device
        return self._memory.refused and device is not None and device.reclaim()

    def entered(self) -> bool:
        """Whether this thread is inside the pool."""
        return bool(self.lock._is_owned())  # type: ignore[attr-defined]

    def forget_places(self) -> None:
        """Let the next requests pack afresh."""
        self._locked(lambda: self._memory.placement.forget())

    def drain(self) -> None:
        self._locked(lambda: None)

    def trim(self) -> None:
        self._locked(lambda: self._memory.trim())

    def close(self) -> None:
        with self.lock:
            if self.state == BUSY:
                self._recover()
            self.state = CLOSED
            for ticket in self._held:
                ticket.ended = True
                if ticket.details is not None:
                    ticket.details.streams.clear()
                    ticket.details.fences.clear()
            self._memory.forget_cache()
            # A slab goes back to the driver now, or with the last pin on it.
            self._memory = Slabs(_refuse, 0)
            self._device = None
            self._held.clear()
            self._pins.clear()
            self._returned.clear()

    def after_fork(self, *, usable: bool) -> None:
        """Called in the child, where the threads that were inside the pool do not exist."""
        self.lock = threading.RLock()
        if self.state != CLOSED:
            self.state = TORN if usable else FORKED

    def check_open(self) -> None:
        if self.state == CLOSED:
            raise ArenaClosed(CLOSED_MESSAGE)
        if self.state == FORKED:
            raise ArenaError(FORKED_MESSAGE)

    def _locked(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.lock:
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
        self._memory.rebuild([ticket.block for ticket in self._held], self._device.record_all())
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

    def _lease(self, bucket: Bucket, block: Block) -> Lease:
        lease = Lease()
        lease.ticket = ticket = Ticket(lease, self._give_back)
        ticket.block = block
        ticket.bucket = bucket
        ticket.ended = False
        ticket.details = None
        self._held.add(ticket)
        self._in_use = in_use = self._in_use + bucket.size
        if in_use > self._peak:
            self._peak = in_use
        return lease

    def _drain(self) -> None:
        returned, held = self._returned, self._held
        while returned:
            record: Any = returned.pop()
            # Any other record came back twice, or was interrupted in the making.
            if record in held:
                record.ended = True
                if (details := record.details) is None:
                    self._in_use -= record.block.size
                    self._cache(record)
                elif not details.exported:
                    details.exported = True
                    self._in_use -= record.block.size
                    self._exported += record.block.size
                    self._retire_if_unpinned(record, details)
            elif record in self._pins:
                record.details.pins -= 1
                self._retire_if_unpinned(self._pins.pop(record), record.details)

    def _retire_if_unpinned(self, ticket: Ticket, details: Details) -> None:
        if details.exported and not details.pins:
            assert self._device is not None
            fences = self._device.retire(ticket, details)
            if fences and ticket.block.size:
                self._memory.fences[ticket.block.address] = fences
            self._exported -= ticket.block.size
            self._cache(ticket)

    def _cache(self, ticket: Ticket) -> None:
        self._held.remove(ticket)
        self._memory.buckets.add(ticket.bucket)
        heappush(ticket.bucket.blocks, ticket.block)

    def _take_all(self, buckets: Sequence[Bucket], grow: bool) -> Taken | None:
        memory = self._memory
        found = memory.take_all(buckets)
        if found is None and grow and self.limit > memory.first_size:
            found = memory.take_growing(buckets)
        if found is None:
            return None
        blocks, hits = found
        self._hits += hits
        self._misses += len(blocks) - hits
        leases = [self._lease(bucket, block) for bucket, block in zip(buckets, blocks, strict=True)]
        for lease in leases:
            details = lease.ticket.details = Details()
            details.fences.update(memory.fences.pop(lease.ticket.block.address, ()))
        return Taken(leases, [memory.slabs[block.slab].reservation for block in blocks if block.size])

    def _pin(self, ticket: Ticket) -> Pin | None:
        if ticket.over:
            return None
        if ticket.details is None:
            ticket.details = Details()
        slab = self._memory.slabs.get(ticket.block.slab)
        pin = Pin(ticket.details, slab.reservation if slab else None)
        record = PinTicket(pin, self._give_back)
        record.details = ticket.details
        self._pins[record] = ticket
        ticket.details.pins += 1
        return pin

    def _stats(self) -> Stats:
        memory = self._memory
        return Stats(
            capacity=memory.capacity,
            in_use=self._in_use,
            exported=self._exported,
            cached=memory.cached,
            peak=self._peak,
            largest_free=memory.largest_free,
            hits=self._hits,
            misses=self._misses,
            reservations=memory.reservations,
        )


def _refuse(nbytes: int) -> Reservation:
    raise MemoryError(nbytes)
