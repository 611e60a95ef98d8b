"""Sums and extremes that a pipeline needs on the host."""

from __future__ import annotations

import numpy as np

from arena.backends.protocol import Formula, Scalar
from arena.layout import Layout, Span
from arena.memory.records import Fence
from arena.runtime.call import Call

_SLOTS, _SLOT = Layout.of((32,), np.float64), Layout.of((), np.float64)


class Reductions:
    """Up to 32 reductions to float64, which the host reads in one trip.

    Put `layout` in the call's scratch request, and give its span to `use`.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._values = np.zeros(_SLOTS.shape)
        self._in_place = call.backend.borrow_host(self._values)
        self._work_start = _SLOTS.nbytes if self._in_place is None else 0
        self._used = 0
        self._fence: Fence | None = None
        self.layout = Layout.of((self._work_start + call.backend.reduce_work.footprint,), np.uint8)

    def use(self, scratch: Span) -> None:
        self._work = Span(scratch.address + self._work_start, self._call.backend.reduce_work)
        self._slots = scratch.as_layout(_SLOTS) if self._in_place is None else self._in_place

    def fold(self, fold: np.ufunc, formula: Formula, first: Span, *others: Span | Scalar) -> Span:
        """Queue a reduction over the shape of `first`. The result is an operand until its slot is reused."""
        assert self._used < len(self._slots)
        slot = Span(self._slots.address + self._used * _SLOT.dtype.itemsize, _SLOT)
        self._used, self._fence = self._used + 1, None
        self._call.reduce(fold, formula, slot, first, *others, work=self._work)
        return slot

    def sum(self, formula: Formula, first: Span, *others: Span | Scalar) -> Span:
        return self.fold(np.add, formula, first, *others)

    def fence(self) -> None:
        """Let `read` wait for the reductions so far, and not for the work that is queued after them."""
        self._fence = self._call.backend.record(self._call.stream)

    def read(self) -> list[float]:
        """The results since the last read, in order."""
        used, self._used = self._used, 0
        if used and self._in_place is None:
            backend, stream = self._call.backend, self._call.stream
            if self._fence is not None:
                self._fence.order(stream := backend.side_stream())
            backend.download(self._values, self._slots, stream)
        values: list[float] = self._values[:used].tolist()
        return values
