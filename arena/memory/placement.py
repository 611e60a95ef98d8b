"""Where each shape lay before the cache was emptied.

A loop whose shapes do not all fit side by side empties the cache in every round. Going back to the old places
makes each round repeat the first, so one that fitted once goes on fitting.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from arena.memory.records import Block, Bucket

MOST_PLACES = 1024
# A place that is taken this often in a row is no part of a loop, and would only slow its shape down.
MOST_REFUSALS = 32


class Placement:
    """Keeps each bucket's `former`. The places own no memory, and may overlap anything."""

    def __init__(self) -> None:
        self._buckets: set[Bucket] = set()
        self._refusals: Counter[int] = Counter()

    def remember(self, buckets: set[Bucket]) -> None:
        """Call before the blocks on `buckets` are freed."""
        self._buckets = {
            bucket for bucket in self._buckets | buckets if bucket.size and (bucket.former or bucket.blocks)
        }
        for bucket in self._buckets:
            bucket.former = sorted(bucket.former + bucket.blocks)
        if sum(len(bucket.former) for bucket in self._buckets) > MOST_PLACES:
            self.forget()

    def forget(self) -> None:
        for bucket in self._buckets:
            bucket.former = []
        self._buckets.clear()
        self._refusals.clear()

    def take(self, bucket: Bucket, vacant: Callable[[Block], bool]) -> Block | None:
        """The oldest vacant place, unless a cached block is older."""
        for block in bucket.former.copy():
            if bucket.blocks and bucket.blocks[0] < block:
                break
            found = vacant(block)
            self._refusals[block.serial] += 1
            if found or self._refusals[block.serial] > MOST_REFUSALS:
                bucket.former.remove(block)
                del self._refusals[block.serial]
            if found:
                return block
        return None
