"""Elementwise graphs as C++ statements."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from arena.backends.cuda.codegen.types import c_type
from arena.graph import operations
from arena.graph.node import Node, in_order
from arena.graph.tracer import trace
from arena.layout import DType

FIRST_OPERAND = 2  # the slots before it are the result and the work area


def function(head: str, root: Node, given: Mapping[Node, str], indent: str = "") -> str:
    """The C++ function that gives `root`. Parameters that are not `given` are scalars in `slots`."""
    names = dict(given)
    lines: list[str] = []
    for node in in_order(root, given):
        value, kind = expression(node, names), c_type(node.dtype)
        names[node] = f"v{len(lines)}"
        lines.append(f"const {kind} {names[node]} = {value};")
    body = "".join(f"{indent}    {line}\n" for line in (*lines, f"return {names[root]};"))
    return f"{indent}__device__ {head} {{\n{body}{indent}}}\n"


def combine(fold: np.ufunc, dtype: DType) -> str:
    """The function `combine`, which joins two values by `fold`."""
    root, kind = trace(_combined, [dtype, dtype], fold), c_type(dtype)
    given = {node: "ab"[node.attributes[0]] for node in in_order(root) if not node.inputs}
    return function(f"inline {kind} combine({kind} a, {kind} b)", root, given)


def _combined(first: Any, second: Any, fold: np.ufunc) -> Any:
    return fold(first, second).astype(first.dtype)


def expression(node: Node, names: Mapping[Node, str]) -> str:
    """Of the node's type."""
    kind = c_type(node.dtype)
    if node.operation is operations.PARAMETER:
        return f"slots.scalar<{kind}>({FIRST_OPERAND + node.attributes[0]})"
    if node.operation is operations.CONSTANT:
        return f"cast<{kind}>({literal(*node.attributes)})"
    assert node.operation.cpp is not None
    operands = []
    for source, dtype in zip(node.inputs, node.attributes, strict=True):
        if source.operation is operations.CONSTANT:
            # A Python integer beyond 64 bits has a value only in the type that it meets.
            (value,) = source.attributes
            text = f"cast<{c_type(dtype)}>({literal(dtype.type(value) if source.kind is int else value)})"
        else:
            text = names[source] if source.dtype == dtype else f"cast<{c_type(dtype)}>({names[source]})"
        in_float = dtype == np.float16 and node.operation.name not in ("cast", "nextafter")
        operands.append(f"widened({text})" if in_float else text)
    text = node.operation.cpp.format(*operands)
    # C++ widens small types, and a few functions give another type than NumPy's.
    keeps_type = (
        node.dtype.itemsize >= 4 and set(node.attributes) == {node.dtype} and "(" not in node.operation.cpp
    )
    return text if keeps_type else f"cast<{kind}>({text})"


def literal(value: Any) -> str:
    if isinstance(value, int | np.integer | np.bool_):
        whole = int(value)
        return str(whole) if abs(whole) < 2**31 else f"{'(long long)' * (whole < 0)}{whole % 2**64}ULL"
    real, imag = (
        repr(float(part)) if np.isfinite(part) else f"from_bits({np.float64(part).view(np.uint64)}ULL)"
        for part in (value.real, value.imag)
    )
    return f"Complex<double>{{{real}, {imag}}}" if isinstance(value, complex | np.complexfloating) else real
