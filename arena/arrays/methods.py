"""The operators and methods of an array that only stand for a function."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from arena.graph.operations import COMPARISONS
from arena.interrupts import finishing
from arena.runtime.dispatch import current_stream, evaluate, is_operand

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


@functools.cache
def namespace() -> Any:
    """`arena.numpy`. The standard has each array lead to it, which is the one link up the layout."""
    return importlib.import_module("arena.numpy")


def on_stream(stream: Any, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call `function` with all of its steps on `stream`."""
    if stream is None:
        return function(*args, **options)
    earlier = current_stream.get()

    def call() -> Any:
        current_stream.set(stream)
        return function(*args, **options)

    return finishing(lambda: current_stream.set(earlier), call)


def _operators(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """As `a + b`, as `b + a`, and as `a += b`."""

    def left(self: Any, other: Any) -> Any:
        return (
            evaluate(ufunc, self, other) if type(other) is type(self) or is_operand(other) else NotImplemented
        )

    def right(self: Any, other: Any) -> Any:
        return evaluate(ufunc, other, self) if is_operand(other) else NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        return evaluate(ufunc, self, other, out=self) if is_operand(other) else NotImplemented

    return left, right, in_place


def _operators_for(name: str) -> tuple[Any, Any, Any]:
    """The same, for a function that is more than one operation."""

    def left(self: Any, other: Any) -> Any:
        return getattr(namespace(), name)(self, other) if is_operand(other) else NotImplemented

    def right(self: Any, other: Any) -> Any:
        return getattr(namespace(), name)(other, self) if is_operand(other) else NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        return getattr(namespace(), name)(self, other, out=self) if is_operand(other) else NotImplemented

    return left, right, in_place


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, stream: Any = None, **options: Any) -> Any:
        return on_stream(stream, getattr(namespace(), name), self, *args, **options)

    method.__name__, method.__doc__ = name, f"`arena.numpy.{name}` of this array."
    return method


class Methods:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __pow__, __rpow__, __ipow__ = _operators_for("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators_for("matmul")
    __divmod__, __rdivmod__ = _operators_for("divmod")[:2]
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = (_operators(ufunc)[0] for ufunc in COMPARISONS)
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Any:
        return evaluate(np.negative, self)

    def __invert__(self) -> Any:
        return evaluate(np.invert, self)

    def __abs__(self) -> Any:
        return evaluate(np.absolute, self)

    all, any, argmax, argmin, argsort = map(_method, ("all", "any", "argmax", "argmin", "argsort"))
    max, mean, min, prod, std, sum, var = map(_method, ("max", "mean", "min", "prod", "std", "sum", "var"))
    clip, cumprod, cumsum, diagonal, dot = map(_method, ("clip", "cumprod", "cumsum", "diagonal", "dot"))
    nonzero, repeat, round, searchsorted = map(_method, ("nonzero", "repeat", "round", "searchsorted"))
    swapaxes, take, trace = map(_method, ("swapaxes", "take", "trace"))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"arena.numpy has versions {', '.join(API_VERSIONS)} of the standard, not {api_version!r}"
            )
        module: ModuleType = namespace()
        return module
