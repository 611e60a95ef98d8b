"""What every chapter does with its arguments."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arena.arrays.arena import default_allocator
from arena.arrays.array import Array
from arena.graph.primitives import converted
from arena.layout import DType, Layout, Shape, Span, numeric_array, stored_dtype
from arena.runtime import creation
from arena.runtime.allocator import Allocator
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.casting import warn_if_complex_is_lost
from arena.runtime.dispatch import current_stream, evaluate
from arena.runtime.numbers import Number, example
from arena.runtime.output import Output
from arena.runtime.recording import recorder, refusal

_PYTHON_NUMBERS = frozenset({bool, int, float, complex})


def as_arrays(*operands: Any) -> list[Any]:
    """Arena arrays on one back end. Anything else is copied into the arena of the first."""
    allocator = allocator_of(None, *operands)
    return [
        each
        if isinstance(each, Array) and each._allocator.backend is allocator.backend
        else copied(allocator, each)
        for each in operands
    ]


def as_array(operand: Any) -> Any:
    return operand if isinstance(operand, Array) else copied(allocator_of(None, operand), operand)


def device_arrays(data: Any) -> Iterator[Any]:
    """`data` if it is an arena array or lies on a GPU, or those that it holds in nested lists."""
    if not isinstance(data, list | tuple):
        if on_device(data):
            yield data
    elif not _PYTHON_NUMBERS.issuperset(map(type, data)):
        for item in data:
            yield from device_arrays(item)


def is_list_of_arrays(data: Any) -> bool:
    """Whether NumPy could read it only by downloading."""
    return isinstance(data, list | tuple) and next(device_arrays(data), None) is not None


def allocator_of(device: Any, *operands: Any) -> Allocator:
    """As `default_allocator`, but an arena array in a list counts too."""
    if device is None and operands and isinstance(operands[0], Array):
        return operands[0]._live_allocator
    return default_allocator(device, *device_arrays(operands))


def layout_of(data: Any) -> Layout:
    """The shape and dtype that any array-like would have in an arena, without copying an array."""
    if isinstance(data, Array):
        return data._layout
    if is_list_of_arrays(data):
        layouts = [layout_of(item) for item in data]
        shapes = list(dict.fromkeys(layout.shape for layout in layouts))
        if len(shapes) > 1:
            raise ValueError(f"a list's items must have one shape, not {shapes[0]} and {shapes[1]}")
        return Layout.of((len(data), *shapes[0]), np.result_type(*{layout.dtype for layout in layouts}))
    if on_device(data):
        with Call(default_allocator(None), current_stream.get(), "shape") as call:
            source = call.source(data)
    else:
        source = numeric_array(example(data))
    return Layout.of(source.shape, stored_dtype(source.dtype))


def copied(allocator: Allocator, data: Any, dtype: DType | None = None) -> Any:
    """A new array in C order from any array-like, which may be a list of arena arrays."""
    if is_list_of_arrays(data):
        layout = layout_of(data)
        dtype = layout.dtype if dtype is None else dtype
        warn_if_complex_is_lost(layout.dtype, dtype, stacklevel=4)
        return _filled(creation.empty(allocator, Layout.of(layout.shape, dtype)), data)
    if dtype is not None and (isinstance(data, list | tuple) or type(data) in _PYTHON_NUMBERS):
        data = np.asarray(data, dtype)  # which refuses Python numbers that do not fit
    return creation.asarray(allocator, data, dtype)


def _filled(target: Any, data: Any) -> Any:
    if not is_list_of_arrays(data):
        return evaluate(converted, data, static=(target.dtype,), out=target, allocator=target._allocator)
    for part, item in zip(target, data, strict=True):
        _filled(part, item)
    return target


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
    found = False
    for operand in operands:
        if isinstance(operand, Array):
            found = True
        elif type(operand) not in _PYTHON_NUMBERS and is_list_of_arrays(operand):
            allocator = allocator_of(None, *operands, out)
            arrays = [copied(allocator, each) if is_list_of_arrays(each) else each for each in operands]
            return evaluate(function, *arrays, static=static, out=out)
    if found:
        return evaluate(function, *operands, static=static, out=out)
    return evaluate(function, *operands, static=static, out=out, allocator=default_allocator(None, out))


def refuse_if(failed: Any, kind: type[Exception], text: str) -> None:
    """Raise if a 0-d array is true. This waits for the device; a compiled function raises once it has run."""
    if recorder() is not None:
        recorder().require(converted, [failed], (np.dtype(bool),), kind, text)
    elif failed:
        raise kind(text)


def is_run_time(value: Any) -> bool:
    """Whether a function is being traced, and only its calls will know this value."""
    return recorder() is not None and (type(value) is Number or on_device(value))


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
    if recorder() is not None:
        raise refusal(
            f"a compiled function cannot store into a {type(out).__name__}: make it with arena.numpy"
        )
    with Call(result._live_allocator, current_stream.get(), "out=") as call:
        span: Span = call.span(result)
        return Output(call, out, Layout.of(span.shape, span.dtype), True).finish(span)
