"""Arrays as sets. The `unique` functions wait for the device, to learn how many values there are."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.arrays.indexing import Selection, flatnonzero, gather, iota, scatter
from arena.graph import primitives
from arena.graph.primitives import INDEX
from arena.layout import Layout
from arena.numpy.operands import as_array, as_arrays
from arena.numpy.searching import searchsorted
from arena.numpy.sorting import argsort, sort
from arena.runtime import creation
from arena.runtime.dispatch import evaluate

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


def _differs(earlier: Any, later: Any, equal_nan: bool) -> Any:
    differs = earlier != later
    if equal_nan and earlier.dtype.kind in "fc":
        differs = differs & ~np.isnan(earlier)  # only NaN follows NaN
    return differs if differs.ndim == 1 else primitives.reduce(differs, np.add, (1,))


def _row_order(rows: Any) -> Any:
    """Stable sorts by each column in turn, from the last, leave rows in dictionary order."""
    order = iota(rows, len(rows))
    for column in rows.T[::-1]:
        order = gather(order, [argsort(gather(column, [order]))])
    return order


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values, or slices along `axis`, and on request their first places, inverse and counts.

    They are always sorted.

    >>> print(*xp.unique([3, 1, 3], return_counts=True))
    [1 3] [1 2]
    """
    array, order = as_array(ar), None
    axis = None if axis is None else normalize_axis_index(operator.index(axis), array.ndim)
    if axis is not None and array.ndim > 1:
        others = [each for each in range(array.ndim) if each != axis]
        length = math.prod(array.shape[each] for each in others)
        items, equal_nan = array.transpose(axis, *others).reshape(array.shape[axis], length), False
        order = _row_order(items)
    else:
        items, axis = array.ravel(), None
        order = argsort(items) if return_index or return_inverse else None
    items = sort(items) if order is None else gather(items, [order])
    # True where a run of equal items starts, and after the last run.
    bounds = creation.empty(array._allocator, Layout.of((len(items) + 1,), bool))
    bounds[:: max(len(items), 1)] = True
    evaluate(_differs, items[:-1], items[1:], static=(bool(equal_nan),), out=bounds[1:-1])
    edges = flatnonzero(bounds)
    starts = edges[:-1]
    firsts = gather(order, [starts]) if return_index or axis is not None else None
    results = [gather(items, [starts]) if axis is None else gather(array, [firsts], axis)]
    if return_index:
        results.append(firsts)
    if return_inverse:
        bounds[0] = False
        runs = evaluate(primitives.scan, bounds[:-1], static=(np.add, 0, INDEX))
        inverse = creation.empty(array._allocator, runs._layout)
        scatter(Selection(inverse, [order], 0, True), runs)
        results.append(inverse.reshape(array.shape) if axis is None else inverse)
    if return_counts:
        results.append(edges[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct values, their first places, the inverse and the counts. Each NaN is distinct.

    >>> print(*xp.unique_all([3, 1, 3]))
    [1 3] [1 0] [1 0 1] [1 2]
    """
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs. Each NaN is distinct.

    >>> print(xp.unique_counts([3, 1, 3]).counts)
    [1 2]
    """
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct values, and the indices into them that give `x`. Each NaN is distinct.

    >>> print(xp.unique_inverse([3, 1, 3]).inverse_indices)
    [1 0 1]
    """
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Any:
    """The distinct values, sorted. Each NaN is distinct.

    >>> print(xp.unique_values([3, 1, 3]))
    [1 3]
    """
    return unique(x, equal_nan=False)


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    """Whether each element is among the test elements. It always sorts them, whatever the hints.

    >>> print(xp.isin([1, 2, 3], [3, 1]))
    [ True False  True]
    """
    if kind not in (None, "sort", "table"):
        raise ValueError(f"kind is None, 'sort' or 'table', not {kind!r}")
    element, tests = as_arrays(element, test_elements)
    if not tests.size:
        return creation.empty(element._live_allocator, Layout.of(element.shape, bool)).fill(bool(invert))
    keys = element
    if {element.dtype.kind, tests.dtype.kind} == {"i", "u"} and np.result_type(
        element.dtype, tests.dtype
    ).kind == "f":
        keys = element.astype(tests.dtype)  # what wraps round fails the exact comparison below
    tests = sort(tests, None)
    # Without the last, a search cannot end beyond it.
    nearest = gather(tests, [searchsorted(tests[:-1], keys)])
    return evaluate(np.not_equal if invert else np.equal, nearest, element)
