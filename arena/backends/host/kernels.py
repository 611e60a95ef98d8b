"""A schedule on NumPy: each kernel runs on strips, so that its temporaries stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arena.backends.executable import BaseExecutable
from arena.backends.host.elementwise import STRIP, THREAD_SHARE
from arena.backends.host.folds import Tile, cuts, fold_tiles, run_tiles
from arena.backends.host.interpreter import apply
from arena.backends.host.loads import Reader, positions
from arena.backends.protocol import NO_WORK
from arena.graph import operations
from arena.graph.node import Node
from arena.graph.schedule import Kernel, Loop, Place, Schedule, Step, Storage
from arena.layout import DType, Layout, Shape, Span, as_ndarray

# Longer than an eager strip: threads hand the GIL over for each NumPy call, and here there are many.
FUSED_STRIP = 2 * STRIP


class _Frame:
    """The memory and numbers of one run."""

    def __init__(
        self, places: Mapping[Storage, Place], blocks: Sequence[int], numbers: Sequence[Any]
    ) -> None:
        self._places, self._blocks, self.numbers = places, blocks, numbers
        self._arrays: dict[tuple[Storage, DType], Any] = {}
        self.totals: dict[Node, Any] = {}

    def flat(self, storage: Storage, dtype: DType) -> Any:
        if (storage, dtype) not in self._arrays:
            block, offset = self._places[storage]
            layout = Layout.of((-(-storage.nbytes // dtype.itemsize),), dtype)
            self._arrays[storage, dtype] = as_ndarray(Span(self._blocks[block] + offset, layout))
        return self._arrays[storage, dtype]


class _Body:
    """One loop. It makes its stores for a tile, and gives the values of the `kept` nodes there."""

    def __init__(
        self, loop: Loop, nodes: list[Node], kept: list[Node], places: Mapping[Storage, Place]
    ) -> None:
        self._loop, self._nodes, self._kept = loop, nodes, kept
        loads = [node for node in nodes if node.operation is operations.LOAD]
        self._readers = {node: Reader(node.attributes[1], loop.shape) for node in loads}
        self._writers = [Reader(store.place, loop.shape) for store in loop.stores]
        lasting = {*kept, *(store.value for store in loop.stores)}
        last_uses = {source: node for node in nodes for source in node.inputs if source not in lasting}
        self._dying: dict[Node, list[Node]] = {node: [] for node in nodes}
        for source, node in last_uses.items():
            self._dying[node].append(source)
        read = {places[node.attributes[0]] for node in loads}
        self._in_place = any(places[store.storage] in read for store in loop.stores)
        # A ufunc stores its own result, unless something may still read what that would replace.
        self._direct = {
            store.value: number
            for number, store in enumerate(loop.stores)
            if isinstance(store.value.operation.numpy, np.ufunc)
            and (places[store.storage] not in read or (lasting == {store.value} and len(loop.stores) == 1))
        }

    def __call__(self, frame: _Frame, tile: Tile) -> list[Any]:
        stores = self._loop.stores
        targets = [
            writer(frame.flat(store.storage, store.value.dtype), tile)
            for writer, store in zip(self._writers, stores, strict=True)
        ]
        values = {
            fold: totals.reshape(self._loop.shape)[(*tile, ...)] for fold, totals in frame.totals.items()
        }
        for node in self._nodes:
            operation, inputs = node.operation, [values[each] for each in node.inputs]
            if operation is operations.LOAD:
                values[node] = self._readers[node](frame.flat(node.attributes[0], node.dtype), tile, *inputs)
            elif operation is operations.POSITION:
                values[node] = positions(node.attributes[0], self._loop.shape, tile)
            elif operation is operations.NUMBER:
                values[node] = frame.numbers[node.attributes[0]]
            else:
                values[node] = apply(
                    node, inputs, targets[self._direct[node]] if node in self._direct else None
                )
            for source in self._dying[node]:
                del values[source]
        pairs = zip(targets, (values[store.value] for store in stores), strict=True)
        pending = [(target, value) for target, value in pairs if value is not target]
        results = [*(value for _, value in pending), *(values[node] for node in self._kept)]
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

    def __call__(self, blocks: Sequence[int], numbers: Sequence[Any]) -> None:
        frame = _Frame(self._places, blocks, numbers)
        if self._kernel.folds:
            self._fold(frame)
            return
        for loop in self._bodies:
            self._map(loop, frame)

    def _map(self, loop: Loop, frame: _Frame) -> None:
        work, tiles = self._weight(loop), itertools.product(*self._cuts(loop))
        run_tiles(work, lambda tile: self._bodies[loop](frame, tile), tiles)

    def _weight(self, loop: Loop) -> int:
        """The elements of one eager operation that would take about as long."""
        return math.prod(loop.shape) * max(len(self._kernel.nodes[loop]) // 4, 1)

    def _cuts(self, loop: Loop) -> list[list[slice]]:
        without_temporaries = sum(bool(node.inputs) for node in self._kernel.nodes[loop]) <= 1
        return cuts(
            loop.shape, range(len(loop.shape), 0, -1), THREAD_SHARE if without_temporaries else FUSED_STRIP
        )

    def _fold(self, frame: _Frame) -> None:
        kernel, loop = self._kernel, self._kernel.loop
        assert kernel.finish is not None
        kept = tuple(1 if axis in kernel.axes else side for axis, side in enumerate(loop.shape))
        homes = {store.value: store.storage for store in kernel.finish.stores}
        alone = len(homes) == len(kernel.finish.stores) and homes.keys() == set(kernel.folds)
        totals = {
            fold: frame.flat(homes[fold], fold.dtype).reshape(kept) if alone else np.empty(kept, fold.dtype)
            for fold in kernel.folds
        }
        folds = [fold.attributes[0] for fold in totals]

        def fold_tile(tile: Tile) -> list[Any]:
            shape: Shape = tuple(len(range(side)[part]) for side, part in zip(loop.shape, tile, strict=True))
            values = zip(folds, totals, self._bodies[loop](frame, tile), strict=True)
            return [
                fold.reduce(np.broadcast_to(value, shape), kernel.axes, node.dtype, keepdims=True)
                for fold, node, value in values
            ]

        def joined(earlier: list[Any], later: list[Any]) -> list[Any]:
            return [fold(*pair) for fold, *pair in zip(folds, earlier, later, strict=True)]

        def store(tile: Tile, parts: list[Any]) -> None:
            for whole, part in zip(totals.values(), parts, strict=True):
                whole[(*tile, ...)] = part

        fold_tiles(self._weight(loop), self._cuts(loop), kernel.axes, fold_tile, joined, store)
        if not alone:
            frame.totals = totals
            self._map(kernel.finish, frame)


class HostExecutable(BaseExecutable):
    def _kernel_work(self, kernel: Kernel) -> Layout:
        return NO_WORK

    def launches(self, step: Step) -> int:
        return 1

    def source(self, step: Step) -> str:
        return ""

    def link(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._setup, self._steps = (
            [self._linked(step) for step in part] for part in (schedule.setup, schedule.steps)
        )

    def _linked(self, step: Step) -> Any:
        if isinstance(step, Kernel):
            return _Kernel(step, self.schedule.places)
        run = self._runner(step)
        return lambda blocks, numbers: run(None, blocks)

    def set_up(self, stream: None, blocks: Sequence[int], numbers: Sequence[Any]) -> None:
        for step in self._setup:
            step(blocks, numbers)

    def run(self, stream: None, blocks: Sequence[int], numbers: Sequence[Any], rounds: int = 1) -> None:
        for _ in range(rounds):
            for step in self._steps:
                step(blocks, numbers)
            blocks = self.schedule.swapped(blocks)
