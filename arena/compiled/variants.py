"""The traces of one function, and the choice among them."""

from __future__ import annotations

import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, overload

from arena.cache import BoundedCache
from arena.compiled.arguments import Arguments, Position, Slot, leaves, static_key
from arena.compiled.traces import Trace, traced
from arena.runtime.allocator import Allocator
from arena.runtime.recording import user_line

MOST_TRACES = 64
TRACES_BEFORE_WARNING = 8  # that one argument has caused
MOST_REPLACED = 3  # traces in a row whose arrays from an enclosing scope have gone
_OWNER = "its object"
_ENCLOSING = "an arena array from its enclosing scope"
_new_tuple = tuple.__new__  # which takes a third of the time of calling the class


class Found(NamedTuple):
    trace: Trace
    values: Sequence[Any]
    extras: Sequence[Any]


class Variants:
    def __init__(self, name: str, warns: bool) -> None:
        self._name = name
        self._traces = BoundedCache(MOST_TRACES)
        self._last: dict[str, Any] | None = None
        self._causes: Counter[str] | None = Counter() if warns else None

    @overload
    def find(self, key: Hashable, numbers: Sequence[Any]) -> Found | None: ...
    @overload
    def find(self, key: Hashable, numbers: Sequence[Any], make: Callable[[], Trace]) -> Found: ...
    def find(self, key: Hashable, numbers: Sequence[Any], make: Any = None) -> Found | None:
        """Without `make`, None if there is no such trace yet."""
        replaced = 0
        while True:
            if (trace := self._traces.peek(key)) is None:
                if make is None:
                    return None
                trace = self._traces.get(key, make)
            values, miss = trace.recipes.replay(numbers) if trace.recipes.steps else (numbers, None)
            if miss is not None:
                key = trace.serial, miss
            elif (extras := trace.current_extras() if trace.extras else ()) is not None:
                return _new_tuple(Found, (trace, values, extras))
            else:
                self._traces.entries.pop(key, None)
                if (replaced := replaced + 1) == MOST_REPLACED:
                    raise TypeError(
                        f"{self._name} reads an arena array that does not outlive its trace, such as one "
                        "that it takes from an iterator: pass it as an argument"
                    )

    def trace(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        positions: Sequence[Position],
        allocator: Allocator,
        *,
        warn: bool,
    ) -> Trace:
        trace = traced(function, arguments, positions, allocator)
        if warn and self._causes is not None:
            described = _described(function, arguments, positions, trace)
            self._count_causes(described, self._causes, bool(trace.extras))
        return trace

    def _count_causes(self, described: dict[str, Any], causes: Counter[str], trace_has_extras: bool) -> None:
        last, self._last = self._last, described
        if last is None:
            return
        changed = [name for name, kind in described.items() if last.get(name) != kind]
        if _OWNER not in changed:  # each object has traces of its own
            causes.update(changed or [_ENCLOSING] * trace_has_extras)
        if causes and (worst := causes.most_common(1)[0])[1] >= TRACES_BEFORE_WARNING:
            self._causes = self._last = None
            line = user_line()
            warnings.warn_explicit(
                f"{self._name} keeps being traced and compiled again, because {worst[0]} keeps changing. "
                "Shapes, dtypes and ints are fixed in a trace, and so is a float that `if` or the math "
                "module reads: pass a NumPy scalar or an array, and use ** or NumPy's functions on it",
                RuntimeWarning,
                *line or ("", 0),
            )


def _described(
    function: Any, arguments: Arguments, positions: Sequence[Position], trace: Trace
) -> dict[str, Any]:
    """What the trace depends on, by the name of the argument."""
    args, kwargs = arguments.template()
    try:
        named = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # a built-in function
        named = {str(place): each for place, each in enumerate(args)} | kwargs

    def kind(leaf: Any) -> Any:
        if type(leaf) is not Slot:
            return Arguments([leaf], {}).key
        if leaf.is_array:
            return positions[leaf.place].layout, positions[leaf.place].offset
        number = arguments.numbers[leaf.place]
        return repr(number) if leaf.place in trace.recipes.fixed else type(number)

    described = {f"its argument {name!r}": list(map(kind, leaves(tree))) for name, tree in named.items()}
    return described | {_OWNER: static_key(getattr(function, "__self__", None), by_identity=True)}
