"""Ranges, grids, and matrices that are made from the places of their elements."""

import math
import operator
from typing import Any

import numpy as np

from arena.arrays.array import Array
from arena.arrays.views import view
from arena.graph import primitives
from arena.graph.dtypes import promoted
from arena.graph.primitives import converted
from arena.graph.tracer import broadcast_shapes
from arena.layout import DType, Span, checked_count, checked_dtype, checked_shape, working_dtype
from arena.numpy.creation import asarray, empty, zeros
from arena.numpy.operands import allocator_of, apply, as_array, as_arrays, checked_axes, layout_of
from arena.runtime.allocator import Allocator
from arena.runtime.casting import is_scalar
from arena.runtime.dispatch import evaluate

# fmt: off
__all__ = [
    "arange", "diag", "eye", "identity", "indices", "linspace", "logspace", "meshgrid", "mgrid", "ogrid",
    "tri", "tril", "triu",
]
# fmt: on


def _iota(allocator: Allocator, length: int) -> Any:
    return evaluate(primitives.iota, static=(length,), allocator=allocator)


def _along(line: Any, axis: int, ndim: int) -> Any:
    return line[(*[None] * axis, slice(None), *[None] * (ndim - axis - 1))]


def _ramp(first: Any, step: Any, length: int, dtype: DType) -> Any:
    return (first + primitives.iota(length).astype(step.dtype) * step).astype(dtype)


def _number(value: Any) -> Any:
    return value.get()[()] if isinstance(value, Array) else value


