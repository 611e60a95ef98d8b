"""Page-locked slots that transfers from ordinary memory pass through."""

from __future__ import annotations

import itertools
import threading

from arena.backends.cuda.context import Context, Resource
from arena.backends.cuda.driver import cu, when_idle
from arena.backends.cuda.streams import Event


class Slot:
    """Hold `lock`, wait for `last_use`, and record it again behind the work that you queue."""

    def __init__(self, context: Context, address: int) -> None:
        self.address = address
        self.lock = threading.Lock()
        self.last_use = Event(context)


class Slots:
    """`count` slots of `size` bytes, allocated together on first use, so that memory is flat afterwards."""

    def __init__(self, context: Context, count: int, size: int) -> None:
        self.size = size
        self._context = context
        self._count = count
        self._slots: list[Slot] = []
        self._turn = itertools.count()
        self._allocating = threading.Lock()

    def next(self) -> Slot:
        slots = self._slots or self._allocate()
        # The first idle one is the likeliest to be in the CPU's cache, and waits on no stalled stream.
        for slot in slots:
            if not slot.lock.locked() and slot.last_use.done():
                return slot
        return slots[next(self._turn) % self._count]

    def _allocate(self) -> list[Slot]:
        context = self._context
        with self._allocating:
            if not self._slots:
                nbytes = self._count * self.size
                self._memory = Resource(
                    context,
                    when_idle(cu.cuMemFreeHost),
                    cu.cuMemHostAlloc,
                    nbytes,
                    cu.CU_MEMHOSTALLOC_DEVICEMAP,
                )
                start = int(self._memory.handle)
                self._slots = [Slot(context, address) for address in range(start, start + nbytes, self.size)]
        return self._slots
