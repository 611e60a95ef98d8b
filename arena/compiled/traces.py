"""Tracing a function for one kind of call."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.compiled.arguments import (
    ALIGNMENT,
    Arguments,
    Position,
    Slot,
    extent,
    filled,
    is_array,
    is_dense,
    leaves,
    mapped,
)
from arena.compiled.enclosing import Binding, bindings
from arena.compiled.recorder import Captured, Recorder
from arena.compiled.traced import TracedArray
from arena.graph.values import Graph
from arena.interrupts import finishing
from arena.layout import Layout
from arena.runtime import recording
from arena.runtime.allocator import Allocator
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
    members: list[list[int]]  # of each region, as places among the arrays
    starts: list[int]  # of each region's block, from its base
    extras: list[Captured | NDArray[Any]]
    bindings: list[Binding]
    template: Any  # what the function returns, with slots
    results: list[Layout]
    passed: dict[int, int]  # the results that are arguments, with their places among the arrays
    errors: list[tuple[type[Exception], str]]
    status: int | None
    written: frozenset[int]  # the inputs that it changes
    loop: Any = None  # its `rounds.Loop`, once that is known
    on_the_host: dict[Any, Any] = field(default_factory=dict)  # executables, which serve every arena there

    def current_extras(self) -> list[Any] | None:
        """None, if an array from an enclosing scope has been replaced."""
        if not all(map(Binding.holds, self.bindings)):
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
        members: list[list[int]] = [[] for _ in {each.region for each in positions}]
        for place, position in enumerate(positions):
            members[position.region].append(place)
        arrays, starts = _arrays(recorder, positions, members)
        given = filled(arguments.template(), arrays, recorder.numbers.arguments)
        before = leaves(given)
        returned = function(*given[0], **given[1])
        if list(map(id, before)) != list(map(id, leaves(given))):
            raise TypeError(
                "a compiled function cannot change a list or dict that it is given: return the new items, "
                "or assign into the arrays with [...]"
            )
        results: list[Any] = []
        template = mapped(functools.partial(_slot, results), returned)
        graph = recorder.finish(results)
        places = {id(array): place for place, array in enumerate(arrays)}
        return Trace(
            serial=next(_serials),
            graph=graph,
            recipes=recorder.numbers.recipes,
            members=members,
            starts=starts,
            extras=recorder.extras,
            bindings=bindings(function, statics, recorder.leases) if recorder.leases else [],
            template=template,
            results=[Layout.of(node.shape, node.dtype) for node in graph.results],
            passed={number: places[id(each)] for number, each in enumerate(results) if id(each) in places},
            errors=recorder.errors,
            status=recorder.status,
            written=frozenset(write.target.attributes[0] for write in graph.writes),
        )

    statics = [each for each in leaves(arguments.template()) if type(each) is not Slot]
    holders = [each for each in (getattr(function, "__self__", function), *statics) if _has_names(each)]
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
        if value is not old.get(name) and any(type(each) in (Number, TracedArray) for each in leaves(value)):
            del vars(holder)[name]
            vars(holder).update({name: old[name]} if name in old else {})
            yield name


def _arrays(
    recorder: Recorder, positions: Sequence[Position], regions: Sequence[Sequence[int]]
) -> tuple[list[Any], list[int]]:
    """Traced arrays for the arguments, and the start of each region."""
    blocks, starts = [], []
    for places in regions:
        members = [positions[place] for place in places]
        layout, ends = (
            members[0].layout,
            [each.offset + end for each in members for end in extent(each.layout)],
        )
        start = min(ends) & -ALIGNMENT
        if is_dense(layout) and all((each.layout, each.offset) == (layout, 0) for each in members):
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
