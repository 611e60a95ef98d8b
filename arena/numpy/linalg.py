"""Norms and products: what `numpy.linalg` does without a decomposition."""

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.arrays.indexing import iota
from arena.graph import primitives
from arena.graph.dtypes import real_dtype
from arena.layout import DType, Shape
from arena.numpy import indexing, linear_algebra
from arena.numpy.joining import stack, unstack
from arena.numpy.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from arena.numpy.manipulation import broadcast_to, squeeze
from arena.numpy.operands import as_array, as_arrays, checked_axes
from arena.runtime.dispatch import evaluate

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_WITHOUT_POWERS = (0, 1, 2, math.inf, -math.inf)


def _lacking(what: str, name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{what} needs a decomposition, which arena.numpy lacks: pass asnumpy(array) to numpy.linalg.{name}"
    )


def _norm(x: Any, power: Any, order: float | None, axes: Shape, keepdims: bool) -> Any:
    """An `order` of None stands for `power`, which is an operand so that all share one kernel."""
    dtype = real_dtype(x.dtype) if x.dtype.kind in "fc" else np.dtype(np.float64)
    x = x if x.dtype.kind == "c" else x.astype(np.result_type(dtype, np.float32))

    def folded(terms: Any, fold: np.ufunc = np.add) -> Any:
        return primitives.reduce(terms, fold, axes, keepdims)

    if order is None:
        result = folded(abs(x) ** power) ** (1.0 / power)
    elif order == 2:
        result = np.sqrt(
            folded(np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x))
        )
    elif order == 0:
        result = folded((x != 0).astype(np.int64))
    elif order == 1 or (order > 0 and not all(x.shape[axis] for axis in axes)):  # the largest of none is 0
        result = folded(abs(x))
    else:
        result = folded(abs(x), np.maximum if order > 0 else np.minimum)
    return result.astype(dtype)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    """The norm of all elements, or of those along some axes, taken as one vector.

    >>> print(xp.linalg.vector_norm(xp.asarray([3, -4])), xp.linalg.vector_norm(xp.asarray([3, -4]), ord=1))
    5.0 7.0
    """
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector's norm is a number, not {ord!r}")
    x, power = as_array(x), 2.0 if ord is None else float(ord)
    order, axes = power if power in _WITHOUT_POWERS else None, checked_axes(axis, x.ndim)
    if order == 2 and len(axes) == x.ndim and linear_algebra.suits_blas(x) and x.flags.c_contiguous:
        parts = x.ravel().view(real_dtype(x.dtype))
        root = evaluate(np.sqrt, linear_algebra.vdot(parts, parts))
        return root.reshape((1,) * x.ndim) if keepdims else root
    return evaluate(_norm, x, power, static=(order, axes, bool(keepdims)))


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The norm of vectors along one axis or of matrices along two, but none that needs singular values.

    >>> print(xp.linalg.norm(xp.asarray([[3, 0], [0, 4]])), xp.linalg.norm(xp.asarray([[3, 0], [0, 4]]), 1))
    5.0 4.0
    """
    x = as_array(x)
    axes = checked_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(
            f"a norm is along one axis or two, not {len(axes)}: give axis=, or use vector_norm()"
        )
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        raise _lacking(f"the matrix norm of order {ord!r}", "norm")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"the order of a matrix's norm is 'fro', 1, -1, inf or -inf, not {ord!r}")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    sums = vector_norm(x, axis=summed, keepdims=True, ord=1)
    result = vector_norm(sums, axis=compared, keepdims=True, ord=ord * math.inf)
    return result if keepdims else squeeze(result, axes)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """The norm of the matrices in the last two axes, of order "fro", 1, -1, inf or -inf.

    >>> print(xp.linalg.matrix_norm(xp.asarray([[3, 0], [0, 4]])))
    5.0
    """
    return norm(x, ord, (-2, -1), keepdims)


def _identity(rows: Any, columns: Any, dtype: DType) -> Any:
    return (rows == columns).astype(dtype)


def matrix_power(a: Any, n: int) -> Any:
    """Square matrices to a whole power that is not negative.

    >>> print(xp.linalg.matrix_power(xp.asarray([[1, 1], [1, 0]]), 5).tolist())
    [[8, 5], [5, 3]]
    """
    a, n = as_array(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"only square matrices have powers, and shape {a.shape} holds none")
    if n < 0:
        raise _lacking("a negative power", "matrix_power")
    if n == 0:
        places = iota(a, a.shape[-1])
        return evaluate(_identity, places[:, None], broadcast_to(places, a.shape), static=(a.dtype,))
    result = a if n > 1 else a.copy()
    for bit in f"{n:b}"[1:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


def _determinant(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * d - b * c


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The cross products of vectors with three elements along an axis.

    >>> print(xp.linalg.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0])))
    [0 0 1]
    """
    x1, x2 = as_arrays(x1, x2)
    if any(x.shape[normalize_axis_index(axis, x.ndim)] != 3 for x in (x1, x2)):
        raise ValueError(f"axis {axis} must have length 3 in both shapes, {x1.shape} and {x2.shape}")
    u, v = unstack(x1, axis=axis), unstack(x2, axis=axis)
    return stack([evaluate(_determinant, u[i], u[j], v[i], v[j]) for i, j in ((1, 2), (2, 0), (0, 1))], axis)


def outer(x1: Any, x2: Any, /) -> Any:
    """The outer product of two 1-D arrays.

    >>> print(xp.linalg.outer(xp.asarray([1, 2]), xp.asarray([3, 4])).tolist())
    [[3, 4], [6, 8]]
    """
    x1, x2 = as_arrays(x1, x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"shapes {x1.shape} and {x2.shape} are not both 1-D: ravel() them first")
    return linear_algebra.outer(x1, x2)


def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    """A view of a diagonal of the last two axes.

    >>> print(xp.linalg.diagonal(xp.asarray([[1, 2], [3, 4]])))
    [1 4]
    """
    return indexing.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The sum along a diagonal of the last two axes.

    >>> print(xp.linalg.trace(xp.asarray([[1, 2], [3, 4]])))
    5
    """
    return linear_algebra.trace(x, offset, -2, -1, dtype)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        hint = ""
        if name in np.linalg.__all__:
            hint = f", although NumPy has: pass asnumpy(array) to numpy.linalg.{name}, which runs on the CPU"
        raise AttributeError(f"arena.numpy.linalg has no {name!r}{hint}")
