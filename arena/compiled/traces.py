"""Tracing a function for one kind of call."""

from __future__ import annotations

import enum
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.compiled.arguments import ALIGNMENT, Arguments, Position, Slot, filled, is_array, leaves, mapped
from arena.compiled.recorder import Captured, Recorder
from arena.compiled.traced import TracedArray
from arena.graph.values import Graph, size
from arena.interrupts import finishing
from arena.layout import Layout
from arena.runtime import recording
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer
from arena.runtime.numbers import Number, Numbers, Recipes
from arena.runtime.recording import NotTraceable

_CONSTANTS = (type(None), int, float, complex, str, bytes, slice, type, np.generic, np.dtype, enum.Enum)
_serials = itertools.count()


@dataclass(eq=False)
class Trace:
    """It holds no arena and no argument. Its inputs are the arguments' regions, then the `extras`."""

    serial: int
    graph: Graph
    recipes: Recipes
    starts: list[int]  # of each region's block, from its base
    extras: list[Captured | NDArray[Any]]
    bindings: list[tuple[Callable[[], Any], weakref.ref[Any]]]  # names, with the arrays that they had
    template: Any  # what the function returns, with slots
    results: list[Layout]
    passed: dict[int, int]  # the results that are arguments, with their places among the arrays
    errors: list[tuple[type[Exception], str]]
    status: int | None

    @functools.cached_property
    def written(self) -> frozenset[int]:
        return frozenset(write.target.attributes[0] for write in self.graph.writes)

    @functools.cached_property
    def largest(self) -> int:
        return max(map(size, self.graph.lines), default=0)

    def current_extras(self) -> list[Any] | None:
        """None, if an array from an enclosing scope has been replaced."""
        if any(current() is not array() for current, array in self.bindings):
            return None
        found = [each.array() if isinstance(each, Captured) else each for each in self.extras]
        return None if any(each is None for each in found) else found


def traced(
    function: Callable[..., Any], arguments: Arguments, positions: Sequence[Position], allocator: Allocator
) -> Trace:
    numbers = Numbers(arguments.numbers, meet_numpy_fixed=False)
    try:
        return _traced(function, arguments, positions, Recorder(allocator, numbers))
    except NotTraceable:
        if not numbers.met_numpy:
            raise
    # NumPy arrays that were computed from a number became traced ones, and their values were needed.
    numbers = Numbers(arguments.numbers, meet_numpy_fixed=True)
    return _traced(function, arguments, positions, Recorder(allocator, numbers))


def _traced(function: Any, arguments: Arguments, positions: Sequence[Position], recorder: Recorder) -> Trace:
    def run() -> Trace:
        recording.current.set(recorder)
        arrays, starts = _arrays(recorder, positions)
        given = filled(arguments.template(), arrays, recorder.numbers.arguments)
        before = leaves(given)
        returned = function(*given[0], **given[1])
        if list(map(id, before)) != list(map(id, leaves(given))):
            raise TypeError(
                "a compiled function cannot change a list or dict that it is given: return the new items, or "
                "assign into the arrays with [...]"
            )
        results: list[Any] = []
        template = mapped(functools.partial(_slot, results), returned)
        graph = recorder.finish(results)
        layouts = [Layout.of(node.shape, node.dtype) for node in graph.results]
        places = {id(array): place for place, array in enumerate(arrays)}
        passed = {number: places[id(each)] for number, each in enumerate(results) if id(each) in places}
        bindings = [
            (current, weakref.ref(array))
            for current in _names(function, before)
            if isinstance(array := current(), Buffer) and array._lease in recorder.leases
        ]
        return Trace(
            *(next(_serials), graph, recorder.numbers.recipes, starts, recorder.extras, bindings),
            *(template, layouts, passed, recorder.errors, recorder.status),
        )

    holders = [
        each for each in (getattr(function, "__self__", None), *leaves(arguments.args)) if _has_names(each)
    ]
    attributes = [dict(vars(holder)) for holder in holders]
    try:
        trace = finishing(lambda: recording.current.set(None), run)
    finally:
        stored = [
            name for holder, old in zip(holders, attributes, strict=True) for name in _undone(holder, old)
        ]
    if stored:
        raise TypeError(
            f"a compiled function runs its Python only once, so it cannot set the attribute {stored[0]!r} to "
            f"a result: return the result, or assign into the array with .{stored[0]}[...] = ..."
        )
    return trace


def _has_names(value: Any) -> bool:
    return isinstance(getattr(value, "__dict__", None), dict) and not is_array(value)


def _undone(holder: Any, old: dict[str, Any]) -> Iterator[str]:
    """The attributes that were given traced values, each put back as it was."""
    for name, value in list(vars(holder).items()):
        if type(value) in (Number, TracedArray):
            del vars(holder)[name]
            vars(holder).update({name: old[name]} if name in old else {})
            yield name


def _arrays(recorder: Recorder, positions: Sequence[Position]) -> tuple[list[Any], list[int]]:
    regions: dict[int, list[Position]] = {}
    for position in positions:
        regions.setdefault(position.region, []).append(position)
    blocks, starts = [], []
    for members in regions.values():
        layout, ends = members[0].layout, [each.offset + end for each in members for end in each.layout.reach]
        start = min(ends) & -ALIGNMENT
        if layout.contiguous and all((each.layout, each.offset) == (layout, 0) for each in members):
            blocks.append(recorder.input(Layout.of(layout.shape, layout.dtype), layout))
        else:
            count = -(-(max(ends) - start) // layout.dtype.itemsize)
            blocks.append(recorder.input(Layout.of((count,), layout.dtype), None))
        starts.append(start)
    arrays = [
        recorder.array(blocks[region], layout, offset - starts[region])
        for layout, region, offset in positions
    ]
    return arrays, starts


def _slot(results: list[Any], value: Any) -> Any:
    if type(value) is Number:
        return Slot(False, value.check().place)
    if isinstance(value, _CONSTANTS):
        return value
    if not is_array(value):
        raise TypeError(
            "a compiled function returns arrays, numbers, text, and tuples, lists and dicts of them, "
            f"not a {type(value).__name__}"
        )
    results.append(value)
    return Slot(True, len(results) - 1)


def _names(function: Any, given: Sequence[Any]) -> Iterator[Callable[[], Any]]:
    """What reads each variable of the function's enclosing scopes, and each attribute of its objects."""
    for cell in getattr(function, "__closure__", None) or ():
        yield functools.partial(_content, cell)
    codes = [function.__code__] if hasattr(function, "__code__") else []
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, type(code)))
        yield from (functools.partial(function.__globals__.get, name) for name in code.co_names)
    for holder in (getattr(function, "__self__", function), *given):
        if _has_names(holder) and type(holder).__weakrefoffset__:
            yield from (functools.partial(_attribute, weakref.ref(holder), name) for name in vars(holder))


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # deleted
        return None


def _attribute(holder: weakref.ref[Any], name: str) -> Any:
    return getattr(holder(), "__dict__", {}).get(name)
