"""Kernels that do one thing for each element: elementwise work, gathers, searches and scatters."""

import math
from collections.abc import Sequence

import numpy as np

from arena.backends.cuda.codegen import expressions
from arena.backends.cuda.codegen.expressions import FIRST_OPERAND
from arena.backends.cuda.codegen.kernels import (
    FULL_GRID,
    THREADS,
    KernelPlan,
    Launch,
    array_parameters,
    chunk_struct,
    method_head,
    pieces,
    source_of,
    spread,
)
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.codegen.walks import Vector, Walk, axes_of, merged, needs_wide_index, packed, tiled
from arena.backends.cuda.source import Source
from arena.backends.protocol import Operand
from arena.graph import operations
from arena.graph.node import Node, in_order
from arena.layout import Layout, Shape, Span

COUNTER = 1  # a map has no work area, so that slot's offsets count the elements for an iota
LARGEST_PRIVATE = 48 << 10  # bytes of a scatter's result that a block sums in shared memory


def _method(name: str, root: Node, given: dict[Node, str]) -> str:
    return expressions.function(method_head(name), root, given, "    ")


def _elements(slots: dict[Node, int]) -> dict[Node, str]:
    return {node: f"x{slot}[i]" for node, slot in slots.items()}


def _strided(
    file: str,
    operands: Sequence[Operand],
    shape: Shape,
    loaded: dict[int, Span],
    placed: dict[int, Span],
    methods: str,
    extras: Shape,
    out: Span | None,
    code: str = "",
    **defines: object,
) -> tuple[Source, Walk, bytes]:
    """The source, the walk and the constants of a kernel over `shape`. `out` is stored element by element."""
    slots, accessed = FIRST_OPERAND + len(operands), loaded if out is None else {0: out, **loaded}
    axes = axes_of(accessed | placed, shape, slots)
    if out is None:
        axes = merged(axes, slots)
    else:  # so that neighbouring threads store neighbouring elements
        axes = tiled(merged(sorted(axes, key=lambda axis: -abs(axis.strides[0])), slots))
    vector = Vector.along(axes[-1], axes[:-1], accessed, None if out is None else 0)
    walk = Walk(axes, vector.width)
    source = source_of(
        file,
        operands,
        "strided.cuh",
        code + chunk_struct(loaded, vector, list(placed), methods, len(extras)),
        NDIM=len(axes),
        VECTOR=vector.width,
        RAGGED=vector.ragged,
        WIDE_INDEX=needs_wide_index(shape, accessed | placed),
        **defines,
    )
    return source, walk, walk.packed() + packed(*extras or (0,))


