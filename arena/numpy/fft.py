"""`numpy.fft` on arena arrays. Half and single precision give single, and all else gives double."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.arrays.arena import default_allocator
from arena.arrays.array import Array
from arena.arrays.views import view
from arena.graph import primitives
from arena.graph.dtypes import real_dtype
from arena.layout import DType, Shape, Span, checked_dtype
from arena.numpy.manipulation import integers, roll
from arena.numpy.operands import as_array, delivered
from arena.numpy.padding import pad
from arena.runtime.dispatch import evaluate

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_MOST_AXES = 3  # of one `primitives.fft`
# The power of the length that divides a forward transform. The inverse takes the rest.
_FORWARD_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "forward": "backward"}


class _Pass(NamedTuple):
    """One `primitives.fft`. What is None is not needed."""

    order: Shape | None  # which puts the axes last
    back: Shape | None
    fitted: Shape | None  # the shape to cut or pad to, before that
    static: tuple[Any, ...]


def _lengths(shape: Shape, s: Any, axes: Shape | None, half: bool) -> list[tuple[int, int]]:
    """Each axis with the signal's length along it. The last one may hold `half` a spectrum."""
    axes = tuple(range(-len(shape if s is None else s), 0)) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s={s} and axes={axes} differ in length: give one side for each axis")
    found = []
    for place, axis in enumerate(axes):
        axis, length = normalize_axis_index(axis, len(shape)), None if s is None else s[place]
        if length is None:
            length = 2 * (shape[axis] - 1) if half and place == len(axes) - 1 else shape[axis]
        length = shape[axis] if length == -1 else length
        if length < 1:
            raise ValueError(f"cannot transform {length} points along axis {axis}: n or s must be 1 or more")
        found.append((axis, length))
    return found


