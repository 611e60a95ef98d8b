"""One CUDA context, usable from any thread."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import pycuda.driver

from arena.backends import reclaim, shutdown
from arena.backends.cuda.driver import OUT_OF_MEMORY, check, cu, pointer_facts
from arena.backends.cuda.owner_thread import OwnerThread
from arena.errors import ArenaError, ContextError
from arena.interrupts import Section
from arena.memory.pool import FORKED_MESSAGE

T = TypeVar("T")

_current, _set_current = cu.cuCtxGetCurrent, cu.cuCtxSetCurrent
_pycuda_current = pycuda.driver.Context.get_current
_pycuda_pop = pycuda.driver.Context.pop

forked = False


def _after_fork() -> None:
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_if_forked() -> None:
    if forked:
        raise ArenaError(FORKED_MESSAGE)


def may_clean_up(finalizing: Callable[[], bool] = sys.is_finalizing) -> bool:
    """False where the driver must not be called, and takes everything back by itself."""
    return not finalizing() and not forked and not shutdown.exiting


def run_raw(handle: int, function: Callable[..., T], *args: Any) -> T:
    """Call `function` under a context that is known to be alive, without holding its PyCUDA object."""
    return _run_under(cu.CUcontext(handle), _current()[1], function, args)


def _run_under(context: Any, previous: Any, function: Callable[..., T], args: Any) -> T:
    # `finishing`, written out for the sake of every driver call. Setting, unlike popping, can be repeated.
    try:
        _set_current(context)
        result = function(*args)
        _set_current(previous)
    except BaseException:
        _set_current(previous)
        raise
    return result


def run_pushed(owner: Any, function: Callable[..., T], *args: Any) -> T:
    """Call `function` with this very PyCUDA object on top of PyCUDA's stack."""
    with Section(partial(_push, owner)):
        return function(*args)


def _push(owner: Any, section: Section[None]) -> None:
    if _pycuda_current() is not owner:
        section.defer(lambda: _pycuda_current() is owner and _pycuda_pop())
        owner.push()
    elif int(previous := _current()[1]) != owner.handle:  # another library has switched behind its back
        section.defer(partial(_set_current, previous))
        _set_current(cu.CUcontext(owner.handle))


class Context:
    """Holds a PyCUDA context. Whatever was made in it holds this, so that it can be freed there."""

    def __init__(self, owner: Any, *, lasting: bool) -> None:
        self._witness = 0
        self._owner_thread = OwnerThread.here()
        self.owner = owner
        self.lasting = lasting
        self.handle: int = owner.handle
        self._raw = cu.CUcontext(self.handle)
        if not lasting:
            # The user may detach it at any time. Asking the driver about an allocation is safe then, and
            # asking about the handle is not.
            self._witness = int(check(run_raw(self.handle, cu.cuMemAlloc, 1)))
            self._witness_facts = pointer_facts(self._witness, "CONTEXT", "BUFFER_ID")
        self.device = int(check(self.run(cu.cuCtxGetDevice)))

    # Finalizers take what they need as defaults: module globals are gone late in an exit.
    def __del__(self, may_clean_up: Callable[[], bool] = may_clean_up) -> None:
        if self._witness and may_clean_up():
            self.dispose(cu.cuMemFree, self._witness)
            self._owner_thread.defer_release([self.__dict__.pop("owner")])

    @property
    def alive(self) -> bool:
        return (
            not self._witness or pointer_facts(self._witness, "CONTEXT", "BUFFER_ID") == self._witness_facts
        )

    def run(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function` with the context current."""
        if forked or self._witness or shutdown.exiting:
            self._check_usable()
        previous = _current()[1]
        if int(previous) == self.handle:
            return function(*args)
        if _pycuda_current() is None:
            return _run_under(self._raw, previous, function, args)
        # A PyCUDA object that the collector frees meanwhile switches contexts by PyCUDA's own stack.
        return run_pushed(self.owner, function, *args)

    def call(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> Any:
        """One driver call, checked, and made again if room can be found for it."""
        returned = self.run(function, *args)
        if returned[0] == OUT_OF_MEMORY and reclaim.reclaim():
            returned = self.run(function, *args)
        return check(returned)

    def dispose(self, function: Callable[..., object], *args: Any) -> None:
        """Free something, from a finalizer on any thread."""
        if may_clean_up() and self.alive:
            self.run(function, *args)

    def activate(self) -> Section[None]:
        return Section(self._activate)

    def _activate(self, section: Section[None]) -> None:
        self._check_usable()
        current = _pycuda_current()
        if current is None or not current.handle == self.handle == int(_current()[1]):
            key = object()
            section.defer(lambda: shutdown.activations.pop(key, None))
            shutdown.activations[key] = threading.get_ident()
            _push(self.owner, section)

    def _check_usable(self) -> None:
        shutdown.checkpoint()
        refuse_if_forked()
        if not self.alive:
            raise ContextError("this arena's CUDA context was destroyed: close() the arena before detach()")


class Resource:
    """Something from the driver, which gets it back with the last reference, on any thread."""

    def __init__(
        self, context: Context, destroy: Callable[[Any], object], create: Callable[..., Any], *args: Any
    ) -> None:
        self.context = context
        returned: list[tuple[Any, ...]] = []
        # Unlike __del__, this keeps the context out of any garbage cycle that the resource is in.
        weakref.finalize(self, _dispose, context, destroy, returned).atexit = False

        def make() -> tuple[Any, ...]:
            returned.extend(itertools.starmap(create, [args]))  # one step, which no interrupt can split
            return returned[-1]

        self.handle = context.call(make)


def _dispose(context: Context, destroy: Callable[[Any], object], returned: list[tuple[Any, ...]]) -> None:
    for status, handle in returned:
        if not status:
            context.dispose(destroy, handle)
