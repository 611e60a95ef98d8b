"""One element of a value, from elements of its inputs. This is what lets a consumer compute it unstored."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from arena.graph import operations
from arena.graph.indices import Digit, Index, Variable, counters, ravel, unravel, variable
from arena.graph.node import Node
from arena.graph.primitives import INDEX
from arena.graph.schedule import Storage, Window
from arena.graph.tracer import Tracer, node_of, where
from arena.graph.values import size
from arena.layout import DType, Shape

# An input with the place of the element that is needed, or None if it may be any.
Read = tuple[Node, Index | None]

_LEAVES = (operations.CONSTANT, operations.NUMBER, operations.IOTA)
_MOVES = (operations.VIEW, operations.TAKE, operations.BITCAST)


def has_elements(node: Node) -> bool:
    if node.operation is operations.UPDATE:
        return _axes_by_stride(node.attributes[0]) is not None
    return node.operation.elementwise or node.operation in (*_LEAVES, *_MOVES)


def reads(node: Node, place: Index) -> list[Read]:
    if node.operation is operations.VIEW:
        return [(node.inputs[0], _composed(node.attributes[0], place, node.shape))]
    if node.operation is operations.TAKE:
        return [(node.inputs[0], None), (node.inputs[1], place)]
    if node.operation is operations.BITCAST:
        return [(node.inputs[0], None)]
    if node.operation is operations.UPDATE:
        old, new = node.inputs
        nearest, miss = _inverse(node.attributes[0], new.shape, place)
        if nearest is None or miss == Index():
            return [(old, place) if nearest is None else (new, nearest)]
        return [(old, place), (new, nearest)]
    return [(each, _broadcast(place, node.shape, each.shape)) for each in node.inputs]


def element(node: Node, place: Index, inputs: Sequence[Any], storage_of: Callable[[Node], Storage]) -> Node:
    """`inputs` are the elements for its `reads`."""
    operation = node.operation
    if operation is operations.IOTA:
        return position(place)
    if operation is operations.TAKE:
        return load(
            storage_of(node.inputs[0]), _composed(*node.attributes, place, node.shape), node.dtype, inputs[1]
        )
    if operation is operations.BITCAST:
        return load(storage_of(node.inputs[0]), place, node.dtype)
    if operation is operations.UPDATE and len(inputs) == 2:
        miss = _inverse(node.attributes[0], node.inputs[1].shape, place)[1]
        return node_of(where(Tracer(position(miss)) == 0, Tracer(inputs[1]), Tracer(inputs[0])))
    if operation in (operations.VIEW, operations.UPDATE, operations.COPY):
        only: Node = inputs[0]
        return only
    return Node(operation, tuple(inputs), (), node.dtype, node.attributes, node.weak)


def load(storage: Storage, place: Index, dtype: DType, *offset: Node) -> Node:
    return Node(operations.LOAD, offset, (), dtype, (storage, place))


def position(place: Index) -> Node:
    return Node(operations.POSITION, (), (), INDEX, (place,))


@functools.lru_cache(maxsize=4096)
def _composed(index: Index, place: Index, shape: Shape) -> Any:
    return index.at(unravel(place, shape))


@functools.lru_cache(maxsize=4096)
def _broadcast(place: Index, shape: Shape, own: Shape) -> Index:
    if own == shape[len(shape) - len(own) :] and set(shape[: len(shape) - len(own)]) <= {1}:
        return place
    return ravel(unravel(place, shape)[len(shape) - len(own) :], own)


def _axes_by_stride(region: Index) -> list[tuple[Variable, int]] | None:
    """Each axis with its stride, if each steps over all that follow it."""
    axes: list[Any] = sorted(region.terms.items(), key=lambda term: -abs(term[1]))
    for number, (_, stride) in enumerate(axes):
        if sum(abs(step) * (axis.size - 1) for axis, step in axes[number + 1 :]) >= abs(stride):
            return None
    return axes


@functools.lru_cache(maxsize=4096)
def _inverse(region: Index, shape: Shape, place: Index) -> tuple[Index | None, Index]:
    """The element of a region that lies at `place`, and an index that is 0 only if one does.

    For a place outside the region it gives some other element, or None if that is always so.
    """
    coordinates = [Index()] * len(shape)
    rest, start, reach = place, region.low, region.high - region.low
    for axis, stride in _axes_by_stride(region) or ():
        step = abs(stride)
        reach -= step * (axis.size - 1)
        # Taking off only this axis' share of the start keeps the axes' formulas apart.
        inner = start % step if start % step + reach < step else 0
        count, rest = (rest - (start - inner)) // step, (rest - (start - inner)) % step
        if count.high < 0 or count.low >= axis.size:
            return None, place
        count, start = count.clamped(axis.size - 1, loose=True), inner
        coordinates[axis.number] = count if stride > 0 else count * -1 + (axis.size - 1)
    miss = region.at(coordinates) - place
    return (None if miss.low > 0 or miss.high < 0 else ravel(coordinates, shape)), miss


def window_onto(shape: Shape, place: Index, own: Shape) -> Window | None:
    """For a loop over `own` that reads `place` of `shape`, if that only crops, rolls and joins tiles."""
    coordinates, seen, misses = [Index()] * len(own), [Index()] * len(own), []
    for counter, coordinate, side in zip(counters(shape), unravel(place, shape), shape, strict=True):
        start, (axis, *others) = coordinate.at([Index()] * len(own)).constant, coordinate.variables or [None]
        whole, step, length = (Index(), 1, 1) if axis is None else (variable(axis, own[axis]), 1, own[axis])
        for atom in coordinate.terms:
            if isinstance(atom, Digit) and atom.of == whole:  # the number of a tile, or a place in it
                step, length = atom.divisor, atom.modulus or -(-length // atom.divisor)
        digit = whole // step % length
        if others or length > side or coordinate != (digit + start) % side:
            return None
        count = (counter - start) % side if start + length > side else counter - start
        misses.append((counter - start) % side // length)
        if axis is not None:
            coordinates[axis] += count.clamped(length - 1, loose=True) * step
            seen[axis] += digit * step
    if seen != counters(own):
        return None
    sides = list(zip(coordinates, own, strict=True))
    misses += [each // side for each, side in sides]
    return Window(shape, [each.clamped(side - 1, loose=True) for each, side in sides], misses)


def is_patch(node: Node) -> bool:
    """Whether it replaces so little of a value that the rest is better left where it is."""
    return node.operation is operations.UPDATE and 2 * size(node.inputs[1]) <= size(node)
