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
    if isinstance(value, type | np.generic | np.dtype | types.ModuleType):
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
    kind = type(value)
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
            "a compiled function takes arrays, numbers, things that can be hashed, and tuples, lists and dicts "
            f"of them, not a {kind.__name__}: pass its parts, or make it a named tuple"
        ) from None
    return kind, value


class Arguments:
    __slots__ = ("args", "arrays", "key", "kwargs", "numbers")

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.arrays: list[Any] = []
        self.numbers: list[Any] = []
        self.key = (*map(self._key, args), self._key(kwargs) if kwargs else ())

    def _key(self, value: Any) -> Hashable:
        kind = type(value)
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


class Position(NamedTuple):
    """An array lies `offset` bytes from the base of a region. Arrays that overlap share one."""

    layout: Layout
    region: int
    offset: int


def positions_of(
    sources: Sequence[Span | Layout | np.ndarray[Any, Any]],
) -> tuple[list[Position], list[int | None]]:
    """Also each region's base, which is None for a lone array that is yet to be put in the arena."""
    spans = {
        number: (isinstance(source, Span), span)
        for number, source in enumerate(sources)
        if not isinstance(source, Layout) and source.size
        if (span := source if isinstance(source, Span) else span_of(source)).dtype.isnative and span.aligned()
    }
    leaders: dict[int, list[int]] = {}
    group: list[int] = []
    end: tuple[bool, int] = (False, -1)
    for space, start, stop, number in sorted(
        (space, *(span.address + each for each in span.layout.reach), number)
        for number, (space, span) in spans.items()
    ):
        group = group if (space, start) < end else []
        group.append(number)
        leaders[number], end = group, max(end, (space, stop))
    positions: list[Position] = []
    bases: list[int | None] = []
    for number, source in enumerate(sources):
        members = leaders.get(number, [number])
        if not isinstance(source, Span) and len(members) == 1:
            positions.append(Position(stand_in(source), len(bases), 0))
            bases.append(None)
            continue
        span, first = source if isinstance(source, Span) else span_of(source), min(members)  # type: ignore[arg-type]
        if first == number:
            bases.append(span.address & -ALIGNMENT)
        region = len(bases) - 1 if first == number else positions[first].region
        positions.append(Position(span.layout, region, span.address - (bases[region] or 0)))
    return positions, bases
