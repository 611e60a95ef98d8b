"""What every chapter does with its arguments."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arena.arrays.arena import default_allocator
from arena.arrays.array import Array
from arena.graph.primitives import converted
from arena.layout import Layout, Shape, Span
from arena.runtime import creation
from arena.runtime.call import Call
from arena.runtime.dispatch import current_stream, evaluate
from arena.runtime.output import Output


def as_arrays(*operands: Any) -> list[Any]:
    """Arena arrays on one back end. Anything else is copied into the arena of the first."""
    allocator = default_allocator(None, *operands)
    return [
        each
        if isinstance(each, Array) and each._allocator.backend is allocator.backend
        else creation.asarray(allocator, each)
        for each in operands
    ]


def as_array(operand: Any) -> Any:
    return operand if isinstance(operand, Array) else creation.asarray(default_allocator(None), operand)


def contiguous(array: Any) -> Any:
    return array if array._layout.contiguous else array.copy()


def checked_axes(axis: Any, ndim: int) -> Shape:
    """All axes for None. Else they are in range, not negative, and in the order given."""
    if axis is None:
        return tuple(range(ndim))
    return normalize_axis_tuple(axis if isinstance(axis, tuple | list) else operator.index(axis), ndim)


def apply(function: Callable[..., Any], *operands: Any, static: tuple[Any, ...] = (), out: Any = None) -> Any:
    """`evaluate`, for operands of which none need be an arena array, and an `out` of any library."""
    if out is not None and not isinstance(out, Array):
        return delivered(apply(function, *operands, static=static), out)
    for operand in operands:
        if isinstance(operand, Array):
            return evaluate(function, *operands, static=static, out=out)
    return evaluate(function, *operands, static=static, out=out, allocator=default_allocator(None, out))


def delivered(result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """`result`, or `out` with `result` copied into it."""
    if out is None:
        return result
    if isinstance(out, Array):
        if out.shape != result.shape:
            raise ValueError(f"out= has shape {out.shape}, but the result has shape {result.shape}")
        if not np.can_cast(result.dtype, out.dtype, casting):
            raise TypeError(f"out= has dtype {out.dtype}, which cannot hold a {result.dtype} result")
        return evaluate(converted, result, static=(out.dtype,), out=out)
    with Call(result._live_allocator, current_stream.get(), "out=") as call:
        span: Span = call.span(result)
        return Output(call, out, Layout.of(span.shape, span.dtype), True).finish(span)
