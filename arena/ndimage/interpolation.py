"""Moving and warping an array. Each function works out coordinates, and `splines.py` the values there."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.compiled.arguments import is_array
from arena.layout import DType, Shape
from arena.ndimage.arguments import (
    checked_mode,
    fill_value,
    integer,
    is_sequence,
    number,
    numbers,
    refuse_complex,
)
from arena.ndimage.boundaries import counting
from arena.ndimage.running import DOUBLE, output_dtype, refuse_if, run, scalar
from arena.ndimage.splines import Spline, sampled
from arena.numpy.operands import as_array, as_arrays, layout_of
from arena.runtime.buffer import on_device


def _spline(x: Any, shape: Shape, order: Any, mode: Any, prefilter: Any) -> Spline:
    if not 0 <= (order := integer(order, "order")) <= 5:
        raise RuntimeError(f"order is 0, 1 or 3, not {order}")
    if order not in (0, 1, 3):
        raise NotImplementedError(f"order is 0, 1 or 3: for {order}, pass asnumpy(array) to scipy.ndimage")
    if not x.ndim or not shape:
        raise RuntimeError("the input and the result need at least one dimension")
    if not x.size and 0 not in shape:
        raise ValueError(f"an input of shape {x.shape} has no values to interpolate")
    return Spline(order, checked_mode(mode), bool(prefilter))


def _map_coordinates(x: Any, dtype: DType, coordinates: Any, spline: Spline, cval: Any) -> Any:
    return sampled(x, dtype, list(coordinates), spline, cval)


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The values at `coordinates`, whose first axis runs over the axes of the input.

    >>> print(ndimage.map_coordinates([[0.0, 1.0], [2.0, 3.0]], [[0.5, 1.0], [0.5, 0.25]], order=1))
    [1.5  2.25]
    """
    x, coordinates = as_arrays(input, coordinates)
    refuse_complex(coordinates, "coordinates")
    shape = coordinates.shape[1:]
    spline = _spline(x, shape, order, mode, prefilter)
    if len(coordinates) != x.ndim:
        raise RuntimeError(f"coordinates has shape {coordinates.shape}, but its first side must be {x.ndim}")
    dtype = output_dtype(output, x.dtype)
    return run(_map_coordinates, output, shape, dtype, x, coordinates, spline, fill_value(cval, x))


def _grids(x: Any, shape: Shape) -> list[Any]:
    return [counting(x, shape, axis).astype(DOUBLE) for axis in range(len(shape))]


def _shift(x: Any, dtype: DType, shifts: Sequence[Any], spline: Spline, cval: Any) -> Any:
    return sampled(x, dtype, list(map(operator.sub, _grids(x, x.shape), shifts)), spline, cval)


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The array, moved by `shift` towards higher indices.

    >>> print(ndimage.shift([2.0, 4.0, 8.0], 0.5, order=1, mode="nearest"))
    [2. 3. 6.]
    """
    x = as_array(input)
    options = numbers(shift, "shift", x), _spline(x, x.shape, order, mode, prefilter), fill_value(cval, x)
    return run(_shift, output, x.shape, output_dtype(output, x.dtype), x, *options)


def _zoom(
    x: Any,
    dtype: DType,
    scales: Sequence[Any],
    offsets: Sequence[Any],
    shape: Shape,
    spline: Spline,
    cval: Any,
) -> Any:
    coordinates = []
    for grid, given, offset in zip(_grids(x, shape), scales, offsets, strict=True):
        # Rounded as in SciPy, since the last digit decides whether a point on the edge is inside.
        scale = scalar(given, DOUBLE, x)
        coordinates.append(xp.where(scale == 0, offset, (grid + offset / scale) * scale))
    return sampled(x, dtype, coordinates, spline, cval)


def _affine_transform(
    x: Any, dtype: DType, rows: Sequence[Any], offsets: Sequence[Any], shape: Shape, spline: Spline, cval: Any
) -> Any:
    if len(rows) > x.ndim:
        wrong = (entry != (place == len(shape)) for place, entry in enumerate(rows[-1]))
        text = "the last row of a homogeneous matrix must be zeros, and then a 1"
        refuse_if(functools.reduce(operator.or_, wrong), ValueError, text)
    grids = _grids(x, shape)
    coordinates = [
        functools.reduce(operator.add, map(operator.mul, grids, row), offset)
        for row, offset in zip(rows, offsets, strict=False)
    ]
    return sampled(x, dtype, coordinates, spline, cval)


def _entries(matrix: Any, x: Any, depth: int = 0) -> Any:
    """Nested lists of run-time values."""
    if depth and not is_sequence(matrix):
        return number(matrix, "matrix", x)
    if depth == 2 or not is_sequence(matrix):
        raise RuntimeError("matrix must have one or two dimensions")
    return [_entries(each, x, depth + 1) for each in matrix]


def _result_shape(x: Any, output_shape: Any, output: Any) -> Shape:
    if output_shape is None:
        return tuple(layout_of(output).shape if is_array(output) else x.shape)
    if not is_sequence(output_shape):
        raise TypeError(f"output_shape takes a side for each axis, not {output_shape!r}")
    shape = tuple(integer(side, "output_shape") for side in output_shape)
    if any(side < 0 for side in shape):
        raise ValueError(f"output_shape cannot have a negative side, as {shape} has")
    return shape


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The result at `p` is the input at `matrix @ p + offset`.

    A 1-D `matrix` is the diagonal. One with a further column, or a further column and row, holds the offset.

    >>> print(ndimage.affine_transform([0.0, 2.0, 6.0], [[0.5]], output_shape=(5,), order=1))
    [0. 1. 2. 4. 6.]
    """
    x = as_array(input)
    shape, dtype = _result_shape(x, output_shape, output), output_dtype(output, x.dtype)
    options = shape, _spline(x, shape, order, mode, prefilter), fill_value(cval, x)
    if on_device(matrix):
        matrix = as_arrays(x, matrix)[1]
    rows = _entries(np.asarray(matrix) if is_array(matrix) and not on_device(matrix) else matrix, x)
    widths = {len(row) if isinstance(row, list) else None for row in rows}
    if widths == {None} and len(rows) == x.ndim == len(shape):
        return run(_zoom, output, shape, dtype, x, rows, numbers(offset, "offset", x), *options)
    if widths == {len(shape)} and len(rows) == x.ndim:
        offsets = numbers(offset, "offset", x)
    elif widths == {x.ndim + 1} and len(shape) == x.ndim and len(rows) in (x.ndim, x.ndim + 1):
        offsets = tuple(row[-1] for row in rows[: x.ndim])
    else:
        raise RuntimeError(
            f"this matrix does not take {len(shape)} coordinates of the result to {x.ndim} of the input"
        )
    return run(_affine_transform, output, shape, dtype, x, rows, offsets, *options)