@functools.lru_cache(maxsize=256)
def _passes(
    shape: Shape, given: DType, s: Any, axes: Shape | None, norm: Any, real: bool, inverse: bool
) -> tuple[_Pass, ...]:
    if norm not in _FORWARD_POWERS:
        raise ValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    lengths = _lengths(shape, s, axes, real and inverse)
    if real and not inverse and given.kind == "c":
        raise TypeError(f"a real transform does not take {given}: pass the real part, or use fft() or fftn()")
    power = 1 - _FORWARD_POWERS[norm] if inverse else _FORWARD_POWERS[norm]
    groups: list[dict[int, int]] = []  # from the last axis, which is the real one
    for axis, length in reversed(lengths):
        if not groups or len(groups[-1]) == _MOST_AXES or axis in groups[-1]:
            groups.append({})
        groups[-1][axis] = length
    if real and not groups:
        raise IndexError("a real transform needs at least one axis")
    passes, usual = [], tuple(range(len(shape)))
    for group in reversed(groups) if real and inverse else groups:
        halved = next(iter(group)) if real and group is groups[0] else None
        last = sorted(group, key=lambda axis: (axis == halved, axis))
        order, sides = (
            (*(axis for axis in usual if axis not in group), *last),
            tuple(group[axis] for axis in last),
        )
        signal = tuple(group.get(axis, side) for axis, side in enumerate(shape))
        spectrum = tuple(side // 2 + 1 if axis == halved else side for axis, side in enumerate(signal))
        fitted, result = (spectrum, signal) if inverse else (signal, spectrum)
        dtype = np.result_type(given, 1j) if halved is None else real_dtype(np.result_type(given, 1j))
        leading = halved is None and order != usual and max(group) == len(group) - 1
        there, back = (None, None) if order == usual or leading else (order, tuple(map(order.index, usual)))
        static = sides, dtype, inverse, math.prod(sides) ** -power, leading
        passes.append(_Pass(there, back, None if fitted == shape else fitted, static))
        shape = result
    return tuple(passes)


def _fitted(x: Any, shape: Shape) -> Any:
    x = x[tuple(map(slice, shape))]
    return (
        x if x.shape == shape else pad(x, [(0, side - has) for side, has in zip(shape, x.shape, strict=True)])
    )


def _transform(a: Any, s: Any, axes: Any, norm: Any, out: Any, real: bool, inverse: bool) -> Array:
    x = as_array(a)
    try:
        s = None if s is None else tuple(None if side is None else operator.index(side) for side in s)
        axes = None if axes is None else tuple(map(operator.index, axes))
    except TypeError:
        raise TypeError(
            f"a transform takes integer axes and one side for each axis, not sides {s!r} and axes {axes!r}"
        ) from None
    passes = _passes(x.shape, x.dtype, s, axes, norm, real, inverse)
    for order, back, fitted, static in passes:
        x = x if fitted is None else _fitted(x, fitted)
        if order is None:
            x = evaluate(primitives.fft, x, static=static)
        else:
            x = view(
                evaluate(primitives.fft, view(x, Span.transpose, order), static=static), Span.transpose, back
            )
    if not passes or (out is None and order is not None and not x._layout.contiguous):
        x = x.copy()
    result: Array = delivered(x, out)
    return result


def _one(n: Any) -> tuple[Any] | None:
    """`n` as `s`, in which -1 would mean the whole axis."""
    if n is not None and n < 1:
        raise ValueError(f"cannot transform {n} points: n must be 1 or more")
    return None if n is None else (n,)


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    """The discrete Fourier transform along an axis, which is first cut or padded to `n` points.

    >>> print(abs(xp.fft.fft(xp.ones(4))))
    [4. 0. 0. 0.]
    """
    return _transform(a, _one(n), (axis,), norm, out, real=False, inverse=False)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    """The inverse of `fft`.

    >>> print(abs(xp.fft.ifft(xp.ones(4))))
    [1. 0. 0. 0.]
    """
    return _transform(a, _one(n), (axis,), norm, out, real=False, inverse=True)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    """The `n // 2 + 1` terms of a real signal's transform whose frequencies are not negative.

    >>> print(abs(xp.fft.rfft(xp.ones(4))))
    [4. 0. 0.]
    """
    return _transform(a, _one(n), (axis,), norm, out, real=True, inverse=False)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    """The inverse of `rfft`, which needs `n` if the signal's length is odd.

    >>> print(xp.fft.irfft(xp.asarray([4, 0, 0])))
    [1. 1. 1. 1.]
    """
    return _transform(a, _one(n), (axis,), norm, out, real=True, inverse=True)


def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None) -> Array:
    """The transform along two axes, which are first cut or padded to the sides `s`.

    >>> print(abs(xp.fft.fft2(xp.ones((2, 2)))).tolist())
    [[4.0, 0.0], [0.0, 0.0]]
    """
    return _transform(a, s, axes, norm, out, real=False, inverse=False)


def ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None) -> Array:
    """The inverse of `fft2`.

    >>> print(abs(xp.fft.ifft2(xp.ones((2, 2)))).tolist())
    [[1.0, 0.0], [0.0, 0.0]]
    """
    return _transform(a, s, axes, norm, out, real=False, inverse=True)


def rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None) -> Array:
    """The transform of a real signal along two axes, of which the last is halved.

    >>> print(xp.fft.rfft2(xp.ones((4, 6))).shape)
    (4, 4)
    """
    return _transform(a, s, axes, norm, out, real=True, inverse=False)


def irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None) -> Array:
    """The inverse of `rfft2`, which needs `s` if the signal's last side is odd.

    >>> print(xp.fft.irfft2(xp.ones((4, 4)), s=(4, 7)).shape)
    (4, 7)
    """
    return _transform(a, s, axes, norm, out, real=True, inverse=True)


def fftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    """The transform along any axes, or along all.

    >>> print(abs(xp.fft.fftn(xp.ones((2, 2, 2))))[0, 0])
    [8. 0.]
    """
    return _transform(a, s, axes, norm, out, real=False, inverse=False)


def ifftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    """The inverse of `fftn`.

    >>> print(abs(xp.fft.ifftn(xp.ones((2, 2, 2))))[0, 0])
    [1. 0.]
    """
    return _transform(a, s, axes, norm, out, real=False, inverse=True)


def rfftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    """The transform of a real signal along any axes, of which the last is halved.

    >>> print(xp.fft.rfftn(xp.ones((2, 4, 6)), axes=(2, 1)).shape)
    (2, 3, 6)
    """
    return _transform(a, s, axes, norm, out, real=True, inverse=False)


def irfftn(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    """The inverse of `rfftn`, which needs `s` if the signal's last side is odd.

    >>> print(xp.fft.irfftn(xp.ones((2, 4, 4))).shape)
    (2, 4, 6)
    """
    return _transform(a, s, axes, norm, out, real=True, inverse=True)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    """The real transform of a Hermitian signal, of which `a` is the first half.

    >>> print(xp.fft.hfft(xp.asarray([1, 0, 0])))
    [1. 1. 1. 1.]
    """
    x = as_array(a)
    return irfft(x.conj() if x.dtype.kind == "c" else x, n, axis, _OPPOSITE_NORMS.get(norm, norm), out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Any:
    """The inverse of `hfft`.

    >>> print(abs(xp.fft.ihfft(xp.ones(4))))
    [1. 0. 0.]
    """
    result = rfft(a, n, axis, _OPPOSITE_NORMS.get(norm, norm))
    return delivered(evaluate(np.conjugate, result, out=result), out)


def _steps(n: Any, first_negative: Any, step: Any, length: int, dtype: DType) -> Any:
    places: Any = primitives.iota(length)
    return (np.where(places < first_negative, places, places - n) * step).astype(dtype)


def _frequencies(n: Any, d: Any, dtype: Any, device: Any, half: bool) -> Array:
    if not hasattr(n, "__index__") or operator.index(n) < 0:
        raise ValueError(f"n is the number of points, which cannot be {n!r}")
    n, dtype = operator.index(n), checked_dtype(float if dtype is None else dtype)
    if dtype.kind != "f":
        raise ValueError(f"frequencies are fractions, which need a real float dtype and not {dtype}")
    length, first_negative = (n // 2 + 1, n + 1) if half else (n, (n + 1) // 2)
    allocator = default_allocator(device, d)
    step, static = 1.0 / (n * d), (length, dtype)
    result: Array = evaluate(_steps, n, first_negative, step, static=static, allocator=allocator)
    return result


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    """The frequencies of the terms of `fft`, for `n` points that are `d` apart.

    >>> print(xp.fft.fftfreq(4).tolist())
    [0.0, 0.25, -0.5, -0.25]
    """
    return _frequencies(n, d, dtype, device, half=False)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    """The frequencies of the terms of `rfft`, for `n` points that are `d` apart.

    >>> print(xp.fft.rfftfreq(4).tolist())
    [0.0, 0.25, 0.5]
    """
    return _frequencies(n, d, dtype, device, half=True)


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    axes = tuple(range(x.ndim)) if axes is None else integers(axes)
    return roll(x, [sign * (x.shape[normalize_axis_index(axis, x.ndim)] // 2) for axis in axes], axes)


def fftshift(x: Any, axes: Any = None) -> Any:
    """A copy with the zero frequency in the middle of these axes, or of all.

    >>> print(xp.fft.fftshift(xp.arange(5)))
    [3 4 0 1 2]
    """
    return _shifted(as_array(x), axes, 1)


def ifftshift(x: Any, axes: Any = None) -> Any:
    """The inverse of `fftshift`.

    >>> print(xp.fft.ifftshift(xp.arange(5)))
    [2 3 4 0 1]
    """
    return _shifted(as_array(x), axes, -1)
