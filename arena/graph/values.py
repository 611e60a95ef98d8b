"""A whole function as a graph of values: dense arrays in C order, which never change.

Writing into an array gives a new value, so only `Graph.writes` has an effect on the caller's memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from arena.graph import operations
from arena.graph.indices import Index, in_c_order, strided
from arena.graph.node import Node, in_order
from arena.layout import DType, Shape


class Line(NamedTuple):
    """Where the user asked for something."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Write(NamedTuple):
    """When the function ends, `value` is stored at `region` of an input, as if it had `shape`."""

    target: Node
    region: Index
    shape: Shape
    value: Node


@dataclass
class Graph:
    """`lines` has every node, each after its inputs and in the order in which the user asked for them."""

    lines: dict[Node, Line | None] = field(default_factory=dict)
    inputs: list[Node] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)

    def add(self, root: Node, line: Line | None) -> Node:
        self.lines.update(dict.fromkeys(in_order(root, self.lines), line))
        return root

    @property
    def outputs(self) -> list[Node]:
        return [*(write.value for write in self.writes), *self.results]

    def rewritten(self, rule: Callable[[Node], Node]) -> Graph:
        """With each node replaced by what `rule` gives for it, once its inputs have been replaced."""
        graph = Graph(inputs=self.inputs)
        new: dict[Node, Node] = {}
        for node, line in self.lines.items():
            inputs = tuple(new[each] for each in node.inputs)
            current: Node = node if inputs == node.inputs else with_inputs(node, inputs)
            new[node] = graph.add(rule(current), line)
        graph.results = [new[node] for node in self.results]
        graph.writes = [write._replace(value=new[write.value]) for write in self.writes]
        return graph

    def pruned(self) -> Graph:
        needed = {*self.inputs, *self.outputs, *(write.target for write in self.writes)}
        for node in reversed(self.lines):
            if node in needed:
                needed.update(node.inputs)
        return replace(self, lines={node: line for node, line in self.lines.items() if node in needed})


def with_inputs(node: Node, inputs: Sequence[Node]) -> Node:
    return Node(node.operation, tuple(inputs), node.shape, node.dtype, node.attributes, node.weak)


def size(node: Node) -> int:
    return math.prod(node.shape)


def constant(value: Any, shape: Shape, dtype: DType) -> Node:
    return Node(operations.CONSTANT, (), shape, dtype, (np.asarray(value, dtype)[()],))


def viewed(base: Node, shape: Shape, index: Index) -> Node:
    """Each element is the one at `index` in `base`."""
    if not math.prod(shape):
        return constant(0, shape, base.dtype)
    if shape == base.shape and index == in_c_order(shape):
        return base
    return Node(operations.VIEW, (base,), shape, base.dtype, (index,))


def broadcast(node: Node, shape: Shape) -> Node:
    strides = [math.prod(node.shape[axis + 1 :]) * (side > 1) for axis, side in enumerate(node.shape)]
    return viewed(node, shape, strided(shape, (*[0] * (len(shape) - len(strides)), *strides)))


def updated(old: Node, new: Node, region: Index) -> Node:
    """`old`, with each element of `new` at its place in `region`."""
    if size(new) == size(old) and region == in_c_order(new.shape):
        return new
    return Node(operations.UPDATE, (old, new), old.shape, old.dtype, (region,))


def unshaped(node: Node) -> Node:
    """The same elements in the same order, without any reshaping."""
    while node.operation is operations.VIEW and size(node) == size(node.inputs[0]) and is_run(node):
        node = node.inputs[0]
    return node


def is_run(view: Node) -> bool:
    """Whether a view's elements follow each other in its base."""
    index: Index = view.attributes[0]
    return index.terms == in_c_order(view.shape).terms
