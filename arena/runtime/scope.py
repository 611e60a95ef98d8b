"""Scopes, which release what one thread or task took inside them."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

from arena.errors import BufferOverrun
from arena.memory.records import Lease, Ticket
from arena.runtime.allocator import Allocator, raise_overruns
from arena.runtime.buffer import Buffer

A = TypeVar("A", bound=Buffer)

# The open scopes of all arenas, outermost first. Child tasks inherit them, so each knows its owner.
open_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("arena_scopes", default=())

_FIRST_SWEEP = 64


def _owner() -> tuple[int, int]:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio is not None and hasattr(asyncio, "current_task") else None
    return threading.get_ident(), id(asyncio.current_task() if asyncio and loop else None)


class Scope:
    """What `Arena.scope()` gives."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator: Allocator | None = allocator
        self._owner = _owner()
        self._enclosing = _innermost(allocator)
        self._tickets: set[Ticket] = set()
        self._sweep_at = _FIRST_SWEEP

    def keep(self, array: A) -> A:
        """Let `array` and its views outlive this scope, and return it. An enclosing scope takes it over."""
        if not isinstance(array, Buffer):
            raise TypeError(f"keep() takes an arena array, not {type(array).__name__}")
        ticket = array._lease.ticket
        if ticket.over:
            raise array._stale()
        for scope in (self, *open_scopes.get()):
            if ticket in scope._tickets and scope._is_within(self):
                scope._tickets.discard(ticket)
                if self._enclosing is not None:
                    self._enclosing._add(ticket)
        return array

    def _is_within(self, other: Scope) -> bool:
        return self is other or (self._enclosing is not None and self._enclosing._is_within(other))

    def _add(self, ticket: Ticket) -> None:
        self._tickets.add(ticket)
        if len(self._tickets) >= self._sweep_at:  # a loop may run for hours inside one scope
            self._tickets.difference_update([held for held in self._tickets.copy() if held.over])
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._tickets))


def _innermost(allocator: Allocator) -> Scope | None:
    """The scope that takes this thread's or task's new arrays."""
    scopes = [scope for scope in open_scopes.get() if scope._allocator is allocator]
    owner = _owner() if scopes else None
    return next((scope for scope in reversed(scopes) if scope._owner == owner), None)


def adopt(allocator: Allocator, lease: Lease) -> None:
    """Put a new lease in the innermost scope, if one is open."""
    if open_scopes.get() and (scope := _innermost(allocator)) is not None:
        scope._add(lease.ticket)


@contextlib.contextmanager
def opened(allocator: Allocator) -> Iterator[Scope]:
    scope = Scope(allocator)
    try:
        open_scopes.set((*open_scopes.get(), scope))
        yield scope
    finally:
        scope._allocator = None
        # Generators can leave their scopes in any order.
        open_scopes.set(tuple(other for other in open_scopes.get() if other._allocator is not None))
        overruns = []
        while scope._tickets:
            try:
                allocator.release(scope._tickets.pop())
            except BufferOverrun as overrun:
                overruns.append(str(overrun))
        raise_overruns(overruns)
