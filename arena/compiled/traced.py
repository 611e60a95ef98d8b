"""The arrays that a function is traced on: views of blocks, whose content is a node."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from arena.arrays.array import Array
from arena.arrays.indexing import Selection
from arena.errors import StaleArrayError
from arena.graph import operations
from arena.graph.dtypes import real_dtype
from arena.graph.indices import Index, in_c_order, strided
from arena.graph.node import Node
from arena.graph.tracer import Tracer, from_parts
from arena.graph.values import updated, viewed
from arena.layout import Layout, Shape, Span
from arena.runtime import recording
from arena.runtime.recording import NO_ADDRESS, NO_VALUES, refusal


@dataclass
class Link:
    """What a block was selected from, by integers that only a call knows, and the value that had then."""

    selection: Selection
    layout: Layout
    seen: Node


class Block:
    """Stands for a lease. `value` holds its bytes, in any shape and dtype."""

    def __init__(self, value: Node, nbytes: int) -> None:
        self._serial = recording.recorder().serial
        self.value, self.nbytes = value, nbytes
        self.written: dict[tuple[Layout, int], None] = {}
        self.ended = self.over = False
        self.link: Link | None = None

    def is_live(self) -> bool:
        recorder = recording.recorder()
        return recorder is not None and recorder.serial == self._serial

    @property
    def ticket(self) -> Self:
        if not self.is_live():
            raise refusal(
                "this array belongs to a compiled function's trace, and has no values: return it from the "
                "function instead of storing it, and use it on no other thread"
            )
        return self

    def read(self, layout: Layout, offset: int) -> Node:
        value, unit, _ = self._as_seen(layout, offset)
        return viewed(value, layout.shape, _region(layout, offset, unit))

    def write(self, layout: Layout, offset: int, new: Node) -> None:
        self._change(layout, offset, lambda old, unit: updated(old, new, _region(layout, offset, unit)))

    def scatter(self, layout: Layout, offset: int, scatter: Node) -> None:
        def put(old: Node, unit: int) -> Node:
            item = layout.dtype.itemsize
            within = Layout(layout.shape, layout.dtype, tuple(each // unit * item for each in layout.strides))
            attributes = scatter.attributes, offset // unit * item, within
            return Node(operations.PUT, (old, *scatter.inputs), old.shape, old.dtype, attributes)

        if math.prod(scatter.attributes[1]):
            self._change(layout, offset, put)

    def _change(self, layout: Layout, offset: int, change: Callable[[Node, int], Node]) -> None:
        if layout.size:
            value, unit, whole = self._as_seen(layout, offset)
            self.value = whole(change(value, unit))
            self.written[layout, offset] = None

    def _as_seen(self, layout: Layout, offset: int) -> tuple[Node, int, Callable[[Node], Node]]:
        """The value in a view's dtype, the bytes between its elements, and the way back after a change."""
        value, dtype, item = self.value, layout.dtype, layout.dtype.itemsize
        if value.dtype == dtype:
            return value, item, lambda changed: changed
        if value.operation is operations.BITCAST and value.inputs[0].dtype == dtype:
            return value.inputs[0], item, lambda changed: changed
        steps = [stride for side, stride in zip(layout.shape, layout.strides, strict=True) if side > 1]
        if real_dtype(value.dtype) == dtype and not any(step % (2 * item) for step in steps):
            parts, seen = [Tracer(value).real, Tracer(value).imag], offset // item % 2

            def whole(changed: Node) -> Node:
                parts[seen] = Tracer(viewed(changed, value.shape, in_c_order(value.shape)))
                return from_parts(*parts).node

            return parts[seen].node, 2 * item, whole
        return (
            Node(operations.BITCAST, (value,), (-(-self.nbytes // item),), dtype),
            item,
            lambda changed: changed,
        )


def _region(layout: Layout, offset: int, unit: int) -> Index:
    return strided(layout.shape, tuple(stride // unit for stride in layout.strides), offset // unit)


def own_region(layout: Layout, offset: int) -> tuple[Index, Shape]:
    """Where a view lies, counted in its own elements."""
    return _region(layout, offset, layout.dtype.itemsize), layout.shape


class TracedArray(Array):
    __slots__ = ()
    _lease: Any

    def release(self) -> None:
        self._lease.ended = self._lease.over = True

    def _stale(self) -> StaleArrayError:
        return StaleArrayError(f"{recording.user_line()}: this {self._layout} array was released")

    def _span(self) -> Span:
        if self._lease.ticket.over:
            raise self._stale()
        return Span(self._offset, self._layout)

    def _viewing(self, span: Span) -> Self:
        return self._over(self._allocator, self._lease, span.layout, span.address)

    def used_on(self, stream: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<traced array {self._layout}>"

    __str__ = __repr__

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        self._span()
        raise refusal(
            f"{NO_VALUES}. A NumPy array that is to hold or be indexed by one needs xp.asarray() first"
        )

    def _no_address(self, *args: Any, **options: Any) -> NoReturn:
        self._span()
        raise refusal(NO_ADDRESS)

    __dlpack__ = _no_address
    ptr = gpudata = __cuda_array_interface__ = property(_no_address)
