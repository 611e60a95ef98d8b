"""The median of each element's neighbours, without an array that holds them all."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import arena.numpy as xp
from arena.graph import primitives
from arena.layout import DType, Shape
from arena.ndimage.boundaries import windows
from arena.ndimage.footprints import Window, reduced
from arena.runtime.dispatch import evaluate

MOST_COMPARED = 25  # neighbours, for which the network still fits a kernel


def median(x: Any, window: Window, mask: Any, mode: str, cval: Any) -> Any:
    """Of an even number, the upper of the middle two. It is NaN if any neighbour is."""
    if mask is None and window.count <= MOST_COMPARED:
        return by_network(window.neighbours(x, mode, cval))
    return _by_bits(window.padded(x, mode, cval), window, mask)


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, for any length."""
    run = 1
    while run < count:
        gap = run
        while gap:
            for low in range(gap % run, count - gap):
                if (low - gap % run) // gap % 2 == 0 and low // (2 * run) == (low + gap) // (2 * run):
                    yield low, low + gap
            gap //= 2
        run *= 2


@functools.cache
def _network(count: int) -> list[tuple[int, int, bool, bool]]:
    """The exchanges that the middle place depends on, and whether each one's minimum and maximum are used."""
    needed, steps = {count // 2}, []
    for low, high in reversed(list(_exchanges(count))):
        if low in needed or high in needed:
            steps.append((low, high, low in needed, high in needed))
            needed |= {low, high}
    return steps[::-1]


def by_network(values: list[Any]) -> Any:
    for low, high, lesser, greater in _network(len(values)):
        pair = values[low], values[high]
        values[low] = xp.minimum(*pair) if lesser else None
        values[high] = xp.maximum(*pair) if greater else None
    return values[len(values) // 2]


def _top_bit(dtype: DType) -> Any:
    return np.dtype(f"u{dtype.itemsize}").type(1 << 8 * dtype.itemsize - 1)


def _keys(x: Any) -> Any:
    """Unsigned integers in the same order."""
    top = _top_bit(x.dtype)
    if x.dtype.kind == "f":
        bits = x.view(top.dtype)
        return xp.where(bits >= top, ~bits, bits | top)
    return x.astype(top.dtype) ^ top if x.dtype.kind == "i" else x.astype(top.dtype)


def _values(keys: Any, dtype: DType) -> Any:
    top = _top_bit(dtype)
    if dtype.kind == "f":
        return xp.where(keys >= top, keys ^ top, ~keys).view(dtype)
    return (keys ^ top if dtype.kind == "i" else keys).astype(dtype)


def _count(flags: Any, axes: Shape) -> Any:
    most = math.prod(flags.shape[axis] for axis in axes)
    return primitives.reduce(flags.astype(np.min_scalar_type(most)), np.add, axes)


def _count_below(keys: Any, trial: Any, mask: Any, axes: Shape) -> Any:
    return _count((keys < trial) & mask, axes)


def _count_all_below(keys: Any, trial: Any, axes: Shape) -> Any:
    return _count(keys < trial, axes)


def _next_trial(trial: Any, below: Any, rank: Any) -> Any:
    bit = trial & -trial
    return np.where(below > rank, trial ^ bit, trial) | (bit >> 1)


def _by_bits(room: Any, window: Window, given: Any) -> Any:
    """Find the median's key from its top bit down, counting the neighbours below a trial for each bit.

    A trial's lowest set bit is the one in question, so every step is the same kernel.
    """
    keys, mask = windows(_keys(room), window.sides), window.mask(given, room)
    rank = window.count // 2 if given is None else mask.sum() // 2
    bits = 1 if room.dtype.kind == "b" else 8 * room.dtype.itemsize
    trial = xp.full_like(keys[(0,) * room.ndim], 1 << bits - 1)
    for _ in range(bits):
        if mask is None:
            below = evaluate(_count_all_below, keys, trial, static=(window.axes,))
        else:
            below = evaluate(_count_below, keys, trial, mask, static=(window.axes,))
        trial = evaluate(_next_trial, trial, below, rank)
    found = _values(trial, room.dtype)
    if room.dtype.kind != "f":
        return found
    return xp.where(xp.isnan(reduced(room, window, given, np.maximum)), np.nan, found)
