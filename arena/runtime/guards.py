"""Debug mode: guards around each block, poison inside it, and the line that took it."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType

import numpy as np

from arena.backends.protocol import Backend, Stream
from arena.backends.shutdown import LIBRARY_FOLDER
from arena.layout import Layout, Span
from arena.memory.records import Details, Ticket
from arena.memory.report import describe_ticket
from arena.memory.sizes import ALIGNMENT
from arena.runtime import stream_order

GUARD_BYTES = ALIGNMENT
GUARD = 0xA5
POISON = 0xFF  # NaN as a float, -1 as an integer

_INSIDE = (LIBRARY_FOLDER, contextlib.__file__)


def caller() -> str:
    """The file and line that called the library."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_INSIDE):
        frame = frame.f_back
    return "an unknown place" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def write(backend: Backend, ticket: Ticket, details: Details, stream: Stream) -> None:
    """Poison a fresh block and write its guards."""
    details.taken_at = caller()
    if block_size := ticket.block.size:
        start = ticket.block.address
        backend.fill_bytes(start, block_size, GUARD, stream)
        backend.fill_bytes(start + GUARD_BYTES, ticket.bucket.layout.footprint, POISON, stream)
        backend.synchronize(stream)  # another thread may check them at once
        details.guarded = True


def poison(backend: Backend, ticket: Ticket, details: Details) -> None:
    """Overwrite a returned block, guards included."""
    details.guarded = False
    stream_order.follow(backend, details, None, None)
    backend.fill_bytes(ticket.block.address, ticket.block.size, POISON, None)


def check(backend: Backend, ticket: Ticket, details: Details) -> list[str]:
    """What is wrong with a block's guards, said once. The caller keeps the block valid."""
    if not details.guarded:
        return []
    stream_order.follow(backend, details, None, None)
    block = ticket.block
    end = GUARD_BYTES + ticket.bucket.layout.footprint
    sides = {"before the start": (0, GUARD_BYTES), "past the end": (end, block.size - end)}
    for side, (offset, size) in sides.items():
        found = np.empty(size, np.uint8)
        backend.download(found, Span(block.address + offset, Layout.of((size,), np.uint8)), None)
        if changed := np.count_nonzero(found != GUARD):
            details.guarded = False
            return [
                f"{changed} bytes were written {side} of the array {describe_ticket(ticket)}: "
                "check the bounds in the kernels and copies that were given it"
            ]
    return []
