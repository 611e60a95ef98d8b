"""What a solver finds out about each frame, and the algebra of a peak's curvature.

Values are plain floats, or arrays with an element for each frame.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.layout import Layout

# A symmetric matrix, by the (row, column) of its upper triangle.
Matrix = Mapping[tuple[int, int], Any]


def triangle(axes: Iterable[int]) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(axes, 2))


def element(matrix: Matrix, row: int, column: int) -> Any:
    return matrix[min(row, column), max(row, column)]


def total(terms: Iterable[Any]) -> Any:
    """`sum`, without the addition of 0 that a trace would record."""
    first, *others = list(terms) or [0.0]
    return functools.reduce(operator.add, others, first)


class Record(NamedTuple):
    """Variances are divided by the share of the transform that the frame fills, so padding changes none."""

    shift: Sequence[Any]
    peak: Any  # the coarse surface at its top
    mass: Any  # sum of |C|, before any normalisation; not finite if a pixel was not
    energy: Any  # sum of |C|^2, which is the variance of the coarse surface
    height: Any  # the last surface climbed, at its top
    curvature: Matrix  # minus its second derivatives there
    scatter: Matrix  # "precise": the variance of its slope
    check: Any  # 1 - rival / peak at whole pixels; "phase": a correlation of pixel differences
    clearance: Any  # the same among summits, which are no flanks of the peak, and without their handicaps
    residual: Any  # "precise": the variance of its height
    step: Sequence[Any]  # "precise": the last pass's correction

    @classmethod
    def of(cls, columns: Iterable[Any], axes: int) -> Record:
        """The reverse of `columns`."""
        rest, pairs = iter(columns), triangle(range(axes))
        shift, sums = list(itertools.islice(rest, axes)), list(itertools.islice(rest, 4))
        curvature, scatter = (dict(zip(pairs, rest, strict=False)) for _ in range(2))
        return cls._make([shift, *sums, curvature, scatter, *itertools.islice(rest, 3), list(rest)])

    def columns(self) -> list[Any]:
        """In the order of `Record` in fused/cu/common.cuh."""
        sums = self.peak, self.mass, self.energy, self.height
        matrices = *self.curvature.values(), *self.scatter.values()
        return [*self.shift, *sums, *matrices, self.check, self.clearance, self.residual, *self.step]


@functools.lru_cache(maxsize=64)
def records_layout(count: int, axes: int = 2) -> Layout:
    return Layout.of((count, axes * (axes + 3) + 7), np.float32)


def chosen(column: Any, values: Sequence[Any]) -> Any:
    """`values[column]`, as one formula."""
    result = values[0]
    for index, value in enumerate(values[1:], 1):
        result = np.where(column == index, value, result)
    return result


def _determinant(matrix: Matrix, rows: Sequence[int], columns: Sequence[int]) -> Any:
    if len(rows) < 2:
        return element(matrix, rows[0], columns[0]) if rows else 1.0
    found = None
    for place, column in enumerate(columns):
        term = element(matrix, rows[0], column) * _determinant(matrix, rows[1:], _without(columns, column))
        found = term if found is None else found - term if place % 2 else found + term
    return found


def _without(axes: Sequence[int], axis: int) -> list[int]:
    return [each for each in axes if each != axis]


def inverse_curvature(ops: Any, curvature: Matrix, free: Sequence[int]) -> Matrix:
    """Over the `free` axes. It is NaN unless the surface is a dome. `ops` has `where`."""
    if not free:
        return {}
    minors = [_determinant(curvature, free[:count], free[:count]) for count in range(1, len(free) + 1)]
    dome = functools.reduce(operator.and_, [minor > 0 for minor in minors])
    factor, inverse = 1 / ops.where(dome, minors[-1], np.nan), {}
    for row, column in triangle(free):
        value = _determinant(curvature, _without(free, row), _without(free, column)) * factor
        inverse[row, column] = -value if (free.index(row) + free.index(column)) % 2 else value
    return inverse
