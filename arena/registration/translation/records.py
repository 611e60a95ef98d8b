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

from arena.layout import Layout, Shape

# A symmetric matrix, by the (row, column) of its upper triangle.
Matrix = Mapping[tuple[int, int], Any]


@functools.cache
def triangle(axes: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple(itertools.combinations_with_replacement(axes, 2))


def total(terms: Iterable[Any]) -> Any:
    """`sum`, without the addition of 0 that a trace would record."""
    return functools.reduce(operator.add, list(terms) or [0.0])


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
    def of(cls, columns: Sequence[Any], axes: int) -> Record:
        """The reverse of `columns`."""
        pairs = triangle(range(axes))
        curvature = dict(zip(pairs, columns[axes + 4 :], strict=False))
        scatter = dict(zip(pairs, columns[axes + 4 + len(pairs) :], strict=False))
        return cls._make(
            [
                columns[:axes],
                *columns[axes : axes + 4],
                curvature,
                scatter,
                *columns[-axes - 3 : -axes],
                columns[-axes:],
            ]
        )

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


def _adjugate(upper: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """Of a symmetric matrix of one to three rows, and its leading minors."""
    if len(upper) == 1:
        return [1.0], upper
    if len(upper) == 3:
        a, b, c = upper
        return [c, -b, a], [a, a * c - b * b]
    a, b, c, d, e, f = upper
    found = [d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b]
    return found, [a, found[-1], a * found[0] + b * found[1] + c * found[2]]


def inverse_curvature(ops: Any, curvature: Matrix, free: Shape) -> Matrix:
    """Both triangles, over the `free` axes. It is NaN unless the surface is a dome. `ops` has `where`."""
    if not free:
        return {}
    adjugate, minors = _adjugate([curvature[pair] for pair in triangle(free)])
    dome = functools.reduce(operator.and_, [minor > 0 for minor in minors])
    factor, inverse = 1 / ops.where(dome, minors[-1], np.nan), {}
    for (row, column), value in zip(triangle(free), adjugate, strict=True):
        inverse[row, column] = inverse[column, row] = value * factor
    return inverse
