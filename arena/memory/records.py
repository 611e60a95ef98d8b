"""The records that say who holds which block.

Arrays hold a `Lease`, and the pool holds its `Ticket`, a weak reference whose callback is a bare
`deque.append`. So returning a block takes no lock, makes no driver call and runs no Python code.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple, Protocol, TypeVar

T = TypeVar("T")


class Fence(Protocol):
    """A point in the work queued on the device."""

    def order(self, stream: Any) -> None:
        """Make later work on `stream` wait for it."""

    def done(self) -> bool: ...


class Reservation(Protocol):
    """Memory from the driver, which gets it back when the last reference goes."""

    @property
    def address(self) -> int: ...


class Block(NamedTuple):
    """A range cut from a slab.

    The oldest cached block is reused first. That, unlike the lowest address, repeats the first round of a
    loop even if its blocks were cut from scattered holes.
    """

    serial: int
    address: int
    size: int
    slab: int  # the slab's address, 0 for an empty block; a reference would keep it alive


class Bucket:
    """The cached blocks of one shape and dtype."""

    __slots__ = ("blocks", "former", "layout", "size", "spelling")

    def __init__(self, layout: Any, size: int) -> None:
        self.layout = layout
        self.size = size
        self.spelling: object = ()  # a caller's shape object that is known to be sound
        self.blocks: list[Block] = []  # a heap
        self.former: list[Block] = []  # sorted; see Placement


class Details:
    """What only some leases need; the others return by a shorter path."""

    __slots__ = (
        "consumers",
        "ended_at",
        "exported",
        "fences",
        "guarded",
        "label",
        "pins",
        "streams",
        "taken_at",
    )

    def __init__(self) -> None:
        self.label = ""
        self.taken_at = ""
        self.ended_at = ""
        self.guarded = False
        self.pins = 0
        self.exported = False  # ended, but still pinned
        self.fences: set[Fence] = set()  # behind the library's work on other streams than the default
        self.streams: dict[int, Any] = {}  # by handle: where the user may have queued work
        self.consumers: set[weakref.ref[Pin]] = set()  # exports that work on streams unknown


class _Record(weakref.ref[T]):
    """A weak reference that is hashed by identity. A plain one that died unhashed cannot be looked up."""

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Ticket(_Record["Lease"]):
    """The pool's record of a lease. Its fields are set only if the pool holds it."""

    __slots__ = ("block", "bucket", "details", "ended")
    block: Block
    bucket: Bucket
    ended: bool
    details: Details | None

    @property
    def over(self) -> bool:
        # The collector clears weak references before it runs finalizers that may still hold the lease.
        return self.ended or self() is None


class Lease:
    """Shared by an array and its views."""

    __slots__ = ("__weakref__", "ticket")
    ticket: Ticket


class Pin:
    """Keeps a block out of reuse, and its slab alive, for an export or a call in flight."""

    __slots__ = ("__weakref__", "details", "reservation")

    def __init__(self, details: Details, reservation: Reservation | None) -> None:
        self.details = details
        self.reservation = reservation


class PinTicket(_Record[Pin]):
    """The pool's record of a pin."""

    __slots__ = ("details",)
    details: Details