def arange(
    start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    """Real numbers from `start` up to but not including `stop`, `step` apart.

    >>> print(xp.arange(1, 8, 3))
    [1 4 7]
    """
    allocator = allocator_of(device, start, stop, step)
    if stop is None:
        start, stop = None, start
    bounds = [_number(each) for each in (0 if start is None else start, stop, 1 if step is None else step)]
    given = [np.asarray(each) for each in bounds]
    if any(each.ndim or each.dtype.kind not in "biuf" for each in given):
        raise TypeError(f"arange takes real numbers, not {bounds}; linspace takes complex ones and arrays")
    kind = np.result_type(np.int64, *given) if dtype is None else checked_dtype(dtype)
    # NumPy counts in the precision of the bounds, which decides whether a float32 `stop` is reached.
    narrow = any(each.dtype.kind == "f" and each.itemsize < 8 for each in given)
    start, stop, step = bounds if narrow else (each.item() for each in given)
    if not step:
        raise ZeroDivisionError("arange needs a step other than 0")
    steps = (stop - start) / step
    if not math.isfinite(steps):
        raise ValueError(f"arange cannot count from {start} to {stop} in steps of {step}")
    length = max(math.ceil(steps), int(start < stop if step > 0 else start > stop))
    if kind.kind == "b" and length > 2:
        raise TypeError(f"a range of bools has at most 2 elements, not {length}")
    # As in NumPy, the step is the difference of the first two elements once they are converted.
    head = np.zeros(2, kind)
    head[:length] = [start, start + step][:length]
    head = head.astype(working_dtype(kind) if kind.kind in "fc" else np.int64)
    difference = np.diff(head)[0] if length > 1 else head[1]
    return evaluate(_ramp, head[0], difference, static=(length, kind), allocator=allocator)


def _step(start: Any, stop: Any, intervals: Any) -> Any:
    dtype = promoted(start.node.kind, stop.node.kind, float)
    return (stop.astype(dtype) - start.astype(dtype)) / intervals


def _floored(values: Any, dtype: DType | None) -> Any:
    if dtype is None:
        return values
    return (np.floor(values) if dtype.kind in "iu" else values).astype(dtype)


def _spaced(place: Any, start: Any, stop: Any, intervals: Any, dtype: DType | None) -> Any:
    step = _step(start, stop, intervals)
    return _floored(place.astype(step.dtype) * step + start.astype(step.dtype), dtype)


def _spaced_numbers(start: Any, stop: Any, intervals: Any, dtype: DType | None, num: int) -> Any:
    return _spaced(primitives.iota(num), start, stop, intervals, dtype)


def _endpoint(start: Any, stop: Any, dtype: DType | None) -> Any:
    return _floored(stop.astype(_step(start, stop, 1.0).dtype), dtype)


def _moved_first(array: Any, axis: int) -> Any:
    """With its first axis at `axis`."""
    (axis,) = checked_axes(operator.index(axis), array.ndim)
    return array.transpose(*range(1, axis + 1), 0, *range(axis + 1, array.ndim)) if axis else array


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, which may be arrays.

    >>> print(xp.linspace(0, 1, 3))
    [0.  0.5 1. ]
    """
    allocator, num = allocator_of(device, start, stop), checked_count(num, "num")
    intervals = num - bool(endpoint)
    operands = start, stop, float(max(intervals, 1))
    kind = None if dtype is None else checked_dtype(dtype)
    if is_scalar(start) and is_scalar(stop):
        result = evaluate(_spaced_numbers, *operands, static=(kind, num), allocator=allocator)
    else:
        ndim = len(broadcast_shapes(layout_of(start).shape, layout_of(stop).shape))
        result = apply(_spaced, _along(_iota(allocator, num), 0, ndim + 1), *operands, static=(kind,))
    if endpoint and num > 1:  # which the steps may miss by a rounding
        apply(_endpoint, start, stop, static=(kind,), out=result[-1])
    result = _moved_first(result, axis)
    if not retstep:
        return result
    if intervals <= 0:
        return result, asarray(np.nan, device=allocator.arena)
    return result, evaluate(_step, start, stop, float(intervals), allocator=allocator)


def _raised(exponent: Any, base: Any, dtype: DType | None) -> Any:
    result = np.power(base, exponent)
    return result if dtype is None else result.astype(dtype)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`base` to the powers that `linspace` gives.

    >>> print(xp.logspace(0, 2, 3).round(3))
    [  1.  10. 100.]
    """
    exponents = linspace(start, stop, num, endpoint, device=allocator_of(device, start, stop, base).arena)
    spare = len(layout_of(base).shape) + 1 - exponents.ndim
    static = (None if dtype is None else checked_dtype(dtype),)
    return _moved_first(apply(_raised, exponents[(slice(None), *[None] * spare)], base, static=static), axis)


def _from_places(allocator: Allocator, rows: Any, columns: Any, k: Any) -> tuple[Any, Any]:
    """The number of each column, and the column in which diagonal `k` crosses each row."""
    rows, columns = checked_shape((rows, rows if columns is None else columns))
    dtype = np.dtype(np.int32 if rows + columns < 2**31 else np.int64)
    k = min(max(operator.index(k), -rows), columns)
    column, crossing = (
        evaluate(_ramp, dtype.type(first), dtype.type(1), static=(length, dtype), allocator=allocator)
        for first, length in ((0, columns), (k, rows))
    )
    return column, crossing[:, None]


def _below(column: Any, crossing: Any, dtype: DType) -> Any:
    return (column <= crossing).astype(dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None) -> Any:
    """Ones on the diagonal that lies `k` above the main one, and zeros elsewhere.

    >>> print(xp.eye(2, 3, k=1, dtype=int))
    [[0 1 0]
     [0 0 1]]
    """
    matrix = zeros((N, N if M is None else M), dtype, device=device)
    evaluate(converted, True, static=(matrix.dtype,), out=matrix.diagonal(k))
    return matrix


def identity(n: int, dtype: Any = None, *, device: Any = None) -> Any:
    """The identity matrix.

    >>> print(xp.identity(2))
    [[1. 0.]
     [0. 1.]]
    """
    return eye(n, dtype=dtype, device=device)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None) -> Any:
    """Ones on and below diagonal `k`, and zeros above it.

    >>> print(xp.tri(2))
    [[1. 0.]
     [1. 1.]]
    """
    static = (checked_dtype(float if dtype is None else dtype),)
    return evaluate(_below, *_from_places(allocator_of(device), N, M, k), static=static)


def _kept(matrix: Any, column: Any, crossing: Any, compare: np.ufunc) -> Any:
    return np.where(compare(column, crossing), matrix, matrix.dtype.type(0))


