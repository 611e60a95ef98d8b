"""Padding."""

import itertools
from typing import Any

import numpy as np

from arena.arrays.array import Array
from arena.arrays.indexing import gather, host_or_device
from arena.graph import primitives
from arena.graph.primitives import converted
from arena.layout import DType, Layout
from arena.numpy.joining import along
from arena.numpy.manipulation import broadcast_to
from arena.numpy.operands import as_array
from arena.runtime import creation
from arena.runtime.dispatch import evaluate
from arena.runtime.numbers import Number, derived

__all__ = ["pad"]

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    reflect_type: Any = None,
) -> Any:
    """A copy with a border, whose mode is "constant", "edge", "reflect", "symmetric" or "wrap".

    >>> print(xp.pad(xp.asarray([1, 2, 3]), (2, 1), "reflect"))
    [3 2 1 2 3 2]
    """
    x = as_array(array)
    if mode not in _MODES:
        raise ValueError(f"mode is one of {', '.join(_MODES)}, not {mode!r}: numpy.pad takes asnumpy(array)")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"mode {mode!r} has no use for constant_values: leave that out")
    if reflect_type is not None and (reflect_type != "even" or mode not in ("reflect", "symmetric")):
        raise ValueError(f"mode {mode!r} has no reflect_type {reflect_type!r} here: leave that out")
    widths = _widths(pad_width, x.ndim)
    if mode == "constant":
        return _framed(x, widths, 0 if constant_values is None else constant_values)
    for axis, (side, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        if not side and before + after:
            raise ValueError(f"axis {axis} is empty, so mode {mode!r} has nothing to repeat: use 'constant'")
        if side > 1 and mode != "edge" and max(before, after) > side - (mode == "reflect"):
            static = before + side + after, mode
            places = evaluate(_periodic, before, side, static=static, allocator=x._live_allocator)
            x, widths[axis] = gather(x, [places], axis), [0, 0]
    result = _room(x, widths)
    # Each edge and corner comes from `x`, so that no copy overlaps its own source.
    for pieces in itertools.product(*map(_pieces, x.shape, widths, itertools.repeat(mode))):
        target, source = (tuple(piece[side] for piece in pieces) for side in (0, 1))
        evaluate(converted, x[source], static=(x.dtype,), out=result[target])
    return result


def _pairs(values: Any, ndim: int, name: str) -> Any:
    """One value before each axis, and one after it."""
    try:
        return (broadcast_to if isinstance(values, Array) else np.broadcast_to)(values, (ndim, 2))
    except ValueError:
        raise ValueError(
            f"{name} has shape {values.shape}: give one number, a pair, or a pair for each of {ndim} axes"
        ) from None


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if type(pad_width) is int and pad_width >= 0:
        return [[pad_width, pad_width]] * ndim
    widths = pad_width.get() if isinstance(pad_width, Array) else np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width is made of integers, not {pad_width!r}")
    if (widths < 0).any():
        raise ValueError(f"pad_width {pad_width} is negative: slice the array to make it smaller")
    return list(_pairs(widths, ndim, "pad_width").tolist())


def _room(x: Any, widths: list[list[int]]) -> Any:
    shape = [side + sum(pair) for side, pair in zip(x.shape, widths, strict=True)]
    return creation.empty(x._live_allocator, Layout.of(shape, x.dtype))


def _border(value: Any, dtype: DType) -> Any:
    """This refuses what an integer dtype cannot hold, such as NaN."""
    return dtype.type(np.asarray(value).item())


def _framed(x: Any, widths: list[list[int]], values: Any) -> Any:
    values = derived(_border, values, x.dtype) if type(values) is Number else values
    values = _pairs(host_or_device(x, values), x.ndim, "constant_values")
    result, inside = _room(x, widths), []
    for axis, (side, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        inside.append(slice(before, before + side))
        for end, border in enumerate([along(axis, 0, before), along(axis, before + side, None)]):
            if (before, after)[end]:
                value = values[axis, end]
                value = value if isinstance(value, Array) else _border(value, x.dtype)
                evaluate(converted, value, static=(x.dtype,), out=result[border])
    evaluate(converted, x, static=(x.dtype,), out=result[tuple(inside)])
    return result


def _pieces(side: int, widths: list[int], mode: str) -> list[tuple[slice, slice]]:
    """The parts of a padded axis, each with the part of the array that fills it."""
    before, after = widths
    if mode == "edge" or side == 1:
        first, last = slice(1), slice(-1, None)
    elif mode == "wrap":
        first, last = slice(side - before, None), slice(after)
    elif mode == "reflect":
        first, last = slice(before, 0, -1), slice(-2, -2 - after, -1)
    else:
        first, last = slice(before - 1, None, -1), slice(-1, -1 - after, -1)
    pieces = [(slice(before, before + side), slice(None))]
    return (
        pieces + [(slice(before), first)] * bool(before) + [(slice(before + side, None), last)] * bool(after)
    )


def _periodic(before: Any, side: Any, length: int, mode: str) -> Any:
    """Where each element of a padded axis comes from, however often the array repeats."""
    places = primitives.iota(length) - before
    if mode == "wrap":
        return places % side
    period = 2 * side - 2 if mode == "reflect" else 2 * side
    places = places % period
    return np.where(places < side, places, period - places - int(mode == "symmetric"))
