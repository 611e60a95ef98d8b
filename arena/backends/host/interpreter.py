"""Elementwise graphs as NumPy functions."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from arena.backends.host.elementwise import convert
from arena.graph import operations
from arena.graph.node import Node, in_order

_CLIP = operations.Operation("clip", np.clip)
_MINIMUM, _MAXIMUM = operations.UFUNCS[np.minimum], operations.UFUNCS[np.maximum]


def _as_clip(node: Node, given: Collection[Node]) -> Node:
    """`minimum(maximum(x, low), high)` as one step, which NumPy runs several times as fast."""
    if node.operation is not _MINIMUM or node in given:
        return node
    inner, high = node.inputs
    if inner.operation is not _MAXIMUM or inner in given:
        return node
    x, low = inner.inputs
    if x.weak or x.dtype != node.dtype or x.dtype.kind == "c":
        return node
    return Node(_CLIP, (x, low, high), node.shape, node.dtype)


class Interpreter:
    """Computes `root` from the operands, by their places, and from the values of the `given` nodes."""

    def __init__(self, root: Node, given: Collection[Node] = ()) -> None:
        root = _as_clip(root, given)
        self._root, self._nodes = root, in_order(root, given)
        self.steps = sum(bool(node.inputs) for node in self._nodes)
        self.direct = isinstance(root.operation.numpy, np.ufunc) or root.operation is _CLIP

    def __call__(self, operands: Any, known: dict[Any, Any] | None = None, out: Any = None) -> Any:
        """`known` has the given nodes' values, and under IOTA the numbers for this strip."""
        values = dict(known or ())
        for node in self._nodes:
            operation, inputs = node.operation, [values[each] for each in node.inputs]
            if operation is operations.PARAMETER:
                value = operands[node.attributes[0]]
            elif operation is operations.IOTA:
                value = values[operation]
            elif node is self._root and self.direct and out is not None and out.dtype == node.dtype:
                return apply(node, inputs, out)
            else:
                value = apply(node, inputs)
            values[node] = value
        if out is None:
            return values[self._root]
        convert(out, np.asarray(values[self._root]))
        return out


def apply(node: Node, inputs: Sequence[Any], out: Any = None) -> Any:
    """A constant or an elementwise operation. Only a ufunc takes `out`."""
    if node.operation is operations.CONSTANT:
        return node.attributes[0]
    if node.operation is operations.CAST:
        return _cast(inputs[0], node.dtype)
    compute: Any = node.operation.numpy
    if compute in operations.COMPARISONS:
        inputs = _comparable(node, inputs)
    if out is not None:
        return compute(*inputs, out=out)
    return compute(*inputs).item() if node.weak else compute(*inputs)


def function_of(node: Node) -> Any:
    """`apply` for one node, with as little Python as it allows."""
    compute = node.operation.numpy
    if node.operation is operations.CAST and not node.inputs[0].weak and node.inputs[0].dtype.kind != "c":
        return operator.methodcaller("astype", node.dtype, copy=False)
    risky = compute in operations.COMPARISONS and any(map(_may_exceed, node.inputs, reversed(node.inputs)))
    if compute is None or node.weak or risky or node.operation is operations.CAST:
        return lambda *inputs: apply(node, inputs)
    return compute


def _may_exceed(number: Node, array: Node) -> bool:
    if number.operation is operations.CONSTANT:
        return _exceeds(number.attributes[0], array)
    return number.weak and array.dtype.kind in "iu"


def _exceeds(value: Any, array: Node) -> bool:
    """NumPy 2.1 crashes if it compares a strided array with a Python integer beyond the array's range."""
    limits = np.iinfo(array.dtype) if type(value) is int and array.dtype.kind in "iu" else None
    return limits is not None and not limits.min <= value <= limits.max


def _comparable(node: Node, inputs: Sequence[Any]) -> list[Any]:
    pairs = enumerate(zip(inputs, reversed(node.inputs), strict=True))
    return [
        node.attributes[at].type(value) if _exceeds(value, other) else value for at, (value, other) in pairs
    ]


def _cast(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, int):
        return dtype.type(value)
    value = np.asarray(value)
    return (value.real if dtype.kind in "iuf" else value).astype(dtype, copy=False)
