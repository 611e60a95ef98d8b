"""Graphs as programs on NumPy."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.host import folds
from arena.backends.host.elementwise import STRIP, THREAD_SHARE, copy
from arena.backends.host.folds import Tile, cuts, run_tiles
from arena.backends.host.interpreter import Interpreter
from arena.backends.protocol import NO_WORK, Operand
from arena.graph import operations
from arena.graph.node import Node, in_order, main_node
from arena.layout import Shape, Span, as_ndarray

Array = NDArray[Any]


class HostProgram:
    work = NO_WORK

    def __init__(self, root: Node, out: Span, operands: Sequence[Operand]) -> None:
        self._out = out.layout
        self._layouts = [operand.layout if isinstance(operand, Span) else None for operand in operands]
        self._compute: Callable[[Array, list[Any]], None]
        node = main_node(root)
        if node is None:
            self._compute = _Map(root)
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


class _Map:
    def __init__(self, root: Node) -> None:
        copies = root.operation is operations.CAST and root.inputs[0].operation is operations.PARAMETER
        self._dtype, self._interpreter = root.dtype, Interpreter(root)
        self._copied = root.inputs[0].attributes[0] if copies and not root.inputs[0].weak else None
        self._counts = any(node.operation is operations.IOTA for node in in_order(root))
        without_temporaries = self._interpreter.steps <= self._interpreter.direct and not self._counts
        self._strip = 4 * THREAD_SHARE if without_temporaries else STRIP

    def __call__(self, out: Array, operands: list[Any]) -> None:
        if self._copied is not None and out.dtype == self._dtype:
            copy(out, np.broadcast_to(operands[self._copied], out.shape))
            return

        def compute(tile: Tile) -> None:
            parts = [each[tile] if isinstance(each, np.ndarray) else each for each in operands]
            counted = range(out.shape[-1])[tile[-1]] if self._counts else None
            known = counted and {operations.IOTA: np.arange(counted.start, counted.stop, dtype=np.int64)}
            self._interpreter(parts, known or None, out[tile])

        if out.size <= STRIP and not self._counts:
            with np.errstate(all="ignore"):
                self._interpreter(operands, None, out)
            return
        operands = [
            np.broadcast_to(each, out.shape) if isinstance(each, np.ndarray) else each for each in operands
        ]
        run_tiles(out.size, compute, itertools.product(*cuts(out.shape, out.strides, self._strip)))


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


def _gather(node: Node, out: Array, source: Array, *indices: Array) -> None:
    select = _selector(out.shape, node.attributes[0], indices)

    def gather(tile: Tile) -> None:
        out[tile] = source[select(tile)]

    run_tiles(out.size, gather, _tiles(out.shape, 2 * STRIP))


def _scatter(node: Node, out: Array, values: Any, *indices: Array) -> None:
    axis, shape, fold = node.attributes
    select, whole = _selector(shape, axis, indices), np.broadcast_to(values, shape)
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


def _matmul(node: Node, out: Array, first: Array, second: Array) -> None:
    with np.errstate(all="ignore"):
        np.matmul(first, second, out=out)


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
