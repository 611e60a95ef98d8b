"""Kernels that sort rows: by radix where the rows are long and real, and by merging elsewhere."""

import itertools
from collections.abc import Sequence

import numpy as np

from arena.backends.cuda.codegen.kernels import (
    FULL_GRID,
    THREADS,
    KernelPlan,
    Launch,
    pieces,
    power_of_two,
    source_of,
    work_area,
)
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.codegen.walks import packed
from arena.backends.protocol import Operand
from arena.graph.node import Node
from arena.layout import DType, Span, working_dtype
from arena.memory.sizes import aligned

# From this length on, a radix sort makes fewer passes than merging.
SHORTEST_RADIX = 1 << 17
RESULT, OPERAND = -1, -2


class _Rows:
    def __init__(self, root: Node) -> None:
        self.finds, self.dtype, self.length = root.attributes[0], root.inputs[0].dtype, root.shape[-1]
        self.count = int(np.prod(root.shape[:-1]))
        place = np.dtype(np.uint32 if self.length < 2**32 else np.uint64)
        item_bytes = 2 * max(self.dtype.itemsize, place.itemsize) if self.finds else self.dtype.itemsize
        self.items = min(128 // item_bytes, 16)
        self.tile, self._size = THREADS * self.items, aligned(self.count * self.length * item_bytes)
        self.defines = {
            "KEY": c_type(self.dtype),
            "PLACE": c_type(place),
            "ITEMS": self.items,
            "FINDS": self.finds,
        }

    def targets(self, passes: int) -> tuple[list[int], int]:
        """Where each pass stores, and the bytes for that. Without places, the result serves as a buffer."""
        buffers = (0, self._size if self.finds else RESULT)
        earlier = [buffers[step % 2] for step in reversed(range(passes - 1))]
        return [*earlier, RESULT], self._size * min(passes - 1, 1 + self.finds)


def sort(root: Node, out: Span, operands: Sequence[Operand]) -> KernelPlan:
    rows = _Rows(root)
    by_radix = rows.dtype.kind != "c" and SHORTEST_RADIX <= rows.length < 2**32
    return (_radix_sort if by_radix else _merge_sort)(rows, operands)


def _last_key(dtype: DType) -> str:
    if dtype.kind in "fc":
        return "cast<Key>(op::from_parts(op::not_a_number<double>(), op::not_a_number<double>()))"
    return f"Key({1 if dtype.kind == 'b' else np.iinfo(dtype).max}ULL)"


def _merge_sort(rows: _Rows, operands: Sequence[Operand]) -> KernelPlan:
    count, length, tile = rows.count, rows.length, rows.tile
    run, tiles = min(max(power_of_two(length), rows.items), tile), pieces(length, tile)
    targets, work = rows.targets(1 + (tiles - 1).bit_length())
    launches = [
        Launch(
            "sort_tiles", pieces(count, tile // run) * tiles, packed(count, length, run, OPERAND, targets[0])
        )
    ]
    for step, buffers in enumerate(itertools.pairwise(targets)):
        launches.append(Launch("merge_runs", count * tiles, packed(count, length, tile << step, *buffers)))
    source = source_of(
        "merge_sort.cu", operands, "slots.cuh", "", LAST_KEY=_last_key(rows.dtype), **rows.defines
    )
    return KernelPlan(source, launches, work_area(work))


def _radix_sort(rows: _Rows, operands: Sequence[Operand]) -> KernelPlan:
    dtype, launches = rows.dtype, []
    span = pieces(pieces(rows.length, rows.tile), max(2 * FULL_GRID // rows.count, 1)) * rows.tile
    parts = pieces(rows.length, span)
    targets, work = rows.targets(dtype.itemsize)
    for step, buffers in enumerate(itertools.pairwise([OPERAND, *targets])):
        constants = packed(rows.length, parts, span, 8 * step, *buffers, work)
        for name, blocks in (("count_digits", parts), ("sum_counts", THREADS), ("move_keys", parts)):
            launches.append(Launch(name, rows.count * blocks, constants))
    source = source_of(
        "radix_sort.cu",
        operands,
        "slots.cuh",
        "",
        BITS=c_type(np.dtype(f"u{max(dtype.itemsize, 4)}")),
        FLOATING=dtype.kind == "f",
        FLOATING_TYPE=c_type(working_dtype(dtype)),
        **rows.defines,
    )
    return KernelPlan(source, launches, work_area(work + rows.count * THREADS * (parts + 1) * 4))
