"""Sums over the rings of a half spectrum, which in a volume are shells.

A table lists the bins ring by ring, in columns of equal length, so that a sum over a ring is a plain
reduction. The mean and the Nyquist bins are in no ring, since they say nothing of a shift.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.arrays.indexing import gather
from arena.layout import Layout, Shape
from arena.registration.translation.compiled.grid import multiplicity, response, signed
from arena.registration.translation.records import total
from arena.registration.translation.settings import RING_SCALE, RINGS, Settings


def _half(periods: Shape) -> Shape:
    return (*periods[:-1], periods[-1] // 2 + 1)


def _layout(periods: Shape) -> Layout:
    bins = math.prod(_half(periods))
    # Longer columns leave fewer sums, and more bins to spare in each ring's last column.
    length = 1 << max(bins.bit_length() // 2 - 2, 1)
    return Layout.of((length + 1, bins // length + RINGS), np.int32 if bins < 2**31 else np.int64)


def _inner_columns(periods: Shape) -> int:
    """At least those of the rings inside |k| = pi: a ball's volume, and the planes through its centre."""
    half, ball = _half(periods), math.pi / (2 * len(periods))
    bins = math.prod(half) * (ball + sum(1 / side for side in half))
    return int(bins) // (_layout(periods).shape[0] - 1) + RINGS


@functools.lru_cache(maxsize=4)
def _table(periods: Shape) -> NDArray[Any]:
    # From whole numbers and in double precision, so that bins on a ring's edge fall alike everywhere.
    squares = total(
        np.where(2 * index == period, np.inf, np.square(2 * np.minimum(index, period - index) / period))
        for index, period in zip(np.indices(_half(periods), sparse=True), periods, strict=True)
    )
    edges = np.r_[(np.arange(1, RINGS) / RING_SCALE) ** 4, np.inf]
    ring = np.searchsorted(edges, squares.ravel(), "right").astype(np.uint8)
    ring[0] = RINGS
    layout, start = _layout(periods), 0
    table, length = np.zeros(layout.shape, layout.dtype), layout.shape[0] - 1
    for number in range(RINGS):
        bins = np.flatnonzero(ring == number)
        columns = -(-bins.size // length)
        table[:-1, start : start + columns].flat[: bins.size] = bins
        table[-1, start:] = number
        start += columns
    table.flags.writeable = False
    return table


def _periods(settings: Settings) -> Shape:
    return (1, 1) if settings.method == "phase" else settings.periods  # which reads no ring


def table_layout(settings: Settings) -> Layout:
    return _layout(_periods(settings))


def ring_table(settings: Settings) -> NDArray[Any]:
    """Flat indices of bins, padded with 0. The last row holds each column's ring."""
    return _table(_periods(settings))


class Rings:
    """The bins of all rings, or of those `inside` |k| = pi. `table` is `ring_table`, on the device."""

    def __init__(self, table: Any, settings: Settings, *, inside: bool) -> None:
        table, count = (
            (table[:, : _inner_columns(settings.periods)], RING_SCALE) if inside else (table, RINGS)
        )
        self._bins, self._ring = table[:-1], table[-1]
        self._membership = (self._ring[:, None] == xp.arange(count)).astype(np.float32)
        rest, places = self._bins, list[Any]()
        for side in _half(settings.periods)[:0:-1]:
            places.insert(0, rest - rest // side * side)
            rest = rest // side
        places.insert(0, rest)
        indices = [*map(signed, places, settings.periods[:-1]), places[-1]]
        self.k = [
            index.astype(np.float32) * (2 * math.pi / period)
            for index, period in zip(indices, settings.periods, strict=True)
        ]
        self.count = xp.where(self._bins == 0, 0, multiplicity(indices[-1]))
        # This undoes the Laplacians in a product of two spectra, and counts each bin's mirror image.
        self.weight = self.count / xp.square(total(map(response, self.k)) + settings.softening)

    def take(self, spectra: Any) -> Any:
        return gather(spectra.reshape(len(spectra), -1), [self._bins], 1)

    def totals(self, sums: Any) -> Any:
        """(frames, rings), from (frames, columns)."""
        return (sums[:, None] @ self._membership)[:, 0].astype(float)

    def spread(self, values: Any) -> Any:
        """(frames, columns), from (frames, rings)."""
        count = values.shape[1]
        return xp.where(self._ring < count, gather(values, [xp.minimum(self._ring, count - 1)], 1), 0)


def power(spectra: Any) -> Any:
    return xp.square(spectra.real) + xp.square(spectra.imag)
