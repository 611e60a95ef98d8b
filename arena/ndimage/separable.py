"""Linear filters that work along one axis after another."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import arena.numpy as xp
from arena.arrays.indexing import iota
from arena.layout import DType, Shape
from arena.ndimage.arguments import (
    fill_value,
    filter_modes,
    filtered_axes,
    for_each_axis,
    integer,
    integers,
    number,
)
from arena.ndimage.boundaries import MOST_TAPS, Neighbours, along
from arena.ndimage.footprints import Window, folded
from arena.ndimage.kernels import weighted_sum
from arena.ndimage.running import as_dtype, between_passes, output_dtype, run, truncated, working_dtype
from arena.numpy.operands import as_array
from arena.runtime.buffer import on_device
from arena.runtime.numbers import derived

LEAST_SIGMA = 1e-15  # SciPy leaves an axis alone up to this


def symmetric(
    x: Any, axis: int, half: Sequence[Any], mode: str, cval: Any, odd: bool = False, margin: int = 0
) -> Any:
    """Correlate with weights of which `half` runs from the centre on. The others are the same, or if `odd`
    their negatives. The result reaches `margin` beyond both edges.

    The terms are added in SciPy's order, since truncating to an integer shows the last digit.
    """
    radius = len(half) - 1
    sides, starts = along(axis, x.ndim, 2 * radius + 1, 1), along(axis, x.ndim, -radius - margin)
    shape = tuple(map(operator.add, x.shape, along(axis, x.ndim, 2 * margin)))
    neighbours = Neighbours(x, sides, starts, mode, cval, 2 * radius + 1, shape)
    total = neighbours[along(axis, x.ndim, radius)] * half[0]
    for distance in range(radius, 0, -1):
        after, before = (neighbours[along(axis, x.ndim, radius + way * distance)] for way in (1, -1))
        total = total + (after - before if odd else after + before) * half[distance]
    return total


def _pass(x: Any, dtype: DType, axis: int, half: Sequence[Any], mode: str, cval: Any, odd: bool) -> Any:
    x = as_dtype(x, working_dtype(x.dtype, dtype))
    return truncated(symmetric(x, axis, half, mode, cval, odd), between_passes(dtype))


def _finished(x: Any, given: Any, dtype: DType) -> Any:
    """Where no axis is filtered, the result is a converted copy."""
    return x.astype(dtype) if x is given else as_dtype(x, dtype)


def _bell(places: Any, sigma: Any, order: int, exp: Any) -> Any:
    """The weights to correlate with, by Hermite's recurrence. `places` is NumPy's or the arena's."""
    variance = sigma * sigma
    weights = exp(-0.5 / variance * (places * places))
    lower, weights = 0.0, weights / weights.sum()
    for done in range(order):
        lower, weights = weights, (places * weights - done * lower) / variance
    return weights


@functools.lru_cache(maxsize=64)
def _half_bell(sigma: float, order: int, radius: int) -> list[float]:
    return list(_bell(np.arange(-radius, radius + 1), sigma, order, np.exp)[radius:].tolist())


def _weight(sigma: float, order: int, radius: int, distance: int) -> float:
    return _half_bell(sigma, order, radius)[distance]


def _gaussian_filter(given: Any, dtype: DType, passes: Sequence[tuple[Any, ...]], cval: Any) -> Any:
    x = given
    for axis, sigma, order, radius, mode in passes:
        if 2 * radius < MOST_TAPS or dtype.kind not in "fc":
            # Each weight is a number that the call works out, so a new sigma needs no upload.
            half = [derived(_weight, sigma, order, radius, distance) for distance in range(radius + 1)]
            x = _pass(x, dtype, axis, half, mode, cval, order % 2 == 1)
        else:
            x, window = (
                as_dtype(x, working_dtype(x.dtype, dtype)),
                Window.line(axis, x.ndim, 2 * radius + 1, 0),
            )
            weights = _bell(iota(x, 2 * radius + 1) - radius, sigma, order, xp.exp).astype(x.dtype)
            x = as_dtype(weighted_sum(x, weights, window, mode, cval, False), dtype)
    return _finished(x, given, dtype)


def _width(value: Any, name: str) -> Any:
    if on_device(value):
        raise TypeError(f"{name} sets the filter's length, so it is a number or a tuple, not an arena array")
    return number(value, name, None)


