"""`repeat`: the loop that runs in the arena."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.arrays.methods import on_stream
from arena.compiled import building, calls, rounds
from arena.compiled.arguments import Arguments, filled, mapped
from arena.compiled.building import Built
from arena.compiled.calls import Callee, Ready
from arena.compiled.eager import new_result
from arena.compiled.rounds import Loop
from arena.compiled.traces import Trace
from arena.layout import Layout, Span
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call, NewArray
from arena.runtime.dispatch import read

# The loop waits for the device about this often, so that Ctrl-C finds little work queued.
STRETCH_SECONDS = 0.1
# Before it has been timed, this many elements and rounds are taken to be less than that.
FIRST_ELEMENTS, FIRST_ROUNDS = 1 << 30, 2048

_STATUS = Layout.of((), np.int32)


class _Phase(NamedTuple):
    """Rounds that one trace has served."""

    done: int
    trace: Trace
    loop: Loop
    results: list[Any]
    values: Sequence[Any]


def repeat(callee: Callee, count: int, arguments: Arguments, advance: Callable[[int], object]) -> Any:
    allocator, to_numpy = callee.allocator(arguments.arrays), calls.gives_numpy(arguments.arrays)
    if not count:
        return _unchanged(callee, allocator, arguments, to_numpy)
    own: Collection[int] = ()  # the arrays that earlier rounds made, and later ones may overwrite
    while True:
        done, trace, loop, results, values = _phase(callee, allocator, arguments, own, count, advance)
        if not (count := count - done):
            results = [read(each, callee.stream)[()] for each in results] if to_numpy else results
            return filled(trace.template, results, values)
        arguments, own = rounds.following(arguments, trace, loop, results, values)
        del results  # or the copies of arguments that stay would take room


def _unchanged(callee: Callee, allocator: Allocator, arguments: Arguments, to_numpy: bool) -> Any:
    """The leading arguments, in the form of the function's results."""
    with callee.open(allocator) as call:
        trace, values, operands = callee.ready(call, arguments, arguments.arrays)
        rounds.loop_of(trace, arguments, operands.positions, values)
    if trace.template is None:
        return None
    counter = itertools.count()
    numbered = mapped(lambda _: next(counter), trace.template)
    given = {number: old for old, number in rounds.paired(arguments.args, numbered)}
    return on_stream(
        callee.stream, mapped, lambda each: new_result(allocator, given[each], to_numpy), numbered
    )


def _phase(
    callee: Callee,
    allocator: Allocator,
    arguments: Arguments,
    own: Collection[int],
    count: int,
    advance: Callable[[int], object],
) -> _Phase:
    with callee.open(allocator) as call:
        ready = callee.ready(call, arguments, arguments.arrays)
        loop = rounds.loop_of(ready.trace, arguments, ready.operands.positions, ready.values)
        if loop.can_run(own):
            starts = ready.operands.sources
            if loop.moves:
                ready = callee.ready(call, arguments, loop.with_stand_ins(arguments.arrays))
            kept = {new: arguments.arrays[old] for new, old in loop.arrays.items() if old in own}
            phase = _looped(call, ready, loop, starts, kept, count, advance)
        else:
            phase = _Phase(1, ready.trace, loop, calls.run(call, ready), ready.values)
            advance(1)
        if phase.done < count:  # or short phases would queue more than Ctrl-C can wait for
            call.backend.synchronize(call.stream)
        return phase


def _looped(
    call: Call,
    ready: Ready,
    loop: Loop,
    starts: Sequence[Any],
    kept: dict[int, Any],
    count: int,
    advance: Callable[[int], object],
) -> _Phase:
    """`starts` has the data of the arguments' arrays, and `kept` those that are results already."""
    trace, _, operands = ready
    changing = loop.rounds(operands.positions)
    built, uploads = building.built(trace, call.allocator, changing), operands.uploads()
    outputs: list[Any] = list(map(NewArray, trace.results))
    for new, region in changing.carried:
        uploads[region] = None
        if new in kept:
            outputs[new] = starts[loop.arrays[new]]
    spans = calls.borrow(call, built, [*uploads, *outputs, *built.spares])
    first, last = len(uploads), len(uploads) + len(outputs)
    results = spans[first:last]
    blocks = operands.upload(spans[:first]) + [span.address if span else 0 for span in spans[last:]]
    for new, region in changing.carried:
        blocks[region] = results[new].address
    if count % 2 and not kept:  # so that the last round leaves nothing to copy
        blocks = built.executable.schedule.swapped(blocks)
    for new, region in changing.carried:
        call.load(Span(blocks[region], results[new].layout), starts[loop.arrays[new]])

    done, blocks, values = _rounds(call, ready, loop, built, blocks, count, advance)

    for new, region in changing.carried:
        if blocks[region] != results[new].address:
            call.load(results[new], Span(blocks[region], results[new].layout))
    for new, old in loop.staying.items():
        call.load(results[new], operands.span(old, blocks))
    operands.download(blocks)
    arrays = [each.array if isinstance(each, NewArray) else kept[new] for new, each in enumerate(outputs)]
    return _Phase(done, trace, loop, arrays, values)


def _rounds(
    call: Call,
    ready: Ready,
    loop: Loop,
    built: Built,
    blocks: list[int],
    count: int,
    advance: Callable[[int], object],
) -> tuple[int, list[int], Sequence[Any]]:
    """How many ran before the trace stopped holding or a check failed, and the last blocks and values."""
    (trace, values, _), executable, done = ready, built.executable, 0
    executable.set_up(call.stream, blocks, values)
    for stretch in _stretches(call, built, count):
        begun, step = done, 1 if loop.numbers else stretch
        while done < begun + stretch:
            if loop.numbers and done:
                following, miss = trace.recipes.replay([values[place] for place in loop.numbers])
                if miss is not None:
                    advance(done - begun)
                    return done, blocks, values
                values = following
            executable.run(call.stream, blocks, values, step)
            blocks, done = executable.schedule.swapped(blocks) if step % 2 else blocks, done + step
        advance(stretch)
        if trace.status is not None and done < count and call.get(Span(blocks[trace.status], _STATUS)):
            break
    return done, blocks, values


def _stretches(call: Call, built: Built, left: int) -> Iterator[int]:
    unit = built.executable.stretch
    count = min(FIRST_ELEMENTS // max(built.elements, 1), FIRST_ROUNDS) if call.backend.name == "cuda" else 1
    while left:
        count = min(count - count % unit or count or 1, left)
        start = time.perf_counter()
        yield count
        left -= count
        if left:
            call.backend.synchronize(call.stream)
            count = int(count * min(STRETCH_SECONDS / max(time.perf_counter() - start, 1e-9), 16))
