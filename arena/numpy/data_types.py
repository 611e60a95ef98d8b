"""Functions on dtypes and shapes. They give NumPy's objects, and read no data."""

import math
from typing import Any

import numpy as np
from numpy import dtype

from arena.arrays.array import Array
from arena.layout import DType, Shape, checked_dtype
from arena.numpy.creation import asarray
from arena.numpy.operands import checked_axes, layout_of
from arena.runtime.buffer import on_device

# fmt: off
__all__ = [
    "astype", "can_cast", "dtype", "finfo", "iinfo", "isdtype", "isscalar", "issubdtype", "ndim",
    "promote_types", "result_type", "shape", "size",
]
# fmt: on


def _dtype_or_same(value: Any) -> Any:
    if isinstance(value, Array | np.ndarray):
        return value.dtype
    return layout_of(value).dtype if not isinstance(value, type) and on_device(value) else value


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    """`x` converted, in a new array unless `copy` is false and nothing changes.

    >>> print(xp.astype(xp.asarray([1.7, -1.7]), xp.int32))
    [ 1 -1]
    """
    return asarray(x, checked_dtype(dtype), device=device, copy=bool(copy) or None)


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the rule allows a cast from a dtype, or an array's, to another.

    >>> print(xp.can_cast(xp.uint16, xp.float32))
    True
    """
    return bool(np.can_cast(_dtype_or_same(from_), to, casting))


def finfo(dtype: Any) -> Any:
    """The limits of a floating-point dtype, or an array's.

    >>> print(xp.finfo(xp.complex64).bits)
    32
    """
    return np.finfo(_dtype_or_same(dtype))


def iinfo(dtype: Any) -> Any:
    """The limits of an integer dtype, or an array's.

    >>> print(xp.iinfo(xp.uint8).max)
    255
    """
    return np.iinfo(_dtype_or_same(dtype))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is of a kind that the standard names, or of any in a tuple.

    >>> print(xp.isdtype(xp.float32, "real floating"))
    True
    """
    return np.isdtype(dtype, kind)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether a dtype lies at or below another in NumPy's hierarchy.

    >>> print(xp.issubdtype(xp.uint8, xp.integer))
    True
    """
    return np.issubdtype(arg1, arg2)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype to which arrays, dtypes and Python's numbers promote.

    >>> print(xp.result_type(xp.ones(1, "float32"), 1j))
    complex64
    """
    return np.result_type(*map(_dtype_or_same, arrays_and_dtypes))


def promote_types(type1: Any, type2: Any, /) -> DType:
    """The smallest dtype to which both can be cast safely.

    >>> print(xp.promote_types("uint8", "int8"))
    int16
    """
    return np.promote_types(type1, type2)


def isscalar(element: Any) -> bool:
    """Whether it is a scalar of Python's or NumPy's, which a 0-d array is not.

    >>> print(xp.isscalar(2.0), xp.isscalar(xp.asarray(2.0)))
    True False
    """
    return np.isscalar(element)


def shape(a: Any) -> Shape:
    """The length of each axis of any array-like.

    >>> print(xp.shape([[1, 2, 3]]))
    (1, 3)
    """
    return layout_of(a).shape


def ndim(a: Any) -> int:
    """The number of axes of any array-like.

    >>> print(xp.ndim([[1, 2, 3]]))
    2
    """
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """The number of elements of any array-like, in all or along `axis`.

    >>> print(xp.size([[1, 2, 3]]))
    3
    """
    sides = shape(a)
    return math.prod(sides[each] for each in checked_axes(axis, len(sides)))