def _radius(sigma: Any, truncate: Any) -> int:
    if not abs(reach := truncate * sigma) < math.inf:
        raise ValueError(f"sigma and truncate must be finite, not {float(sigma)} and {float(truncate)}")
    return int(reach + 0.5)


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    """Blur with a Gaussian, or with its derivative of that `order`, cut off at `truncate` times `sigma`.

    >>> print(ndimage.gaussian_filter([0.0, 0.0, 1.0, 0.0, 0.0], 0.5).round(2))
    [0.   0.11 0.79 0.11 0.  ]
    """
    x = as_array(input)
    axes, passes = filtered_axes(axes, x.ndim), []
    sigmas, radii = for_each_axis(sigma, len(axes), "sigma"), for_each_axis(radius, len(axes), "radius")
    orders, modes = integers(order, len(axes), "order"), filter_modes(mode, len(axes))
    for axis, width, derivative, reach, edge in zip(axes, sigmas, orders, radii, modes, strict=True):
        if (width := _width(width, "sigma")) > LEAST_SIGMA:
            reach = _radius(width, _width(truncate, "truncate")) if reach is None else reach
            if not isinstance(reach, int | np.integer) or reach < 0:
                raise ValueError(f"the radius must be an integer that is not negative, not {reach!r}")
            if derivative < 0:
                raise ValueError(f"order cannot be negative, as {derivative} is")
            passes.append((axis, width, derivative, int(reach), edge))
    return run(
        _gaussian_filter, output, x.shape, output_dtype(output, x.dtype), x, passes, fill_value(cval, x)
    )


def lines_of(size: Any, origin: Any, mode: Any, axes: Shape, ndim: int) -> list[tuple[Window, str]]:
    """A box as a line along each axis, with its mode. As in SciPy, a size below 2 leaves an axis alone."""
    sizes = [int(_width(each, "size")) for each in for_each_axis(size, len(axes), "size")]
    origins = integers(origin, len(axes), "origin")
    lines = zip(axes, sizes, origins, filter_modes(mode, len(axes)), strict=True)
    return [(Window.line(axis, ndim, side, moved), edge) for axis, side, moved, edge in lines if side > 1]


def _uniform_filter(given: Any, dtype: DType, lines: Sequence[tuple[Window, str]], cval: Any) -> Any:
    x = given
    for line, mode in lines:
        total = folded(as_dtype(x, working_dtype(x.dtype, dtype)), line, None, np.add, mode, cval)
        x = truncated(total / line.count, between_passes(dtype))
    return _finished(x, given, dtype)


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The mean of a box around each element.

    >>> print(ndimage.uniform_filter([0.0, 0.0, 6.0, 0.0, 3.0], 3))
    [0. 2. 2. 3. 2.]
    """
    x = as_array(input)
    lines = lines_of(size, origin, mode, filtered_axes(axes, x.ndim), x.ndim)
    return run(_uniform_filter, output, x.shape, output_dtype(output, x.dtype), x, lines, fill_value(cval, x))


def _sobel(x: Any, dtype: DType, axis: int, modes: Sequence[str], cval: Any) -> Any:
    x = _pass(x, dtype, axis, (0, 1), modes[axis], cval, True)
    for other in range(x.ndim):
        if other != axis:
            x = _pass(x, dtype, other, (2, 1), modes[other], cval, False)
    return as_dtype(x, dtype)


def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    """The central difference along `axis`, smoothed with (1, 2, 1) along the others.

    >>> print(ndimage.sobel([0, 1, 4, 9]))
    [1 4 8 5]
    """
    x = as_array(input)
    options = normalize_axis_index(integer(axis, "axis"), x.ndim), filter_modes(mode, x.ndim)
    return run(_sobel, output, x.shape, output_dtype(output, x.dtype), x, *options, fill_value(cval, x))


def _laplace(x: Any, dtype: DType, axes: Shape, modes: Sequence[str], cval: Any) -> Any:
    terms = [
        as_dtype(_pass(x, dtype, axis, (-2, 1), mode, cval, False), dtype)
        for axis, mode in zip(axes, modes, strict=True)
    ]
    return functools.reduce(operator.add, terms) if terms else x.astype(dtype)


def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    """The sum of the second differences along the axes.

    >>> print(ndimage.laplace([0, 1, 4, 9]))
    [ 1  2  2 -5]
    """
    x = as_array(input)
    axes = filtered_axes(axes, x.ndim)
    options = axes, filter_modes(mode, len(axes)), fill_value(cval, x)
    return run(_laplace, output, x.shape, output_dtype(output, x.dtype), x, *options)
