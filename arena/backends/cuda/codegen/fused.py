"""The kernels of compiled functions. Their shapes are constants, so index arithmetic is cheap."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from arena.backends.cuda.codegen.bodies import CHUNK, KEPT, LANE, PART, Body, Parameters, indented
from arena.backends.cuda.codegen.folds import MOST_PARTIAL_BYTES, WARP
from arena.backends.cuda.codegen.generated import Launch, combiner, launch_of, neutral
from arena.backends.cuda.codegen.kernels import FULL_GRID, THREADS, pieces, power_of_two
from arena.backends.cuda.codegen.tiles import best_tiles
from arena.backends.cuda.codegen.transforms import blocks_of, transforming
from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.codegen.walks import LEAST_TILED, LONGEST_VECTOR, TILE, WIDEST_LOAD
from arena.graph import operations
from arena.graph.indices import Index, Variable, in_c_order, unravel, variable
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Loop, Storage, Store, Traits, nodes_of
from arena.layout import Layout, Shape
from arena.memory.sizes import aligned

# A thread folds up to this many chunks before a second kernel pays, and then at least this many.
LONGEST_ALONE, SHORTEST_PART = 16, 2


class Generated(NamedTuple):
    launches: Sequence[Launch]
    partials: Mapping[Storage, int]  # what passes between them, by its offset in the work area
    work: int


def traits_for(most_shared: int, cache: int = 0) -> Traits:
    """A large card's L2 is in two halves, and what all its multiprocessors read lies in both."""
    return Traits(
        recomputes=True,
        needs_hermitian=True,
        transforms=lambda *kinds: best_tiles(kinds, most_shared) is not None,
        cache=cache // 2,
        crops=True,
        pitched=True,
    )


def generate(kernel: Kernel, most_shared: int, number: int) -> Generated:
    """`most_shared` is the card's shared memory for a block, and `number` counts the kernels."""
    loop, folds = kernel.folded, kernel.folds
    if kernel.transforms:
        tiles = best_tiles(
            tuple(dict.fromkeys(each.attributes[0] for each in kernel.transforms)), most_shared
        )
        assert tiles is not None
        return _in_parts(
            kernel,
            (1, blocks_of(kernel, tiles)),
            functools.partial(transforming, kernel, tiles, bool(number % 2)),
        )
    if loop is None or kernel.finish is None or not folds:
        return Generated([_map(kernel, loop) for loop in kernel.nodes if loop.stores], {}, 0)
    values = {fold: fold.inputs[0] for fold in folds}
    geometry = _geometry(loop, kernel.nodes[loop], kernel.axes, sum(fold.dtype.itemsize for fold in folds))
    if geometry.parts == 1:
        return Generated([_fold(loop, kernel.axes, values, kernel.finish, geometry)], {}, 0)
    shape = geometry.kept, geometry.parts

    def first(partials: Mapping[Node, Storage]) -> Launch:
        stores = [Store(storage, in_c_order(shape), fold) for fold, storage in partials.items()]
        return _fold(loop, kernel.axes, values, Loop(shape, stores), geometry)

    return _in_parts(kernel, shape, first)


def _in_parts(kernel: Kernel, shape: Shape, first: Callable[[Mapping[Node, Storage]], Launch]) -> Generated:
    """The `first` launch leaves totals of `shape` for each fold, and a second one folds their rows."""
    partials = {fold: Storage(Layout.of(shape, fold.dtype)) for fold in kernel.folds}
    launches, offsets, work = [first(partials)], {}, 0
    for storage in partials.values():
        offsets[storage], work = work, work + aligned(storage.nbytes)
    loads = {
        fold: Node(operations.LOAD, (), (), fold.dtype, (storage, in_c_order(shape)))
        for fold, storage in partials.items()
    }
    if kernel.finish is not None and loads:
        geometry = _geometry(Loop(shape), list(loads.values()), (1,), None)
        launches.append(_fold(Loop(shape), (1,), loads, kernel.finish, geometry))
    elif kernel.finish is not None:
        launches.append(_map(kernel, kernel.finish))
    return Generated(launches, offsets, work)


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
    return launch_of(parameters, pieces(count // width, THREADS), count, [*start, *body.lines()])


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
        start += [combiner(number, fold), f"auto totals{number} = filled<{results}>({neutral(fold)});"]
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
    return launch_of(parameters, pieces(groups, THREADS // sharers) * parts, kept * folded, lines)
