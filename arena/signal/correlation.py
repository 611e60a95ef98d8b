"""`correlate` and `convolve`."""

from typing import Any

import numpy as np

from arena.arrays.arena import Arena, allocator_for
from arena.fft.buffers import inplace_span
from arena.layout import Layout, working_dtype
from arena.numpy.operands import as_array, delivered
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.output import Output
from arena.runtime.recording import recorder, refusal
from arena.signal.checks import SKIP_THE_CHECK, Checks, require_transformable
from arena.signal.filters import combined, filter_stack
from arena.signal.modes import Geometry, Mode
from arena.signal.spectra import Transforms


def correlate(
    a: Any,
    b: Any,
    mode: Mode = "full",
    *,
    out: Any = None,
    inplace: bool = False,
    check_finite: bool = True,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """The cross-correlation of two real or complex arrays of one to three axes.

    "full", "same" and "valid" equal `scipy.signal.correlate`. "circular" needs equal shapes and is
    ``ifftn(fftn(a) * conj(fftn(b)))``. NumPy arrays give a NumPy array, and device arrays an arena array.

    `inplace` (circular, on complex or padded arena arrays) overwrites both and returns a view of `a`.
    NaN, infinity and values whose transforms leave the dtype's range raise a ValueError. Without
    `check_finite`, a call on device arrays waits for nothing.
    """
    return _combine(a, b, mode, out, inplace, check_finite, arena, stream, "correlate")


def convolve(
    a: Any,
    b: Any,
    mode: Mode = "full",
    *,
    out: Any = None,
    inplace: bool = False,
    check_finite: bool = True,
    arena: Arena | None = None,
    stream: Any = None,
) -> Any:
    """The convolution of two arrays, with the options of `correlate`.

    "full", "same" and "valid" equal `scipy.signal.convolve`. "circular" is ``ifftn(fftn(a) * fftn(b))``.
    """
    return _combine(a, b, mode, out, inplace, check_finite, arena, stream, "convolve")


def _combine(
    a: Any, b: Any, mode: Mode, out: Any, inplace: bool, check: bool, arena: Any, stream: Any, name: str
) -> Any:
    def shapes_of(a: Any, b: Any) -> tuple[Geometry, Layout]:
        require_transformable({"a": a.shape, "b": b.shape})
        geometry = Geometry.of(a.shape, b.shape, mode, correlates=name == "correlate")
        return geometry, Layout.of(geometry.out_shape, working_dtype(a.dtype, b.dtype))

    if recorder() is not None:
        if check or inplace:
            raise refusal(f"in a compiled function, {name} needs check_finite=False and no inplace=True")
        a, b = as_array(a), as_array(b)
        geometry, result = shapes_of(a, b)
        return delivered(combined(a, b, geometry, result.dtype), out)
    with Call(allocator_for(arena, a, b, out), stream, name) as call:
        frame, kernel = call.source(a), call.source(b)
        geometry, result = shapes_of(frame, kernel)
        if not inplace:
            output = Output(call, out, result, on_device(a, b))
            return filter_stack(call, geometry, frame, kernel, output, check)
        if not geometry.circular:
            raise ValueError(f"inplace=True needs mode='circular': mode {mode!r} needs room for padding")
        if out is not None:
            raise ValueError("inplace=True leaves the result in a: pass either that or out=")
        return _in_place(call, a, b, geometry.correlates, check)


def _in_place(call: Call, a: Any, b: Any, correlates: bool, check_finite: bool) -> Any:
    """Not compiled, since a compiled real FFT cannot overwrite its input."""
    first, second = inplace_span(call, a, "a"), inplace_span(call, b, "b")
    if first.dtype != second.dtype:
        raise TypeError(f"inplace=True needs one dtype, but a is {first.dtype} and b is {second.dtype}")
    with_itself = first.coincides(second)
    if first.overlaps(second) and not with_itself:
        raise ValueError("inplace=True overwrites both a and b, but they overlap: copy one of them")
    transforms, checks = Transforms(call, first.shape, first.dtype), Checks(call)
    work, slots = call.scratch(transforms.work, checks.layout if check_finite else None)
    if check_finite:
        checks.use(slots)
        checks.watch("a", first)
        checks.watch("b", second)
        checks.require_finite(SKIP_THE_CHECK)
    transforms.forward(first, work)
    if not with_itself:
        transforms.forward(second, work)
    one, other = (each.half_spectrum() if each.dtype.kind == "f" else each for each in (first, second))
    call.map(_product, one, one, other, transforms.scale, np.bool_(correlates))
    transforms.inverse(first, work)
    checks.require_in_range(first, first.size, "a", "b")
    return a._viewing(first)


def _product(first: Any, second: Any, scale: Any, correlates: Any) -> Any:
    return first * (np.where(correlates, np.conjugate(second), second) * scale)
