"""`correlate` and `convolve`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arena.core.call import Call
from arena.core.leased import on_device
from arena.fft._common import inplace_span, working_dtype
from arena.layout import Layout
from arena.pipelines._filters import choose_filter
from arena.pipelines._spectra import Transforms, largest_work
from arena.pipelines._sweep import Mode, Sweep
from arena.pipelines._tally import Tally, require_transformable
from arena.pipelines.correlation._stacks import SKIP_THE_CHECK, sweep_stack

if TYPE_CHECKING:
    from arena.core.arena import Arena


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
    NaN and infinity raise a ValueError. Without `check_finite`, a call on device arrays waits for nothing.
    """
    with Call(arena, stream, "correlate", a, b, out) as call:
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
    with Call(arena, stream, "convolve", a, b, out) as call:
        return _combine(call, a, b, mode, out, inplace, check_finite, correlates=False)


def _combine(
    call: Call, a: Any, b: Any, mode: Mode, out: Any, inplace: bool, check_finite: bool, *, correlates: bool
) -> Any:
    frame, kernel = call.source(a), call.source(b)
    require_transformable({"a": frame.shape, "b": kernel.shape})
    sweep = Sweep.of(frame.shape, kernel.shape, mode, correlates=correlates)
    if inplace:
        if not sweep.circular:
            raise ValueError(f"inplace=True needs mode='circular': mode {mode!r} needs room for padding")
        if out is not None:
            raise ValueError("inplace=True leaves the result in a: pass either that or out=")
        return _in_place(call, a, b, correlates, check_finite)
    dtype = working_dtype(frame.dtype, kernel.dtype)
    output = call.output(out, Layout.of(sweep.out_shape, dtype), on_device(a, b))
    filter = choose_filter(call, sweep, dtype)
    return sweep_stack(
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
    tally = Tally(call, first.shape)
    (work,) = call.scratch(largest_work([transforms.work, *([tally.layout] if check_finite else [])]))
    if check_finite:
        tally.use(work)
        tally.watch("a", first)
        tally.watch("b", second)
        tally.require_finite(SKIP_THE_CHECK)
    transforms.forward(first, work)
    if not with_itself:
        transforms.forward(second, work)
    transforms.multiply(first, first, second, correlates)
    transforms.inverse(first, work)
    return a._viewing(first)
