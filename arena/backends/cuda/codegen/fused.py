"""The kernels of compiled functions. Their shapes are constants, so index arithmetic is cheap."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.backends.cuda.codegen import expressions
from arena.backends.cuda.codegen.bodies import CHUNK, KEPT, LANE, PART, Body, Parameters, indented
from arena.backends.cuda.codegen.folds import MOST_PARTIAL_BYTES, WARP
from arena.backends.cuda.codegen.kernels import FULL_GRID, THREADS, pieces, power_of_two
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.codegen.walks import LEAST_TILED, LONGEST_VECTOR, TILE, WIDEST_LOAD
from arena.backends.cuda.source import Source
from arena.graph import operations
from arena.graph.indices import Index, Variable, in_c_order, unravel, variable
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Loop, Storage, Store, nodes_of
from arena.layout import DType, Layout, Shape
from arena.memory.sizes import aligned

NAME = "fused"
# A thread folds up to this many chunks before a second kernel pays, and then at least this many.
LONGEST_ALONE, SHORTEST_PART = 16, 2


class Launch(NamedTuple):
    source: Source
    blocks: int
    arrays: Sequence[Storage]
    numbers: Sequence[tuple[int, DType]]
    threads: int = THREADS

    @property
    def signature(self) -> str:
        numbers = (dtype.char.lower() * 2 if dtype.kind == "c" else dtype.char for _, dtype in self.numbers)
        return "P" * len(self.arrays) + "".join(numbers)

    def scalars(self, numbers: Sequence[Any]) -> list[Any]:
        found = []
        for place, dtype in self.numbers:
            found += (numbers[place].real, numbers[place].imag) if dtype.kind == "c" else (numbers[place],)
        return found


class Generated(NamedTuple):
    launches: Sequence[Launch]
    partials: Mapping[Storage, int]  # what passes between them, by its offset in the work area
    work: int


def generate(kernel: Kernel) -> Generated:
    if kernel.folds:
        return _reduction(kernel)
    return Generated([_map(kernel, loop) for loop in kernel.nodes if loop.stores], {}, 0)


def _launch(parameters: Parameters, blocks: int, count: int, lines: Sequence[str]) -> Launch:
    sizes = (storage.nbytes // dtype.itemsize for storage, dtype in parameters.arrays)
    index = "unsigned" if max(count, *sizes) < 2**30 else "unsigned long long"
    head = f'extern "C" __global__ void __launch_bounds__(THREADS) {NAME}({parameters.declared()}) {{'
    text = "\n".join(['#include "fused.cuh"', f"using Index = {index};", "", head, *indented(lines), "}", ""])
    # A value that two kernels compute must be the same in both, as in `sqrt(v.max() - v)`.
    source = Source("backends/cuda/cu/fused.cuh", preamble=text, contracts=False)
    return Launch(source, blocks, [storage for storage, _ in parameters.arrays], list(parameters.numbers))


def _width(loop: Loop, nodes: Sequence[Node], count: int) -> int:
    """The elements of a chunk: as many as the widest array moves at once."""
    moved = [(node.attributes[1], node.dtype) for node in nodes if node.operation is operations.LOAD]
    moved += [(store.place, store.value.dtype) for store in loop.stores]
    last = max((axis for axis, side in enumerate(loop.shape) if side > 1), default=0)
    widest = max((dtype.itemsize for place, dtype in moved if last in place.variables), default=4)
    return math.gcd(count, min(WIDEST_LOAD // widest, LONGEST_VECTOR))


def _in_chunks(number: int, count: int, width: int) -> Index:
    return variable(number, count // width) * width + variable(LANE, width)


def _tiled(loop: Loop, nodes: Sequence[Node], place: Index) -> Sequence[Index]:
    """The coordinates of the element at `place`: in tiles, if an operand is transposed."""
    shape, last = loop.shape, len(loop.shape) - 1
    for index in (node.attributes[1] for node in nodes if node.operation is operations.LOAD):
        strides = {atom.number: abs(step) for atom, step in index.terms.items() if isinstance(atom, Variable)}
        across = next((axis for axis, stride in strides.items() if stride == 1), last)
        if across != last and strides.get(last, 0) > 1 and math.prod(shape) >= LEAST_TILED:
            rows, columns = math.gcd(shape[across], TILE[0]), math.gcd(shape[last], TILE[1])
            if rows >= 4 and columns >= LONGEST_VECTOR:
                others = (*shape[:across], *shape[across + 1 : last])
                *outer, down, along, row, column = unravel(
                    place, (*others, shape[across] // rows, shape[last] // columns, rows, columns)
                )
                return [*outer[:across], down * rows + row, *outer[across:], along * columns + column]
    return unravel(place, shape)


def _map(kernel: Kernel, loop: Loop) -> Launch:
    nodes, count, parameters = kernel.nodes[loop], math.prod(loop.shape), Parameters()
    width = _width(loop, nodes, count)
    coordinates = _tiled(loop, nodes, variable(0, count))
    body = Body(parameters, coordinates, [_in_chunks(CHUNK, count, width)], width)
    body.compute(nodes)
    body.store(loop.stores)
    start = [
        "const Index chunk = Index(blockIdx.x) * THREADS + threadIdx.x;",
        f"if (chunk >= {count // width}) return;",
    ]
    return _launch(parameters, pieces(count // width, THREADS), count, [*start, *body.lines()])


class _Geometry(NamedTuple):
    """As `Fold` in fused.cuh."""

    kept: int
    folded: int
    across: bool
    width: int
    sharers: int
    parts: int

    @property
    def results(self) -> int:
        """Of a thread."""
        return self.width if self.across else 1


def _geometry(loop: Loop, nodes: Sequence[Node], axes: Shape, total_bytes: int | None) -> _Geometry:
    """Without `total_bytes`, for one block a result."""
    folded = math.prod(loop.shape[axis] for axis in axes)
    kept = math.prod(loop.shape) // folded
    across = max((axis for axis, side in enumerate(loop.shape) if side > 1), default=-1) not in axes
    width = _width(loop, nodes, kept if across else folded)
    groups, steps = (kept // width, folded) if across else (kept, folded // width)
    sharers = min(power_of_two(steps // 2), THREADS // min(power_of_two(groups), WARP) if across else THREADS)
    if groups * WARP >= FULL_GRID * THREADS // 2:  # with many results, long loops beat wide trees
        sharers = min(sharers, max(FULL_GRID * THREADS // power_of_two(groups), 1) if across else 2 * WARP)
    each, parts = steps // sharers, 1
    if total_bytes is not None and each > LONGEST_ALONE:
        blocks = pieces(groups, THREADS // sharers)
        parts = max(
            min(FULL_GRID // blocks, each // SHORTEST_PART, MOST_PARTIAL_BYTES // (kept * total_bytes)), 1
        )
    return _Geometry(kept, folded, across, width, sharers, parts)


def _reduction(kernel: Kernel) -> Generated:
    loop, finish, folds = kernel.loop, kernel.finish, kernel.folds
    assert finish is not None
    values = {fold: fold.inputs[0] for fold in folds}
    geometry = _geometry(loop, kernel.nodes[loop], kernel.axes, sum(fold.dtype.itemsize for fold in folds))
    if geometry.parts == 1:
        return Generated([_fold(loop, kernel.axes, values, finish, geometry)], {}, 0)
    shape, offsets, work = (geometry.kept, geometry.parts), {}, 0
    partials = {fold: Storage(Layout.of(shape, fold.dtype)) for fold in folds}
    for storage in partials.values():
        offsets[storage], work = work, work + aligned(storage.nbytes)
    halfway = Loop(shape, [Store(storage, in_c_order(shape), fold) for fold, storage in partials.items()])
    loads = {
        fold: Node(operations.LOAD, (), (), fold.dtype, (storage, in_c_order(shape)))
        for fold, storage in partials.items()
    }
    second = _geometry(Loop(shape), list(loads.values()), (1,), None)
    launches = [
        _fold(loop, kernel.axes, values, halfway, geometry),
        _fold(Loop(shape), (1,), loads, finish, second),
    ]
    return Generated(launches, offsets, work)


def _fold(loop: Loop, axes: Shape, values: Mapping[Node, Node], finish: Loop, geometry: _Geometry) -> Launch:
    """Each REDUCE node folds its value. With several parts, `finish` has one more axis for them."""
    kept, folded, across, width, sharers, parts = geometry
    parameters, results = Parameters(), geometry.results
    sides = [
        [side for axis, side in enumerate(loop.shape) if (axis in axes) == inner] for inner in (False, True)
    ]
    outer, inner = (iter(unravel(variable(k, math.prod(each)), tuple(each))) for k, each in enumerate(sides))
    coordinates = [next(inner if axis in axes else outer) for axis in range(len(loop.shape))]
    result = _in_chunks(KEPT, kept, results) if across else variable(KEPT, kept)
    step = variable(CHUNK, folded) if across else _in_chunks(CHUNK, folded, width)

    body = Body(parameters, coordinates, [result, step], width)
    body.compute(nodes_of([*(store.value for store in loop.stores), *values.values()]))
    body.store(loop.stores)
    start, joins, totals = [], [], {}
    for number, (fold, value) in enumerate(values.items()):
        kind, totals[fold] = c_type(fold.dtype), f"totals{number}[{'lane' if across else 0}]"
        start += [
            f"const auto combine{number} = []({kind} a, {kind} b) {{ return {_combined(fold)}; }};",
            f"auto totals{number} = filled<{results}>(cast<{kind}>({expressions.literal(_neutral(fold))}));",
        ]
        body.each.append(
            f"{totals[fold]} = combine{number}({totals[fold]}, cast<{kind}>({body.names[value]}));"
        )
        joins.append(f"Tiling::join(totals{number}, combine{number});")

    place = variable(0, kept) * parts + variable(1, parts)
    ending = Body(parameters, unravel(place, finish.shape), [result, variable(PART, parts)], results, totals)
    ending.compute(nodes_of((store.value for store in finish.stores), values))
    ending.store(finish.stores)
    groups, steps = kept // results, folded * results // width
    lines = [
        f"using Tiling = Fold<Index, {sharers}, {parts}, {str(across).lower()}>;",
        "const Index kept = Tiling::kept(), part = Tiling::part();",
        *start,
        "#pragma unroll 4" if len(body.each) < 16 else "#pragma unroll 1",
        f"for (Index chunk = Tiling::first(); kept < {groups} && chunk < {steps}; chunk += Tiling::STEP) {{",
        *indented(body.lines()),
        "}",
        *joins,
        f"if (Tiling::sharer() || kept >= {groups}) return;",
        *ending.lines(),
    ]
    return _launch(parameters, pieces(groups, THREADS // sharers) * parts, kept * folded, lines)


def _combined(fold: Node) -> str:
    pair = [Node(operations.NUMBER, (), (), fold.dtype) for _ in "ab"]
    node = Node(operations.UFUNCS[fold.attributes[0]], tuple(pair), (), fold.dtype, (fold.dtype,) * 2)
    return expressions.expression(node, dict(zip(pair, "ab", strict=True)))


def _neutral(fold: Node) -> Any:
    (ufunc,), dtype = fold.attributes, fold.dtype
    if ufunc.identity is not None:
        return ufunc.identity
    greatest = ufunc in (np.minimum, np.fmin)
    if dtype.kind in "biu":
        return greatest if dtype.kind == "b" else np.iinfo(dtype).max if greatest else np.iinfo(dtype).min
    extreme = math.nan if ufunc in (np.fmin, np.fmax) else math.inf if greatest else -math.inf
    return complex(extreme, extreme) if dtype.kind == "c" else extreme
