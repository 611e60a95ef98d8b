"""A schedule on NumPy: each kernel runs on strips, so that its temporaries stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arena.backends.executable import BaseExecutable
from arena.backends.host.elementwise import STRIP, THREAD_SHARE, strip_length
from arena.backends.host.folds import Tile, cuts, fold_tiles, run_tiles
from arena.backends.host.interpreter import apply, function_of
from arena.backends.host.loads import Reader, View, positions
from arena.backends.protocol import NO_WORK
from arena.graph import operations
from arena.graph.indices import Index
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Loop, Place, Schedule, Step, Storage
from arena.layout import DType, Layout, Shape, Span, as_ndarray

# Longer than an eager strip: threads hand the GIL over for each NumPy call, and here there are many.
FUSED_STRIP = 2 * STRIP
WIDEST_ITEM = 16  # bytes


class _Frame:
    """The memory and numbers of one run."""

    def __init__(self, blocks: Sequence[int], sizes: Mapping[int, int], numbers: Sequence[Any]) -> None:
        self.blocks, self.numbers = blocks, numbers
        self.memory = {
            block: as_ndarray(Span(blocks[block], Layout.of((size,), np.uint8)))
            for block, size in sizes.items()
        }

    def flat(self, place: Place, storage: Storage, dtype: DType) -> Any:
        return np.ndarray(_length(storage, dtype.itemsize), dtype, self.memory[place.block], place.offset)


def _length(storage: Storage, itemsize: int) -> int:
    return -(-storage.nbytes // itemsize)


def _bytes(node: Node) -> int:
    return node.dtype.itemsize if node.inputs else 0


def _shape_of(tile: Tile, loop: Loop) -> Shape:
    return tuple([len(range(side)[part]) for side, part in zip(loop.shape, tile, strict=True)])


class _Access:
    """A load or a store. What it works out about a tile is kept for the next run."""

    def __init__(self, storage: Storage, place: Place, index: Index, dtype: DType, shape: Shape) -> None:
        self._storage, self._place, self._dtype, self._reader = storage, place, dtype, Reader(index, shape)
        self._views: dict[Shape, View | None] = {}

    def __call__(self, frame: _Frame, tile: Tile, start: Shape, offsets: Any = None) -> Any:
        if start not in self._views:
            self._views[start] = self._reader.view(tile, self._dtype.itemsize)
        if (view := self._views[start]) is None or offsets is not None:
            return self._reader(frame.flat(self._place, self._storage, self._dtype), tile, offsets)
        block, offset = self._place
        return np.ndarray(view.shape, self._dtype, frame.memory[block], offset + view.offset, view.strides)


class _Body:
    """One loop. It makes its stores for a tile, and gives the values of the `kept` nodes there."""

    def __init__(
        self, loop: Loop, nodes: list[Node], kept: list[Node], places: Mapping[Storage, Place]
    ) -> None:
        self._loop, self._kept = loop, kept

        def access(storage: Storage, index: Index, dtype: DType) -> _Access:
            return _Access(storage, places[storage], index, dtype, loop.shape)

        loads = [node for node in nodes if node.operation is operations.LOAD]
        self._writers = [access(store.storage, store.place, store.value.dtype) for store in loop.stores]
        lasting = {*kept, *(store.value for store in loop.stores)}
        last_uses = {source: node for node in nodes for source in node.inputs if source not in lasting}
        dying: dict[Node, list[Node]] = {node: [] for node in nodes}
        for source, node in last_uses.items():
            dying[node].append(source)
        read = {places[node.attributes[0]] for node in loads}
        self._in_place = any(places[store.storage] in read for store in loop.stores)
        # A ufunc stores its own result, unless something may still read what that would replace.
        direct = {
            store.value: number
            for number, store in enumerate(loop.stores)
            if isinstance(store.value.operation.numpy, np.ufunc)
            and (places[store.storage] not in read or (lasting == {store.value} and len(loop.stores) == 1))
        }
        # A temporary that only ufuncs read has no views, so the last of them may write over it.
        ufuncs = {node for node in nodes if isinstance(function_of(node), np.ufunc)}
        spare = ufuncs - {source for node in nodes if node not in ufuncs for source in node.inputs}
        reused = {
            node: next((each for each in dying[node] if each in spare and each.dtype == node.dtype), None)
            for node in ufuncs
        }
        changes = (_bytes(node) - sum(map(_bytes, dying[node])) for node in nodes)
        self.live_bytes = max(itertools.accumulate(changes), default=0) + WIDEST_ITEM // 2
        self._known = {node: apply(node, ()) for node in nodes if node.operation is operations.CONSTANT}
        self._steps = [
            (
                node,
                access(*node.attributes[:2], node.dtype) if node in loads else function_of(node),
                direct.get(node),
                reused.get(node),
                dying[node],
            )
            for node in nodes
            if node not in self._known
        ]

    def __call__(self, frame: _Frame, tile: Tile, totals: Mapping[Node, Any] | None = None) -> list[Any]:
        stores, start, values = self._loop.stores, tuple([part.start for part in tile]), self._known.copy()
        targets = [writer(frame, tile, start) for writer in self._writers]
        for fold, whole in totals.items() if totals else ():
            values[fold] = whole.reshape(self._loop.shape)[(*tile, ...)]
        value_of, shape = values.__getitem__, _shape_of(tile, self._loop)
        for node, function, target, reused, dying in self._steps:
            if (operation := node.operation) is operations.LOAD:
                values[node] = function(frame, tile, start, *map(value_of, node.inputs))
            elif operation is operations.POSITION:
                values[node] = positions(node.attributes[0], self._loop.shape, tile)
            elif operation is operations.NUMBER:
                values[node] = frame.numbers[node.attributes[0]]
            elif target is not None:
                values[node] = function(*map(value_of, node.inputs), out=targets[target])
            elif reused is not None and shape and values[reused].shape == shape:
                values[node] = function(*map(value_of, node.inputs), out=values[reused])
            else:
                values[node] = function(*map(value_of, node.inputs))
            for source in dying:
                del values[source]
        pairs = zip(targets, [values[store.value] for store in stores], strict=True)
        pending = [(target, value) for target, value in pairs if value is not target]
        results = [*(value for _, value in pending), *map(value_of, self._kept)]
        if self._in_place and len(results) > 1:  # one may be a view of what another replaces
            results = [each if np.isscalar(each) or each.base is None else each.copy() for each in results]
        for target, _ in pending:
            target[...] = results.pop(0)
        return results


class _Kernel:
    def __init__(self, kernel: Kernel, places: Mapping[Storage, Place]) -> None:
        self._kernel, self._places = kernel, places
        folded = [fold.inputs[0] for fold in kernel.folds]
        self._bodies = {
            loop: _Body(loop, nodes, folded if loop is kernel.loop else [], places)
            for loop, nodes in kernel.nodes.items()
        }
        self._weights = {loop: self._weight(loop) for loop in self._bodies}
        self._cuts = {loop: self._cut(loop) for loop in self._bodies}

    def __call__(self, frame: _Frame) -> None:
        if self._kernel.folds:
            self._fold(frame)
            return
        for loop in self._bodies:
            self._map(loop, frame)

    def _map(self, loop: Loop, frame: _Frame, totals: Mapping[Node, Any] | None = None) -> None:
        body, tiles = self._bodies[loop], itertools.product(*self._cuts[loop])
        run_tiles(self._weights[loop], lambda tile: body(frame, tile, totals), tiles)

    def _weight(self, loop: Loop) -> int:
        """The elements of one eager operation that would take about as long."""
        return math.prod(loop.shape) * max(len(self._kernel.nodes[loop]) // 4, 1)

    def _cut(self, loop: Loop) -> list[list[slice]]:
        without_temporaries = sum(bool(node.inputs) for node in self._kernel.nodes[loop]) <= 1
        least = THREAD_SHARE if without_temporaries else FUSED_STRIP
        most = strip_length(math.prod(loop.shape), self._bodies[loop].live_bytes, least)
        return cuts(loop.shape, range(len(loop.shape), 0, -1), most)

    def _fold(self, frame: _Frame) -> None:
        kernel, loop = self._kernel, self._kernel.loop
        assert kernel.finish is not None
        kept = tuple(1 if axis in kernel.axes else side for axis, side in enumerate(loop.shape))
        homes = {store.value: store.storage for store in kernel.finish.stores}
        alone = len(homes) == len(kernel.finish.stores) and homes.keys() == set(kernel.folds)
        totals = {
            fold: frame.flat(self._places[homes[fold]], homes[fold], fold.dtype).reshape(kept)
            if alone
            else np.empty(kept, fold.dtype)
            for fold in kernel.folds
        }
        folds = [fold.attributes[0] for fold in totals]

        def fold_tile(tile: Tile) -> list[Any]:
            shape = _shape_of(tile, loop)
            values = zip(folds, totals, self._bodies[loop](frame, tile), strict=True)
            return [
                fold.reduce(
                    value if np.shape(value) == shape else np.broadcast_to(value, shape),
                    kernel.axes,
                    node.dtype,
                    keepdims=True,
                )
                for fold, node, value in values
            ]

        def joined(earlier: list[Any], later: list[Any]) -> list[Any]:
            return [fold(*pair) for fold, *pair in zip(folds, earlier, later, strict=True)]

        def store(tile: Tile, parts: list[Any]) -> None:
            for whole, part in zip(totals.values(), parts, strict=True):
                whole[(*tile, ...)] = part

        fold_tiles(self._weights[loop], self._cuts[loop], kernel.axes, fold_tile, joined, store)
        if not alone:
            self._map(kernel.finish, frame, totals)


class HostExecutable(BaseExecutable):
    def _kernel_work(self, kernel: Kernel) -> Layout:
        return NO_WORK

    def launches(self, step: Step) -> int:
        return 1

    def source(self, step: Step) -> str:
        return ""

    def link(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._sizes: dict[int, int] = {}
        for storage, (block, offset) in schedule.places.items():
            end = offset + _length(storage, WIDEST_ITEM) * WIDEST_ITEM
            self._sizes[block] = max(self._sizes.get(block, 0), end)
        self._setup, self._steps = (
            [self._linked(step) for step in part] for part in (schedule.setup, schedule.steps)
        )

    def _linked(self, step: Step) -> Any:
        if isinstance(step, Kernel):
            return _Kernel(step, self.schedule.places)
        run = self._runner(step)
        return lambda frame: run(None, frame.blocks)

    def set_up(self, stream: None, blocks: Sequence[int], numbers: Sequence[Any]) -> None:
        frame = _Frame(blocks, self._sizes, numbers)
        for step in self._setup:
            step(frame)

    def run(self, stream: None, blocks: Sequence[int], numbers: Sequence[Any], rounds: int = 1) -> None:
        for _ in range(rounds):
            frame = _Frame(blocks, self._sizes, numbers)
            for step in self._steps:
                step(frame)
            blocks = self.schedule.swapped(blocks)
