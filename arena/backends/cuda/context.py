"""One CUDA context, usable from any thread."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import pycuda.driver

from arena.backends import shutdown
from arena.backends.cuda.driver import check, cu, pointer_facts
from arena.backends.cuda.owner_thread import OwnerThread
from arena.errors import ArenaError, ContextError
from arena.memory.pool import FORKED_MESSAGE

T = TypeVar("T")

_current = cu.cuCtxGetCurrent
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
    return _pushed(partial(cu.cuCtxPushCurrent, cu.CUcontext(handle)), cu.cuCtxPopCurrent, function, args)


def _pushed(push: Callable[[], Any], pop: Callable[[], Any], function: Callable[..., T], args: Any) -> T:
    # Both are C functions, so an interrupt can land only after the push and only after the pop.
    try:
        push()
        return function(*args)
    finally:
        pop()


class Context:
    """Holds a PyCUDA context. Whatever was made in it holds this, so that it can be freed there."""

    def __init__(self, owner: Any, *, lasting: bool) -> None:
        self._witness = 0
        self._owner_thread = OwnerThread.here()
        self.owner = owner
        self.lasting = lasting
        self.handle: int = owner.handle
        self._raw_push = partial(cu.cuCtxPushCurrent, cu.CUcontext(self.handle))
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
        if int(_current()[1]) == self.handle:
            return function(*args)
        if _pycuda_current() is None:
            return _pushed(self._raw_push, cu.cuCtxPopCurrent, function, args)
        # A PyCUDA object that the collector frees meanwhile switches contexts by PyCUDA's own stack.
        return _pushed(self.owner.push, _pycuda_pop, function, args)

    def call(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> Any:
        """One driver call, checked."""
        return check(self.run(function, *args))

    def dispose(self, function: Callable[..., object], *args: Any) -> None:
        """Free something, from a finalizer on any thread."""
        if may_clean_up() and self.alive:
            self.run(function, *args)

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        self._check_usable()
        current = _pycuda_current()
        if current is not None and current.handle == self.handle == int(_current()[1]):
            yield
            return
        del current
        thread = threading.get_ident()
        shutdown.activations.append(thread)
        try:
            try:
                self.owner.push()
                yield
            finally:
                _pycuda_pop()
        finally:
            shutdown.activations.remove(thread)

    def _check_usable(self) -> None:
        shutdown.checkpoint()
        refuse_if_forked()
        if not self.alive:
            raise ContextError("this arena's CUDA context was destroyed: close() the arena before detach()")


class Resource:
    """Something from the driver, which gets it back with the last reference, on any thread."""

    def __init__(self, context: Context, handle: Any, destroy: Callable[[Any], object]) -> None:
        self.context = context
        self.handle = handle
        # Unlike __del__, this keeps the context out of any garbage cycle that the resource is in.
        weakref.finalize(self, context.dispose, destroy, handle).atexit = False
