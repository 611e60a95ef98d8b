"""Functions that make arrays.

`device=` is an `Arena`. Without it, an array comes from the arena of the first arena operand, else from that
of the innermost open scope, else from `Arena.current()`.
"""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from arena.arrays.array import Array
from arena.graph.primitives import converted
from arena.layout import DType, Layout, checked_dtype, checked_shape
from arena.numpy.operands import allocator_of, as_array, copied, is_list_of_arrays, layout_of
from arena.runtime import creation
from arena.runtime.buffer import on_device
from arena.runtime.casting import warn_if_complex_is_lost
from arena.runtime.dispatch import evaluate

# fmt: off
__all__ = [
    "array", "asanyarray", "asarray", "ascontiguousarray", "asnumpy", "copy", "empty", "empty_like",
    "from_dlpack", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like",
]
# fmt: on

_FLOAT64 = np.dtype(np.float64)


def _in_fortran_order(order: Any, model: Any = None) -> bool:
    """'K' asks for no order, and so gets C's."""
    if order not in (None, "C", "F", "A", "K"):
        raise ValueError(f"order is 'C', 'F', 'A' or 'K', not {order!r}")
    if order == "A" and isinstance(model, Array | np.ndarray):
        return model.flags.f_contiguous and not model.flags.c_contiguous
    return bool(order == "F")


def _new(shape: Any, dtype: Any, order: Any, device: Any, *models: Any) -> Array:
    sides, kind = checked_shape(shape), _FLOAT64 if dtype is None else checked_dtype(dtype)
    backwards = _in_fortran_order(order, *models[:1])
    new: Array = creation.empty(
        allocator_of(device, *models), Layout.of(sides[:: -1 if backwards else 1], kind)
    )
    return new.T if backwards else new


def _filled(new: Array, value: Any) -> Array:
    if type(value) is bool:
        value = new.dtype.type(value)  # converted once, not for each element
    elif not isinstance(value, int | float):
        value = copied(new._allocator, value) if is_list_of_arrays(value) else value
        warn_if_complex_is_lost(layout_of(value).dtype, new.dtype, stacklevel=4)
    evaluate(converted, value, static=(new.dtype,), out=new, allocator=new._allocator)
    return new


def empty(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    """A new array whose values are not set.

    >>> print(xp.empty((2, 3)).shape)
    (2, 3)
    """
    return _new(shape, dtype, order, device)


def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    """A new array of zeros.

    >>> print(xp.zeros(3))
    [0. 0. 0.]
    """
    return _filled(_new(shape, dtype, order, device), False)


def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    """A new array of ones.

    >>> print(xp.ones(3, "uint8"))
    [1 1 1]
    """
    return _filled(_new(shape, dtype, order, device), True)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    """A new array of `fill_value`, which broadcasts.

    >>> print(xp.full(3, 2.5))
    [2.5 2.5 2.5]
    """
    dtype = layout_of(fill_value).dtype if dtype is None else dtype
    return _filled(_new(shape, dtype, order, device, None, fill_value), fill_value)


def empty_like(
    a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None, device: Any = None
) -> Array:
    """A new array with the shape and dtype of `a`, whose values are not set.

    >>> print(xp.empty_like([1, 2]).dtype)
    int64
    """
    layout = layout_of(a)
    return _new(
        layout.shape if shape is None else shape, layout.dtype if dtype is None else dtype, order, device, a
    )


def zeros_like(
    a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None, device: Any = None
) -> Array:
    """Zeros with the shape and dtype of `a`.

    >>> print(xp.zeros_like([1, 2]))
    [0 0]
    """
    return _filled(empty_like(a, dtype, order, shape=shape, device=device), False)


def ones_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None, device: Any = None) -> Array:
    """Ones with the shape and dtype of `a`.

    >>> print(xp.ones_like([0.5, 2.0]))
    [1. 1.]
    """
    return _filled(empty_like(a, dtype, order, shape=shape, device=device), True)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None, device: Any = None
) -> Array:
    """`fill_value` with the shape and dtype of `a`.

    >>> print(xp.full_like([1, 2], 7))
    [7 7]
    """
    if device is None and isinstance(fill_value, Array) and not isinstance(a, Array):
        device = fill_value.device
    return _filled(empty_like(a, dtype, order, shape=shape, device=device), fill_value)


