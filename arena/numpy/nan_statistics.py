"""Statistics that leave NaN out. Where nothing is left they give NaN, without NumPy's warning."""

from typing import Any

import numpy as np

from arena.numpy.operands import as_array, delivered
from arena.numpy.reductions import averaged, reduced, spread

__all__ = ["nanmax", "nanmean", "nanmin", "nanprod", "nanstd", "nansum", "nanvar"]


def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum of the values that are not NaN.

    >>> print(xp.nansum([1, np.nan, 3]))
    4.0
    """
    return reduced(np.add, a, axis, dtype, out, keepdims, initial, where, skips_nan=True)


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product of the values that are not NaN.

    >>> print(xp.nanprod([2, np.nan, 3]))
    6.0
    """
    return reduced(np.multiply, a, axis, dtype, out, keepdims, initial, where, skips_nan=True)


def _extreme(fold: np.ufunc, a: Any, axis: Any, out: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    a = as_array(a)
    if a.dtype.kind in "fc" and a.size:
        fold = np.fmin if fold is np.minimum else np.fmax
    return reduced(fold, a, axis, None, out, keepdims, initial, where)


def nanmin(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """The least of the values that are not NaN.

    >>> print(xp.nanmin([2, np.nan, 3]))
    2.0
    """
    return _extreme(np.minimum, a, axis, out, keepdims, initial, where)


def nanmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """The greatest of the values that are not NaN.

    >>> print(xp.nanmax([2, np.nan, 3]))
    3.0
    """
    return _extreme(np.maximum, a, axis, out, keepdims, initial, where)


def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """The mean of the values that are not NaN.

    >>> print(xp.nanmean([1, np.nan, 3]))
    2.0
    """
    return delivered(averaged(a, axis, dtype, bool(keepdims), where, skips_nan=True), out, "unsafe")


def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """The variance of the values that are not NaN.

    >>> print(xp.nanvar([1, np.nan, 5]))
    4.0
    """
    result = spread(a, axis, dtype, ddof, bool(keepdims), where, mean, correction, root=False, skips_nan=True)
    return delivered(result, out)


def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """The standard deviation of the values that are not NaN.

    >>> print(xp.nanstd([1, np.nan, 5]))
    2.0
    """
    result = spread(a, axis, dtype, ddof, bool(keepdims), where, mean, correction, root=True, skips_nan=True)
    return delivered(result, out)
