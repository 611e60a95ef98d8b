"""`repeat`: how a round's results become the next one's arguments, and the loop that runs in the arena."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.compiled.arguments import Arguments, Position, Slot, children, is_array
from arena.compiled.building import built
from arena.compiled.running import Operands, borrow
from arena.compiled.traces import Trace
from arena.compiler.passes import Rounds
from arena.graph.schedule import Kernel, Schedule
from arena.layout import Layout, Span
from arena.runtime.call import Call, NewArray

# The loop waits for the device about this often, so that Ctrl-C finds little work queued.
STRETCH_SECONDS = 0.1
# Before it has been timed, this many elements and rounds are taken to be less than that.
FIRST_ELEMENTS, FIRST_ROUNDS = 1 << 30, 2048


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
    found = _pairs(list(args[: len(returned)]), returned) if type(returned) in (tuple, list) else None
    found = _pairs(args[0], returned) if found is None and args else found
    if found is None and hasattr(returned, "_fields"):
        found = _pairs(list(args[: len(returned)]), returned)
    if found is None:
        raise ValueError(
            f"repeat() replaces the leading positional arguments with the function's results, and these do not "
            f"match the {len(args)} that it was given: return one result for each, nested in the same way"
        )
    return found


def check_match(number: int, given: Any, returned: Any) -> None:
    """A number may become a 0-d array."""
    if not is_array(given) and not (is_array(returned) and returned.shape):
        return
    if isinstance(given, np.generic | Layout) or is_array(given) or is_array(returned):
        ours, theirs = (
            f"{tuple(each.shape)} {np.dtype(each.dtype).name}" if hasattr(each, "dtype") else repr(each)
            for each in (given, returned)
        )
        if ours != theirs:
            raise ValueError(
                f"repeat() needs each result to have the shape and dtype of the argument that it replaces, but "
                f"result {number} is {theirs} and its argument {ours}: convert one of them with astype()"
            )


class Loop(NamedTuple):
    """By their places: results, the arrays and the numbers among the arguments, and the trace's values."""

    arrays: dict[int, int]  # result -> array
    numbers: dict[int, int]  # number -> value
    changes_kind: bool  # the next round needs another trace

    def rounds(self, positions: Sequence[Position]) -> Rounds:
        return Rounds(
            tuple((new, positions[old].region) for new, old in self.arrays.items()), bool(self.numbers)
        )


def loop_of(trace: Trace, arguments: Arguments, positions: Sequence[Position], values: Sequence[Any]) -> Loop:
    arrays, numbers, changes = {}, {}, False
    for number, (given, returned) in enumerate(paired(arguments.template()[0], trace.template)):
        kinds = [each.is_array if type(each) is Slot else None for each in (given, returned)]
        old = (
            given if kinds[0] is None else positions[given.place].layout if kinds[0] else values[given.place]
        )
        new = (
            returned
            if kinds[1] is None
            else trace.results[returned.place]
            if kinds[1]
            else values[returned.place]
        )
        check_match(number, old, new)
        if kinds == [True, True]:
            arrays.update(
                {} if trace.passed.get(returned.place) == given.place else {returned.place: given.place}
            )
        elif kinds == [False, False] and type(old) is type(new):
            numbers.update({} if given == returned else {given.place: returned.place})
        else:
            changes = changes or kinds != [None, None] or (type(old), old) != (type(new), new)
    return Loop(arrays, numbers, changes)


def requests_of(trace: Trace, schedule: Schedule) -> list[Layout | None]:
    """The spare block of each carried result that cannot be made in place."""
    swapped = {new - len(schedule.inputs) for _, new in schedule.swaps}
    return [each.layout if number in swapped else None for number, each in enumerate(schedule.results)]


def run_loop(
    call: Call,
    trace: Trace,
    loop: Loop,
    operands: Operands,
    state: dict[int, Any],
    numbers: list[Any],
    rounds: int,
    advance: Callable[[int], object],
) -> tuple[int, list[Any], list[Any]]:
    """The rounds for which the trace held, the results, and the values.

    `state` has each carried result's start: data to copy, or a span of the result itself.
    """
    executable = built(trace, call.allocator, loop.rounds(operands.positions)).executable
    schedule, uploads = executable.schedule, operands.uploads()
    outputs = [
        state[k][1] if k in state and state[k][0] else NewArray(each) for k, each in enumerate(trace.results)
    ]
    requests = [each if isinstance(each, NewArray) else call.span(each) for each in outputs]
    spans = borrow(call, schedule, [*uploads, *requests, *requests_of(trace, schedule)])
    results, rest = spans[len(uploads) : len(uploads) + len(outputs)], spans[len(uploads) + len(outputs) :]
    blocks = [*operands.upload(spans[: len(uploads)]), *(span.address if span else 0 for span in rest)]
    regions = {new: operands.positions[old].region for new, old in loop.arrays.items()}
    for new, region in regions.items():
        blocks[region] = results[new].address
        call.load(results[new], call.source(state[new][1]))

    values, done = trace.recipes.replay(numbers)[0], 0
    if rounds:
        executable.set_up(call.stream, blocks, values)
    for count in _stretches(call, schedule, executable.stretch, rounds):
        ran = 0
        while ran < count:
            if loop.numbers and done + ran:
                following = [values[loop.numbers.get(place, place)] for place in range(len(numbers))]
                following, miss = trace.recipes.replay(following)
                if miss is not None:
                    break
                values = following
            step = 1 if loop.numbers else count
            executable.run(call.stream, blocks, values, step)
            blocks, ran = schedule.swapped(blocks) if step % 2 else blocks, ran + step
        done += ran
        advance(ran)
        if ran < count:
            break
        if trace.status is not None and call.get(Span(blocks[trace.status], Layout.of((), np.int32))):
            break

    for new, span in enumerate(results):
        call.load(
            span,
            Span(blocks[regions[new]], span.layout)
            if new in regions
            else operands.span(trace.passed[new], blocks),
        )
    operands.download(blocks)
    return done, [each.array if isinstance(each, NewArray) else each for each in outputs], values


def _stretches(call: Call, schedule: Schedule, unit: int, rounds: int) -> Iterator[int]:
    shapes = (step.loop.shape if isinstance(step, Kernel) else step.out.span.shape for step in schedule.steps)
    count = min(FIRST_ELEMENTS // max(sum(map(math.prod, shapes)), 1), FIRST_ROUNDS)
    count = count if call.backend.name == "cuda" else 1
    while rounds:
        count = min(count - count % unit or count or 1, rounds)
        start = time.perf_counter()
        yield count
        rounds -= count
        if rounds:
            call.backend.synchronize(call.stream)
            count = int(count * min(STRETCH_SECONDS / max(time.perf_counter() - start, 1e-9), 16))
