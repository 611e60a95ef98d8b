"""Kernels for reductions and scans."""

import math
from collections.abc import Sequence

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
    power_of_two,
    source_of,
    spread,
    work_area,
)
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.codegen.walks import Axis, Vector, Walk, axes_of, merged, needs_wide_index, packed
from arena.backends.protocol import NO_WORK, Operand
from arena.graph import operations
from arena.graph.dtypes import total_dtype
from arena.graph.node import Node
from arena.layout import Span

WARP = 32
# A second launch costs about as much as this many chunks for each thread, and a part should have this few.
LONGEST_ALONE, SHORTEST_PART = 64, 8
MOST_PARTIAL_BYTES = 2 << 20


def _closeness(axis: Axis) -> float:
    """The least stride of an operand along it."""
    return min((abs(stride) for stride in axis.strides[FIRST_OPERAND:] if stride), default=math.inf)


def reduction(
    root: Node, node: Node, out: Span, operands: Sequence[Operand], room: int = MOST_PARTIAL_BYTES
) -> KernelPlan:
    (value,), (fold, axes), count = node.inputs, node.attributes, FIRST_OPERAND + len(operands)
    slots, finds = array_parameters(value, operands), node.operation is operations.ARG_REDUCE
    arrays = spread(slots, operands, value.shape)
    index = tuple(None if axis in axes else slice(None) for axis in range(len(value.shape)))
    results = (out if out.ndim == len(index) else out[index]).broadcast_to(value.shape)
    whole = sorted(
        enumerate(axes_of({0: results, **arrays}, value.shape, count)), key=lambda each: -_closeness(each[1])
    )
    kept, folded = (
        merged([each for axis, each in whole if (axis in axes) == side], count) for side in (False, True)
    )
    across = kept[-1].side > 1 and _closeness(kept[-1]) <= _closeness(folded[-1])
    *others, inner = (*folded, *kept) if across else (*kept, *folded)
    vector = Vector.along(inner, others, arrays)
    keeping, folding = Walk(kept, vector.width if across else 1), Walk(folded, 1 if across else vector.width)

    total = total_dtype(fold, value.dtype)
    total_bytes = max(2 * total.itemsize, 16) if finds else total.itemsize
    lanes = min(
        power_of_two(folding.count // 4),
        THREADS // min(power_of_two(keeping.count), WARP) if across else THREADS,
    )
    if not across and keeping.count >= FULL_GRID * THREADS // WARP // 2:
        lanes = min(lanes, 2 * WARP)  # with many rows, long loops beat wide trees
    blocks, each = pieces(keeping.count, THREADS // lanes), folding.count // lanes
    part_bytes = keeping.count * keeping.width * total_bytes
    parts = (
        max(min(FULL_GRID // blocks, each // SHORTEST_PART, room // part_bytes), 1)
        if each > LONGEST_ALONE
        else 1
    )

    walks = keeping.packed() + folding.packed()
    launches = [Launch("reduce_elements", blocks * parts, walks + packed(lanes, parts))]
    if parts > 1:
        lanes = min(power_of_two(parts + 1) // 2, THREADS if keeping.count < WARP else 8)
        blocks = pieces(keeping.count * keeping.width, THREADS // lanes)
        launches.append(Launch("reduce_parts", blocks, walks + packed(lanes, parts)))
    method = expressions.function(
        method_head("value"), value, {node: f"x{slot}[i]" for node, slot in slots.items()}, "    "
    )
    finish = expressions.function(
        f"inline auto finish(const Slots& slots, {c_type(node.dtype)} total)", root, {node: "total"}
    )
    source = source_of(
        "reduce.cu",
        operands,
        "strided.cuh",
        "\n".join([chunk_struct(arrays, vector, [], method), expressions.combine(fold, total), finish]),
        KEPT=len(kept),
        FOLDED=len(folded),
        ACROSS=across,
        VECTOR=vector.width,
        RAGGED=vector.ragged,
        WIDE_INDEX=needs_wide_index(value.shape, {0: out, **arrays}),
        FINDS=finds,
        IDENTITY=-1 if fold.identity is None else fold.identity,
        TOTAL=c_type(total),
        OUT=c_type(out.dtype),
    )
    return KernelPlan(source, launches, work_area(parts * part_bytes) if parts > 1 else NO_WORK)


def scan(root: Node, out: Span, operands: Sequence[Operand]) -> KernelPlan:
    fold, (outer, length, inner) = root.attributes
    total, lanes = total_dtype(fold, root.dtype), WARP if inner < WARP // 2 and length >= 2 * WARP else 1
    # Each part adds up the totals of those before it, which bounds their number.
    wanted = min(FULL_GRID * THREADS // (2 * lanes * outer * inner), 128 * lanes)
    span = max(pieces(pieces(length, max(wanted, 1)), 8 * lanes), 4) * 8 * lanes
    parts = pieces(length, span)
    groups = outer * parts * inner
    names = ["scan_totals", "scan_parts"] if parts > 1 else ["scan_parts"]
    launches = [
        Launch(name, pieces(groups * lanes, THREADS), packed(groups, length, inner, parts, span))
        for name in names
    ]
    types = {"IN": c_type(root.inputs[0].dtype), "OUT": c_type(root.dtype), "TOTAL": c_type(total)}
    source = source_of(
        "scan.cu",
        operands,
        "slots.cuh",
        expressions.combine(fold, total),
        LANES=lanes,
        IDENTITY=fold.identity,
        **types,
    )
    return KernelPlan(source, launches, work_area(groups * total.itemsize * (parts > 1)))
