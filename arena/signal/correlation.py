"""`correlate` and `convolve`."""

from __future__ import annotations

from typing import Any

from arena.arrays.arena import Arena, allocator_for
from arena.fft.buffers import inplace_span
from arena.layout import Layout, working_dtype
from arena.runtime.buffer import on_device
from arena.runtime.call import Call
from arena.runtime.output import Output
from arena.signal.batching import SKIP_THE_CHECK, filter_stack
from arena.signal.checks import Reductions, require_transformable
from arena.signal.filters import choose_filter
from arena.signal.modes import Geometry, Mode
from arena.signal.spectra import Transforms, largest_work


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
    with Call(allocator_for(arena, a, b, out), stream, "correlate") as call:
        return _combine(call, a, b, mode, out, inplace, check_finite, correlates=True)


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
    with Call(allocator_for(arena, a, b, out), stream, "convolve") as call:
        return _combine(call, a, b, mode, out, inplace, check_finite, correlates=False)


def _combine(
    call: Call, a: Any, b: Any, mode: Mode, out: Any, inplace: bool, check_finite: bool, *, correlates: bool
) -> Any:
    frame, kernel = call.source(a), call.source(b)
    require_transformable({"a": frame.shape, "b": kernel.shape})
    geometry = Geometry.of(frame.shape, kernel.shape, mode, correlates=correlates)
    if inplace:
        if not geometry.circular:
            raise ValueError(f"inplace=True needs mode='circular': mode {mode!r} needs room for padding")
        if out is not None:
            raise ValueError("inplace=True leaves the result in a: pass either that or out=")
        return _in_place(call, a, b, correlates, check_finite)
    dtype = working_dtype(frame.dtype, kernel.dtype)
    output = Output(call, out, Layout.of(geometry.out_shape, dtype), on_device(a, b))
    filter = choose_filter(call, geometry, dtype)
    return filter_stack(
        call, filter, frame, output, out=out, kernel=kernel, name="a", check_finite=check_finite
    )


def _in_place(call: Call, a: Any, b: Any, correlates: bool, check_finite: bool) -> Any:
    first, second = inplace_span(call, a, "a"), inplace_span(call, b, "b")
    if first.dtype != second.dtype:
        raise TypeError(f"inplace=True needs one dtype, but a is {first.dtype} and b is {second.dtype}")
    with_itself = first.coincides(second)
    if first.overlaps(second) and not with_itself:
        raise ValueError("inplace=True overwrites both a and b, but they overlap: copy one of them")
    transforms = Transforms(call, first.shape, first.dtype)
    reductions = Reductions(call)
    (work,) = call.scratch(largest_work([transforms.work, *([reductions.layout] if check_finite else [])]))
    if check_finite:
        reductions.use(work)
        reductions.watch("a", first)
        reductions.watch("b", second)
        reductions.require_finite(SKIP_THE_CHECK)
    transforms.forward(first, work)
    if not with_itself:
        transforms.forward(second, work)
    transforms.multiply(first, first, second, correlates)
    transforms.inverse(first, work)
    if check_finite:
        reductions.require_in_range(first, first.dtype, first.size, "a", "b")
    return a._viewing(first)
