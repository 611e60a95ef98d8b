"""NumPy's `s`, `axes` and `norm`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arena.layout import Shape

MOST_AXES = 3


def transform_sides(shape: Shape, s: Any, axes: Any, *, real: bool, inverse: bool) -> Shape:
    """The shape of one signal, for an input of `shape`."""
    lengths = None if s is None else _sequence("s", s)
    if axes is None:
        axes = range(-len(shape if lengths is None else lengths), 0)
    order = normalize_axis_tuple(_sequence("axes", axes), len(shape), "axes")
    first = len(shape) - len(order)
    if not 1 <= len(order) <= MOST_AXES or min(order) != first or (real and order[-1] != len(shape) - 1):
        raise ValueError(
            f"cannot transform axes {order} of shape {shape}: give the last one to three axes, the last one "
            "last, such as axes=(-2, -1); transpose() and copy() bring others there"
        )
    if lengths is not None and len(lengths) != len(order):
        raise ValueError(f"s={lengths} and axes={order} have different lengths")
    sides = list(shape)
    if real and inverse and lengths is None:
        sides[-1] = 2 * (shape[-1] - 1)
    for axis, length in zip(order, lengths or (), strict=False):
        sides[axis] = shape[axis] if length == -1 else length
    if min(sides[first:]) < 1:
        raise ValueError(
            f"cannot transform {tuple(sides[first:])} points: each axis needs at least one (see s=)"
        )
    return tuple(sides[first:])


def _sequence(name: str, value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, value if np.iterable(value) else (value,)))
    except TypeError:
        raise TypeError(f"{name} is a sequence of integers, not {value!r}") from None


def scale(norm: str | None, sides: Shape, *, inverse: bool) -> float:
    """The factor on an unnormalised transform."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    if norm == "ortho":
        return 1 / math.sqrt(math.prod(sides))
    return 1 / math.prod(sides) if inverse != (norm == "forward") else 1.0
