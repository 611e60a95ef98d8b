"""Common subexpressions, constants, merged views and dead code."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from arena.graph import operations
from arena.graph.indices import unravel
from arena.graph.node import Node
from arena.graph.values import Graph, constant, size, unshaped, viewed, with_inputs

DEEPEST_INDEX = 4  # beyond this, nested remainders cost more than the array that they save


def simplify(graph: Graph) -> Graph:
    known: dict[Hashable, Node] = {}

    def rule(node: Node) -> Node:
        if node.operation is operations.TAKE:  # it counts elements, so a reshaped copy is of no use to it
            node = with_inputs(node, [unshaped(node.inputs[0]), node.inputs[1]])
        node = merged(node) if node.operation is operations.VIEW else _folded(node)
        return known.setdefault(_key(node), node)

    return graph.pruned().rewritten(rule).pruned()


def _key(node: Node) -> Hashable:
    attributes: Any = node.attributes
    if node.operation is operations.CONSTANT:  # 0.0 equals -0.0, and NaN does not equal itself
        attributes = attributes if node.kind is int else np.asarray(*attributes).tobytes()
    return node.operation, node.inputs, node.shape, node.dtype, node.weak, attributes


def merged(view: Node) -> Node:
    """A view of what lies behind its base, where that is known."""
    (base,), (index,) = view.inputs, view.attributes
    if base.operation is operations.CONSTANT:
        return constant(base.attributes[0], view.shape, view.dtype)
    if base.operation is operations.VIEW:
        joined = base.attributes[0].at(unravel(index, base.shape))
        return viewed(base.inputs[0], view.shape, joined) if joined.depth <= DEEPEST_INDEX else view
    if base.operation is operations.UPDATE and (index, view.shape) == (
        *base.attributes,
        base.inputs[1].shape,
    ):
        return base.inputs[1]
    return view


def _folded(node: Node) -> Node:
    compute, inputs = node.operation.numpy, node.inputs
    if node.operation is operations.UPDATE and all(each.operation is operations.CONSTANT for each in inputs):
        return inputs[0] if len({np.asarray(*each.attributes).tobytes() for each in inputs}) == 1 else node
    if compute is None or node.weak or any(each.operation is not operations.CONSTANT for each in inputs):
        return node
    if not size(node) or compute is np.power:  # which refuses some integers
        return node
    with np.errstate(all="ignore"):
        operands = [
            _converted(each.attributes[0], dtype) for each, dtype in zip(inputs, node.attributes, strict=True)
        ]
        value = operands[0] if node.operation is operations.CAST else compute(*operands)
        return constant(_converted(value, node.dtype), node.shape, node.dtype)


def _converted(value: Any, dtype: Any) -> Any:
    if type(value) is int:
        return dtype.type(value)
    return np.asarray(np.real(value) if dtype.kind in "iuf" else value).astype(dtype)
