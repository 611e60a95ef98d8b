"""The one kind of node."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from arena.graph.dtypes import Kind
from arena.graph.operations import Operation
from arena.layout import DType, Shape


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """An operation on other nodes, and the shape and dtype of its result.

    The `attributes` of an elementwise node are the dtypes to which its inputs are converted. A parameter's
    one attribute is its place among the operands, and a constant's its value.
    """

    operation: Operation
    inputs: tuple[Node, ...]
    shape: Shape
    dtype: DType
    attributes: tuple[Any, ...] = ()
    weak: bool = False  # a Python number

    @property
    def kind(self) -> Kind:
        return type(self.dtype.type().item()) if self.weak else self.dtype


def in_order(root: Node, given: Collection[Node] = ()) -> list[Node]:
    """What `root` needs, each node after its inputs, without the `given` ones and what only they need."""
    order: dict[Node, None] = {}
    pending = [root]
    while pending:
        node = pending.pop()
        if node in order or node in given:
            continue
        missing = [each for each in node.inputs if each not in order and each not in given]
        if missing:
            pending += node, *reversed(missing)
        else:
            order[node] = None
    return list(order)


def main_node(root: Node) -> Node | None:
    """The one node of a kernel's graph that is neither a leaf nor elementwise, if it has one."""
    found = [node for node in in_order(root) if node.inputs and not node.operation.elementwise]
    assert len(found) <= 1, "a kernel has at most one operation that is not elementwise"
    return found[0] if found else None
