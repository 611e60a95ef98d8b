"""A record of an arena's takes and returns."""

from __future__ import annotations

import os
import time
import weakref
from itertools import accumulate

from arena.memory.records import Lease, Ticket
from arena.memory.sizes import format_size


class Timeline:
    """What `Arena.trace()` gives."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._stop: float | None = None
        self._at_start = 0
        self._changes: list[tuple[float, int]] = []  # (time, bytes taken or, if negative, returned)
        # The pool learns of a return only at the next request, so the timeline watches leases itself.
        self._watched: dict[Ticket, weakref.ref[Lease]] = {}

    def __repr__(self) -> str:
        takes = sum(change > 0 for _, change in self._changes)
        peak = format_size(max(self._curve()[1]))
        return f"<Trace of {takes} takes and {len(self._changes) - takes} returns, peak {peak}>"

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the bytes in use over time, in the format that the extension of `path` names."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import FuncFormatter, MultipleLocator

        times, in_use = self._curve()
        figure = Figure(figsize=(8, 3.5), layout="constrained")
        axes = figure.subplots()
        axes.step(times, in_use, where="post", linewidth=1)
        axes.set(xlabel="Time (s)", ylabel="In use", title=f"Arena memory, peak {format_size(max(in_use))}")
        axes.set_ylim(0, 1.05 * max(*in_use, 1024))
        axes.yaxis.set_major_locator(MultipleLocator(1 << max(max(in_use).bit_length() - 3, 8)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda nbytes, _: format_size(max(int(nbytes), 0))))
        axes.grid(alpha=0.3)
        figure.savefig(path, dpi=150)

    def _curve(self) -> tuple[list[float], list[int]]:
        changes = [
            *sorted(self._changes, key=lambda change: change[0]),
            (self._stop or time.perf_counter(), 0),
        ]
        times = [0.0, *(when - self._start for when, _ in changes)]
        return times, list(accumulate((change for _, change in changes), initial=self._at_start))

    def _watch(self, lease: Lease) -> bool:
        ticket = lease.ticket
        if ticket.ended or not ticket.block.size or self._stop is not None:
            return False
        watcher = weakref.ref(lease, lambda _: self._returned(ticket))
        return self._watched.setdefault(ticket, watcher) is watcher

    def _held_at_start(self, tickets: list[Ticket]) -> None:
        leases = (ticket() for ticket in tickets)
        self._at_start = sum(lease.ticket.block.size for lease in leases if lease and self._watch(lease))

    def _taken(self, lease: Lease) -> None:
        if self._watch(lease):
            self._changes.append((time.perf_counter(), lease.ticket.block.size))

    def _returned(self, ticket: Ticket) -> None:
        if self._watched.pop(ticket, None) is not None:
            self._changes.append((time.perf_counter(), -ticket.block.size))

    def _finish(self) -> None:
        self._stop = time.perf_counter()
        self._watched.clear()
