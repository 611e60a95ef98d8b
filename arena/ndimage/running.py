"""Running a formula as one compiled function, and the dtypes that it works in and gives."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.array import Array
from arena.compiled.arguments import is_array
from arena.compiled.function import Compiled
from arena.graph.primitives import converted, reduce
from arena.layout import DType, Layout, Shape, checked_dtype
from arena.numpy.operands import delivered, layout_of
from arena.runtime import creation
from arena.runtime.dispatch import evaluate
from arena.runtime.recording import recorder

DOUBLE = np.dtype(np.float64)


@functools.cache
def compiled(formula: Callable[..., Any]) -> Compiled:
    """It takes the array to store into, or None, and then the arguments of `formula`."""

    @functools.wraps(formula)
    def storing(out: Any, *args: Any) -> Any:
        if out is None:
            return formula(*args)
        out[...] = formula(*args)
        return None

    storing.__name__ = f"ndimage.{formula.__name__.lstrip('_')}"
    return Compiled(storing, warns=False)


def run(formula: Callable[..., Any], output: Any, shape: Shape, dtype: DType, x: Any, *args: Any) -> Any:
    """`formula(x, dtype, *args)`, which has that shape and dtype, in `output` if that is an array."""
    out = output if is_array(output) else None
    if out is not None and (given := layout_of(out).shape) != shape:
        raise RuntimeError(f"output has shape {given}, but the result has shape {shape}")
    if 0 in shape:
        return creation.empty(x._live_allocator, Layout.of(shape, dtype)) if out is None else out
    if isinstance(out, Array) and out._allocator is x._allocator:
        compiled(formula)(out, x, dtype, *args)
        return out
    return delivered(compiled(formula)(None, x, dtype, *args), out)


def output_dtype(output: Any, default: DType) -> DType:
    if output is None:
        return default
    dtype = layout_of(output).dtype if is_array(output) else checked_dtype(output)
    if default.kind != "c" or dtype.kind == "c":
        return dtype
    if is_array(output):
        raise RuntimeError(f"output has dtype {dtype}, but the result is complex")
    warnings.warn(f"the result is complex, so output={dtype} is promoted to complex", stacklevel=3)
    return np.promote_types(dtype, np.complex64)


def working_dtype(given: DType, result: DType) -> DType:
    """Single precision where that holds both. An integer result needs double, to round as SciPy's does."""
    real = np.result_type(given, result.type(0).real.dtype if result.kind in "fc" else DOUBLE, np.float32)
    return np.dtype(real)


def as_dtype(x: Any, dtype: DType) -> Any:
    return x if x.dtype == dtype else x.astype(dtype)


def scalar(value: Any, dtype: DType, like: Any) -> Any:
    """A run-time value as a 0-d array."""
    return evaluate(converted, value, static=(dtype,), allocator=like._live_allocator)


def _alone(x: Any) -> Any:
    return reduce(x, np.maximum, (0,)).astype(x.dtype)


def stored(x: Any) -> Any:
    """`x`, in memory: the compiler never repeats a reduction, even one over a single element."""
    return x if recorder() is None else evaluate(_alone, x[None])


def truncated(x: Any, dtype: DType) -> Any:
    """As SciPy's filters store: fractions are dropped, and integers that do not fit wrap round."""
    if dtype.kind in "fc" or x.dtype == dtype:
        return as_dtype(x, dtype)
    whole = x if x.dtype.kind in "biu" else x.astype(np.int64)
    if dtype == np.uint64 and x.dtype.kind == "f":
        return xp.where(x < 0, whole.astype(dtype), x.astype(dtype))
    return whole.astype(np.uint8) != 0 if dtype.kind == "b" else as_dtype(whole, dtype)


def between_passes(dtype: DType) -> DType:
    """SciPy keeps each axis' result in the output, where a bool is a byte that holds any value."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def rounded(x: Any, dtype: DType) -> Any:
    """As SciPy's interpolation stores: halves go away from zero, and integers that do not fit are clipped."""
    if dtype.kind not in "iu":
        return truncated(x, dtype)
    limits, nearest = np.iinfo(dtype), x + xp.copysign(0.5, x)
    inside = xp.maximum(nearest, float(limits.min)).astype(dtype)
    return xp.where(nearest >= float(limits.max), dtype.type(limits.max), inside)


def refuse_if(wrong: Any, kind: type[Exception], text: str) -> None:
    """Raise if a bool is true. One that only the device knows is looked at after the run."""
    if isinstance(wrong, Array) and recorder() is not None:
        recorder().require(converted, [wrong], (wrong.dtype,), kind, text)
    elif wrong:
        raise kind(text)
