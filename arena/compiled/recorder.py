"""Turns the operations of a function on traced arrays into a graph."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.arrays import indexing
from arena.arrays.indexing import Selection
from arena.compiled.arguments import is_dense
from arena.compiled.traced import Block, Link, TracedArray, own_region
from arena.graph import operations, primitives
from arena.graph.dtypes import WEAK, kind_of
from arena.graph.node import Node
from arena.graph.tracer import Tracer, node_of
from arena.graph.values import Graph, Write, broadcast, constant, with_inputs
from arena.layout import Layout, Span, numeric_array, stored_dtype
from arena.memory.records import Lease
from arena.runtime import numbers
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.dispatch import check_fit
from arena.runtime.numbers import Number, Numbers
from arena.runtime.recording import refusal, user_line

_serials = itertools.count()


class Captured(NamedTuple):
    """The whole lease of an arena array from an enclosing scope."""

    allocator: weakref.ref[Allocator]
    lease: weakref.ref[Lease]

    def array(self) -> Any:
        """None, if nothing holds it any more."""
        allocator, lease = self.allocator(), self.lease()
        if allocator is None or lease is None:
            return None
        return allocator.array_type._over(allocator, lease, lease.ticket.bucket.layout, allocator.margin)


def _first_failure(status: Any, failed: Any, number: int) -> Any:
    anywhere: Any = primitives.reduce(failed, np.maximum, tuple(range(failed.ndim)))
    return np.where(np.logical_and(status == 0, anywhere), np.int32(number), status)


class Recorder:
    def __init__(self, allocator: Allocator, given: Numbers) -> None:
        self.serial, self.allocator, self.numbers, self.graph = next(_serials), allocator, given, Graph()
        self.extras: list[Captured | NDArray[Any]] = []  # the inputs that follow those of the arguments
        self.errors: list[tuple[type[Exception], str]] = []
        self.status: int | None = None  # the input that says which of them happened, counted from 1
        self.leases: dict[Lease, Block] = {}
        self._inputs: list[tuple[Block, Layout | None]] = []
        self._constants: dict[Any, tuple[NDArray[Any], Node]] = {}
        self._failure: Any = None

    # What the library calls while it is recording

    def evaluate(self, function: Callable[..., Any], operands: Sequence[Any], static: Any, out: Any) -> Any:
        root = node_of(function(*[Tracer(self.node(each)) for each in operands], *static))
        if out is None:
            return self._holding(Tracer(root).astype(root.dtype).node)
        block, offset = self._located(out)
        check_fit(root, Span(0, out._layout))
        if root.operation is operations.SCATTER:
            block.scatter(out._layout, offset, self._kept_inside(root))
        else:
            block.write(out._layout, offset, broadcast(Tracer(root).astype(out.dtype).node, out.shape))
        self.graph.add(block.value, user_line())
        if (link := block.link) is not None:
            block.link = None  # which is behind for a moment
            indexing.scatter(link.selection, self.array(block, link.layout, 0))
            block.link, link.seen = link, self._located(link.selection.view)[0].value
        return out

    def empty(self, layout: Layout) -> Any:
        shape = layout.shape if is_dense(layout) else (layout.footprint // layout.dtype.itemsize,)
        return self.array(Block(constant(0, shape, layout.dtype), layout.footprint), layout, 0)

    def asarray(self, data: Any) -> Any:
        node = self.node(data)
        return self._holding(Tracer(node).astype(node.dtype).node)

    def select(self, selection: Selection) -> Any:
        """What would be a view, if its place were known: a copy that is kept in step with its source."""
        selection = selection._replace(
            indices=[self.asarray(index) for index in selection.indices], distinct=True
        )
        part = indexing.gather(*selection[:3])
        part._lease.link = Link(selection, part._layout, self._located(selection.view)[0].value)
        return part

    def require(
        self, test: Callable[..., Any], operands: Any, static: Any, kind: type[Exception], text: str
    ) -> None:
        """Have each call raise, once it has run, if `test` is true for any element."""
        if self.status is None:
            self.status, layout = len(self.graph.inputs), Layout.of((), np.int32)
            self.extras.append(np.zeros((), np.int32))
            self._failure = self.array(self.input(layout, layout), layout, 0)
        self.errors.append((kind, f"{user_line()}: {text}"))
        failed = self.evaluate(test, operands, static, None)
        self.evaluate(_first_failure, (self._failure, failed), (len(self.errors),), self._failure)

    # Values

    def array(self, block: Block, layout: Layout, offset: int) -> Any:
        return TracedArray._over(self.allocator, block, layout, offset)  # type: ignore[arg-type]

    def input(self, content: Layout, whole: Layout | None) -> Block:
        """With a `whole` array, all of the block is the function's to write."""
        node = Node(operations.INPUT, (), content.shape, content.dtype, (len(self.graph.inputs),))
        self.graph.inputs.append(self.graph.add(node, None))
        self._inputs.append((Block(node, content.nbytes), whole))
        return self._inputs[-1][0]

    def node(self, operand: Any) -> Node:
        if isinstance(operand, Buffer):
            block, offset = self._located(operand)
            return block.read(operand._layout, offset)
        if type(operand) in numbers.TYPES and self.numbers.recipes.fixed:
            # It may follow from a fixed number. As an argument, its next value finds the same kernels.
            operand = self.numbers.record(type(operand), [operand], {}, operand)
        if type(operand) is Number:
            kind = kind_of(numbers.example(operand.check()))
            return Node(operations.NUMBER, (), (), np.dtype(kind), (operand.place,), isinstance(kind, type))
        if type(operand) in WEAK:
            return node_of(operand)
        if on_device(operand):
            raise refusal(
                f"a compiled function takes a {type(operand).__name__} on the GPU only as an argument"
            )
        return self._constant(numeric_array(operand))

    def _constant(self, data: NDArray[Any]) -> Node:
        dtype = stored_dtype(data.dtype)
        if data.size <= 1:
            return constant(data.reshape(-1)[0] if data.size else 0, data.shape, dtype)
        copy, key = np.array(data, dtype, order="C"), (data.ctypes.data, data.shape, data.strides, dtype)
        if key not in self._constants or self._constants[key][0].data.cast("B") != copy.data.cast("B"):
            self.extras.append(copy)
            self._constants[key] = copy, self.input(Layout.of(copy.shape, dtype), None).value
        return self._constants[key][1]

    def _kept_inside(self, scatter: Node) -> Node:
        """An index out of range is reported only after the run, so it must do no harm meanwhile."""
        (values, *indices), checked = scatter.inputs, {node for _, node in self._constants.values()}
        for number, (index, side) in enumerate(
            zip(indices, scatter.shape[scatter.attributes[0] :], strict=False)
        ):
            if index.dtype != bool and index not in checked:
                limits, scalar = np.iinfo(index.dtype), index.dtype.type
                least, most = scalar(max(-side, limits.min)), scalar(min(max(side - 1, 0), limits.max))
                given: Any = Tracer(index)
                indices[number] = node_of(np.minimum(np.maximum(given, least), most))
        return with_inputs(scatter, [values, *indices])

    def _holding(self, node: Node) -> Any:
        layout = Layout.of(node.shape, node.dtype)
        return self.array(Block(self.graph.add(node, user_line()), layout.nbytes), layout, 0)

    def _located(self, array: Any) -> tuple[Block, int]:
        if array._lease.ticket.over:
            raise array._stale()
        if isinstance(array, TracedArray):
            link = array._lease.link
            if link is not None and (source := self._located(link.selection.view)[0].value) is not link.seen:
                array._lease.value, link.seen = self.node(indexing.gather(*link.selection[:3])), source
            return array._lease, array._offset
        lease: Lease = array._lease
        if lease not in self.leases:
            whole: Layout = lease.ticket.bucket.layout
            flat = Layout.of((whole.footprint // whole.dtype.itemsize,), whole.dtype)
            self.extras.append(Captured(weakref.ref(array._allocator), weakref.ref(lease)))
            self.leases[lease] = self.input(*((whole, whole) if is_dense(whole) else (flat, None)))
        return self.leases[lease], array._offset - array._allocator.margin

    def finish(self, results: Sequence[Any]) -> Graph:
        graph, line = self.graph, user_line()
        graph.results = [
            graph.add(Tracer(node).astype(node.dtype).node, line) for node in map(self.node, results)
        ]
        for target, (block, whole) in zip(graph.inputs, self._inputs, strict=True):
            for layout, offset in [(whole, 0)] if whole and block.written else block.written:
                value = graph.add(block.read(layout, offset), graph.lines[block.value])
                graph.writes.append(Write(target, *own_region(layout, offset), value))
        return graph
