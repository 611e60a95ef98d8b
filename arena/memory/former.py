"""Where each shape lay before the cache was emptied.

A loop whose shapes do not all fit side by side empties the cache in every round. Going back to the old places
makes each round repeat the first, so one that fitted once goes on fitting.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from arena.memory.records import Block, Shelf

MOST_PLACES = 1024
# A place that is taken this often in a row is no part of a loop, and would only slow its shape down.
MOST_REFUSALS = 32


class FormerPlaces:
    """Keeps each shelf's `former`. The places own no memory, and may overlap anything."""

    def __init__(self) -> None:
        self._shelves: set[Shelf] = set()
        self._refusals: Counter[int] = Counter()

    def remember(self, shelves: set[Shelf]) -> None:
        """Call before the blocks on `shelves` are freed."""
        self._shelves = {
            shelf for shelf in self._shelves | shelves if shelf.size and (shelf.former or shelf.blocks)
        }
        for shelf in self._shelves:
            shelf.former = sorted(shelf.former + shelf.blocks)
        if sum(len(shelf.former) for shelf in self._shelves) > MOST_PLACES:
            self.forget()

    def forget(self) -> None:
        for shelf in self._shelves:
            shelf.former = []
        self._shelves.clear()
        self._refusals.clear()

    def take(self, shelf: Shelf, vacant: Callable[[Block], bool]) -> Block | None:
        """The oldest vacant place, unless a cached block is older."""
        for block in shelf.former.copy():
            if shelf.blocks and shelf.blocks[0] < block:
                break
            found = vacant(block)
            self._refusals[block.serial] += 1
            if found or self._refusals[block.serial] > MOST_REFUSALS:
                shelf.former.remove(block)
                del self._refusals[block.serial]
            if found:
                return block
        return None