def _triangle(matrix: Any, k: int, compare: np.ufunc) -> Any:
    matrix = as_array(matrix)
    if not matrix.ndim:
        raise TypeError("a 0-d array has no triangle: pass a matrix")
    places = _from_places(matrix._live_allocator, matrix.shape[-2:][0], matrix.shape[-1], k)
    return evaluate(_kept, matrix, *places, static=(compare,))


def tril(m: Any, k: int = 0) -> Any:
    """A copy of each matrix, with zeros above diagonal `k`.

    >>> print(xp.tril([[1, 2], [3, 4]]))
    [[1 0]
     [3 4]]
    """
    return _triangle(m, k, np.less_equal)


def triu(m: Any, k: int = 0) -> Any:
    """A copy of each matrix, with zeros below diagonal `k`.

    >>> print(xp.triu([[1, 2], [3, 4]]))
    [[1 2]
     [0 4]]
    """
    return _triangle(m, k, np.greater_equal)


def diag(v: Any, k: int = 0) -> Any:
    """A view of diagonal `k` of a matrix, or a matrix with a vector there.

    >>> print(xp.diag([1, 2]))
    [[1 0]
     [0 2]]
    """
    v, k = as_array(v), operator.index(k)
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}")
    side = len(v) + abs(k)
    matrix = zeros((side, side), v.dtype, device=v.device)
    matrix.ravel()[max(k, -k * side) :: side + 1][: len(v)] = v
    return matrix


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    """Coordinate arrays from coordinate vectors. With "xy" the first two axes are swapped.

    >>> print(*xp.meshgrid([1, 2], [5]))
    [[1 2]] [[5 5]]
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    axes[:2] = axes[:2][:: -1 if indexing == "xy" else 1]
    grids = [_along(line.ravel(), axis, len(xi)) for line, axis in zip(as_arrays(*xi), axes, strict=True)]
    if not sparse:
        shape = broadcast_shapes(*(grid.shape for grid in grids))
        grids = [view(grid, Span.broadcast_to, shape) for grid in grids]
    return tuple(grid.copy() if copy else grid for grid in grids)


def _grid(lines: list[Any], dtype: DType, sparse: bool, device: Any) -> Any:
    grids = [_along(line, axis, len(lines)) for axis, line in enumerate(lines)]
    if sparse:
        return tuple(grid.astype(dtype, copy=False) for grid in grids)
    result = empty((len(lines), *map(len, lines)), dtype, device=device)
    for grid, part in zip(grids, result, strict=True):
        evaluate(converted, grid, static=(dtype,), out=part)
    return result


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False, *, device: Any = None) -> Any:
    """The coordinates of every element of an array of that shape, axis by axis.

    >>> print(*xp.indices((1, 3)))
    [[0 0 0]] [[0 1 2]]
    """
    lines = [_iota(allocator_of(device), side) for side in checked_shape(tuple(dimensions))]
    return _grid(lines, checked_dtype(dtype), sparse, device)


class _Grid:
    """Coordinates from slices: all in one array from `mgrid`, and one for each axis from `ogrid`.

    A complex step is a number of points, which then include the stop.

    >>> print(xp.mgrid[0:1:3j])
    [0.  0.5 1. ]
    """

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._line(key)
        if not isinstance(key, tuple | list) or not all(isinstance(part, slice) for part in key):
            raise TypeError(f"a grid is indexed by slices, as in [0:4, -1:1:5j], not by {key!r}")
        return _grid([self._line(part) for part in key], self._dtype(key), self._sparse, None)

    @staticmethod
    def _dtype(parts: Any) -> DType:
        given = [each for part in parts for each in (part.start, part.stop, part.step) if each is not None]
        numbers: list[Any] = [
            abs(each) if isinstance(each, complex | np.complexfloating) else each for each in given
        ]
        dtype = np.result_type(0, *(getattr(each, "dtype", each) for each in numbers))
        np.array([each for each in numbers if type(each) is int], dtype)  # which refuses what does not fit
        return dtype

    @staticmethod
    def _line(part: slice) -> Any:
        start = 0 if part.start is None else part.start
        if isinstance(part.step, complex | np.complexfloating):
            return linspace(start, part.stop, int(np.abs(part.step)))
        return arange(start, part.stop, part.step)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
