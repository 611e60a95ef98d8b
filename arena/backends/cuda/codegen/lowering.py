"""The choice of kernels for a graph."""

from collections.abc import Sequence

from arena.backends.cuda.codegen import folds, maps, sorts
from arena.backends.cuda.codegen.kernels import KernelPlan
from arena.backends.protocol import Operand
from arena.graph import operations
from arena.graph.node import Node, main_node
from arena.layout import Span

_PRIMITIVES = {
    operations.GATHER: maps.gather,
    operations.SCATTER: maps.scatter,
    operations.SEARCH: maps.search,
    operations.SCAN: folds.scan,
    operations.SORT: sorts.sort,
}


def plan_kernels(
    root: Node, out: Span, operands: Sequence[Operand], room: int = folds.MOST_PARTIAL_BYTES
) -> KernelPlan:
    """`room` bounds the work area of a reduction."""
    node = main_node(root)
    if node is None:
        return maps.elementwise(root, out, operands)
    if node.operation in (operations.REDUCE, operations.ARG_REDUCE):
        return folds.reduction(root, node, out, operands, room)
    return _PRIMITIVES[node.operation](root, out, operands)
