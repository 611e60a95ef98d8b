"""Reductions and scans over host memory, a tile at a time, so that temporaries stay small."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.backends.host.elementwise import STRIP, THREAD_SHARE, convert
from arena.backends.host.interpreter import Interpreter
from arena.backends.workers import run_all, thread_count
from arena.graph import operations
from arena.graph.dtypes import total_dtype
from arena.graph.node import Node
from arena.layout import Shape

Tile = tuple[Any, ...]  # of slices


def cuts(shape: Shape, strides: Sequence[int], most: int) -> list[list[slice]]:
    """For each axis, the slices of tiles with up to `most` elements that lie close together in memory."""
    found: list[list[slice]] = [[] for _ in shape]
    for axis in sorted(range(len(shape)), key=lambda axis: abs(strides[axis])):
        step = max(math.ceil(shape[axis] / max(math.ceil(shape[axis] / most), 1)), 1)  # all about alike
        found[axis] = [slice(start, start + step) for start in range(0, max(shape[axis], 1), step)]
        most //= step
    return found


def run_tiles(size: int, work: Any, tiles: Any) -> None:
    """`work(tile)` for each, on as many threads as `size` elements pay for."""
    if size < 2 * THREAD_SHARE:
        with np.errstate(all="ignore"):
            for tile in tiles:
                work(tile)
    else:
        quiet = np.errstate(all="ignore")(work)
        run_all([functools.partial(quiet, tile) for tile in tiles], size // THREAD_SHARE)


def fold_tiles(
    size: int,
    slices: list[list[slice]],
    axes: Shape,
    fold_tile: Callable[[Tile], Any],
    joined: Callable[[Any, Any], Any],
    store: Callable[[Tile, Any], None],
) -> None:
    """`store` the total of the tiles along `axes`, for each tile of the other axes."""
    if all(len(slices[axis]) == 1 for axis in axes):
        run_tiles(size, lambda tile: store(tile, fold_tile(tile)), itertools.product(*slices))
        return
    kept: list[Any] = list(
        itertools.product(*([slice(None)] if axis in axes else each for axis, each in enumerate(slices)))
    )
    folded = [
        dict(zip(axes, parts, strict=True)) for parts in itertools.product(*(slices[axis] for axis in axes))
    ]
    # With few results, threads share the work on each.
    length = math.ceil(len(folded) / math.ceil(thread_count() / len(kept)))
    shares = [folded[start : start + length] for start in range(0, len(folded), length)]
    partials: dict[tuple[int, int], Any] = {}

    def fold_share(task: tuple[int, int]) -> None:
        tiles = (tuple(parts.get(*each) for each in enumerate(kept[task[0]])) for parts in shares[task[1]])
        partials[task] = functools.reduce(joined, map(fold_tile, tiles))
        if len(shares) == 1:
            finish(task[0])

    def finish(place: int) -> None:
        store(
            kept[place],
            functools.reduce(joined, (partials.pop((place, share)) for share in range(len(shares)))),
        )

    run_tiles(size, fold_share, itertools.product(range(len(kept)), range(len(shares))))
    if len(shares) > 1:
        run_tiles(0, finish, range(len(kept)))


class Reduction:
    def __init__(self, root: Node, node: Node) -> None:
        self._node, self._shape = node, node.inputs[0].shape
        self._fold, self._axes = node.attributes
        self._finds = node.operation is operations.ARG_REDUCE
        before = node.inputs[0]
        self._counts = self._fold is np.add and node.dtype.kind in "iu" and math.prod(node.shape) == 1
        # NumPy widens as it goes, at less cost than a cast.
        widens = before.operation is operations.CAST and np.can_cast(before.inputs[0].dtype, before.dtype)
        self._before = Interpreter(before.inputs[0] if widens and not self._finds else before)
        self._after = Interpreter(root, [node])

    def __call__(self, out: NDArray[Any], operands: Sequence[Any]) -> None:
        shape, axes = self._shape, self._axes
        # Only where needed: a broadcast view is read-only, and NumPy's argmax copies those.
        whole = [
            np.broadcast_to(each, shape) if isinstance(each, np.ndarray) and each.shape != shape else each
            for each in operands
        ]
        out = out if out.ndim == len(shape) else np.expand_dims(out, axes)
        arrays = [each for each in whole if isinstance(each, np.ndarray)]
        strides = [max((abs(each.strides[axis]) for each in arrays), default=0) for axis in range(len(shape))]

        def store(tile: Tile, total: Any) -> None:
            self._after(operands, {self._node: total[1] if self._finds else total}, out[(*tile, ...)])

        slices = cuts(shape, strides, self._tile_size(arrays))
        fold_tiles(
            math.prod(shape), slices, axes, functools.partial(self._fold_tile, whole), self._joined, store
        )

    def _tile_size(self, arrays: Sequence[NDArray[Any]]) -> int:
        """Small where a tile makes temporaries, and else large, since each costs some Python."""
        if self._before.steps:
            return 2 * STRIP
        # NumPy's argmax works on a copy, unless its rows are contiguous.
        in_rows = self._axes == (len(self._shape) - 1,) and all(each.flags.c_contiguous for each in arrays)
        if self._finds and not in_rows:
            return 2 * THREAD_SHARE
        length = math.prod(self._shape[axis] for axis in self._axes)
        share = min(math.prod(self._shape) // thread_count() + 1, length * STRIP)
        return max(share, 2 * THREAD_SHARE)

    def _fold_tile(self, operands: Sequence[Any], tile: Tile) -> Any:
        tile = (*tile, ...)
        values = self._before([each[tile] if isinstance(each, np.ndarray) else each for each in operands])
        if self._counts and values.dtype == bool:  # ten times as fast as adding them
            return np.full((1,) * values.ndim, np.count_nonzero(values), self._node.dtype)
        if not self._finds:
            return self._fold.reduce(values, self._axes, self._node.dtype, keepdims=True)
        places = (np.argmax if self._fold is np.maximum else np.argmin)(values, self._axes[0], keepdims=True)
        return np.take_along_axis(values, places, self._axes[0]), places + tile[self._axes[0]].start

    def _joined(self, earlier: Any, later: Any) -> Any:
        if not self._finds:
            return self._fold(earlier, later)
        stays = (self._fold(earlier[0], later[0]) == earlier[0]) | np.isnan(earlier[0])
        return np.where(stays, earlier[0], later[0]), np.where(stays, earlier[1], later[1])


def scan(node: Node, out: NDArray[Any], source: NDArray[Any]) -> None:
    fold, sides = node.attributes
    out, source, carried = out.reshape(sides), source.reshape(sides), total_dtype(fold, node.dtype)
    outer, along, inner = cuts(sides, (2, 1, 0), STRIP)

    def scan_lines(lines: Tile) -> None:
        carry = None
        for part in along:
            tile = lines[0], part, lines[1]
            if source.dtype == node.dtype != carried:
                totals = source[tile].astype(carried)
            else:
                convert(out[tile], source[tile])
                totals = out[tile].astype(carried, copy=False)
            if carry is not None:
                fold(carry, totals[:, 0], out=totals[:, 0])
            out[tile] = fold.accumulate(totals, 1, carried, out=totals)
            carry = totals[:, -1]

    run_tiles(out.size, scan_lines, itertools.product(outer, inner))
