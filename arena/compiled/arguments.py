"""A call's arguments: its arrays, its numbers, and a key for all that a trace depends on."""

from __future__ import annotations

import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.layout import Layout, Span, checked_dtype, checked_shape, span_of, stored_dtype
from arena.runtime import numbers
from arena.runtime.buffer import Buffer, on_device

ALIGNMENT = 16  # of the blocks that a schedule runs on

_PLAIN = frozenset({int, bool, str, type(None)})


class Slot(NamedTuple):
    """Stands in a tree for the array, or the number, with this place."""

    is_array: bool
    place: int


def is_array(value: Any) -> bool:
    if isinstance(value, Buffer | np.ndarray | Layout):
        return True
    if isinstance(value, type | np.generic | np.dtype | types.ModuleType | numbers.Number):
        return False
    return (
        hasattr(value, "__array__")
        or (hasattr(value, "shape") and hasattr(value, "dtype"))
        or on_device(value)
    )


def children(tree: Any) -> Sequence[Any] | None:
    """Those of a tuple, list or dict, or None for a leaf."""
    if isinstance(tree, dict):
        return list(tree.values())
    return tree if isinstance(tree, tuple | list) and not isinstance(tree, Slot | Layout) else None


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if (parts := children(tree)) is None:
        return function(tree)
    new = [mapped(function, part) for part in parts]
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update(zip(tree, new, strict=True))
        return copy
    return type(tree)(*new) if hasattr(tree, "_fields") else type(tree)(new)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def replaced(args: Sequence[Any], leading: Sequence[Any]) -> Any:
    """With new leading leaves."""
    new = iter(leading)
    return mapped(lambda old: next(new, old), tuple(args))


def filled(template: Any, arrays: Sequence[Any], values: Sequence[Any]) -> Any:
    if type(template) is Slot:
        return (arrays if template.is_array else values)[template.place]
    if type(template) is tuple:
        return tuple([filled(each, arrays, values) for each in template])
    return (
        template
        if children(template) is None
        else mapped(lambda each: filled(each, arrays, values), template)
    )


class Identity(weakref.ref[Any]):
    """A key for an object that neither keeps it alive nor needs it to be hashable."""

    __slots__ = ("_hash",)

    def __init__(self, value: Any) -> None:
        self._hash = id(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self() is other() is not None


def static_key(value: Any, by_identity: bool = False) -> Hashable:
    kind: Any = type(value)
    if kind is slice:
        return kind, *map(static_key, (value.start, value.stop, value.step))
    if kind is types.MethodType:
        return static_key(value.__self__, True), static_key(value.__func__)
    if (by_identity or kind.__hash__ is object.__hash__) and kind.__weakrefoffset__:
        return Identity(value)
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            "a compiled function takes arrays, numbers, things that can be hashed, and tuples, lists and "
            f"dicts of them, not a {kind.__name__}: pass its parts, or make it a named tuple"
        ) from None
    return kind, value


class Arguments:
    __slots__ = ("args", "arrays", "key", "kwargs", "numbers")

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.arrays: list[Any] = []
        self.numbers: list[Any] = []
        key: list[Hashable] = []
        for value in args:  # the usual cases of `_key`, without its call
            if isinstance(value, Buffer):
                self.arrays.append(value)
                key.append(None)
            elif type(value) is float:
                self.numbers.append(value)
                key.append(float)
            else:
                key.append(self._key(value))
        key.append(self._key(kwargs) if kwargs else ())
        self.key = tuple(key)

    def _key(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in numbers.TYPES:
            self.numbers.append(value)
            return kind
        if kind in _PLAIN:
            return kind, value
        if not isinstance(value, Buffer) and (parts := children(value)) is not None:
            return (
                kind,
                tuple(map(static_key, value)) if isinstance(value, dict) else (),
                *map(self._key, parts),
            )
        if isinstance(value, Buffer) or is_array(value):
            self.arrays.append(value)
            return None
        return static_key(value)

    def template(self) -> tuple[Any, Any]:
        """The positional and the keyword arguments, with slots."""
        counts = [0, 0]

        def slot(value: Any) -> Any:
            if type(value) not in numbers.TYPES and not is_array(value):
                return value
            array = type(value) not in numbers.TYPES
            counts[array] += 1
            return Slot(array, counts[array] - 1)

        return mapped(slot, tuple(self.args)), mapped(slot, self.kwargs)


def stand_in(value: Any) -> Layout:
    """For anything with a shape and a dtype."""
    return Layout.of(checked_shape(value.shape), checked_dtype(stored_dtype(np.dtype(value.dtype))))


def extent(layout: Layout) -> tuple[int, int]:
    """Its reach, with the last row's padding, which a transform in place writes."""
    start, stop = layout.reach
    return start, stop + layout.tail if stop else 0


def is_dense(layout: Layout) -> bool:
    return layout.contiguous and not layout.tail


class Position(NamedTuple):
    """An array lies `offset` bytes from the base of a region. Arrays that overlap share one."""

    layout: Layout
    region: int
    offset: int


def positions_of(
    sources: Sequence[Span | Layout | np.ndarray[Any, Any]], apart: bool
) -> tuple[list[Position], list[int | None]]:
    """Also each region's base, which is None for a lone array that is yet to be put in the arena."""
    leaders = {} if apart else _leaders(sources)
    positions: list[Position] = []
    bases: list[int | None] = []
    for number, source in enumerate(sources):
        if isinstance(source, np.ndarray) and number in leaders:
            source = span_of(source)
        if not isinstance(source, Span):
            positions.append(Position(stand_in(source), len(bases), 0))
            bases.append(None)
            continue
        address, layout, first = source.address, source.layout, leaders.get(number, number)
        if first == number:
            bases.append(address & -ALIGNMENT)
        region = len(bases) - 1 if first == number else positions[first].region
        positions.append(Position(layout, region, address - (bases[region] or 0)))
    return positions, bases


def _leaders(sources: Sequence[Span | Layout | np.ndarray[Any, Any]]) -> dict[int, int]:
    """For each array that overlaps others, the first of them."""
    extents = []
    for number, source in enumerate(sources):
        if isinstance(source, Span):
            span, addressed = source, True
        elif isinstance(source, np.ndarray) and source.dtype.isnative and (span := span_of(source)).aligned():
            addressed = False
        else:
            continue
        start, stop = extent(span.layout)
        if start < stop:
            extents.append(((addressed, span.address + start), (addressed, span.address + stop), number))
    groups: list[list[int]] = []
    end = False, -1
    for first, last, number in sorted(extents):
        if first >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, last)
    return {number: min(group) for group in groups if len(group) > 1 for number in group}
