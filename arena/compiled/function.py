"""`arena.compile`."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arena.arrays.arena import Arena, allocator_for, default_allocator, empty_allocator
from arena.arrays.methods import on_stream
from arena.backends import shutdown
from arena.compiled import building, rounds, running
from arena.compiled.arguments import (
    ALIGNMENT,
    Arguments,
    filled,
    is_array,
    leaves,
    mapped,
    stand_in,
    static_key,
)
from arena.compiled.reports import Plan, plan_of
from arena.compiled.running import Operands
from arena.compiled.variants import Variants
from arena.layout import Layout, checked_count
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call
from arena.runtime.dispatch import MOST_QUICK_ON_THE_HOST, current_stream, read
from arena.runtime.recording import recorder


def compile(function: Callable[..., Any]) -> Compiled:
    """`function` as a few fused kernels, on memory that is known before it runs.

    >>> @arena.compile
    ... def relax(x, target, rate):
    ...     return x + rate * (target - x)
    >>> print(relax.repeat(3, xp.zeros(2), xp.ones(2), 0.5))
    [0.875 0.875]
    """
    if not callable(function):
        raise TypeError(f"compile() takes a function, not a {type(function).__name__}")
    return function if isinstance(function, Compiled) else Compiled(function)


def _is_off() -> bool:
    return os.environ.get("ARENA_COMPILE", "1").lower() in ("0", "false", "no", "off")


class Compiled:
    """What `compile` gives. It is safe on any thread."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", type(function).__name__)
        self._variants = Variants(self._name)
        self._arena: Arena | None = None
        self._stream: Any = None
        self._owner: Any = None  # the key of the object whose method it is

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"

    def _with(self, **changes: Any) -> Compiled:
        new = object.__new__(Compiled)
        new.__dict__ = self.__dict__ | changes
        return new

    def __get__(self, instance: Any, kind: type | None = None) -> Compiled:
        if instance is None or self._owner is not None:
            return self
        method = types.MethodType(self._function, instance)
        return self._with(_function=method, __wrapped__=method, _owner=static_key(instance, by_identity=True))

    def using(self, *, arena: Arena | None = None, stream: Any = None) -> Compiled:
        """The same function, with its results and scratch from `arena`, and its work on `stream`."""
        if arena is not None:
            allocator_for(arena)
        return self._with(_arena=arena or self._arena, _stream=self._stream if stream is None else stream)

    def __reduce__(self) -> Any:
        if self._arena is not None or self._stream is not None:
            raise TypeError("an arena or a stream cannot be pickled: call using() in the process that has it")
        function: Any = self._function
        if self._owner is not None:
            return getattr, (function.__self__, self._name)
        module, path = (
            sys.modules.get(getattr(function, "__module__", "")),
            getattr(function, "__qualname__", ""),
        )
        if (
            functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), module)
            is not self
        ):
            return compile, (function,)
        if function.__module__ != "__main__":
            return path
        # The name leads here. Under another, pickle finds the function, and cloudpickle sends it whole.
        if "_original" not in self.__dict__:
            original = types.FunctionType(
                function.__code__,
                function.__globals__,
                self._name,
                function.__defaults__,
                function.__closure__,
            )
            original.__qualname__, original.__kwdefaults__ = f"{path}._original", function.__kwdefaults__
            self._original = original
        return compile, (self._original,)

    # Calls

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if recorder() is not None or _is_off():
            return self._eagerly(lambda: self._function(*args, **kwargs), args, kwargs)
        arguments = Arguments(args, kwargs)
        allocator = self._allocator(arguments.arrays)
        if allocator.plain and self._stream is None and current_stream.get() is None and not shutdown.exiting:
            found = self._quickly(allocator, arguments)
            if found is not None:
                return found[0]
        with self._call(allocator) as call:
            return self._once(call, arguments, not running.gives_numpy(arguments.arrays))

    def _allocator(self, arrays: Sequence[Any]) -> Allocator:
        if self._arena is None and arrays and isinstance(arrays[0], Buffer):
            return arrays[0]._live_allocator
        return default_allocator(self._arena, *arrays)

    def _call(self, allocator: Allocator) -> Call:
        return Call(allocator, current_stream.get() if self._stream is None else self._stream, self._name)

    def _quickly(self, allocator: Allocator, arguments: Arguments) -> tuple[Any] | None:
        """For a call that has been made before, on the arena's own arrays, of which none overlap."""
        key, tickets, blocks = [allocator.backend_name, self._owner, arguments.key], [], []
        for array in arguments.arrays:
            if not isinstance(array, Buffer) or array._allocator is not allocator:
                return None
            ticket = array._lease.ticket
            address = ticket.block.address + array._offset
            key.append((array._layout, len(tickets), address % ALIGNMENT))
            blocks.append(address & -ALIGNMENT)
            tickets.append(ticket)
        if (found := self._variants.find(tuple(key), arguments.numbers)) is None:
            return None
        trace, values, extras = found
        blocks = [base + start for base, start in zip(blocks, trace.starts, strict=True)]
        for array in extras:
            if not isinstance(array, Buffer) or array._allocator is not allocator:
                return None
            tickets.append(array._lease.ticket)
            blocks.append(tickets[-1].block.address)
        built = building.cached(trace, allocator)
        if built is None or (trace.written and len(set(tickets)) < len(tickets)):
            return None
        if allocator.backend_name == "host" and trace.largest > MOST_QUICK_ON_THE_HOST:
            return None
        results = running.run_quickly(allocator, built, tickets, blocks, values)
        return None if results is None else (filled(trace.template, results, values),)

    def _traced(self, call: Call, arguments: Arguments, arrays: Sequence[Any]) -> tuple[Any, Any, Operands]:
        """The trace, its values and its operands, with `arrays` in place of those of the arguments."""
        operands = Operands(call, arrays)
        positions = list(operands.positions)
        trace, values, extras = self._variants.find(
            (call.backend.name, self._owner, arguments.key, *positions),
            arguments.numbers,
            lambda: self._variants.trace(self._function, arguments, positions, call.allocator),
        )
        operands.join(trace, extras)
        return trace, values, operands

    def _once(self, call: Call, arguments: Arguments, to_device: bool) -> Any:
        trace, values, operands = self._traced(call, arguments, arguments.arrays)
        results = running.run(call, trace, building.built(trace, call.allocator), operands, values, to_device)
        return filled(trace.template, results, values)

    def _eagerly(self, work: Callable[[], Any], args: Any, kwargs: Any) -> Any:
        """Inside another compiled function, or with compiling switched off."""
        to_numpy = recorder() is None and running.gives_numpy([*filter(is_array, leaves((args, kwargs)))])

        def new(result: Any) -> Any:
            if isinstance(result, Buffer):
                return read(result)[()] if to_numpy else copy.copy(result)
            return result.copy() if isinstance(result, np.ndarray) else result

        return on_stream(self._stream, lambda: mapped(new, work()))

    # Loops

    def repeat(self, rounds: int, /, *args: Any, progress: bool = False, **kwargs: Any) -> Any:
        """Call it `rounds` times, each round's results replacing the leading arguments, and give the last."""
        count = checked_count(rounds, "rounds")
        with _progress_bar(self._name, count, progress and recorder() is None) as advance:
            if count and (recorder() is not None or _is_off()):
                return self._eagerly(lambda: self._repeat_eagerly(count, args, kwargs, advance), args, kwargs)
            if recorder() is not None:
                raise ValueError("inside a compiled function, repeat() needs at least 1 round")
            return self._repeat(count, Arguments(args, kwargs), advance)

    def _repeat_eagerly(self, count: int, args: Any, kwargs: Any, advance: Callable[[int], object]) -> Any:
        for _ in range(count):
            returned = self._function(*args, **kwargs)
            for number, pair in enumerate(pairs := rounds.paired(args, returned)):
                rounds.check_match(number, *pair)
            args = _replaced(args, [new for _, new in pairs])
            advance(1)
        return returned

    def _repeat(self, count: int, arguments: Arguments, advance: Callable[[int], object]) -> Any:
        allocator, to_numpy = self._allocator(arguments.arrays), running.gives_numpy(arguments.arrays)
        own: list[Any] = []  # the results so far, which later rounds may overwrite
        while True:
            with self._call(allocator) as call:
                arguments, trace, values, operands, loop = self._loop(call, arguments)
                state = {
                    new: (any(arguments.arrays[old] is each for each in own), arguments.arrays[old])
                    for new, old in loop.arrays.items()
                }
                changed = {
                    operands.positions[old].region for new, old in loop.arrays.items() if not state[new][0]
                }
                # The caller must see what the first round does to its arrays, so that one cannot work on copies.
                if count and (loop.changes_kind or changed & trace.written):
                    built = building.built(trace, allocator)
                    done, own = 1, running.run(call, trace, built, operands, values, True)
                    advance(1)
                else:
                    trace, _, operands = self._traced(call, arguments, _with_stand_ins(arguments, loop))
                    done, own, values = rounds.run_loop(
                        call, trace, loop, operands, state, arguments.numbers, count, advance
                    )
            returned = filled(trace.template, own, values)
            pairs, count = rounds.paired(arguments.args, returned), count - done
            if not done:  # so no number has moved on
                returned = _with_leaves(returned, {id(new): old for old, new in pairs if not is_array(new)})
            if not count:
                return mapped(
                    lambda each: read(each, self._stream)[()] if to_numpy and is_array(each) else each,
                    returned,
                )
            passed = {id(own[new]) for new in trace.passed.keys() - loop.arrays.keys()}
            following = [old if id(new) in passed else new for old, new in pairs]
            arguments = Arguments(_replaced(arguments.args, following), arguments.kwargs)

    def _loop(self, call: Call, arguments: Arguments, arrays: Sequence[Any] | None = None) -> tuple[Any, ...]:
        """Also the arguments, in which a number has become a 0-d array if the result for it is one."""
        trace, values, operands = self._traced(
            call, arguments, arguments.arrays if arrays is None else arrays
        )
        loop = rounds.loop_of(trace, arguments, operands.positions, values)
        pairs = rounds.paired(arguments.args, filled(trace.template, trace.results, values))
        if not any(is_array(new) and not is_array(old) for old, new in pairs):
            return arguments, trace, values, operands, loop
        first = [
            np.array(old, new.dtype) if is_array(new) and not is_array(old) else old for old, new in pairs
        ]
        arguments = Arguments(_replaced(arguments.args, first), arguments.kwargs)
        return self._loop(call, arguments, None if arrays is None else _for_a_plan(arguments.arrays))

    # Plans

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """What it would do, and the room that it would need. Anything with `shape` and `dtype` is an array."""
        arguments = Arguments(args, kwargs)
        has_arena = self._arena is not None or any(isinstance(each, Buffer) for each in arguments.arrays)
        allocator = self._allocator(arguments.arrays) if has_arena else empty_allocator()

        def room(*layouts: Layout | None) -> int:
            return sum(allocator.bucket(layout).size for layout in layouts if layout is not None)

        with self._call(allocator) as call:
            trace, _, operands = self._traced(call, arguments, _for_a_plan(arguments.arrays))
            executable, schedule = building.planned(trace, call.backend, None)
            peak = room(*operands.uploads(), *trace.results, building.scratch_layout(schedule))
            try:
                arguments, trace, _, operands, loop = self._loop(
                    call, arguments, _for_a_plan(arguments.arrays)
                )
            except ValueError:  # it cannot be repeated
                return plan_of(self._name, executable, schedule, peak)
            if loop.changes_kind:  # one round's results are held during the next
                return plan_of(self._name, executable, schedule, peak + room(*trace.results))
            trace, _, operands = self._traced(call, arguments, _for_a_plan(_with_stand_ins(arguments, loop)))
            executable, schedule = building.planned(trace, call.backend, loop.rounds(operands.positions))
            spares = rounds.requests_of(trace, schedule)
            looping = room(*operands.uploads(), *trace.results, *spares, building.scratch_layout(schedule))
            return plan_of(self._name, executable, schedule, max(peak, looping))


def _for_a_plan(arrays: Sequence[Any]) -> list[Any]:
    return [each if isinstance(each, np.ndarray) or on_device(each) else stand_in(each) for each in arrays]


def _with_stand_ins(arguments: Arguments, loop: rounds.Loop) -> list[Any]:
    carried = set(loop.arrays.values())
    return [stand_in(each) if place in carried else each for place, each in enumerate(arguments.arrays)]


def _replaced(args: Sequence[Any], leading: Sequence[Any]) -> Any:
    """With new leading leaves."""
    new = iter(leading)
    return mapped(lambda old: next(new, old), tuple(args))


def _with_leaves(tree: Any, by_identity: dict[int, Any]) -> Any:
    return mapped(lambda leaf: by_identity.get(id(leaf), leaf), tree)


@contextlib.contextmanager
def _progress_bar(name: str, total: int, shown: bool) -> Iterator[Callable[[int], object]]:
    if not shown:
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=name, total=total, unit=" rounds") as bar:
        yield bar.update
