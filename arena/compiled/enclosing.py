"""How a function reaches the arena arrays of its enclosing scopes, so that a call sees when one is replaced.

A route holds nothing but its start, and that weakly, so a replaced array can go.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import types
import weakref
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from arena.compiled.traced import TracedArray
from arena.runtime.buffer import Buffer

MOST_STEPS, MOST_OBJECTS, MOST_ROUTES_TO_ONE = 12, 20_000, 4

_Step = Callable[[Any], Any]
_LEAVES = (str, bytes, int, float, complex, type(None), np.ndarray, np.generic)
_UNSEARCHED = ("arena", "numpy", "scipy", "builtins")


class Binding(NamedTuple):
    start: weakref.ref[Any]
    steps: tuple[_Step, ...]
    array: weakref.ref[Any]

    def holds(self) -> bool:
        value = self.start()
        try:
            for step in self.steps:
                value = step(value)
        except (AttributeError, LookupError, TypeError, ValueError):
            return False
        return value is self.array() is not None


class _Visit(NamedTuple):
    value: Any
    start: weakref.ref[Any]
    steps: tuple[_Step, ...]
    names: frozenset[str]  # that the code on the way here mentions, and may look up in a module


def bindings(function: Any, given: Iterable[Any], leases: Container[Any]) -> list[Binding]:
    """The routes to arrays on those leases, from a function and from its static arguments."""
    starts = [
        part
        for each in (function, *given)
        for part in ((each.__func__, each.__self__) if type(each) is types.MethodType else (each,))
    ]
    names, found = _names(starts[0]), []
    waiting = deque(
        _Visit(each, weakref.ref(each), (), names) for each in starts if type(each).__weakrefoffset__
    )
    visits: Counter[int] = Counter()
    for _ in range(MOST_OBJECTS):
        if not waiting:
            break
        value, start, steps, names = waiting.popleft()
        if type(value) is TracedArray and value._lease.is_live():
            raise TypeError(
                "a compiled function runs its Python only once, so it cannot store a result in a variable or "
                "object outside it: return the result, or assign into the old array with [...]"
            )
        if isinstance(value, Buffer):
            if value._lease in leases:
                found.append(Binding(start, steps, weakref.ref(value)))
        elif len(steps) < MOST_STEPS and visits[id(value)] < MOST_ROUTES_TO_ONE:
            visits[id(value)] += 1
            names |= _names(value)
            for step in _steps(value, names):
                with contextlib.suppress(AttributeError, LookupError, ValueError):  # not set
                    if not issubclass(type(part := step(value)), _LEAVES):
                        waiting.append(_Visit(part, start, (*steps, step), names))
    return found


def _names(function: Any) -> frozenset[str]:
    codes = [function.__code__] if type(function) is types.FunctionType else []
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(name for code in codes for name in code.co_names)


def _steps(value: Any, names: frozenset[str]) -> Iterator[_Step]:
    """What reads each part of `value`, without running any of the user's code."""
    kind = type(value)
    if kind is types.FunctionType:
        if not _is_library(value.__module__):
            yield from (functools.partial(_variable, place) for place in range(len(value.__closure__ or ())))
            yield from (functools.partial(_global, name) for name in _names(value))
            yield from map(operator.attrgetter, ("__defaults__", "__kwdefaults__"))
    elif kind is types.MethodType:
        yield from map(operator.attrgetter, ("__func__", "__self__"))
    elif kind is functools.partial:
        yield from map(operator.attrgetter, ("func", "args", "keywords"))
    elif kind is property:
        yield operator.attrgetter("fget")
    elif issubclass(kind, dict):
        if len(value) < MOST_OBJECTS:
            yield from (functools.partial(_item, key) for key in list(value))
    elif issubclass(kind, tuple | list | deque):
        if len(value) < MOST_OBJECTS:
            yield from map(operator.itemgetter, range(len(value)))
    elif kind is types.ModuleType:
        if not _is_library(value.__name__):
            yield from (functools.partial(_attribute, name) for name in names & vars(value).keys())
    elif issubclass(kind, type):
        if not _is_library(value.__module__):
            yield from (functools.partial(_attribute, name) for name in list(vars(value)))
            yield operator.attrgetter("__bases__")
    elif _is_library(kind.__module__):
        yield operator.attrgetter("__wrapped__")  # as another compiled function has
    else:
        yield from (functools.partial(_attribute, name) for name in list(getattr(value, "__dict__", ())))
        members = (each for base in kind.__mro__ for each in vars(base).values())
        yield from (slot.__get__ for slot in members if type(slot) is types.MemberDescriptorType)
        yield type


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _UNSEARCHED


def _variable(place: int, function: Any) -> Any:
    return function.__closure__[place].cell_contents


def _global(name: str, function: Any) -> Any:
    return function.__globals__[name]


def _item(key: Any, mapping: Any) -> Any:
    return dict.get(mapping, key)


def _attribute(name: str, owner: Any) -> Any:
    return owner.__dict__[name]
