"""The body of a kernel's loop, as NumPy calls on one tile."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.backends.host.folds import Tile
from arena.backends.host.interpreter import function_of
from arena.backends.host.loads import Reader, View, positions
from arena.graph import operations
from arena.graph.indices import Index, in_c_order, unravel
from arena.graph.node import Node
from arena.graph.schedule import Loop, Place, Storage
from arena.layout import DType, Layout, Shape, Span, as_ndarray

WIDEST_ITEM = 16  # bytes
MOST_FIXED = 1 << 10  # elements of a value that is kept from run to run, outside the arena


class Frame:
    """The memory and numbers of one run."""

    def __init__(self, blocks: Sequence[int], sizes: Mapping[int, int], numbers: Sequence[Any]) -> None:
        self.blocks, self.numbers = blocks, numbers
        self.memory = {
            block: as_ndarray(Span(blocks[block], Layout.of((size,), np.uint8)))
            for block, size in sizes.items()
        }

    def flat(self, place: Place, storage: Storage, dtype: DType) -> Any:
        return np.ndarray(length_of(storage, dtype.itemsize), dtype, self.memory[place.block], place.offset)


def length_of(storage: Storage, itemsize: int) -> int:
    return -(-storage.nbytes // itemsize)


def _bytes(node: Node) -> int:
    return node.dtype.itemsize if node.inputs else 0


class _Access:
    """A load or a store. What it works out about a tile is kept for the next run."""

    def __init__(self, storage: Storage, place: Place, index: Index, dtype: DType, shape: Shape) -> None:
        self._storage, self._place, self._dtype, self._reader = storage, place, dtype, Reader(index, shape)
        self._views: dict[Shape, View | None] = {}

    def __call__(self, frame: Frame, tile: Tile, start: Shape, offsets: Any = None) -> Any:
        if start not in self._views:
            self._views[start] = self._reader.view(tile, self._dtype.itemsize)
        if (view := self._views[start]) is None or offsets is not None:
            return self._reader(frame.flat(self._place, self._storage, self._dtype), tile, offsets)
        block, offset = self._place
        return np.ndarray(view.shape, self._dtype, frame.memory[block], offset + view.offset, view.strides)


class _Step(NamedTuple):
    node: Node
    function: Any
    inputs: tuple[object, ...]  # keys of values, as `out` is
    out: object
    dying: list[Node]


# The keys under which a tile's values hold the first arguments of the leaves' functions.
_FRAME, _TILE, _START = "frame", "tile", "start"
_LEADING = {
    operations.LOAD: (_FRAME, _TILE, _START),
    operations.POSITION: (_TILE,),
    operations.NUMBER: (_FRAME,),
}


def _keys(node: Node) -> tuple[object, ...]:
    return *_LEADING.get(node.operation, ()), *node.inputs


class Body:
    """One loop, run over `shape`, which has the loop's elements in their order.

    It makes its stores for a tile, and gives the values of the `kept` nodes there. If it is `uncut`,
    there is only one tile.
    """

    def __init__(
        self,
        loop: Loop,
        shape: Shape,
        nodes: list[Node],
        kept: list[Node],
        places: Mapping[Storage, Place],
        uncut: bool,
    ) -> None:
        self.shape, self._own_shape, self._places = shape, loop.shape, places
        self._everywhere = frozenset(axis for axis, side in enumerate(shape) if side > 1)
        self._stored, self._kept = [store.value for store in loop.stores], kept
        self._writers = [self._access(store.storage, store.place, store.value.dtype) for store in loop.stores]
        read = {places[node.attributes[0]] for node in nodes if node.operation is operations.LOAD}
        self._in_place = any(places[store.storage] in read for store in loop.stores)
        lasting, axes = {*kept, *self._stored}, self._axes(nodes)
        self._known: dict[object, Any] = {}
        nodes = self._without_fixed(nodes, axes, lasting, MOST_FIXED if uncut else 1)

        last_uses = {source: node for node in nodes for source in node.inputs if source not in lasting}
        dying: dict[Node, list[Node]] = {node: [] for node in nodes}
        for source, node in last_uses.items():
            dying[node].append(source)
        changes = (_bytes(node) - sum(map(_bytes, dying[node])) for node in nodes)
        self.live_bytes = max([*itertools.accumulate(changes), 0]) + WIDEST_ITEM // 2
        functions = {node: self._function(node) for node in nodes}
        ufuncs = {node for node in nodes if isinstance(functions[node], np.ufunc)}
        # A temporary that only ufuncs read has no views, so the last of them may write over it.
        spare = ufuncs | {source for source in last_uses if source.operation is operations.TRANSFORM}
        spare -= {source for node in nodes if node not in ufuncs for source in node.inputs}
        outs: dict[Node, object] = {
            node: each
            for node in ufuncs
            for each in dying[node]
            if each in spare
            and each.dtype == node.dtype
            and axes[node]
            and axes.get(each, self._everywhere) == axes[node]
        }
        # A ufunc stores its own result, unless something may still read what that would replace.
        outs |= {
            store.value: number
            for number, store in enumerate(loop.stores)
            if store.value in ufuncs
            and axes[store.value] == self._everywhere
            and (places[store.storage] not in read or (lasting == {store.value} and len(loop.stores) == 1))
        }
        self._steps = [
            _Step(node, functions[node], _keys(node), outs.get(node), dying[node]) for node in nodes
        ]

    def _reshaped(self, index: Index) -> Any:
        own = self._own_shape
        return index if self.shape == own else index.at(unravel(in_c_order(self.shape), own))

    def _access(self, storage: Storage, index: Index, dtype: DType) -> _Access:
        return _Access(storage, self._places[storage], self._reshaped(index), dtype, self.shape)

    def _function(self, node: Node) -> Any:
        if node.operation is operations.LOAD:
            return self._access(node.attributes[0], node.attributes[1], node.dtype)
        if node.operation is operations.POSITION:
            return functools.partial(positions, self._reshaped(node.attributes[0]), self.shape)
        if node.operation is operations.NUMBER:
            return lambda frame: frame.numbers[node.attributes[0]]
        return function_of(node)

    def _axes(self, nodes: list[Node]) -> dict[Node, frozenset[int]]:
        """Those along which each value varies. Along the others it has length 1."""
        found: dict[Node, frozenset[int]] = {}
        for node in nodes:
            indexed = node.operation in (operations.LOAD, operations.POSITION)
            own = self._reshaped(node.attributes[-1]).variables if indexed else frozenset()
            found[node] = own.union(*(found.get(source, self._everywhere) for source in node.inputs))
        return found

    def _without_fixed(
        self, nodes: list[Node], axes: Mapping[Node, frozenset[int]], lasting: set[Node], most: int
    ) -> list[Node]:
        """Work out, once, the values that are the same in every tile and every run."""
        whole, values = tuple(slice(0, side) for side in self.shape), dict[Node, Any]()
        for node in nodes:
            small = math.prod(self.shape[axis] for axis in axes[node]) <= most
            from_outside = node.operation in (operations.LOAD, operations.NUMBER)
            if small and not from_outside and all(source in values for source in node.inputs):
                inputs = [whole] if node.operation is operations.POSITION else map(values.get, node.inputs)
                with np.errstate(all="ignore"):
                    values[node] = self._function(node)(*inputs)
        rest = [node for node in nodes if node not in values]
        needed = {*lasting, *(source for node in rest for source in node.inputs)}
        for node in values.keys() & needed:
            value = values[node]  # as a view, which nothing takes for a temporary
            self._known[node] = value[...] if isinstance(value, np.ndarray) else value
        return rest

    def __call__(self, frame: Frame, tile: Tile, values: dict[Any, Any]) -> list[Any]:
        """`values` has those of the transform or the folds before the loop. It is used up."""
        start = tuple([part.start for part in tile])
        targets = [writer(frame, tile, start) for writer in self._writers]
        values.update(self._known)
        values.update(enumerate(targets))
        values[_FRAME], values[_TILE], values[_START], value_of = frame, tile, start, values.__getitem__
        for node, function, inputs, out, dying in self._steps:
            if out is None:
                values[node] = function(*map(value_of, inputs))
            else:
                values[node] = function(*map(value_of, inputs), out=values[out])
            for source in dying:
                del values[source]
        pairs = zip(targets, map(value_of, self._stored), strict=True)
        pending = [(target, value) for target, value in pairs if value is not target]
        results = [*[value for _, value in pending], *map(value_of, self._kept)]
        if self._in_place and len(results) > 1:  # one may be a view of what another replaces
            results = [each if np.isscalar(each) or each.base is None else each.copy() for each in results]
        for target, _ in pending:
            target[...] = results.pop(0)
        values.clear()
        return results
