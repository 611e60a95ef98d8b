"""Products."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.arrays.indexing import is_native
from arena.graph import primitives
from arena.graph.dtypes import sum_dtype
from arena.graph.tracer import broadcast_shapes
from arena.layout import DType, checked_dtype
from arena.numpy.indexing import diagonal
from arena.numpy.manipulation import integers, moveaxis
from arena.numpy.operands import as_array, as_arrays, checked_axes, contiguous, delivered
from arena.runtime.dispatch import evaluate

__all__ = ["dot", "inner", "matmul", "matrix_transpose", "outer", "tensordot", "trace", "vdot", "vecdot"]

# The host's BLAS adds float32 as float32, so a long product is cut into blocks that lose few digits.
_BLOCK, _LONG = 1 << 10, 1 << 16


def _row_sums(x: Any, dtype: DType) -> Any:
    terms = x.astype(np.int64) if x.dtype == bool else x
    return primitives.reduce(terms, np.add, (x.ndim - 1,)).astype(dtype)


def _row_products(first: Any, second: Any, conjugate: bool) -> Any:
    dtype = np.result_type(first.dtype, second.dtype)
    working = np.float32 if dtype == np.float16 else dtype
    return _row_sums((first.conj() if conjugate else first).astype(working) * second.astype(working), dtype)


def _matrix_product(first: Any, second: Any) -> Any:
    if not is_native(first, "matmul"):
        return evaluate(_row_products, first[..., None, :], second.mT[..., None, :, :], static=(False,))
    dtype = np.result_type(first.dtype, second.dtype)
    return evaluate(primitives.matmul, first.astype(dtype, copy=False), second.astype(dtype, copy=False))


def _mismatch(first: Any, second: Any) -> ValueError:
    return ValueError(
        f"cannot multiply shapes {first.shape} and {second.shape}: the axes to sum over must be equally long"
    )


def matmul(x1: Any, x2: Any, /, out: Any = None) -> Any:
    """The product of matrices or of stacks of them, as `x1 @ x2`.

    >>> print(xp.matmul(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 1])))
    [3 7]
    """
    x1, x2 = as_arrays(x1, x2)
    if not (x1.ndim and x2.ndim):
        raise ValueError("matmul does not take a scalar or a 0-d array: multiply with * instead")
    first, second = x1[None] if x1.ndim == 1 else x1, x2[:, None] if x2.ndim == 1 else x2
    if first.shape[-1] != second.shape[-2]:
        raise _mismatch(x1, x2)
    if first.shape[:-2] != second.shape[:-2]:
        broadcast_shapes(first.shape[:-2], second.shape[:-2])  # for an error that names the user's shapes
    rows, columns = (0 if x.ndim == 1 else slice(None) for x in (x1, x2))
    return delivered(_matrix_product(first, second)[..., rows, columns], out)


def matrix_transpose(x: Any, /) -> Any:
    """A view with the last two axes exchanged.

    >>> print(xp.matrix_transpose(xp.zeros((2, 3, 4))).shape)
    (2, 4, 3)
    """
    return as_array(x).mT


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sums of products over pairs of axes, or over so many last axes of `a` and first axes of `b`.

    >>> print(xp.tensordot(xp.asarray([[1, 2], [3, 4]]), xp.asarray([[1, 0], [0, 1]])))
    5
    """
    a, b = as_arrays(a, b)
    ours, theirs = axes if np.iterable(axes) else (range(-operator.index(axes), 0), range(axes))
    ours, theirs = checked_axes(integers(ours), a.ndim), checked_axes(integers(theirs), b.ndim)
    summed = [a.shape[axis] for axis in ours]
    if summed != [b.shape[axis] for axis in theirs]:
        raise _mismatch(a, b)
    first = moveaxis(a, ours, range(-len(ours), 0))
    second = moveaxis(b, theirs, range(len(theirs)))
    rows, columns, length = first.shape[: a.ndim - len(ours)], second.shape[len(ours) :], math.prod(summed)
    product = _matrix_product(
        first.reshape(math.prod(rows), length), second.reshape(length, math.prod(columns))
    )
    return product.reshape(rows + columns)


def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1) -> Any:
    """The sums of `conj(x1) * x2` along an axis.

    >>> print(xp.vecdot(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 1])))
    [3 7]
    """
    x1, x2 = as_arrays(x1, x2)
    first, second = (moveaxis(x, normalize_axis_index(axis, x.ndim), -1) for x in (x1, x2))
    if first.shape[-1] != second.shape[-1]:
        raise _mismatch(x1, x2)
    if first.dtype.kind == "f" and first.dtype == second.dtype and is_native(first, "matmul"):
        return delivered(_matrix_product(first[..., None, :], second[..., None])[..., 0, 0], out)
    return delivered(evaluate(_row_products, first, second, static=(True,)), out)


def suits_blas(x: Any) -> bool:
    """Whether `vdot` of it is quicker than a reduction."""
    return x.size >= _LONG and x.dtype.char in "fdFD" and is_native(x, "matmul")


def _blockwise_dot(a: Any, b: Any) -> Any:
    whole = len(a) - len(a) % _BLOCK
    blocks = vecdot(a[:whole].reshape(-1, _BLOCK), b[:whole].reshape(-1, _BLOCK))
    total = evaluate(_row_sums, blocks, static=(a.dtype,))
    return total if whole == len(a) else total + vecdot(a[whole:], b[whole:])


def vdot(a: Any, b: Any, /) -> Any:
    """The sum of `conj(a) * b` over all elements.

    >>> print(xp.vdot(xp.asarray([1j, 2]), xp.asarray([1j, 2])))
    (5+0j)
    """
    a, b = (x.ravel() for x in as_arrays(a, b))
    if suits_blas(a) and a.dtype == np.float32 and (a.shape, a.dtype) == (b.shape, b.dtype):
        return _blockwise_dot(contiguous(a), contiguous(b))
    return vecdot(a, b)


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """The sums of products over the last axis of `a`, and the last but one or the only axis of `b`.

    >>> print(xp.dot(xp.asarray([1, 2]), xp.asarray([3, 4])))
    11
    """
    a, b = as_arrays(a, b)
    if not (a.ndim and b.ndim):
        return delivered(a * b, out)
    return matmul(a, b, out) if b.ndim <= 2 else delivered(tensordot(a, b, (-1, -2)), out)


def inner(a: Any, b: Any, /) -> Any:
    """The sums of products over the last axes.

    >>> print(xp.inner(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 1])))
    [3 7]
    """
    a, b = as_arrays(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def outer(a: Any, b: Any, out: Any = None) -> Any:
    """The product of each element of `a` with each of `b`, as a matrix.

    >>> print(xp.outer(xp.asarray([1, 2]), xp.asarray([3, 4])).tolist())
    [[3, 4], [6, 8]]
    """
    a, b = as_arrays(a, b)
    return delivered(a.ravel()[:, None] * b.ravel(), out)


def _sums_as(x: Any, dtype: DType) -> Any:
    return _row_sums(x.astype(dtype), dtype)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    """The sum along a diagonal.

    >>> print(xp.trace(xp.asarray([[1, 2], [3, 4]])))
    5
    """
    terms = diagonal(a, offset, axis1, axis2)
    dtype = sum_dtype(terms.dtype) if dtype is None else checked_dtype(dtype)
    return delivered(evaluate(_sums_as, terms, static=(dtype,)), out)
