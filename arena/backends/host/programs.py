"""Graphs as programs on NumPy."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.host import folds
from arena.backends.host.elementwise import STRIP, THREAD_SHARE, copy
from arena.backends.host.folds import Tile, cuts, run_tiles
from arena.backends.host.interpreter import Interpreter
from arena.backends.protocol import NO_WORK, Operand
from arena.backends.workers import thread_count
from arena.graph import operations
from arena.graph.node import Node, in_order, main_node
from arena.layout import Shape, Span, as_ndarray, span_of

Array = NDArray[Any]

_CACHE_LINE = 64  # bytes
_TILE_SIDE = 256
_FEW_COLUMNS, _LONG_SIDE = 4, 64


class HostProgram:
    work = NO_WORK

    def __init__(self, root: Node, out: Span, operands: Sequence[Operand]) -> None:
        self._out = out.layout
        self._layouts = [operand.layout if isinstance(operand, Span) else None for operand in operands]
        self._compute: Callable[[Array, list[Any]], None]
        node = main_node(root)
        if node is None:
            self._compute = _Map(root)
        elif _counts_a_mask(root):
            self._compute = _count
        elif node.operation in (operations.REDUCE, operations.ARG_REDUCE):
            self._compute = folds.Reduction(root, node)
        else:
            compute = _PRIMITIVES[node.operation]
            self._compute = lambda out, operands: compute(node, out, *operands)

    def run(self, stream: None, out: int, work: int, *operands: Any) -> None:
        values = [
            value if layout is None else as_ndarray(Span(value, layout))
            for value, layout in zip(operands, self._layouts, strict=True)
        ]
        self._compute(as_ndarray(Span(out, self._out)), values)


def _counts_a_mask(root: Node) -> bool:
    kinds = [(node.operation, node.dtype.name) for node in in_order(root)]
    counting = [(operations.PARAMETER, "bool"), (operations.CAST, "int64"), (operations.REDUCE, "int64")]
    return (
        kinds == counting and root.attributes[0] is np.add and not root.shape and bool(root.inputs[0].shape)
    )


def _count(out: Array, operands: list[Any]) -> None:
    out[...] = np.count_nonzero(next(each for each in operands if isinstance(each, np.ndarray)))


def _fastest_axis(array: Array) -> int | None:
    moving = [axis for axis, side in enumerate(array.shape) if side > 1 and array.strides[axis]]
    return min(moving, key=lambda axis: abs(array.strides[axis])) if len(moving) > 1 else None


def _crossing(out: Array, operand: Any) -> tuple[int, int] | None:
    """The fastest axes of the two, if a row of `out` takes each element from another line of the cache."""
    if not isinstance(operand, np.ndarray):
        return None
    ours, theirs = _fastest_axis(out), _fastest_axis(operand)
    if ours is None or theirs is None or ours == theirs or abs(operand.strides[ours]) < _CACHE_LINE:
        return None
    return ours, theirs


def _square_tiles(out: Array, ours: int, theirs: int) -> Any:
    """Tiles that are long along the fastest axis of `out`, and along that of an operand."""
    shape = tuple(min(side, _TILE_SIDE) if axis == ours else side for axis, side in enumerate(out.shape))
    ranks = [{ours: 0, theirs: 1}.get(axis, 2 + abs(stride)) for axis, stride in enumerate(out.strides)]
    slices = cuts(shape, ranks, _TILE_SIDE**2)
    slices[ours] = [slice(start, start + _TILE_SIDE) for start in range(0, out.shape[ours], _TILE_SIDE)]
    return itertools.product(*slices)


def _staged(part: Array, axis: int) -> Array:
    """A copy with an odd pitch along `axis`: rows that are a power of two apart evict each other."""
    rows = np.moveaxis(part, axis, -1)
    room = np.empty((*rows.shape[:-1], rows.shape[-1] + _CACHE_LINE // part.itemsize), part.dtype)
    room[..., : rows.shape[-1]] = rows
    return np.moveaxis(room[..., : rows.shape[-1]], -1, axis)


class _Map:
    def __init__(self, root: Node) -> None:
        leaf = root.inputs[0] if root.operation is operations.CAST else root
        self._dtype, self._interpreter = root.dtype, Interpreter(root)
        self._copied = (
            leaf.attributes[0] if leaf.operation is operations.PARAMETER and not leaf.weak else None
        )
        self._counts = any(node.operation is operations.IOTA for node in in_order(root))
        plain = all(each.operation is operations.PARAMETER and not each.weak for each in root.inputs)
        chooses = root.operation is operations.WHERE and plain and root.inputs[0].dtype == bool
        self._choice = [each.attributes[0] for each in root.inputs] if chooses else None
        without_temporaries = self._interpreter.steps <= self._interpreter.direct and not self._counts
        self._strip = 4 * THREAD_SHARE if without_temporaries else STRIP

    def __call__(self, out: Array, operands: list[Any]) -> None:
        if out.size <= STRIP and not self._counts:
            with np.errstate(all="ignore"):
                self._interpreter(operands, None, out)
            return
        operands = [
            np.broadcast_to(each, out.shape) if isinstance(each, np.ndarray) else each for each in operands
        ]
        crossings = {place: axes for place, each in enumerate(operands) if (axes := _crossing(out, each))}
        if self._copied is not None and out.dtype == self._dtype and not crossings:
            copy(out, np.broadcast_to(operands[self._copied], out.shape))
            return
        mask, new, old = self._choice or (0, 0, None)
        in_place = old is not None and out.dtype == self._dtype and _is(out, operands[old])

        def compute(tile: Tile) -> None:
            parts = [each[tile] if isinstance(each, np.ndarray) else each for each in operands]
            for place, (_, axis) in crossings.items():
                parts[place] = _staged(parts[place], axis)
            if in_place:
                np.copyto(out[tile], parts[new], where=parts[mask])
                return
            counted: Any = range(out.shape[-1])[tile[-1]] if self._counts else None
            known = counted and {operations.IOTA: np.arange(counted.start, counted.stop, dtype=np.int64)}
            self._interpreter(parts, known or None, out[tile])

        if crossings:
            tiles = _square_tiles(out, *next(iter(crossings.values())))
        else:
            tiles = itertools.product(
                *cuts(out.shape, out.strides, 4 * THREAD_SHARE if in_place else self._strip)
            )
        run_tiles(out.size, compute, tiles)


def _is(out: Array, operand: Any) -> bool:
    return isinstance(operand, np.ndarray) and span_of(out).coincides(span_of(operand))


def _tiles(shape: Shape, most: int = STRIP) -> Any:
    """In C order."""
    return itertools.product(*cuts(shape, range(len(shape), 0, -1), most))


def _sort(node: Node, out: Array, source: Array) -> None:
    indices, places = node.attributes
    length = out.shape[-1]
    out, source = out.reshape(-1, length), source.reshape(-1, length)

    def sort_rows(rows: Tile) -> None:
        if indices:
            out[rows] = np.argsort(source[rows], kind="stable")
            return
        out[rows] = source[rows]
        if places is None:
            out[rows].sort()
        else:
            out[rows].partition(places)

    run_tiles(out.size, sort_rows, _tiles(out.shape[:1], max(STRIP // length, 1)))


def _search(node: Node, out: Array, ordered: Array, values: Array) -> None:
    def find(tile: Tile) -> None:
        out[tile] = np.searchsorted(ordered, values[tile], "right" if node.attributes[0] else "left")

    run_tiles(out.size, find, _tiles(out.shape))


def _selector(shape: Shape, axis: int, indices: Sequence[Any]) -> Callable[[Tile], tuple[Any, ...]]:
    """From a tile of a selection of `shape`, to the index that selects it."""
    stop = axis + max(map(np.ndim, indices))
    whole = [np.broadcast_to(index, shape[axis:stop]) for index in indices]
    return lambda tile: (*tile[:axis], *(index[tile[axis:stop]] for index in whole), *tile[stop:])


def _runs(array: Array, mask: Array) -> Iterator[tuple[Tile, slice]]:
    """Tiles of a mask for the leading axes, each with its part of the selection."""
    done = 0
    for tile in _tiles(mask.shape, max(THREAD_SHARE // math.prod(array.shape[mask.ndim :]), 1)):
        count = int(np.count_nonzero(mask[tile]))
        yield tile, slice(done, done + count)
        done += count


def _take(out: Array, source: Array, index: Array, axis: int) -> None:
    """`np.take` needs no temporary, but only for contiguous arrays and a mode that cannot raise."""
    source = source.reshape(math.prod(source.shape[:axis]), source.shape[axis], -1)
    out = out.reshape(len(source), index.size, -1)

    def take(tile: Tile) -> None:
        source[tile[0]].take(index[tile[1]].astype(np.intp, copy=False), 1, out[tile], "wrap")

    run_tiles(out.size, take, _tiles(out.shape[:2], max(THREAD_SHARE // out.shape[2], 1)))


def _gather(node: Node, out: Array, source: Array, *indices: Array) -> None:
    (axis,) = node.attributes
    if indices[0].dtype == bool:
        for tile, run in _runs(source, indices[0]):
            out[run] = source[tile][indices[0][tile]]
        return
    if len(indices) == 1 and all(each.flags.c_contiguous for each in (out, source, *indices)):
        _take(out, source, indices[0].reshape(-1), axis)
        return
    select = _selector(out.shape, axis, indices)

    def gather(tile: Tile) -> None:
        out[tile] = source[select(tile)]

    run_tiles(out.size, gather, _tiles(out.shape, 2 * STRIP))


def _scatter(node: Node, out: Array, values: Any, *indices: Array) -> None:
    axis, shape, fold = node.attributes
    whole = np.broadcast_to(values, shape)
    if indices[0].dtype == bool:
        for tile, run in _runs(out, indices[0]):
            out[tile][indices[0][tile]] = whole[run]
        return
    select = _selector(shape, axis, indices)
    counts = fold is np.add and not np.ndim(values) and out.ndim == 1 and out.dtype.kind in "iu"

    def scatter(tile: Tile) -> None:
        index = select(tile)
        if fold is None:
            out[index] = whole[tile]
        elif counts and len(out) <= 2 * STRIP and (flat := index[0].ravel()).size and flat.min() >= 0:
            out[...] += (
                np.bincount(flat.astype(np.intp, copy=False), minlength=len(out)).astype(out.dtype) * values
            )
        else:
            fold.at(out, index, whole[tile])

    if math.prod(shape):
        run_tiles(0, scatter, _tiles(shape, THREAD_SHARE))  # in order, on one thread


def _row_products(out: Array, first: Array, second: Array) -> None:
    """A product with few columns as dot products. A general one spends most of its time packing `first`."""
    stack, length = out.shape[:-2], first.shape[-1]
    first, second = (np.broadcast_to(each, (*stack, *each.shape[-2:])) for each in (first, second))

    def multiply(tile: Tile) -> None:
        # Only a tile's columns, since the copy lies outside the arena. `vecdot` conjugates them again.
        columns = np.conjugate(second[tile[:-1]].mT, order="C")
        np.vecdot(columns[..., None, :, :], first[tile][..., None, :], out=out[tile])

    run_tiles(out.size * length, multiply, _tiles(out.shape[:-1], max(THREAD_SHARE // length, _LONG_SIDE)))


def _matmul(node: Node, out: Array, first: Array, second: Array) -> None:
    stack, work = out.shape[:-2], out.size * first.shape[-1]
    is_long = min(first.shape[-2:]) >= _LONG_SIDE and first.strides[-1] == first.itemsize
    is_thin = 1 < out.shape[-1] <= _FEW_COLUMNS and first.shape[-1] <= STRIP
    if is_long and is_thin and out.dtype.char in "fdFD":
        _row_products(out, first, second)
        return
    # BLAS has threads of its own for large matrices.
    if not 2 * THREAD_SHARE <= work < STRIP * math.prod(stack):
        with np.errstate(all="ignore"):
            np.matmul(first, second, out=out)
        return
    first, second = (np.broadcast_to(each, (*stack, *each.shape[-2:])) for each in (first, second))
    tiles = _tiles(stack, -(-math.prod(stack) // thread_count()))
    run_tiles(work, lambda tile: np.matmul(first[tile], second[tile], out=out[tile]), tiles)


def _nonzero(node: Node, out: Array, mask: Array) -> None:
    done = seen = 0
    for tile in _tiles(mask.shape, THREAD_SHARE):
        found = np.flatnonzero(mask[tile])[: len(out) - done]
        np.add(found, seen, out=out[done : done + len(found)])
        done, seen = done + len(found), seen + mask[tile].size
    out[done:] = 0  # only if another thread has changed the mask


_PRIMITIVES: dict[operations.Operation, Callable[..., None]] = {
    operations.SCAN: folds.scan,
    operations.SORT: _sort,
    operations.SEARCH: _search,
    operations.GATHER: _gather,
    operations.SCATTER: _scatter,
    operations.MATMUL: _matmul,
    operations.NONZERO: _nonzero,
}
