"""`arena.compile`."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from arena.arrays.arena import Arena, allocator_for
from arena.compiled import calls, eager, planning, repeat
from arena.compiled.arguments import Arguments, static_key
from arena.compiled.calls import Callee
from arena.compiled.reports import Plan
from arena.compiled.variants import Variants
from arena.layout import checked_count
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

    def __init__(self, function: Callable[..., Any], *, warns: bool = True) -> None:
        """The library's own functions meet many shapes by design, so they give no warning of new traces."""
        functools.update_wrapper(self, function, updated=())
        name = getattr(function, "__name__", type(function).__name__)
        self._callee = Callee(name, function, Variants(name, warns))

    def __repr__(self) -> str:
        return f"<compiled {self._callee.function!r}>"

    def _with(self, callee: Callee) -> Compiled:
        new = object.__new__(Compiled)
        new.__dict__ = self.__dict__ | {"_callee": callee, "__wrapped__": callee.function}
        return new

    def __get__(self, instance: Any, kind: type | None = None) -> Compiled:
        name, function, variants, owner, arena, stream = self._callee
        if instance is None or owner is not None:
            return self
        method, owner = types.MethodType(function, instance), static_key(instance, by_identity=True)
        return self._with(Callee(name, method, variants, owner, arena, stream))

    def using(self, *, arena: Arena | None = None, stream: Any = None) -> Compiled:
        """The same function, with its results and scratch from `arena`, and its work on `stream`."""
        callee = self._callee
        if arena is not None:
            allocator_for(arena)  # which refuses anything else
            callee = callee._replace(arena=arena)
        return self._with(callee if stream is None else callee._replace(stream=stream))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if recorder() is not None or _is_off():
            return eager.call(self._callee, args, kwargs)
        return calls.call(self._callee, Arguments(args, kwargs))

    def repeat(self, rounds: int, /, *args: Any, progress: bool = False, **kwargs: Any) -> Any:
        """Call it `rounds` times, each round's results replacing the leading arguments, and give the last."""
        count = checked_count(rounds, "rounds")
        if not progress or recorder() is not None:
            return self._repeat(count, args, kwargs, lambda done: None)
        with _progress_bar(self._callee.name, count) as advance:
            return self._repeat(count, args, kwargs, advance)

    def _repeat(self, count: int, args: Any, kwargs: Any, advance: Callable[[int], object]) -> Any:
        if count and (recorder() is not None or _is_off()):
            return eager.repeat(self._callee, count, args, kwargs, advance)
        if recorder() is not None:
            raise ValueError("inside a compiled function, repeat() needs at least 1 round")
        return repeat.repeat(self._callee, count, Arguments(args, kwargs), advance)

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """What it would do, and the room it would need. Anything with `shape` and `dtype` is an array."""
        return planning.plan(self._callee, args, kwargs)

    def __reduce__(self) -> Any:
        callee = self._callee
        function: Any = callee.function
        if callee.arena is not None or callee.stream is not None:
            raise TypeError("an arena or a stream cannot be pickled: call using() in the process that has it")
        if callee.owner is not None:
            return getattr, (function.__self__, callee.name)
        path = getattr(function, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for name in path.split("."):
            found = getattr(found, name, None)
        if found is not self:
            return compile, (function,)
        return path if self.__module__ != "__main__" else (compile, (self._original,))

    @functools.cached_property
    def _original(self) -> Any:
        """The function under a name that leads to it: pickle looks it up, and cloudpickle sends it whole."""
        old: Any = self._callee.function
        new = types.FunctionType(
            old.__code__, old.__globals__, old.__name__, old.__defaults__, old.__closure__
        )
        new.__qualname__, new.__kwdefaults__ = f"{old.__qualname__}._original", old.__kwdefaults__
        return new


@contextlib.contextmanager
def _progress_bar(name: str, total: int) -> Iterator[Callable[[int], object]]:
    from tqdm.auto import tqdm

    with tqdm(desc=name, total=total, unit=" rounds") as bar:
        yield bar.update
