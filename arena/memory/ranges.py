"""The free ranges of one slab."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator


class FreeRanges:
    """Exact best fit with coalescing. Invariant: no two ranges touch or overlap."""

    def __init__(self) -> None:
        self._by_size: list[tuple[int, int]] = []  # sorted (size, start)
        self._stop_at: dict[int, int] = {}
        self._start_at: dict[int, int] = {}

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """(start, stop) of each range."""
        return iter(self._stop_at.items())

    @property
    def largest(self) -> int:
        return self._by_size[-1][0] if self._by_size else 0

    def best_fit(self, size: int) -> tuple[int, int] | None:
        """(size, start) of the smallest range that holds `size`; the lowest among equals."""
        place = bisect_left(self._by_size, (size, 0))
        return self._by_size[place] if place < len(self._by_size) else None

    def around(self, address: int, size: int) -> int | None:
        """The start of the range that holds these bytes."""
        return next((start for start, stop in self if start <= address <= stop - size), None)

    def take(self, start: int, address: int, size: int) -> None:
        """Cut `size` bytes at `address` out of the range at `start`."""
        stop = self._remove(start)
        if start < address:
            self._insert(start, address)
        if address + size < stop:
            self._insert(address + size, stop)

    def give(self, start: int, size: int) -> None:
        stop = start + size
        if start in self._start_at:
            start = self._start_at[start]
            self._remove(start)
        if stop in self._stop_at:
            stop = self._remove(stop)
        self._insert(start, stop)

    def _insert(self, start: int, stop: int) -> None:
        self._stop_at[start] = stop
        self._start_at[stop] = start
        insort(self._by_size, (stop - start, start))

    def _remove(self, start: int) -> int:
        stop = self._stop_at.pop(start)
        del self._start_at[stop]
        del self._by_size[bisect_left(self._by_size, (stop - start, start))]
        return stop
