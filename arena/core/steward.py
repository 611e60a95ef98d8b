"""The pool's link to a back end, and debug mode's guards and poison."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Collection
from pathlib import Path
from types import FrameType

import numpy as np

from arena.backends.protocol import Backend, Stream
from arena.core import ordering
from arena.layout import Layout, Span
from arena.memory.records import Details, Fence, Reservation, Ticket
from arena.memory.report import describe_ticket
from arena.memory.sizes import ALIGNMENT

GUARD_BYTES = ALIGNMENT
GUARD = 0xA5
POISON = 0xFF  # NaN as a float, -1 as an integer

_INSIDE = (str(Path(__file__).parents[1] / "_")[:-1], contextlib.__file__)


def caller() -> str:
    """The file and line that called the library."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_INSIDE):
        frame = frame.f_back
    return "an unknown place" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Steward:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.overruns: list[str] = []  # found, and not yet raised

    def reserve(self, nbytes: int) -> Reservation:
        return self._backend.reserve(nbytes)

    def record_all(self) -> Fence:
        return self._backend.record_all()

    def retire(self, ticket: Ticket, details: Details) -> Collection[Fence]:
        if details.taken_at:
            if overrun := self.inspect(ticket, details):
                self.overruns.append(overrun)
            ordering.follow(self._backend, details, None, None)
            self._backend.fill_bytes(ticket.block.address, ticket.block.size, POISON, None)
        fences = ordering.parting_fences(self._backend, details)
        return [fence for fence in fences if not fence.done()]

    def guard(self, ticket: Ticket, details: Details, stream: Stream) -> None:
        """Poison a fresh block and write its guards."""
        details.taken_at = caller()
        if block_size := ticket.block.size:
            start = ticket.block.address
            self._backend.fill_bytes(start, block_size, GUARD, stream)
            self._backend.fill_bytes(start + GUARD_BYTES, ticket.shelf.layout.footprint, POISON, stream)
            self._backend.synchronize(stream)  # another thread may inspect them at once
            details.guarded = True

    def inspect(self, ticket: Ticket, details: Details) -> str | None:
        """What is wrong with a block's guards, said once. The caller keeps the block valid."""
        if not details.guarded:
            return None
        ordering.follow(self._backend, details, None, None)
        block = ticket.block
        end = GUARD_BYTES + ticket.shelf.layout.footprint
        sides = {"before the start": (0, GUARD_BYTES), "past the end": (end, block.size - end)}
        for side, (offset, size) in sides.items():
            found = np.empty(size, np.uint8)
            self._backend.download(found, Span(block.address + offset, Layout.of((size,), np.uint8)), None)
            if changed := np.count_nonzero(found != GUARD):
                details.guarded = False
                return (
                    f"{changed} bytes were written {side} of the array {describe_ticket(ticket)}: "
                    "check the bounds in the kernels and copies that were given it"
                )
        return None
