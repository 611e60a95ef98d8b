"""Sorting along an axis. Every sort is stable, and puts NaN last."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arena.graph import primitives
from arena.numpy.operands import as_array, contiguous
from arena.runtime.dispatch import evaluate

__all__ = ["argpartition", "argsort", "partition", "sort"]


def _reversed_order(x: Any) -> Any:
    """Its own inverse, which cannot overflow."""
    return -x if x.dtype.kind in "fc" else ~x


def _sorted(a: Any, axis: Any, indices: bool, descending: Any = False) -> Any:
    array = as_array(a)
    if axis is None or (indices and not array.ndim):
        array = array.ravel()
    last = array.ndim - 1
    axis = last if axis is None else normalize_axis_index(operator.index(axis), array.ndim)
    swap = [{axis: last, last: axis}.get(each, each) for each in range(array.ndim)]
    rows = array if axis == last else array.transpose(swap)
    rows = evaluate(_reversed_order, rows) if descending else contiguous(rows)
    rows = evaluate(primitives.sort, rows, static=(indices,))
    result = rows if axis == last else rows.transpose(swap)
    return evaluate(_reversed_order, result) if descending and not indices else contiguous(result)


def _check_options(kind: Any, order: Any, stable: Any = None) -> None:
    if order is not None:
        raise ValueError("order= names fields, which arena arrays do not have")
    if kind is not None and stable is not None:
        raise ValueError("kind= and stable= mean the same: pass only one")
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"kind is 'quicksort', 'mergesort', 'heapsort' or 'stable', not {kind!r}")


def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = False,
) -> Any:
    """A copy sorted along an axis, with NaN last in either direction.

    >>> print(xp.sort([3, 1, 2]))
    [1 2 3]
    """
    _check_options(kind, order, stable)
    return _sorted(a, axis, False, descending)


def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = False,
) -> Any:
    """The indices that sort along an axis. Equal values keep their order, whatever the `kind`.

    >>> print(xp.argsort([3, 1, 3], descending=True))
    [0 2 1]
    """
    _check_options(kind, order, stable)
    return _sorted(a, axis, True, descending)


def _partitioned(a: Any, kth: Any, axis: Any, kind: str, order: Any, indices: bool) -> Any:
    _check_options(None, order)
    if kind != "introselect":
        raise ValueError(f"kind is 'introselect', not {kind!r}")
    result = _sorted(a, axis, indices)
    length = result.shape[axis or 0]
    for place in map(operator.index, kth if np.shape(kth) else [kth]):
        if result.size and not -length <= place < length:
            raise ValueError(f"kth {place} is out of bounds for an axis of length {length}")
    return result


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Any:
    """A copy with nothing greater before place `kth`, and nothing less after it. It is in fact sorted.

    >>> print(xp.partition([7, 1, 5], 1))
    [1 5 7]
    """
    return _partitioned(a, kth, axis, kind, order, False)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Any:
    """The indices that partition along an axis. They in fact sort it.

    >>> print(xp.argpartition([7, 1, 5], 1))
    [1 2 0]
    """
    return _partitioned(a, kth, axis, kind, order, True)
