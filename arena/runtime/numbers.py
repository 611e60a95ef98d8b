"""A compiled function's numbers, which each call gives anew.

Python and NumPy do the arithmetic on them, at each call, so it means exactly what it did. Where the function
needs a value, as in an `if`, the trace holds only for calls that have the same value there.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.runtime.recording import recorder, refusal

TYPES = frozenset({float, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")})
_DERIVED_TYPES = TYPES | {bool}
# These of NumPy's functions, and these attributes, look only at a number's type.
_BLIND = (np.result_type, np.ndim, np.shape, np.size, np.iscomplexobj, np.isrealobj)
_BLIND_ATTRIBUTES = ("dtype", "shape", "ndim", "size", "itemsize")


class _Earlier(NamedTuple):
    place: int


class _Recipe(NamedTuple):
    """Gives the next value. The trace holds if that has the `expected` type, or as a guard those bits."""

    function: Callable[..., Any]
    operands: Sequence[Any]
    options: Mapping[str, Any]
    expected: Any


def _bits(value: Any) -> Hashable:
    return value if type(value) is int else np.asarray(value).tobytes()


class Recipes:
    """How each value follows from the numbers among the arguments, which are the first values."""

    def __init__(self) -> None:
        self.steps: list[_Recipe] = []
        self.fixed: set[int] = set()  # the arguments that some guard depends on

    def replay(self, numbers: Sequence[Any]) -> tuple[list[Any], Any]:
        """The values; and None, or else what tells this call apart from those that the trace holds for."""
        values = list(numbers)
        for function, operands, options, expected in self.steps:
            given = [values[each.place] if type(each) is _Earlier else each for each in operands]
            try:
                value = function(*given, **options)
            except (ArithmeticError, ValueError):  # the function will meet it again, when it is traced
                return values, (len(values), *map(_bits, numbers))
            if (found := value if function is _bits else type(value)) != expected:
                return values, (len(values), found)
            values.append(value)
        return values, None


class Numbers:
    """The numbers of one trace, while it is recorded."""

    def __init__(self, given: Sequence[Any], meet_numpy_fixed: bool) -> None:
        self.recipes, self.values = Recipes(), list(given)
        self.arguments = [Number(self, place, frozenset([place])) for place in range(len(given))]
        self.meet_numpy_fixed, self.met_numpy = meet_numpy_fixed, False

    def record(
        self, function: Callable[..., Any], operands: Sequence[Any], options: Any, value: Any
    ) -> Number:
        numbers = [each for each in operands if type(each) is Number]
        given = [_Earlier(each.place) if type(each) is Number else each for each in operands]
        self.recipes.steps.append(
            _Recipe(function, given, options, value if function is _bits else type(value))
        )
        self.values.append(value)
        return Number(self, len(self.values) - 1, frozenset().union(*(each.sources for each in numbers)))


def example(value: Any) -> Any:
    """A number of the same type, to look at without depending on it."""
    return value.owner.values[value.place] if type(value) is Number else value


def fixed(value: Any) -> Any:
    """The plain value, on which the trace then depends."""
    if type(value) is not Number:
        return value
    value.check()
    value.owner.recipes.fixed |= value.sources
    value.owner.record(_bits, [value], {}, _bits(example(value)))
    return example(value)


def derived(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """`function(*operands)`, computed again at each call if an operand is a `Number`."""
    numbers = [each.check() for each in operands if type(each) is Number]
    options = {name: fixed(value) for name, value in options.items()}
    try:
        value = function(*map(example, operands), **options)
    except Exception:  # which the user's code may catch
        list(map(fixed, numbers))
        raise
    if numbers and (type(value) in _DERIVED_TYPES or type(value) is int):
        number = numbers[0].owner.record(function, operands, options, value)
        return fixed(number) if type(value) is int else number
    list(map(fixed, numbers))
    return value


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float | complex | np.number | np.bool_)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        operands = operands[::-1] if reflected else operands
        return derived(function, *operands) if all(map(_is_plain, operands)) else NotImplemented

    return method


def _needing_its_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **options: function(fixed(self), *args, **options)


class Number:
    """It passes for its type in `isinstance`, but is no subclass, so C code has to ask for its value."""

    def __init__(self, owner: Numbers, place: int, sources: frozenset[int]) -> None:
        self.owner, self.place, self.sources = owner, place, sources

    def is_live(self) -> bool:
        return recorder() is not None and recorder().numbers is self.owner

    def check(self) -> Number:
        if not self.is_live():
            raise refusal(
                "this number belongs to a compiled function's trace: return it instead of storing it"
            )
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(example(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(example(self), name)
        if callable(found):
            return lambda *args, **options: derived(getattr(self.__class__, name), self, *args, **options)
        return found if name in _BLIND_ATTRIBUTES else derived(getattr, self, name)

    def __bool__(self) -> bool:
        return bool(fixed(derived(bool, self)))

    def __eq__(self, other: object) -> Any:
        # One that has outlived its trace as a key of the user's cache is only its value.
        given = [
            example(each) if type(each) is Number and not each.is_live() else each for each in (self, other)
        ]
        return derived(operator.eq, *given) if _is_plain(other) else NotImplemented

    def __deepcopy__(self, memo: object = None) -> Number:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<{self.__class__.__name__} given at each call, now {example(self)}>"

    def __format__(self, specification: str) -> str:
        return format(fixed(self), specification)

    __float__, __complex__ = _needing_its_value(float), _needing_its_value(complex)
    __hash__, __str__ = _needing_its_value(hash), _needing_its_value(str)
    __array__ = _needing_its_value(np.asarray)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        everything = (*inputs, *options.get("out", ()))
        if any(hasattr(type(each), "_lease") for each in everything):
            return NotImplemented
        # NumPy's scalars come as 0-d arrays when they are compared.
        inputs = tuple(
            each[()] if isinstance(each, np.ndarray) and not each.ndim else each for each in inputs
        )
        if method == "__call__" and all(map(_is_plain, everything := (*inputs, *options.get("out", ())))):
            return derived(ufunc, *inputs, **options)
        if self.check().owner.meet_numpy_fixed or "out" in options:
            return getattr(ufunc, method)(*map(fixed, inputs), **options)
        self.owner.met_numpy = True
        traced = (each if _is_plain(each) else recorder().asarray(each) for each in inputs)
        return getattr(ufunc, method)(*traced, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        if any(hasattr(kind, "_lease") for kind in types):
            return NotImplemented
        if function in _BLIND:
            return function(*map(example, args), **options)
        if all(map(_is_plain, args)):
            return derived(function, *args, **options)
        given = {name: fixed(value) for name, value in options.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), tuple(map(fixed, args)), given)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift"):
    setattr(Number, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Number, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("lt", "le", "gt", "ge", "ne", "neg", "pos", "abs", "invert", "index"):
    setattr(Number, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (int, round, divmod, math.floor, math.ceil, math.trunc):
    setattr(Number, f"__{_function.__name__}__", _operator(_function))
Number.__rdivmod__ = _operator(divmod, reflected=True)  # type: ignore[attr-defined]
