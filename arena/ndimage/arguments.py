"""The arguments that the functions share. Errors have SciPy's types."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arena.arrays.array import Array
from arena.layout import Shape
from arena.numpy.operands import as_array, as_arrays
from arena.runtime.buffer import on_device
from arena.runtime.numbers import Number, derived, example

MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap")
_IN_A_FILTER = {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}


def checked_mode(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in MODES:
        raise RuntimeError(f"mode is one of {', '.join(MODES)}, not {mode!r}")
    return mode


def filter_mode(mode: Any) -> str:
    """To a filter, each grid mode is another name for a plain one."""
    return _IN_A_FILTER.get(checked_mode(mode), mode)


def filter_modes(mode: Any, count: int) -> tuple[str, ...]:
    return tuple(map(filter_mode, for_each_axis(mode, count, "mode")))


def filtered_axes(axes: Any, ndim: int) -> Shape:
    if axes is None:
        return tuple(range(ndim))
    try:
        return normalize_axis_tuple(axes, ndim, "axes")
    except TypeError:
        raise ValueError(f"axes is an integer, several integers or None, not {axes!r}") from None


def is_sequence(value: Any) -> bool:
    if isinstance(value, Array | np.ndarray):
        return bool(value.ndim)
    return type(value) is not Number and not isinstance(value, str) and np.iterable(value)


def for_each_axis(value: Any, count: int, name: str) -> tuple[Any, ...]:
    values = tuple(value) if is_sequence(value) else (value,) * count
    if len(values) != count:
        raise RuntimeError(f"{name} has {len(values)} values: give one, or one for each of {count} axes")
    return values


def integer(value: Any, name: str) -> int:
    if not on_device(value):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} takes Python's or NumPy's integers, not {value!r}")


def integers(value: Any, count: int, name: str) -> Shape:
    return tuple(integer(each, name) for each in for_each_axis(value, count, name))


def number(value: Any, name: str, like: Any, kinds: str = "biuf") -> Any:
    """A run-time value: a float, a complex number, or a 0-d array on the back end of `like`."""
    if type(value) is float:
        return value
    if on_device(value):
        value = as_arrays(like, value)[1]
    dtype = value.dtype if isinstance(value, Array) else np.asarray(example(value)).dtype
    if dtype.kind not in kinds or is_sequence(value):
        raise TypeError(f"{name} takes {'' if 'c' in kinds else 'real '}numbers, not {value!r}")
    if isinstance(value, Array):
        return value
    return derived(complex if dtype.kind == "c" else float, value)


def numbers(value: Any, name: str, like: Any) -> tuple[Any, ...]:
    """One `number` for each axis of `like`."""
    given = as_array(value) if on_device(value) else value
    return tuple(number(each, name, like) for each in for_each_axis(given, like.ndim, name))


def fill_value(cval: Any, x: Any) -> Any:
    value = number(cval, "cval", x, "biufc")
    if x.dtype.kind != "c" and (value.dtype.kind == "c" if on_device(value) else isinstance(value, complex)):
        raise ValueError("cval is complex, but the input is real")
    return value


def refuse_complex(x: Any, name: str) -> None:
    if x.dtype.kind == "c":
        raise TypeError(f"{name} does not take complex numbers: pass their real part or abs()")


def start_of(side: int, origin: int) -> int:
    """Where a window begins, counted from the element that it belongs to."""
    if not 0 <= side // 2 + origin < side:
        raise ValueError(
            f"origin {origin} is outside a window of {side}: it is from {-(side // 2)} to {(side - 1) // 2}"
        )
    return -(side // 2) - origin


def placed(sides: Shape, origin: Any, axes: Sequence[int], ndim: int, name: str) -> tuple[Shape, Shape]:
    """The sides and starts, along all axes, of a window that spans `axes`."""
    if len(sides) != len(axes) or 0 in sides:
        raise RuntimeError(f"{name} has shape {sides}, but needs {len(axes)} dimensions, none of them empty")
    # As in SciPy, the sides go to the axes in rising order. So do the origins, if all axes are named.
    lengths = dict(zip(sorted(axes), sides, strict=True))
    order = axes if len(axes) < ndim else sorted(axes)
    origins = dict(zip(order, integers(origin, len(axes), "origin"), strict=True))
    whole = tuple(lengths.get(axis, 1) for axis in range(ndim))
    return whole, tuple(start_of(side, origins.get(axis, 0)) for axis, side in enumerate(whole))


def reversed_starts(sides: Shape, starts: Shape) -> Shape:
    """Those of the window's mirror image."""
    return tuple(1 - side - start for side, start in zip(sides, starts, strict=True))
