"""The frame around one library call: its operands, scratch, plans and stream order."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import TracebackType
from typing import Any, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from arena.backends import shutdown
from arena.backends.protocol import Backend, Formula, Plan, PlanKey, Scalar, identity
from arena.errors import ArenaExhausted, ContextError
from arena.interrupts import Section
from arena.layout import Layout, Span, numeric_array
from arena.memory.records import Lease
from arena.memory.waiting import Claim
from arena.runtime import scope, stream_order
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.recording import recorder, refusal

T = TypeVar("T")

_ALLOCATING_PACKAGES = ("arena.arrays", "arena.runtime", "arena.memory")

# An operand: memory that the back end can address, or host data that have to be loaded.
Data: TypeAlias = Span | NDArray[Any]


class NewArray:
    """A request to `Call.scratch` for an array that outlives the call, unless the call fails.

    A `kept` one is a pipeline's own buffer: no scope takes it, and reports name the pipeline.
    """

    __slots__ = ("array", "kept", "layout")
    array: Any

    def __init__(self, layout: Layout, *, kept: bool = False) -> None:
        self.layout = layout
        self.kept = kept


Request: TypeAlias = Layout | NewArray | Span


class Call(Section["Call"]):
    """A context manager. Its spans are valid inside it, whatever is released or closed meanwhile.

    `label` names the call in reports.
    """

    backend: Backend

    def __init__(self, allocator: Allocator, stream: Any, label: str) -> None:
        shutdown.checkpoint()
        if recorder() is not None:
            raise refusal(f"{label} cannot be part of a compiled function: call it before or after")
        self._cleanups = []
        self.allocator = allocator
        self.backend = self.allocator.open_backend()
        self.stream = self.backend.stream(stream)
        self.label = label
        self.sources: list[Span] = []
        # Pipelines see only spans, so that a traceback keeps no memory once these are emptied.
        self._held: list[object] = []
        self._scratch: list[Lease] = []
        self._results: list[Lease] = []
        self._claim: Claim | None = None
        self._has_foreign = False
        self._fence: stream_order.CallFence | None = None
        if self.stream is not None:
            self.backend.follow_default(self.stream)
            self._fence = stream_order.CallFence(self.backend, self.stream)

    def __enter__(self) -> Self:
        self._entered = True
        self._cleanups += self._let_go, self._finish_work
        return self

    def _exit(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        super()._exit(kind, error, traceback)
        if kind is not None and not issubclass(kind, Exception):
            _clear_allocator_frames(traceback)

    def _finish_work(self) -> None:
        if self._has_foreign:  # their owners know nothing of our streams
            self.backend.synchronize(self.stream)
        if self._fence is not None:
            self._fence.seal()

    def _let_go(self) -> None:
        for lease in (*self._scratch, *self._results) if self.failed else self._scratch:
            self.allocator.end(lease.ticket)
        self._held.clear()
        self.stream = self._fence = None
        self.__dict__.pop("backend", None)
        if self._claim is not None:
            self.allocator.queue.leave(self._claim)
        self._results.clear()

    @contextlib.contextmanager
    def user_code(self) -> Iterator[None]:
        """Wrap the user's own code in this: it may be waiting for a call that waits for our scratch."""
        claim = self._claim or Claim()
        try:
            claim.in_user_code_since = time.monotonic()
            yield
        finally:
            claim.in_user_code_since = math.inf

    # Operands

    def source(self, data: Any) -> Data:
        """`data` in place if the back end can address it, else as a numeric NumPy array."""
        found = self.borrow(data)
        if isinstance(found, Span):
            self.sources.append(found)
        return found

    def borrow(self, data: Any) -> Data:
        """As `source`, but not listed among the `sources` that an output must avoid."""
        if isinstance(data, Buffer):
            self._held.append(data._pin())
            if data._allocator.backend is self.backend:
                self._follow(data._lease)
                return Span(data._lease.ticket.block.address + data._offset, data._layout)
            if data._allocator.backend_name != "host":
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

    def span(self, array: Buffer) -> Span:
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

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """From the arena's bounded plan cache. Keep it no longer than the call: it holds the context."""
        return self.allocator.plans.get(key, make)

    # Memory

    @overload
    def scratch(self, *requests: Request, optional: bool = False) -> list[Span]: ...
    @overload
    def scratch(self, *requests: Request | None, optional: bool = False) -> list[Any]: ...
    def scratch(self, *requests: Request | None, optional: bool = False) -> list[Any]:
        """A span for each request, all taken at once, waiting while other calls hold the room.

        A span or None stands for itself. Ask once a call: two that each wait for more cannot both go on.
        An `optional` request has a smaller one behind it, so it fails without a garbage collection.
        """
        allocator = self.allocator
        spans: list[Any] = list(requests)
        wanted = [
            (place, request)
            for place, request in enumerate(requests)
            if isinstance(request, Layout | NewArray)
        ]
        if not wanted:
            return spans
        if self._claim is None:
            self._claim = Claim()
        buckets = [allocator.bucket(_layout(request)) for _, request in wanted]
        taken = allocator.queue.take(self._claim, buckets, optional)
        self._held += taken.slabs
        for (place, request), lease in zip(wanted, taken.leases, strict=True):
            (self._results if isinstance(request, NewArray) else self._scratch).append(lease)
            self._follow(lease)
            layout = _layout(request)
            spans[place] = Span(lease.ticket.block.address + allocator.margin, layout)
            if isinstance(request, NewArray):
                allocator.announce(lease, self.backend, self.stream, self.label if request.kept else "")
                if not request.kept:
                    scope.adopt(allocator, lease)
                request.array = allocator.array_type._over(allocator, lease, layout, allocator.margin)
            else:
                allocator.announce(lease, self.backend, self.stream, f"{layout.purpose} of {self.label}")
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
            if sum(self.allocator.bucket(layout).size for layout in layouts) <= self.allocator.queue.room():
                try:
                    return count, self.scratch(*wanted, optional=True)
                except ArenaExhausted:
                    pass  # the room is there, but in pieces
            count = (count + 1) // 2

    def _follow(self, lease: Lease) -> None:
        details = lease.ticket.details
        assert details is not None
        stream_order.follow(self.backend, details, self.stream, self._fence)


def _clear_allocator_frames(traceback: TracebackType | None) -> None:
    """An interrupt can catch leases and pins on their way here, and a notebook keeps its traceback."""
    while traceback is not None:
        if traceback.tb_frame.f_globals.get("__package__") in _ALLOCATING_PACKAGES:
            with contextlib.suppress(RuntimeError):  # still running
                traceback.tb_frame.clear()
        traceback = traceback.tb_next


def _layout(request: Layout | NewArray) -> Layout:
    return request.layout if isinstance(request, NewArray) else request
