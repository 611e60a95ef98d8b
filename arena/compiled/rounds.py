"""How a round's results become the next one's arguments."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.compiled.arguments import Arguments, Position, Slot, children, filled, is_array, replaced, stand_in
from arena.compiled.traces import Trace
from arena.compiler.passes import Rounds


def _pairs(given: Any, returned: Any) -> list[tuple[Any, Any]] | None:
    """Their leaves side by side, or None if the trees differ."""
    ours, theirs = children(given), children(returned)
    if ours is None or theirs is None:
        return [(given, returned)] if ours is theirs else None
    if isinstance(given, dict) != isinstance(returned, dict) or len(ours) != len(theirs):
        return None
    if isinstance(given, dict):
        if given.keys() != returned.keys():
            return None
        theirs = [returned[name] for name in given]
    parts = list(map(_pairs, ours, theirs))
    return None if None in parts else [pair for part in parts for pair in part or ()]


def paired(args: Sequence[Any], returned: Any) -> list[tuple[Any, Any]]:
    """The leaves of the leading arguments, each with what replaces it."""
    if returned is None:
        return []
    spread = _pairs(list(args[: len(returned)]), returned) if isinstance(returned, tuple | list) else None
    whole = _pairs(args[0], returned) if args else None
    found = whole if spread is None else spread
    if found is None:
        raise ValueError(
            "repeat() replaces the leading positional arguments with the function's results, and these do "
            f"not match the {len(args)} that it was given: return one for each, nested in the same way"
        )
    return found


def check_match(number: int, given: Any, returned: Any) -> None:
    """A number may become a 0-d array."""
    if not is_array(given) and not (is_array(returned) and returned.shape):
        return
    ours, theirs = (
        f"{tuple(each.shape)} {np.dtype(each.dtype).name}"
        if is_array(each)
        else f"a {each.__class__.__name__}"
        for each in (given, returned)
    )
    if ours != theirs:
        raise ValueError(
            "repeat() needs each result to have the shape and dtype of the argument that it replaces, but "
            f"result {number} is {theirs} and its argument {ours}: convert one with astype() or asarray()"
        )


class Loop(NamedTuple):
    """By their places: results, the arrays and the numbers among the arguments, and the trace's values."""

    arrays: dict[int, int]  # result -> the array that it replaces
    staying: dict[int, int]  # result -> the array that it is
    numbers: list[int]  # the value that each number takes next, unless they all stay
    changes_kind: bool  # the next round needs another trace
    uncopyable: frozenset[int]  # replaced arrays for which a copy would not do: written, or with gaps
    moves: bool  # copies of the replaced arrays need another trace

    def can_run(self, own: Collection[int]) -> bool:
        """Whether rounds can follow each other in the arena, if those arrays are the loop's own."""
        return not self.changes_kind and self.uncopyable.issubset(own)

    def with_stand_ins(self, arrays: Sequence[Any]) -> list[Any]:
        carried = set(self.arrays.values())
        return [stand_in(each) if place in carried else each for place, each in enumerate(arrays)]

    def rounds(self, positions: Sequence[Position]) -> Rounds:
        carried = tuple([(new, positions[old].region) for new, old in self.arrays.items()])
        return Rounds(carried, bool(self.numbers))


def loop_of(trace: Trace, arguments: Arguments, positions: Sequence[Position], values: Sequence[Any]) -> Loop:
    """It depends only on what the trace depends on, so the trace keeps it."""
    if trace.loop is None:
        trace.loop = _loop_of(trace, arguments, positions, values)
    loop: Loop = trace.loop
    return loop


def _loop_of(
    trace: Trace, arguments: Arguments, positions: Sequence[Position], values: Sequence[Any]
) -> Loop:
    arrays: dict[int, int] = {}
    staying: dict[int, int] = {}
    unchanged, layouts = list(range(len(arguments.numbers))), [each.layout for each in positions]
    numbers, changes_kind = unchanged.copy(), False
    for number, (given, returned) in enumerate(paired(arguments.template()[0], trace.template)):
        old, new = filled(given, layouts, values), filled(returned, trace.results, values)
        check_match(number, old, new)
        if is_array(old):
            stays = trace.passed.get(returned.place) == given.place
            (staying if stays else arrays)[returned.place] = given.place
        elif type(old) is not type(new) or type(given) is not type(returned):
            changes_kind = True
        elif type(given) is Slot:
            numbers[given.place] = returned.place
        elif old != new:
            changes_kind = True
    carried = {old: positions[old] for old in arrays.values()}
    return Loop(
        arrays,
        staying,
        [] if numbers == unchanged else numbers,
        changes_kind,
        uncopyable=frozenset(
            old for old, each in carried.items() if each.region in trace.written or not each.layout.contiguous
        ),
        moves=any(
            (layout, offset, trace.members[region]) != (stand_in(layout), 0, [old])
            for old, (layout, region, offset) in carried.items()
        ),
    )


def following(
    arguments: Arguments, trace: Trace, loop: Loop, results: Sequence[Any], values: Sequence[Any]
) -> tuple[Arguments, set[int]]:
    """The next round's arguments, and the places of the arrays among them that are results."""
    arrays = list(results)
    for new, old in loop.staying.items():
        arrays[new] = arguments.arrays[old]
    pairs = paired(arguments.args, trace.template)
    slots = [slot for _, slot in pairs if type(slot) is Slot and slot.is_array]
    leading = [filled(slot, arrays, values) for _, slot in pairs]
    own = {place for place, slot in enumerate(slots) if slot.place not in loop.staying}
    return Arguments(replaced(arguments.args, leading), arguments.kwargs), own