def _stored(
    root: Node,
    given: dict[Node, str],
    out: Span,
    operands: Sequence[Operand],
    slots: dict[Node, int],
    placed: dict[int, Span],
    extras: Shape = (),
) -> KernelPlan:
    loaded, value = spread(slots, operands, out.shape), _method("value", root, given)
    source, walk, constants = _strided(
        "map.cu", operands, out.shape, loaded, placed, value, extras, out, OUT=c_type(out.dtype)
    )
    return KernelPlan(
        source, [Launch("map_elements", pieces(walk.count, THREADS * max(4 // walk.width, 1)), constants)]
    )


def elementwise(root: Node, out: Span, operands: Sequence[Operand]) -> KernelPlan:
    slots = array_parameters(root, operands)
    given, placed = _elements(slots), {}
    for node in in_order(root):
        if node.operation is operations.IOTA:
            given[node] = f"x{COUNTER}[i]"
            placed[COUNTER] = Span(0, Layout.of(node.shape, np.uint8)).broadcast_to(out.shape)
    return _stored(root, given, out, operands, slots, placed)


def _slot(node: Node) -> int:
    return int(FIRST_OPERAND + node.attributes[0])


def _element(node: Node, operands: Sequence[Operand]) -> str:
    if isinstance(operands[node.attributes[0]], Span):
        return f"x{_slot(node)}[i]"
    return f"slots.scalar<{c_type(node.dtype)}>({_slot(node)})"


def _indirect(
    array: Span, slot: int, indices: Sequence[Node], axis: int, shape: Shape, operands: Sequence[Operand]
) -> tuple[Span, list[Operand], str, Shape]:
    """The parts of a kernel that visits `array[:, ..., :, *indices]`, which has `shape`.

    They are the offsets that do not depend on the indices, the operands with the indices lined up, the whole
    offset in C++, and the extras that it reads.
    """
    stop = axis + len(indices)
    after = array.ndim - stop
    strides = (*array.strides[:axis], *(0,) * (len(shape) - axis - after), *array.strides[stop:])
    lined_up, offset = list(operands), f"x{slot}[i]"
    for number, node in enumerate(indices):
        if isinstance(index := operands[node.attributes[0]], Span):
            lined_up[node.attributes[0]] = index[(..., *(None,) * after)]
        side, stride = f"extras.at[{2 * number}]", f"extras.at[{2 * number + 1}]"
        offset += f" + position_of({_element(node, operands)}, {side}) * {stride}"
    extras = tuple(
        each for pair in zip(array.shape[axis:stop], array.strides[axis:stop], strict=True) for each in pair
    )
    return Span(0, Layout(shape, array.dtype, strides)), lined_up, offset, extras


def gather(root: Node, out: Span, operands: Sequence[Operand]) -> KernelPlan:
    origin, *indices = root.inputs
    array, slot = operands[origin.attributes[0]], _slot(origin)
    assert isinstance(array, Span)
    rest, lined_up, offset, extras = _indirect(array, slot, indices, root.attributes[0], root.shape, operands)
    slots = {node: each for node, each in array_parameters(root, operands).items() if node is not origin}
    given = {root: f"*slots.array<{c_type(root.dtype)}>({slot}, {offset})"}
    return _stored(root, given, out, lined_up, slots, {slot: rest}, extras)


def search(root: Node, out: Span, operands: Sequence[Operand]) -> KernelPlan:
    ordered, values = root.inputs
    array, right = operands[ordered.attributes[0]], str(*root.attributes).lower()
    assert isinstance(array, Span)
    arguments = (
        f"slots.array<char>({_slot(ordered)}), extras.at[0], extras.at[1], {_element(values, operands)}"
    )
    slots = array_parameters(values, operands)
    return _stored(
        root,
        {root: f"search_sorted<{right}>({arguments})"},
        out,
        operands,
        slots,
        {},
        array.shape + array.strides,
    )


def scatter(root: Node, out: Span, operands: Sequence[Operand]) -> KernelPlan:
    (values, *indices), (axis, shape, fold), dtype = root.inputs, root.attributes, out.dtype
    adds = fold in (np.add, np.subtract) and dtype.itemsize >= 4
    if fold is not None and not adds and dtype.itemsize > 8:
        raise TypeError(f"{fold.__name__}.at does not take {dtype} on a GPU: convert to complex64 first")
    rest, lined_up, offset, extras = _indirect(out, 0, indices, axis, shape, operands)
    slots = array_parameters(root, operands)
    methods = _method("value", values, _elements(slots)) + "\n" + _method("target", root, {root: offset})
    count = math.prod(shape)
    private = adds and out.contiguous and out.nbytes <= LARGEST_PRIVATE and count >= THREADS * out.size
    source, walk, constants = _strided(
        "scatter.cu",
        operands,
        shape,
        spread(slots, lined_up, shape),
        {0: rest},
        methods,
        extras,
        None,
        expressions.combine(fold or np.maximum, dtype) + "\n",
        OUT=c_type(dtype),
        WORD="unsigned long long" if dtype.itemsize > 4 else "unsigned",
        FOLDS=fold is not None,
        ADDS=adds,
        PRIVATE=private,
    )
    blocks = min(pieces(walk.count, THREADS), FULL_GRID if private else 64 * FULL_GRID)
    return KernelPlan(
        source, [Launch("scatter_elements", blocks, constants + packed(out.size), out.nbytes * private)]
    )
