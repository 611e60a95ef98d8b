"""The memory that nobody holds: slabs, their free ranges and the shape cache."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import TypeAlias

from arena.memory.placement import Placement
from arena.memory.ranges import FreeRanges
from arena.memory.records import Block, Bucket, Fence, Reservation
from arena.memory.sizes import ALIGNMENT

LARGEST_SPARE_GROWTH = 256 << 20
MOST_BUCKETS = 4096

Found: TypeAlias = tuple[list[Block], int]


class Slab:
    def __init__(self, reservation: Reservation, size: int) -> None:
        self.reservation = reservation
        self.size = size
        self.free = FreeRanges()
        self.free.give(reservation.address, size)
        # One set for the slab, so that ranges from different streams coalesce.
        self.fences: set[Fence] = set()

    @property
    def empty(self) -> bool:
        return self.free.largest == self.size


class Slabs:
    """Not thread-safe. Invariant: free ranges, cached blocks and blocks handed out tile the slabs."""

    def __init__(self, reserve: Callable[[int], Reservation], limit: int) -> None:
        self.limit = limit
        self.slabs: dict[int, Slab] = {}
        self.buckets: set[Bucket] = set()  # those that blocks were cut for
        self.fences: dict[int, Collection[Fence]] = {}  # of cached blocks, by address
        self.placement = Placement()
        self.reservations = 0
        self.first_size = 0
        self.refused = False  # whether the driver had no room for the last slab asked of it
        self._first: int | None = None  # the address of the slab that the arena began with
        self._ending_at: dict[int, tuple[Bucket, Block]] = {}  # blocks that are cached or handed out
        self._reserve = reserve
        self._serials = itertools.count()

    @property
    def capacity(self) -> int:
        return sum(slab.size for slab in list(self.slabs.values()))

    @property
    def cached(self) -> int:
        return sum(bucket.size * len(bucket.blocks) for bucket in self.buckets)

    @property
    def largest_free(self) -> int:
        """The largest range there would be with the cache emptied."""
        ranges = defaultdict(list, {address: list(slab.free) for address, slab in self.slabs.items()})
        for bucket in self.buckets:
            for block in bucket.blocks:
                ranges[block.slab].append((block.address, block.address + block.size))
        largest = 0
        for slab_ranges in ranges.values():
            run = end = 0
            for start, stop in sorted(slab_ranges):
                run, end = (run if start == end else 0) + stop - start, stop
                largest = max(largest, run)
        return largest

    @property
    def room_to_grow(self) -> int:
        """The largest slab that the limit allows, in place of the empty ones."""
        return self.limit - sum(slab.size for slab in self.slabs.values() if not slab.empty)

    def add_first_slab(self, size: int) -> None:
        self.first_size, self._first = size, self._add_slab(size)

    def trim(self) -> None:
        """Give the empty added slabs back."""
        self._drop_empty_slabs(keep_first=True)
        if not self.slabs and self._try_slab(self.first_size):
            self._first = next(iter(self.slabs))

    def _add_slab(self, size: int) -> int:
        reservation = self._reserve(size)
        self.slabs[reservation.address] = Slab(reservation, size)
        self.reservations += 1
        return reservation.address

    def _drop_empty_slabs(self, *, keep_first: bool) -> int:
        """Returns how many bytes that was."""
        self.flush()
        self.placement.forget()
        before, first = self.capacity, self.slabs.get(self._first or 0)
        if first is not None and first.empty and not keep_first:
            self._first = first = None
        self.slabs = {
            address: slab for address, slab in self.slabs.items() if slab is first or not slab.empty
        }
        return before - self.capacity

    def _grow(self, needed: int) -> bool:
        """Add a slab of at least `needed` bytes, in place of the empty ones, which have proved too small."""
        if needed > self.room_to_grow:
            return False
        spare = 0
        for keep_first in (True, False):
            if any(
                slab.empty and (address != self._first or not keep_first)
                for address, slab in self.slabs.items()
            ):
                spare += self._drop_empty_slabs(keep_first=keep_first)
            elif not keep_first:
                break
            # Doubling keeps the slabs few. With a whole number of such requests, a run can fill the limit.
            generous = min(self.capacity, LARGEST_SPARE_GROWTH, self.limit - self.capacity) // needed * needed
            if any(map(self._try_slab, dict.fromkeys((max(needed, generous, spare), needed)))):
                return True
        if spare and self._try_slab(spare):  # a refused request must not cost the arena its room
            self.refused = True
        return False

    def _try_slab(self, size: int) -> bool:
        if size > self.limit - self.capacity:
            return False
        try:
            self._add_slab(size)
            self.refused = False
        except MemoryError:
            self.refused = True
        return not self.refused

    def take_all(self, buckets: Sequence[Bucket]) -> Found | None:
        """A block for each bucket and how many were cached, or None and nothing taken."""
        if len(self.buckets) > MOST_BUCKETS:
            self.flush()
        found = self._try_all(buckets, returning=True)
        if found is None:
            self.flush()
            found = self._try_all(buckets, returning=False)
        return found

    def take_growing(self, buckets: Sequence[Bucket]) -> Found | None:
        """As `take_all`, after it has failed: with a new slab for all of them, or for those left over."""
        needed = sum(bucket.size for bucket in buckets)
        if not self._grow(needed):
            rooms = [stop - start for slab in self.slabs.values() for start, stop in slab.free]
            for size in sorted((bucket.size for bucket in buckets), reverse=True):
                if room := min((room for room in rooms if room >= size), default=0):
                    rooms[rooms.index(room)] -= size
                    needed -= size
            if not needed or not self._try_slab(needed):
                return None
        return self.take_all(buckets)

    def _try_all(self, buckets: Sequence[Bucket], *, returning: bool) -> Found | None:
        blocks: dict[int, Block] = {}
        hits, newest = 0, next(self._serials)
        for place in sorted(range(len(buckets)), key=lambda place: -buckets[place].size):
            bucket = buckets[place]
            block = self._return_to_former(bucket) if returning and bucket.former else None
            if block is None:
                hits += bool(bucket.blocks)
                block = heappop(bucket.blocks) if bucket.blocks else self._cut(bucket)
            if block is None:
                for taken, block in blocks.items():
                    if block.serial > newest:
                        self._free([block])
                    else:
                        self.buckets.add(buckets[taken])
                        heappush(buckets[taken].blocks, block)
                return None
            blocks[place] = block
        return [blocks[place] for place in range(len(buckets))], hits

    def _return_to_former(self, bucket: Bucket) -> Block | None:
        block = self.placement.take(bucket, self._vacant)
        if block is None:
            return None
        free = self.slabs[block.slab].free
        if free.around(block.address, block.size) is None:
            self.flush()
        around = free.around(block.address, block.size)
        assert around is not None
        return self._hand_out(bucket, block, around)

    def _vacant(self, place: Block) -> bool:
        """Whether all of it is free or cached."""
        cached = (
            (block.address, block.address + block.size) for bucket in self.buckets for block in bucket.blocks
        )
        first, last = place.address, place.address + place.size
        unheld = (*self.slabs[place.slab].free, *cached)
        return sum(max(min(stop, last) - max(start, first), 0) for start, stop in unheld) == place.size

    def _cut(self, bucket: Bucket) -> Block | None:
        if not bucket.size:
            self.buckets.add(bucket)
            return Block(next(self._serials), ALIGNMENT, 0, 0)
        fits = [
            (fit, address) for address, slab in self.slabs.items() if (fit := slab.free.best_fit(bucket.size))
        ]
        if not fits:
            return None
        (room, start), slab = min(fits)
        # Right behind a cached block, it would part that block from the free range.
        neighbour = self._ending_at.get(start)
        behind_cached = neighbour is not None and neighbour[1] in neighbour[0].blocks
        address = start + room - bucket.size if behind_cached else start
        return self._hand_out(bucket, Block(next(self._serials), address, bucket.size, slab), start)

    def _hand_out(self, bucket: Bucket, block: Block, around: int) -> Block:
        slab = self.slabs[block.slab]
        slab.free.take(around, block.address, block.size)
        if slab.fences:
            self._fence_slab(slab, ())
        if slab.fences:
            self.fences[block.address] = tuple(slab.fences)
        self._ending_at[block.address + block.size] = bucket, block
        self.buckets.add(bucket)
        return block

    @staticmethod
    def _fence_slab(slab: Slab, fences: Iterable[Fence]) -> None:
        slab.fences = {fence for fence in (*slab.fences, *fences) if not fence.done()}

    def flush(self) -> None:
        """Empty the cache into the free ranges."""
        self.placement.remember(self.buckets)
        self._free([block for bucket in self.buckets for block in bucket.blocks])
        for bucket in self.buckets:
            bucket.blocks.clear()
        self.buckets.clear()

    def _free(self, blocks: Iterable[Block]) -> None:
        fences: defaultdict[int, list[Fence]] = defaultdict(list)
        for block in blocks:
            if block.size:
                self.slabs[block.slab].free.give(block.address, block.size)
                self._ending_at.pop(block.address + block.size, None)
                fences[block.slab] += self.fences.pop(block.address, ())
        for address, pending in fences.items():
            self._fence_slab(self.slabs[address], pending)

    def rebuild(self, held: Iterable[Block], fence: Fence) -> None:
        """Start again from the blocks that are handed out, with all others behind `fence`."""
        self.forget_cache()
        taken = sorted(held, key=lambda block: block.address)
        for address, slab in self.slabs.items():
            slab.free, slab.fences = FreeRanges(), {fence}
            start = address
            edges = [(block.address, block.size) for block in taken if block.slab == address]
            for stop, size in (*edges, (address + slab.size, 0)):
                if start < stop:
                    slab.free.give(start, stop - start)
                start = stop + size

    def forget_cache(self) -> None:
        for bucket in self.buckets:
            bucket.blocks.clear()
        self.buckets.clear()
        self.fences.clear()
        self.placement.forget()
        self._ending_at.clear()
