"""The elements of a storage at an index, a tile at a time: as a view where the index allows one."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.host.folds import Tile
from arena.graph.indices import Index, Variable, variables_of
from arena.layout import Shape

MOST_RUNS = 8  # along one axis; beyond them a gather is quicker
PIECE = 1 << 15  # steps that are searched for runs at once, since their offsets lie outside the arena


class _Run(NamedTuple):
    """Steps along an axis that are `stride` apart in memory, the first of them at `offset`."""

    start: int
    stop: int
    offset: int
    stride: int


def _runs(index: Index, axis: int, shape: Shape) -> list[_Run] | None:
    """For the terms of `index` that depend on `axis`, and on no other."""
    side = shape[axis]
    part = Index({atom: factor for atom, factor in index.terms.items() if axis in variables_of(atom)})
    if set(part.terms) <= {Variable(axis, side)}:
        return [_Run(0, side, 0, sum(part.terms.values()))]
    if part.variables != {axis}:
        return None

    def offsets(start: int, count: int) -> Any:
        return part.at([np.arange(start, min(start + count, side))] * len(shape))

    def run_from(start: int) -> _Run:
        first, second = map(int, offsets(start, 2)[[0, -1]])
        for low in range(start, side, PIECE):
            piece = offsets(low, PIECE)
            strays = np.flatnonzero(piece != first + (np.arange(piece.size) + low - start) * (second - first))
            if strays.size:
                return _Run(start, low + int(strays[0]), first, second - first)
        return _Run(start, side, first, second - first)

    found: list[_Run] = []
    start = 0
    while start < side and len(found) < MOST_RUNS:
        found.append(run_from(start))
        start = found[-1].stop
    return found if start == side else None


def positions(index: Index, shape: Shape, tile: Tile) -> Any:
    moving = index.variables
    grids = [
        np.arange(*part.indices(side)).reshape(*[1] * axis, -1, *[1] * (len(shape) - axis - 1))
        if axis in moving
        else 0
        for axis, (part, side) in enumerate(zip(tile, shape, strict=True))
    ]
    return np.asarray(index.at(grids) if grids else index.constant, np.int64)


class View(NamedTuple):
    """A tile of a storage as `np.ndarray` takes it, in bytes."""

    shape: Shape
    offset: int
    strides: Shape


class Reader:
    """What it gives has length 1 along the axes that the index does not depend on."""

    def __init__(self, index: Index, shape: Shape) -> None:
        self._index, self._shape, self._moving = index, shape, index.variables
        runs: list[Any] = [_runs(index, axis, shape) for axis in range(len(shape))]
        self._runs: list[list[_Run]] | None = None if None in runs else runs

    def __call__(self, flat: NDArray[Any], tile: Tile, offsets: Any = None) -> Any:
        if self._runs is None or offsets is not None:
            return self._gathered(flat, tile, offsets)
        cuts = [
            self._cut(axis, runs, part)
            for axis, (runs, part) in enumerate(zip(self._runs, tile, strict=True))
        ]
        whole = np.empty([runs[-1].stop for runs in cuts], flat.dtype)
        for piece in itertools.product(*cuts):
            shape, offset, strides = self._view(piece, flat.itemsize)
            part = np.ndarray(shape, flat.dtype, flat, offset, strides)
            whole[tuple(slice(run.start, run.stop) for run in piece)] = part
        return whole

    def _gathered(self, flat: NDArray[Any], tile: Tile, offsets: Any) -> Any:
        index, shape = self._index, self._shape
        if offsets is None:
            return flat.take(positions(index, shape, tile))
        if not self._moving and index.constant >= 0:
            return flat[index.constant :].take(offsets)
        along_rows = self._runs[-1] if self._runs else []
        if np.shape(offsets)[-1:] in ((), (1,)) and [run.stride for run in along_rows] == [1]:  # whole rows
            row = range(*tile[-1].indices(shape[-1]))
            starts = positions(index, shape, (*tile[:-1], slice(row.start, row.start + 1))) + offsets
            sides = len(flat) - len(row) + 1, len(row)
            return np.ndarray(sides, flat.dtype, flat, 0, flat.strides * 2)[starts[..., 0]]
        return flat.take(positions(index, shape, tile) + offsets)

    def view(self, tile: Tile, itemsize: int) -> View | None:
        """The tile, if it is one run along each axis."""
        if self._runs is None:
            return None
        cuts = [self._cut(axis, *each) for axis, each in enumerate(zip(self._runs, tile, strict=True))]
        return (
            None if any(len(runs) != 1 for runs in cuts) else self._view([runs[0] for runs in cuts], itemsize)
        )

    def _cut(self, axis: int, runs: list[_Run], part: slice) -> list[_Run]:
        """The runs inside a tile, counted from its start."""
        low, high = (part.start, part.stop) if axis in self._moving else (0, 1)
        return [
            _Run(max(start - low, 0), min(stop, high) - low, offset + max(low - start, 0) * stride, stride)
            for start, stop, offset, stride in runs
            if start < high and low < stop
        ]

    def _view(self, piece: Sequence[_Run], item: int) -> View:
        offset = self._index.constant + sum(run.offset for run in piece)
        shape, strides = (
            tuple(run.stop - run.start for run in piece),
            tuple(run.stride * item for run in piece),
        )
        return View(shape, offset * item, strides)
