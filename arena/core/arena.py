"""The arena."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import html
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arena import backends
from arena.backends import shutdown
from arena.core import scope as scopes
from arena.core.array import Array
from arena.core.call import Call
from arena.core.casting import warn_if_complex_is_lost
from arena.core.lender import Lender
from arena.core.scope import Scope, open_scopes
from arena.core.trace import Trace
from arena.errors import ArenaError, ContextError
from arena.layout import Layout, ShapeLike, checked_dtype, checked_shape, stored_dtype
from arena.memory.report import Stats, describe_accounts, describe_holders
from arena.memory.sizes import format_size, parse_size

SHARED_CAPACITY = 32 << 20
UNLIMITED = 1 << 62

_new = object.__new__
_open_scopes = open_scopes.get


class Arena(Lender):
    """Memory that is reserved once and handed out as arrays, safely from any thread.

    `capacity` and `limit` are bytes, or text such as "512 MiB", "2GB" or "50%" of free memory. The arena
    never holds more than `limit`, which defaults to `capacity`. It binds to the PyCUDA `context`, else to
    the primary context of `device`, else to the default context. `debug` adds guards, poison and origins.
    """

    def __init__(
        self,
        capacity: int | str,
        *,
        limit: int | str | None = None,
        backend: Literal["auto", "cuda", "host"] | str = "auto",
        device: Any = None,
        context: Any = None,
        debug: bool = False,
    ) -> None:
        chosen = backends.select(backend, device, context)
        free_memory = functools.cache(chosen.free_memory)
        first = parse_size(capacity, "capacity", free_memory)
        most = first if limit is None else parse_size(limit, "limit", free_memory)
        if most < first:
            raise ValueError(
                f"limit {limit!r} is less than capacity {capacity!r}: give a limit at least as large"
            )
        debug = debug or os.environ.get("ARENA_DEBUG", "").lower() not in ("", "0", "false", "no", "off")
        super().__init__(chosen, first, most, debug)
        _all_arenas.add(self)

    @staticmethod
    def current() -> Arena:
        """The default context's shared arena. It grows on demand, up to ``ARENA_LIMIT`` if that is set."""
        backend = backends.select("auto", None, None)
        shared = _shared.get(backend)
        if shared is not None and not shared._closed:
            return shared
        if not backend.lasting:
            raise ContextError(
                "the current CUDA context is one that you made, and a shared arena would keep it alive: "
                "make an Arena(capacity) in it, and pass that as arena="
            )
        with _sharing:
            if backend not in _shared or _shared[backend]._closed:
                text = os.environ.get("ARENA_LIMIT")
                limit = parse_size(text, "ARENA_LIMIT", backend.free_memory) if text else UNLIMITED
                _shared[backend] = Arena(min(SHARED_CAPACITY, limit), limit=limit)
            return _shared[backend]

    @property
    def backend(self) -> Literal["cuda", "host"]:
        return self._backend_name

    def array(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Array:
        """An uninitialised array in C order, for work on `stream`. It never waits for room."""
        try:
            shelf = self._shelves[shape, dtype]
            # (2.0,) equals (2,), and must not pass because that was asked for before.
            if shape is not shelf.spelling and type(shape) is not int and type(sum(shape)) is not int:  # type: ignore[arg-type]
                raise KeyError
        except (KeyError, TypeError):
            shelf = None
        if shelf is None:
            shelf = self._shelf_for_request(shape, dtype)
        if stream is None and self._plain and (lease := self._pool.take_cached(shelf)) is not None:
            array = _new(self._array_type)
            array._arena = self
            array._lease = lease
            array._layout = shelf.layout
            array._offset = 0
            if _open_scopes():
                self._enter_scope(lease)
            return array
        return self._take(shelf.layout, stream)

    def zeros(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Array:
        return self.array(shape, dtype, stream=stream).fill(0, stream=stream)

    def asarray(self, data: Any, dtype: DTypeLike | None = None, *, stream: Any = None) -> Array:
        """A copy of any array-like, in C order."""
        if dtype is not None and isinstance(data, list | tuple | int | float):
            data = np.asarray(data, checked_dtype(dtype))  # which refuses Python numbers that do not fit
        with Call(self, stream, "asarray", data) as call:
            source = call.source(data)
            kind = stored_dtype(source.dtype) if dtype is None else checked_dtype(dtype)
            warn_if_complex_is_lost(source.dtype, kind)
            array = self.array(source.shape, kind, stream=stream)
            try:
                call.load(call.span(array), source)
            except BaseException:
                array.release()
                raise
        return array

    def padded(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Array:
        """An uninitialised real array whose rows have room for an in-place real FFT."""
        sides, kind = checked_shape(shape), checked_dtype(dtype)
        if kind.char not in "fd":
            raise TypeError(f"a padded array is float32 or float64, not {kind}; complex ones need no padding")
        if not sides:
            raise ValueError("a padded array needs at least one axis, not shape ()")
        return self._take(Layout.padded(sides, kind), stream)

    def pinned(self, shape: ShapeLike, dtype: DTypeLike) -> NDArray[Any]:
        """A NumPy array in page-locked memory, which uploads fastest. It outlives the arena."""
        return self._open_backend().pinned(Layout.of(checked_shape(shape), checked_dtype(dtype)))

    @contextlib.contextmanager
    def scratch(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Iterator[Array]:
        """An array that is released at exit."""
        array = self.array(shape, dtype, stream=stream)
        try:
            yield array
        finally:
            array.release()

    def scope(self) -> AbstractContextManager[Scope]:
        """Releases at exit every array that this thread or task took inside, except those it `keep`s."""
        self._pool.check_open()
        return scopes.opened(self)

    def activate(self) -> AbstractContextManager[None]:
        """Makes the CUDA context current, for your own kernels."""
        return self._open_backend().activate()

    def stats(self) -> Stats:
        """The accounts. In debug mode it checks every guard."""
        self._raise_overruns(self._find_overruns())
        stats = self._pool.stats()
        return dataclasses.replace(stats, largest_free=max(stats.largest_free - 2 * self._margin, 0))

    def report(self) -> str:
        """Who holds what."""
        stats, tickets = self._pool.snapshot()
        limit = "none" if self._pool.limit == UNLIMITED else format_size(self._pool.limit)
        return "\n".join(
            [
                f"Arena on {self.backend}: {describe_accounts(stats)}",
                f"Limit {limit}, peak {format_size(stats.peak)}, cached {format_size(stats.cached)}, "
                f"plans {len(self._plans)}",
                *(describe_holders(tickets) or ["Nothing is held."]),
            ]
        )

    @contextlib.contextmanager
    def trace(self) -> Iterator[Trace]:
        """Records takes and returns, for `plot(path)`."""
        trace = Trace()
        try:
            self._traces.append(trace)
            self._plain = False
            trace._held_at_start(self._pool.snapshot()[1])
            yield trace
        finally:
            trace._finish()
            self._traces.remove(trace)
            self._plain = not self._margin and not self._traces

    def trim(self) -> None:
        """Empty the shape cache, drop idle plans and give empty added slabs back."""
        self._pool.trim()
        self._plans.clear()

    def close(self) -> None:
        """Free everything. Its arrays go stale; exports keep their memory until they end."""
        if not shutdown.exiting:  # else a stopped daemon thread may hold the lock
            self._close()

    def __enter__(self) -> Self:
        self._pool.check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an Arena cannot be pickled or copied: make one in each process")

    def __repr__(self) -> str:
        try:
            return f"<Arena on {self.backend}: {describe_accounts(self._pool.stats())}>"
        except ArenaError:
            return f"<Arena on {self.backend}, {'closed' if self._closed else 'unavailable'}>"

    def _repr_html_(self) -> str:
        try:
            stats, report = self._pool.stats(), self.report()
        except ArenaError:
            return f"<pre>{html.escape(repr(self))}</pre>"
        held = stats.in_use + stats.exported
        meter = f'<meter style="width:24em" max="{stats.capacity}" value="{held}"></meter>'
        return f"<div>{meter}<pre>{html.escape(report)}</pre></div>"


_all_arenas: weakref.WeakSet[Arena] = weakref.WeakSet()
_shared: dict[object, Arena] = {}
_sharing = threading.RLock()


def _after_fork() -> None:
    global _sharing
    _sharing = threading.RLock()
    for arena in _all_arenas:
        arena._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
