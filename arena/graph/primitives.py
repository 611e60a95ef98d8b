"""The operations that are not elementwise, on tracers. Axes are in range and not negative.

A reduction may have elementwise work before it, and elementwise work with scalars after it. The others take
a function's operands as they are, and give its result.
"""

import math
from typing import Any

import numpy as np

from arena.graph import operations
from arena.graph.dtypes import real_dtype, total_dtype
from arena.graph.node import Node
from arena.graph.tracer import Tracer, broadcast_shapes, node_of
from arena.layout import DType, Shape

INDEX = np.dtype(np.int64)


def _made(
    operation: operations.Operation, inputs: Any, shape: Shape, dtype: DType, *attributes: Any
) -> Tracer:
    return Tracer(Node(operation, tuple(map(node_of, inputs)), shape, dtype, attributes))


def _reduced_shape(x: Tracer, fold: np.ufunc, axes: Shape, keepdims: bool) -> Shape:
    if fold.identity is None and not all(x.shape[axis] for axis in axes):
        raise ValueError(f"an empty axis has no {fold.__name__}, as in shape {x.shape} along axes {axes}")
    sides = (1 if axis in axes else side for axis, side in enumerate(x.shape) if keepdims or axis not in axes)
    return tuple(sides)


def converted(x: Any, dtype: DType) -> Any:
    """NumPy's unsafe cast."""
    return x.astype(dtype)


def iota(length: int) -> Tracer:
    """`arange(length)` as int64. Elementwise work may follow it."""
    return _made(operations.IOTA, (), (length,), INDEX)


def reduce(x: Tracer, fold: np.ufunc, axes: Shape, keepdims: bool = False) -> Tracer:
    """Fold with `np.add`, `np.multiply`, or a minimum or maximum. The result has the `total_dtype`."""
    shape = _reduced_shape(x, fold, axes, keepdims)
    return _made(operations.REDUCE, [x], shape, total_dtype(fold, x.dtype), fold, axes)


def arg_reduce(x: Tracer, fold: np.ufunc, axis: int, keepdims: bool = False) -> Tracer:
    """The place of the first minimum or maximum, or of the first NaN."""
    return _made(operations.ARG_REDUCE, [x], _reduced_shape(x, fold, (axis,), keepdims), INDEX, fold, (axis,))


def scan(x: Tracer, fold: np.ufunc, axis: int, dtype: DType) -> Tracer:
    """The running sum or product of `x`, which is contiguous, after converting it to `dtype`."""
    sides = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    return _made(operations.SCAN, [x], x.shape, dtype, fold, sides)


def sort(x: Tracer, indices: bool = False, places: Shape | None = None) -> Tracer:
    """The rows of `x`, which is contiguous, sorted stably with NaN last; or the `indices` that sort them.

    With `places`, only the values there need be right.
    """
    return _made(operations.SORT, [x], x.shape, INDEX if indices else x.dtype, indices, places)


def search(ordered: Tracer, values: Tracer, right: bool) -> Tracer:
    """`searchsorted`, for a 1-D array and values of its dtype."""
    return _made(operations.SEARCH, [ordered, values], values.shape, INDEX, right)


def _indexed_shape(shape: Shape, indices: Any, axis: int) -> Shape:
    common = broadcast_shapes(*(index.shape for index in indices))
    return (*shape[:axis], *common, *shape[axis + len(indices) :])


def gather(source: Tracer, *indices_and_axis: Any) -> Tracer:
    """`source[:, ..., :, *indices]`, with the indices from `axis` on. They are in range, of either sign."""
    *indices, axis = indices_and_axis
    shape = _indexed_shape(source.shape, indices, axis)
    return _made(operations.GATHER, [source, *indices], shape, source.dtype, axis)


def scatter(values: Tracer, *indices_and_more: Any) -> Tracer:
    """The reverse of `gather`, into the `out` of an evaluation, whose shape is given.

    The arguments end with `axis`, `shape` and a fold, which is None to assign. The values have the dtype of
    `out`. Unless the back end has ordered stores, any one of the values for a repeated index is assigned.
    """
    *indices, axis, shape, fold = indices_and_more
    indexed = _indexed_shape(shape, indices, axis)
    if values.ndim > len(indexed) or broadcast_shapes(values.shape, indexed) != indexed:
        raise ValueError(f"cannot put values of shape {values.shape} into a selection of shape {indexed}")
    return _made(operations.SCATTER, [values, *indices], shape, values.dtype, axis, indexed, fold)


def roll(x: Tracer, shifts: Shape) -> Tracer:
    """`shifts` has one entry for each axis, from 0 up to its length."""
    return _made(operations.ROLL, [x], x.shape, x.dtype, shifts)


def fft(x: Tracer, sides: Shape, dtype: DType, inverse: bool, factor: float, leading: bool = False) -> Tracer:
    """`factor` times the unnormalised transform of the last one to three axes, or the `leading` ones.

    `sides` and `dtype` are the signal's. If that is real, the spectrum has `sides[-1] // 2 + 1` columns.
    `x` has the signal's or the spectrum's shape already, and any dtype and strides. Only a complex signal
    can have its axes first.
    """
    batch, spectrum = x.shape[: x.ndim - len(sides)], np.result_type(dtype, np.complex64)
    if dtype.kind == "c":
        shape, result = x.shape, dtype
    elif inverse:
        shape, result = (*batch, *sides), dtype
    else:
        shape, result = (*batch, *sides[:-1], sides[-1] // 2 + 1), spectrum
    return _made(
        operations.FFT, [x], shape, result, sides, dtype, inverse, real_dtype(dtype).type(factor), leading
    )


def matmul(first: Tracer, second: Tracer) -> Tracer:
    """Of matrices, or stacks of them, with one dtype. Only for a back end that lists it as native."""
    batch = broadcast_shapes(first.shape[:-2], second.shape[:-2])
    return _made(operations.MATMUL, [first, second], (*batch, first.shape[-2], second.shape[-1]), first.dtype)


def nonzero(mask: Tracer, count: int) -> Tracer:
    """`flatnonzero` of bools, `count` of which are true. Only for a back end that lists it as native."""
    return _made(operations.NONZERO, [mask], (count,), INDEX)
