"""Running a NumPy function on stand-ins, to learn its graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from arena.graph import operations
from arena.graph.dtypes import WEAK, Kind, kind_of, promoted, real_dtype
from arena.graph.node import Node
from arena.graph.operations import COMPARISONS, UFUNCS, Operation
from arena.layout import DType, Shape, Span

_KEEPING_WEAK = (np.add, np.subtract, np.multiply, np.divide, np.negative)
_BOOL, _INT64, _UINT64, _FLOAT64 = map(np.dtype, ("bool", "int64", "uint64", "float64"))


class Tracer(NDArrayOperatorsMixin):
    """Stands for an array. It takes operators, the table's ufuncs, `np.where`, `np.clip` and `astype`."""

    def __init__(self, node: Node) -> None:
        self.node, self.shape, self.dtype, self.ndim = node, node.shape, node.dtype, len(node.shape)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its values: use np.where")

    def astype(self, dtype: Any) -> Tracer:
        dtype = np.dtype(dtype)
        if dtype == self.dtype and not self.node.weak:
            return self
        return _elementwise(operations.CAST, [self.node], [dtype], dtype)

    @property
    def real(self) -> Tracer:
        return self.astype(real_dtype(self.dtype)) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Tracer:
        if self.dtype.kind == "c":
            return _elementwise(operations.IMAG, [self.node], [self.dtype], real_dtype(self.dtype))
        return where(False, self, self.dtype.type(0))

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Tracer:
        if ufunc not in UFUNCS or method != "__call__" or options:
            raise TypeError(f"formulas cannot use np.{ufunc.__name__} in this way")
        nodes = [node_of(each) for each in inputs]
        kinds: list[Kind]
        if ufunc in COMPARISONS and all(node.dtype.kind in "biu" for node in nodes):
            kinds = [_comparable(node) for node in nodes]
        else:
            kinds = [node.kind for node in nodes]
        try:
            *loop, dtype = ufunc.resolve_dtypes((*kinds, None))
        except TypeError as error:
            given = " and ".join(node.dtype.name for node in nodes)
            hint = f" ({error})" if "boolean" in str(error) else ": convert with astype() first"
            raise TypeError(f"{ufunc.__name__} does not take {given}{hint}") from None
        weak = ufunc in _KEEPING_WEAK and all(node.weak for node in nodes)
        return _elementwise(UFUNCS[ufunc], nodes, loop, dtype, weak)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if options or (function is np.clip and len(args) != 3):
            raise TypeError(f"formulas cannot use np.{function.__name__} in this way")
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function is np.real or function is np.imag:
            return getattr(self, function.__name__)
        return where(*args) if function is np.where else NotImplemented


def node_of(value: Any) -> Node:
    """A tracer's node, or a constant."""
    if isinstance(value, Tracer):
        return value.node
    kind = kind_of(value)
    return Node(operations.CONSTANT, (), (), np.dtype(kind), (value,), type(value) in WEAK)


def where(condition: Any, yes: Any, no: Any) -> Tracer:
    nodes = [node_of(each) for each in (condition, yes, no)]
    dtype = promoted(nodes[1].kind, nodes[2].kind)
    return _elementwise(operations.WHERE, nodes, [_BOOL, dtype, dtype], dtype)


def from_parts(real: Any, imag: Any) -> Tracer:
    """`real + 1j * imag`, but an infinite part does not make the other one NaN."""
    nodes = [node_of(real), node_of(imag)]
    dtype = promoted(np.dtype(np.complex64), *(node.kind for node in nodes))
    return _elementwise(operations.COMPLEX, nodes, [real_dtype(dtype)] * 2, dtype)


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(
            f"cannot broadcast shapes {listed}: from the right, sides must be equal or 1"
        ) from None


def _elementwise(
    operation: Operation, inputs: Sequence[Node], loop: Sequence[DType], dtype: DType, weak: bool = False
) -> Tracer:
    for node, kind in zip(inputs, loop, strict=True):
        if node.operation is operations.CONSTANT and node.kind is int:
            kind.type(*node.attributes)  # which refuses a number that does not fit
    shape = broadcast_shapes(*(node.shape for node in inputs))
    return Tracer(Node(operation, tuple(inputs), shape, dtype, tuple(loop), weak))


def _comparable(node: Node) -> DType:
    """Any Python integer can be compared with any integer dtype."""
    if node.operation is operations.CONSTANT and node.weak and not -(2**63) <= node.attributes[0] < 2**63:
        return _UINT64 if 0 < node.attributes[0] < 2**64 else _FLOAT64
    return _INT64 if node.weak else node.dtype


def trace(function: Callable[..., Any], operands: Sequence[Span | Kind | int], *static: Any) -> Node:
    """The graph of `function(*operands, *static)`. An operand that is an integer is taken as a constant."""

    def stand_in(place: int, operand: Span | Kind | int) -> Tracer:
        if isinstance(operand, int):
            return Tracer(node_of(operand))
        shape, dtype = (
            (operand.shape, operand.dtype) if isinstance(operand, Span) else ((), np.dtype(operand))
        )
        return Tracer(Node(operations.PARAMETER, (), shape, dtype, (place,), isinstance(operand, type)))

    return node_of(function(*map(stand_in, range(len(operands)), operands), *static))
