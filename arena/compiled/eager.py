"""A compiled function run as plain Python: inside another one, or with compiling switched off."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arena.arrays.array import Array
from arena.arrays.methods import on_stream
from arena.compiled import rounds
from arena.compiled.arguments import Arguments, is_array, mapped, replaced
from arena.compiled.calls import Callee, gives_numpy
from arena.runtime import creation
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import Buffer
from arena.runtime.dispatch import read
from arena.runtime.recording import recorder


def call(callee: Callee, args: Any, kwargs: Any) -> Any:
    return _run(callee, args, kwargs, lambda args, kwargs: callee.function(*args, **kwargs))


def repeat(callee: Callee, count: int, args: Any, kwargs: Any, advance: Callable[[int], object]) -> Any:
    def loop(args: Any, kwargs: Any) -> Any:
        # As in a trace, an array that is given twice is two arguments.
        args = mapped(lambda each: each[...] if isinstance(each, Array | np.ndarray) else each, tuple(args))
        for _ in range(count):
            returned = callee.function(*args, **kwargs)
            pairs = rounds.paired(args, returned)
            for number, (old, new) in enumerate(pairs):
                rounds.check_match(number, old, new)
            args = replaced(args, [new if new is old else _copied(new) for old, new in pairs])
            advance(1)
        return returned

    return _run(callee, args, kwargs, loop)


def new_result(allocator: Allocator, value: Any, to_numpy: bool) -> Any:
    """An array as a call would give it. Anything else stays as it is."""
    if not is_array(value):
        return value
    if not to_numpy:
        return creation.asarray(allocator, value)
    return (read(value) if isinstance(value, Buffer) else np.array(value, order="C"))[()]


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, Array | np.ndarray) else value


def _run(callee: Callee, args: Any, kwargs: Any, work: Callable[[Any, Any], Any]) -> Any:
    if recorder() is not None:
        return mapped(_copied, work(args, kwargs))
    arrays = Arguments(args, kwargs).arrays
    allocator, to_numpy = callee.allocator(arrays), gives_numpy(arrays)

    def on_arena_arrays() -> Any:
        # The function is written for arena arrays. NumPy's stay only if copies would part an overlap.
        copies = {id(each): creation.asarray(allocator, each) for each in arrays if _lies_apart(each, arrays)}
        returned = work(*mapped(lambda each: copies.get(id(each), each), (args, kwargs)))
        for array in arrays:
            if id(array) in copies:
                _bring_back(array, read(copies[id(array)]))
        return mapped(lambda each: new_result(allocator, each, to_numpy), returned)

    return on_stream(callee.stream, on_arena_arrays)


def _lies_apart(array: Any, arrays: Sequence[Any]) -> bool:
    others = (each for each in arrays if each is not array and isinstance(each, np.ndarray))
    return isinstance(array, np.ndarray) and not any(np.may_share_memory(array, each) for each in others)


def _bring_back(array: Any, content: Any) -> None:
    if content.tobytes() != array.astype(content.dtype, copy=False).tobytes():
        array[...] = content
