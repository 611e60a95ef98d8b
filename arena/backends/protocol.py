"""What the rest of the library asks of a back end.

A back end works on `Span`s of memory that others keep valid, and allocates nothing while it computes. Its
methods may be called on any thread. They queue work on `stream` and, except for `download`, need not wait.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arena.graph.dtypes import Kind
from arena.graph.node import Node
from arena.graph.schedule import Schedule, Step, Traits
from arena.layout import DType, Layout, Shape, Span, WorkArea
from arena.memory.records import Fence, Reservation

# A back end's own token for a stream. None is the legacy default stream, and the only one on the host.
Stream: TypeAlias = Any
Scalar: TypeAlias = complex | np.generic
# A ufunc, or a module-level function of one element of each operand, written with what a `Tracer` takes.
# It cannot branch on values, and numbers that vary go in as scalar operands, not in a closure.
Formula: TypeAlias = Callable[..., Any]
# What a program is made for: an array, whose address matters only for its alignment, or a kind of scalar.
Operand: TypeAlias = Span | Kind

NO_WORK = Layout.of((0,), np.uint8)


def identity(value: Any) -> Any:
    """The formula that copies."""
    return value


class PlanKey(NamedTuple):
    """`batch` transforms of `shape` (one to three axes), lying one after another in C order.

    `dtype` is that of the signal. If it is real, the spectrum keeps `shape[-1] // 2 + 1` columns, and an
    `in_place` signal has `Layout.padded` rows. One complex plan serves in place and out of place.
    The batch of an `interleaved` complex plan is the last axis in memory.
    """

    shape: Shape
    dtype: DType
    batch: int = 1
    inverse: bool = False
    in_place: bool = False
    interleaved: bool = False

    @property
    def signal(self) -> Layout:
        if self.interleaved:
            order = (len(self.shape), *range(len(self.shape)))
            return Span(0, Layout.of((*self.shape, self.batch), self.dtype)).transpose(order).layout
        padded = self.in_place and self.dtype.kind == "f"
        return (Layout.padded if padded else Layout.of)((self.batch, *self.shape), self.dtype)

    @property
    def spectrum(self) -> Layout:
        return Span(0, self.signal).half_spectrum().layout if self.dtype.kind == "f" else self.signal


class Plan(Protocol):
    """An FFT, safe to run from several threads."""

    @property
    def work(self) -> WorkArea:
        """What `run` needs to borrow. Plans that run in turn can share the largest."""

    def run(self, source: Span, target: Span, work: Span, stream: Stream) -> None:
        """Transform without normalising. Both addresses are multiples of the complex item's size.

        An inverse real transform destroys `source`, which must be Hermitian.
        """


class Program(Protocol):
    """A graph, made ready for operands of certain layouts. It is safe to run from several threads."""

    @property
    def work(self) -> Layout:
        """What `run` needs to borrow."""

    def run(self, stream: Stream, out: int, work: int, *operands: Any) -> None:
        """Arrays are given by their addresses. An operand is `out`, element for element, or apart from it."""


class Executable(Protocol):
    """A schedule on a back end. Once it is linked, it is safe to run from several threads.

    It runs on `blocks`, the addresses that the schedule's places count from, which are multiples of 16.
    """

    schedule: Schedule
    stretch: int  # rounds are cheapest in multiples of this

    @property
    def holds_plans(self) -> bool: ...

    def work_of(self, step: Step) -> Layout:
        """Take in a step, without compiling, and say what it needs to borrow."""

    def launches(self, step: Step) -> int: ...

    def source(self, step: Step) -> str:
        """The code that is generated for it, if any is."""

    def link(self, schedule: Schedule) -> None:
        """Compile the schedule of those steps."""

    def set_up(self, stream: Stream, blocks: Sequence[int], numbers: Sequence[Any]) -> None: ...

    def run(self, stream: Stream, blocks: Sequence[int], numbers: Sequence[Any], rounds: int = 1) -> None: ...


class Backend(Protocol):
    """The memory and arithmetic of one CUDA context, or of the host."""

    name: Literal["cuda", "host"]
    lasting: bool  # whether it lives as long as the process, as a context that the user made does not
    reduce_work: Layout  # what `reduce` needs to borrow
    natives: frozenset[str]  # of "matmul", "nonzero" and "ordered stores"; the rest are composed
    traits: Traits

    def describe(self) -> dict[str, str]:
        """The device and its libraries, for people."""

    # Memory

    def reserve(self, nbytes: int) -> Reservation:
        """A slab aligned to 256 bytes, freed with its last reference. Raises MemoryError."""

    def free_memory(self) -> int: ...

    def pinned(self, layout: Layout) -> NDArray[Any]: ...

    def activate(self) -> AbstractContextManager[None]: ...

    def borrow_host(self, data: NDArray[Any]) -> Span | None:
        """A NumPy array in place, or None if it has to be uploaded."""

    def borrow_device(self, data: Any, stream: Stream) -> tuple[Span, object]:
        """Another library's GPU array in place, with what keeps it alive. `stream` follows its work."""

    # Streams

    def stream(self, stream: Any) -> Stream:
        """The token for a user's stream."""

    def side_stream(self) -> Stream:
        """A stream that is ordered with no other, for overlap within a call.

        The caller orders it with `record(...).order(...)`: behind the call's stream first, and the call's
        stream behind it at the end, also after an error.
        """

    def follow_default(self, stream: Stream) -> None:
        """Order `stream` behind the default stream."""

    def record(self, stream: Stream) -> Fence:
        """A fence behind the work queued on `stream` so far."""

    def record_all(self) -> Fence:
        """A fence behind the work of every stream, known or not."""

    def synchronize(self, stream: Stream) -> None: ...

    # Data

    def upload(self, target: Span, data: NDArray[Any], stream: Stream, *, wait: bool = True) -> None:
        """Copy and convert `data`, of any strides and byte order, which may be changed again on return.

        Without `wait`, the caller keeps `data` alive and unchanged until it has waited for `stream`.
        """

    def download(self, target: NDArray[Any], source: Span, stream: Stream) -> None:
        """Copy and convert into `target`, of any strides, and wait for it."""

    def fill_bytes(self, address: int, nbytes: int, value: int, stream: Stream) -> None: ...

    def map(self, formula: Formula, out: Span, *operands: Span | Scalar, stream: Stream) -> None:
        """`out[...] = formula(*operands)`, with NumPy's broadcasting, promotion and unsafe final cast.

        An operand either is `out`, element for element, or does not overlap it.
        """

    def reduce(
        self,
        fold: np.ufunc,
        formula: Formula,
        out: Span,
        *operands: Span | Scalar,
        work: Span,
        stream: Stream,
    ) -> None:
        """Fold `formula(*operands)` with `np.add`, `np.minimum` or `np.maximum`.

        `out` is 0-d, or contiguous with one result for each index of the operands' first axis. Floats are
        summed in double precision.
        """

    def lower(self, root: Node, out: Span, operands: Sequence[Operand]) -> Program:
        """A program that stores `root` in `out`. Rolls and FFTs are left to `programs.lower`."""

    def make_plan(self, key: PlanKey) -> Plan:
        """A new plan. `Call.plan` caches them."""

    def executable(self) -> Executable:
        """A new one, without steps."""
