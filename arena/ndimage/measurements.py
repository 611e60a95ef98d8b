"""The centre of mass, of a whole array or of its labelled parts."""

from typing import Any

import numpy as np

import arena.numpy as xp
from arena.arrays.indexing import Selection, gather, scatter
from arena.ndimage.arguments import refuse_complex
from arena.ndimage.boundaries import counting
from arena.ndimage.running import DOUBLE, as_dtype, compiled
from arena.numpy.operands import as_arrays
from arena.runtime.recording import recorder


def _sums_by_label(arrays: list[Any], labels: Any, index: Any) -> list[Any]:
    """One pass over each array, however many labels are wanted, and however large they are."""
    common = np.result_type(labels.dtype, index.dtype)
    labels, index = as_dtype(labels, common).reshape(-1), as_dtype(index, common).reshape(-1)
    ordered = xp.sort(index)
    slots = xp.minimum(xp.searchsorted(ordered, labels), index.size - 1)
    wanted, places, found = gather(ordered, [slots]) == labels, xp.searchsorted(ordered, index), []
    for array in arrays:
        sums = xp.zeros_like(index, DOUBLE)
        scatter(Selection(sums, [slots], 0, False), xp.where(wanted, array.reshape(-1), 0), np.add)
        found.append(gather(sums, [places]))
    return found


def _center_of_mass(x: Any, labels: Any = None, index: Any = None) -> Any:
    """A row for each axis."""
    mass = as_dtype(x, DOUBLE)
    arrays = [mass, *(mass * counting(x, x.shape, axis) for axis in range(x.ndim))]
    if labels is not None:
        labels, *arrays = xp.broadcast_arrays(labels, *arrays)
    if labels is None:
        total, *moments = (array.sum() for array in arrays)
    elif index is None or not index.ndim:
        wanted = labels > 0 if index is None else labels == index
        total, *moments = (xp.where(wanted, array, 0).sum() for array in arrays)
    else:
        total, *moments = _sums_by_label(arrays, labels, index)
    return xp.stack([moment / total for moment in moments])


def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The mean of the coordinates, weighted by the values: of all elements, or of those with a label.

    It is a tuple of floats, or a list of those for a list of labels. A compiled function gets 0-d arrays.

    >>> print(*ndimage.center_of_mass([[0, 1], [0, 3]]))
    0.75 1.0
    """
    given = [input] if labels is None else [input, labels] if index is None else [input, labels, index]
    x, *others = as_arrays(*given)
    refuse_complex(x, "center_of_mass")
    if len(others) == 2 and others[1].ndim > 1:
        raise ValueError(f"index is one label or a list of them, not an array of shape {others[1].shape}")
    if not x.ndim or (len(others) == 2 and not others[1].size):
        return [] if x.ndim else ()
    rows = compiled(_center_of_mass)(None, x, *others)
    rows = rows.get() if recorder() is None else rows
    return tuple(rows) if rows.ndim == 1 else [tuple(centre) for centre in rows.T]