def _will_do(a: Array, dtype: DType | None, order: Any) -> bool:
    return (dtype is None or dtype == a.dtype) and (order not in ("C", "F") or a.flags[order])


def asarray(
    a: Any, dtype: Any = None, order: str | None = None, *, device: Any = None, copy: bool | None = None
) -> Array:
    """`a` itself if it is an arena array that will do, else a copy in an arena.

    >>> print(xp.asarray([1, 2], dtype="float32"))
    [1. 2.]
    """
    kind, allocator = None if dtype is None else checked_dtype(dtype), allocator_of(device, a)
    backwards, here = _in_fortran_order(order, a), isinstance(a, Array) and a._live_allocator is allocator
    if here and not copy and _will_do(a, kind, order):
        return cast(Array, a)
    if copy is not None and not copy:
        cause = "another dtype or order" if here else f"bringing a {type(a).__name__} into this arena"
        raise ValueError(f"{cause} needs a copy, which copy=False forbids: pass copy=None")
    if here:
        new = (a.T if backwards else a).astype(a.dtype if kind is None else kind)
    elif isinstance(a, Array) and a._allocator.backend is not allocator.backend:
        new = copied(allocator, a.get().T if backwards else a.get(), kind)
    else:
        new = copied(allocator, a, kind)
        new = new.T.copy() if backwards else new
    return cast(Array, new.T if backwards else new)


asanyarray = asarray


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    device: Any = None,
) -> Array:
    """A copy of any array-like, with at least `ndmin` axes.

    >>> print(xp.array([1, 2], ndmin=2))
    [[1 2]]
    """
    result = asarray(object, dtype, order, device=device, copy=copy)
    return cast(Array, result[(None,) * (ndmin - result.ndim)]) if ndmin > result.ndim else result


def copy(a: Any, order: str = "K") -> Array:
    """A new array with the same values.

    >>> print(xp.copy(xp.ones(2)))
    [1. 1.]
    """
    return asarray(a, order=order, copy=True)


def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    """`a` in C order and with at least one axis, copied only if it must be.

    >>> print(xp.ascontiguousarray(xp.ones((2, 3)).T).strides)
    (16, 8)
    """
    return array(a, dtype, copy=None, order="C", ndmin=1)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """Another library's array, copied, since an arena holds only its own memory.

    >>> print(xp.from_dlpack(np.arange(3)))
    [0 1 2]
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no __dlpack__: use asarray()")
    if copy is not None and not copy and not (isinstance(x, Array) and device in (None, x.device)):
        raise BufferError("an arena cannot adopt memory, so this needs a copy: pass copy=None")
    readable = on_device(x) or isinstance(x, np.ndarray)
    return asarray(x if readable else np.from_dlpack(x), device=device, copy=copy)


def asnumpy(a: Any, dtype: Any = None) -> NDArray[Any]:
    """Any array-like as a NumPy array: a copy of ours, CuPy's or a GPU tensor's, and NumPy's as it is.

    >>> print(repr(xp.asnumpy(xp.ones(2))))
    array([1., 1.])
    """
    if is_list_of_arrays(a):
        a = [asnumpy(item) for item in a]
    elif hasattr(a, "resolve_conj"):  # PyTorch, which lets NumPy read only a plain tensor on the CPU
        a = a.detach().cpu().resolve_conj().resolve_neg()
    elif on_device(a):
        a = (a if hasattr(a, "get") else as_array(a)).get()
    return np.asarray(a, dtype)
