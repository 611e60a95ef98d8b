"""The frame around one library call: its operands, scratch, plans and stream order."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from arena.backends import shutdown
from arena.backends.protocol import Backend, Formula, Plan, PlanKey, Scalar, identity
from arena.core import ordering
from arena.core.leased import Leased, on_device
from arena.core.results import Data, NewArray, Output, Request
from arena.errors import ArenaExhausted, ContextError
from arena.layout import Layout, Span, numeric_array
from arena.memory.pressure import Claim
from arena.memory.records import Lease

if TYPE_CHECKING:
    from arena.backends.registration import Registrar, Settings
    from arena.core.arena import Arena
    from arena.core.array import Array

T = TypeVar("T")

__all__ = ["Call", "Data", "NewArray", "Output", "Request", "choose_arena"]


def choose_arena(arena: Arena | None, *operands: Any) -> Arena:
    """`arena`, else that of the first arena array, else the shared one."""
    for operand in operands:
        if isinstance(operand, Leased):
            if operand._lease.ticket.over:
                raise operand._stale()
            arena = operand._arena if arena is None else arena
    if arena is None:
        from arena.core.arena import Arena  # which imports this module

        return Arena.current()
    if not hasattr(arena, "_turns"):
        raise TypeError(f"arena= takes an Arena, not {type(arena).__name__}")
    return arena


class Call:
    """A context manager. Its spans are valid inside it, whatever is released or closed meanwhile.

    `operands` only choose the arena. `label` names the call in reports.
    """

    backend: Backend

    def __init__(self, arena: Arena | None, stream: Any, label: str, *operands: Any) -> None:
        shutdown.checkpoint()
        self.arena = choose_arena(arena, *operands)
        self.backend = self.arena._open_backend()
        self.stream = self.backend.stream(stream)
        self.label = label
        self.sources: list[Span] = []
        # Pipelines see only spans, so that a traceback keeps no memory once these are emptied.
        self._held: list[object] = []
        self._scratch: list[Lease] = []
        self._results: list[Lease] = []
        self._claim: Claim | None = None
        self._opener = id(sys._getframe(1))
        self._has_foreign = False
        self._fence: ordering.CallFence | None = None
        if self.stream is not None:
            self.backend.follow_default(self.stream)
            self._fence = ordering.CallFence(self.backend, self.stream)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        try:
            if self._has_foreign:  # their owners know nothing of our streams
                self.backend.synchronize(self.stream)
            if self._fence is not None:
                self._fence.seal()
            self._let_go(failed=kind is not None)
        except BaseException:
            self._let_go(failed=True)
            raise
        if kind is not None and not issubclass(kind, Exception):
            _clear_allocator_frames(traceback)

    def _let_go(self, *, failed: bool) -> None:
        """Safe to repeat, if it is interrupted itself."""
        for lease in (*self._scratch, *self._results) if failed else self._scratch:
            self.arena._end(lease.ticket)
        self._held.clear()
        self.stream = self._fence = None
        self.__dict__.pop("backend", None)
        if self._claim is not None:
            self.arena._turns.leave(self._claim)
        self._results.clear()

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        """Wrap the user's own code in this: it may be waiting for a call that waits for our scratch."""
        claim = self._claim or Claim(self._opener)
        try:
            claim.away_since = time.monotonic()
            yield
        finally:
            claim.away_since = math.inf

    # Operands

    def source(self, data: Any) -> Data:
        """`data` in place if the back end can address it, else as a numeric NumPy array."""
        found = self.borrow(data)
        if isinstance(found, Span):
            self.sources.append(found)
        return found

    def borrow(self, data: Any) -> Data:
        """As `source`, but not listed among the `sources` that an output must avoid."""
        if isinstance(data, Leased):
            self._held.append(data._pin())
            if data._arena._backend is self.backend:
                self._follow(data._lease)
                return Span(data._lease.ticket.block.address + data._offset, data._layout)
            if data._arena.backend != "host":
                where = "the host back end" if self.backend.name == "host" else "another CUDA context"
                raise ContextError(
                    f"{data!r} belongs to one CUDA context and this call runs on {where}: move it "
                    "with get() and asarray(), or pass an arena of its own context"
                )
        elif on_device(data):
            span, owner = self.backend.borrow_device(data, self.stream)
            self._held.append(owner)
            self._has_foreign = True
            return span
        array = numeric_array(data)
        addressed = self.backend.borrow_host(array)
        if addressed is None:
            return array
        self._held.append(array)
        return addressed

    def span(self, array: Leased) -> Span:
        """As `source`, for an arena array that must be this back end's own."""
        found = self.source(array)
        if not isinstance(found, Span):
            raise ContextError(f"{array!r} cannot be used in place by an arena on {self.backend.name}")
        return found

    def load(self, target: Span, source: Data) -> None:
        """Copy and convert an operand, which broadcasts, into `target`."""
        if isinstance(source, Span):
            self.store(target, source)
        else:
            self.backend.upload(target, np.broadcast_to(source, target.shape), self.stream)

    def store(self, target: Data, source: Span) -> None:
        """Copy and convert `source` into `target`, which it either is or does not overlap."""
        if not isinstance(target, Span):
            self.backend.download(target, source, self.stream)
        elif not target.coincides(source):
            self.backend.map(identity, target, source, stream=self.stream)

    # Work

    def map(self, formula: Formula, out: Span, *operands: Span | Scalar) -> None:
        self.backend.map(formula, out, *operands, stream=self.stream)

    def reduce(
        self, fold: np.ufunc, formula: Formula, out: Span, *operands: Span | Scalar, work: Span
    ) -> None:
        self.backend.reduce(fold, formula, out, *operands, work=work, stream=self.stream)

    def get(self, source: Span) -> NDArray[Any]:
        """A copy on the host."""
        copy = np.empty(source.shape, source.dtype)
        self.backend.download(copy, source, self.stream)
        return copy

    def plan(self, key: PlanKey) -> Plan:
        return self.cached(key, lambda: self.backend.make_plan(key))

    def registrar(self, settings: Settings) -> Registrar:
        return self.cached(settings, lambda: self.backend.make_registrar(settings))

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """From the arena's bounded plan cache. Keep it no longer than the call: it holds the context."""
        return self.arena._plans.get(key, make)

    # Memory

    @overload
    def scratch(self, *requests: Request) -> list[Span]: ...
    @overload
    def scratch(self, *requests: Request | None) -> list[Any]: ...
    def scratch(self, *requests: Request | None) -> list[Any]:
        """A span for each request, all taken at once, waiting while other calls hold the room.

        A span or None stands for itself. Ask once a call: two that each wait for more cannot both go on.
        """
        arena = self.arena
        spans: list[Any] = list(requests)
        wanted = [
            (place, request)
            for place, request in enumerate(requests)
            if isinstance(request, Layout | NewArray)
        ]
        if not wanted:
            return spans
        if self._claim is None:
            self._claim = Claim(self._opener)
        shelves = [arena._shelf(_layout(request)) for _, request in wanted]
        taken = arena._turns.take(self._claim, shelves)
        self._held += taken.slabs
        for (place, request), lease in zip(wanted, taken.leases, strict=True):
            (self._results if isinstance(request, NewArray) else self._scratch).append(lease)
            self._follow(lease)
            layout = _layout(request)
            spans[place] = Span(lease.ticket.block.address + arena._margin, layout)
            if isinstance(request, NewArray):
                label = self.label if request.kept else ""
                arena._announce(lease, self.backend, self.stream, label, scoped=not request.kept)
                request.array = arena._array_type._over(arena, lease, layout, arena._margin)
            else:
                label = f"{layout.purpose} of {self.label}"
                arena._announce(lease, self.backend, self.stream, label, scoped=False)
        return spans

    def scratch_batches(
        self, most: int, requests: Callable[[int], Sequence[Request | None]]
    ) -> tuple[int, list[Any]]:
        """The largest batch size that fits, of `most` and its halves, and `scratch(*requests(size))`."""
        count = max(most, 1)
        while True:
            wanted = requests(count)
            if count == 1:
                return count, self.scratch(*wanted)
            layouts = [_layout(request) for request in wanted if isinstance(request, Layout | NewArray)]
            if sum(self.arena._shelf(layout).size for layout in layouts) <= self.arena._turns.room():
                try:
                    return count, self.scratch(*wanted)
                except ArenaExhausted:
                    pass  # the room is there, but in pieces
            count = (count + 1) // 2

    def keep(self, *layouts: Layout) -> list[Array]:
        """A pipeline's own buffers. To take them together with scratch, ask for `NewArray(kept=True)`."""
        requests = [NewArray(layout, kept=True) for layout in layouts]
        self.scratch(*requests)
        return [request.array for request in requests]

    def output(self, out: Any, layout: Layout, on_device: bool) -> Output:
        """Where the result goes: `out`, else a new arena or NumPy array. Name the sources first."""
        return Output(self, out, layout, on_device)

    def _follow(self, lease: Lease) -> None:
        details = lease.ticket.details
        assert details is not None
        ordering.follow(self.backend, details, self.stream, self._fence)


def _clear_allocator_frames(traceback: TracebackType | None) -> None:
    """An interrupt can catch leases and pins on their way here, and a notebook keeps its traceback."""
    while traceback is not None:
        if traceback.tb_frame.f_globals.get("__package__") in ("arena.core", "arena.memory"):
            with contextlib.suppress(RuntimeError):  # still running
                traceback.tb_frame.clear()
        traceback = traceback.tb_next


def _layout(request: Layout | NewArray) -> Layout:
    return request.layout if isinstance(request, NewArray) else request
