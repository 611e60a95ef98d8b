"""Scopes, which release what one thread or task took inside them."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import TypeVar

from arena.errors import BufferOverrun
from arena.interrupts import Section
from arena.memory.records import Lease, Ticket
from arena.runtime.allocator import Allocator, raise_overruns
from arena.runtime.buffer import Buffer

A = TypeVar("A", bound=Buffer)

# The open scopes of all arenas, outermost first. Child tasks inherit them, so each knows its owner.
open_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("arena_scopes", default=())

_FIRST_SWEEP = 64
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_serials = itertools.count()


def _owner() -> tuple[int, int]:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio is not None and hasattr(asyncio, "current_task") else None
    return threading.get_ident(), id(asyncio.current_task() if asyncio and loop else None)


def _running_generators() -> Iterator[FrameType]:
    """The generators on this stack, innermost first. One that `contextlib` drives is part of its caller."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        caller = frame.f_back
        if frame.f_code.co_flags & _GENERATOR and caller and caller.f_code.co_filename != contextlib.__file__:
            yield frame
        frame = caller


class Scope:
    """What `Arena.scope()` gives."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator: Allocator | None = allocator
        self._owner = _owner()
        self._serial = next(_serials)
        self._generator = next(_running_generators(), None)  # whose `yield` suspends this scope
        self._enclosing = next(iter(_running(_own_scopes(allocator))), None)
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
            if ticket in scope._tickets and scope._owner == self._owner and scope._serial >= self._serial:
                scope._tickets.discard(ticket)
                if self._enclosing is not None:
                    self._enclosing._add(ticket)
        return array

    def _add(self, ticket: Ticket) -> None:
        self._tickets.add(ticket)
        if len(self._tickets) >= self._sweep_at:  # a loop may run for hours inside one scope
            self._tickets.difference_update([held for held in self._tickets.copy() if held.over])
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._tickets))

    def _close(self, allocator: Allocator) -> None:
        self._allocator = self._generator = None
        # Generators can leave their scopes in any order.
        open_scopes.set(tuple(other for other in open_scopes.get() if other._allocator is not None))
        overruns = []
        for ticket in self._tickets.copy():
            try:
                allocator.release(ticket)
            except BufferOverrun as overrun:
                overruns.append(str(overrun))
        self._tickets.clear()
        raise_overruns(overruns)


def innermost_allocator() -> Allocator | None:
    """That of this thread's or task's innermost open scope."""
    owner = _owner() if open_scopes.get() else None
    scopes = [each for each in reversed(open_scopes.get()) if each._allocator and each._owner == owner]
    return (_running(scopes) or scopes)[0]._allocator if scopes else None


def _own_scopes(allocator: Allocator) -> list[Scope]:
    """The open scopes of this thread or task, innermost first."""
    owner = _owner()
    return [
        each for each in reversed(open_scopes.get()) if each._allocator is allocator and each._owner == owner
    ]


def _running(scopes: list[Scope]) -> list[Scope]:
    """Without those whose generator waits at a `yield`."""
    if all(scope._generator is None for scope in scopes):
        return scopes
    generators = {None, *_running_generators()}
    return [scope for scope in scopes if scope._generator in generators]


def adopt(allocator: Allocator, lease: Lease) -> None:
    """Put a new lease in the innermost scope, if one is open."""
    if open_scopes.get() and (scopes := _own_scopes(allocator)):
        # A waiting generator's scope takes from its consumer, but not from a generator with its own.
        if len(scopes) > 1 and any(scope._generator for scope in _running(scopes)):
            scopes = _running(scopes)
        scopes[0]._add(lease.ticket)


def disown(array: A) -> A:
    """Take one of the library's own arrays out of the user's scopes, and return it."""
    for scope in open_scopes.get():
        scope._tickets.discard(array._lease.ticket)
    return array


def opened(allocator: Allocator) -> Section[Scope]:
    def begin(section: Section[Scope]) -> Scope:
        scope = Scope(allocator)
        section.defer(lambda: scope._close(allocator))
        open_scopes.set((*open_scopes.get(), scope))
        return scope

    return Section(begin)
