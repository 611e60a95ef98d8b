"""The arena."""

from __future__ import annotations

import contextlib
import functools
import html
import os
import threading
import weakref
from contextlib import AbstractContextManager
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arena.arrays.array import Array
from arena.arrays.host import HostArray
from arena.backends import shutdown
from arena.backends.protocol import Backend
from arena.backends.selection import select
from arena.errors import ArenaError, ContextError
from arena.interrupts import Section
from arena.layout import Layout, ShapeLike, checked_dtype, checked_shape
from arena.memory.records import Bucket
from arena.memory.report import Stats, describe_accounts, describe_holders
from arena.memory.sizes import format_size, parse_size
from arena.runtime import creation
from arena.runtime import scope as scopes
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer
from arena.runtime.recording import recorder
from arena.runtime.scope import Scope, open_scopes
from arena.runtime.timeline import Timeline

SHARED_CAPACITY = 32 << 20
UNLIMITED = 1 << 62

_new = object.__new__
_open_scopes = open_scopes.get


class Arena:
    """Memory that is reserved once and handed out as arrays, safely from any thread.

    `capacity` and `limit` are bytes, or text such as "512 MiB", "2GB" or "50%" of free memory. The arena
    never holds more than `limit`, which defaults to `capacity`. It binds to the PyCUDA `context`, else to
    the primary context of `device`, else to the default context. `debug` adds guards, poison and origins.
    """

    __module__ = "arena"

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
        chosen = select(backend, device, context)
        free_memory = functools.cache(chosen.free_memory)
        first = parse_size(capacity, "capacity", free_memory)
        most = first if limit is None else parse_size(limit, "limit", free_memory)
        if most < first:
            raise ValueError(
                f"limit {limit!r} is less than capacity {capacity!r}: give a limit at least as large"
            )
        debug = debug or os.environ.get("ARENA_DEBUG", "").lower() not in ("", "0", "false", "no", "off")
        self._allocator = Allocator(chosen, _array_type(chosen), first, most, debug)
        self._allocator.arena_type, self._allocator.handle = Arena, weakref.ref(self)

    @staticmethod
    def current() -> Arena:
        """The default context's shared arena. It grows on demand, up to ``ARENA_LIMIT`` if that is set."""
        backend = select("auto", None, None)
        shared = _shared.get(backend)
        if shared is not None and not shared._allocator.closed:
            return shared
        if not backend.lasting:
            raise ContextError(
                "the current CUDA context is one that you made, and a shared arena would keep it alive: "
                "make an Arena(capacity) in it, and pass that as arena="
            )
        with _sharing:
            if backend not in _shared or _shared[backend]._allocator.closed:
                text = os.environ.get("ARENA_LIMIT")
                limit = parse_size(text, "ARENA_LIMIT", backend.free_memory) if text else UNLIMITED
                _shared[backend] = Arena(min(SHARED_CAPACITY, limit), limit=limit)
            return _shared[backend]

    @property
    def backend(self) -> Literal["cuda", "host"]:
        return self._allocator.backend_name

    def array(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Array:
        """An uninitialised array in C order, for work on `stream`. It never waits for room."""
        allocator = self._allocator
        try:
            bucket = allocator.buckets.entries[shape, dtype][0]
            # (2.0,) equals (2,), and must not pass because that was asked for before.
            if shape is not bucket.spelling and type(shape) is not int and type(sum(shape)) is not int:  # type: ignore[arg-type]
                raise KeyError
        except (KeyError, TypeError):
            bucket = None
        if bucket is None:
            bucket = self._bucket_for(shape, dtype)
        # The first case of `creation.empty`, written out to save its function calls.
        if (
            stream is None
            and allocator.plain
            and recorder() is None
            and (lease := allocator.pool.take_cached(bucket)) is not None
        ):
            array: Array = _new(allocator.array_type)
            array._allocator = allocator
            array._lease = lease
            array._layout = bucket.layout
            array._offset = 0
            if _open_scopes():
                scopes.adopt(allocator, lease)
            return array
        return cast(Array, creation.empty(allocator, bucket.layout, stream))

    def _bucket_for(self, shape: Any, dtype: Any) -> Bucket:
        bucket = self._allocator.bucket(Layout.of(checked_shape(shape), checked_dtype(dtype)))
        if type(shape) in (int, tuple):
            with contextlib.suppress(TypeError):  # unhashable
                self._allocator.buckets.get((shape, dtype), lambda: bucket).spelling = shape
        return bucket

    def zeros(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Array:
        return self.array(shape, dtype, stream=stream).fill(0, stream=stream)

    def asarray(self, data: Any, dtype: DTypeLike | None = None, *, stream: Any = None) -> Array:
        """A copy of any array-like, in C order."""
        if dtype is not None and isinstance(data, list | tuple | int | float):
            data = np.asarray(data, checked_dtype(dtype))  # which refuses Python numbers that do not fit
        return cast(Array, creation.asarray(allocator_for(self, data), data, dtype, stream))

    def padded(self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None) -> Array:
        """An uninitialised real array whose rows have room for an in-place real FFT."""
        sides, kind = checked_shape(shape), checked_dtype(dtype)
        if kind.char not in "fd":
            raise TypeError(f"a padded array is float32 or float64, not {kind}; complex ones need no padding")
        if not sides:
            raise ValueError("a padded array needs at least one axis, not shape ()")
        return cast(Array, creation.empty(self._allocator, Layout.padded(sides, kind), stream))

    def pinned(self, shape: ShapeLike, dtype: DTypeLike) -> NDArray[Any]:
        """A NumPy array in page-locked memory, which uploads fastest. It outlives the arena."""
        return self._allocator.open_backend().pinned(Layout.of(checked_shape(shape), checked_dtype(dtype)))

    def scratch(
        self, shape: ShapeLike, dtype: DTypeLike, *, stream: Any = None
    ) -> AbstractContextManager[Array]:
        """An array that is released at exit."""

        def begin(section: Section[Array]) -> Array:
            array = self.array(shape, dtype, stream=stream)
            section.defer(array.release)
            return array

        return Section(begin)

    def scope(self) -> AbstractContextManager[Scope]:
        """Releases at exit every array that this thread or task took inside, except those it `keep`s."""
        self._allocator.pool.check_open()
        return scopes.opened(self._allocator)

    def activate(self) -> AbstractContextManager[None]:
        """Makes the CUDA context current, for your own kernels."""
        return self._allocator.open_backend().activate()

    def stats(self) -> Stats:
        """The accounts. In debug mode it checks every guard."""
        return self._allocator.stats()

    def report(self) -> str:
        """Who holds what."""
        pool = self._allocator.pool
        stats, tickets = pool.snapshot()
        limit = "none" if pool.limit == UNLIMITED else format_size(pool.limit)
        return "\n".join(
            [
                f"Arena on {self.backend}: {describe_accounts(stats)}",
                f"Limit {limit}, peak {format_size(stats.peak)}, cached {format_size(stats.cached)}, "
                f"plans {len(self._allocator.plans)}",
                *(describe_holders(tickets) or ["Nothing is held."]),
            ]
        )

    def trace(self) -> AbstractContextManager[Timeline]:
        """Records takes and returns, for `plot(path)`."""
        return Section(self._allocator.record_timeline)

    def trim(self) -> None:
        """Empty the shape cache, drop idle plans and give empty added slabs back."""
        self._allocator.trim()

    def close(self) -> None:
        """Free everything. Its arrays go stale; exports keep their memory until they end."""
        if not shutdown.exiting:  # else a stopped daemon thread may hold the lock
            self._allocator.close()

    def __enter__(self) -> Self:
        self._allocator.pool.check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an Arena cannot be pickled or copied: make one in each process")

    def __repr__(self) -> str:
        try:
            return f"<Arena on {self.backend}: {describe_accounts(self._allocator.pool.stats())}>"
        except ArenaError:
            return f"<Arena on {self.backend}, {'closed' if self._allocator.closed else 'unavailable'}>"

    def _repr_html_(self) -> str:
        try:
            stats, report = self._allocator.pool.stats(), self.report()
        except ArenaError:
            return f"<pre>{html.escape(repr(self))}</pre>"
        held = stats.in_use + stats.exported
        meter = f'<meter style="width:24em" max="{stats.capacity}" value="{held}"></meter>'
        return f"<div>{meter}<pre>{html.escape(report)}</pre></div>"


def allocator_for(arena: Arena | None, *operands: Any) -> Allocator:
    """The allocator of `arena`, else of the first arena array, else of the shared arena."""
    found = [operand._live_allocator for operand in operands if isinstance(operand, Buffer)]
    if arena is None:
        return found[0] if found else Arena.current()._allocator
    if not isinstance(arena, Arena):
        raise TypeError(f"arena= takes an Arena, not {type(arena).__name__}")
    return arena._allocator


def default_allocator(device: Arena | None, *operands: Any) -> Allocator:
    """As `allocator_for`, but an open scope's arena comes before the shared one."""
    if (recording := recorder()) is not None:
        return cast(Allocator, recording.allocator)
    if device is None and not any(isinstance(operand, Buffer) for operand in operands):
        return scopes.innermost_allocator() or allocator_for(None)
    if device is not None and not isinstance(device, Arena):
        raise ValueError(f"device= takes an Arena, as an array's .device gives it, not {device!r}")
    return allocator_for(device, *operands)


def empty_allocator() -> Allocator:
    """For a plan: on the back end of `default_allocator`, but without starting the shared arena."""
    return scopes.innermost_allocator() or Arena(1)._allocator


def _array_type(backend: Backend) -> type[Array]:
    if backend.name == "host":
        return HostArray
    from arena.arrays.gpu import ArenaGPUArray

    return ArenaGPUArray


_shared: dict[object, Arena] = {}
_sharing = threading.RLock()


def _after_fork() -> None:
    global _sharing
    _sharing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
