"""Which conversions happen without being asked for."""

from __future__ import annotations

import numbers
import warnings
from typing import Any

import numpy as np

from arena.layout import DType
from arena.runtime.numbers import Number, derived

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def is_scalar(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_) and not isinstance(value, np.timedelta64)


def check_kind(source: DType, target: DType) -> None:
    """Refuse to store complex numbers as real ones, fractions as integers, or numbers as bools."""
    if _KINDS[source.kind] > _KINDS[target.kind]:
        raise TypeError(f"storing {source} as {target} would lose data: convert it with astype() first")


def may_overflow(source: DType, target: DType) -> bool:
    return target.kind in "iu" and not np.can_cast(source, target)


def check_range(low: int, high: int, dtype: DType) -> None:
    if low < np.iinfo(dtype).min or high > np.iinfo(dtype).max:
        raise ValueError(f"values from {low} to {high} do not fit in {dtype}: use a wider dtype")


def assignable_scalar(value: Any, dtype: DType) -> Any:
    """`value` as `dtype`, if no more than precision is lost."""
    if type(value) is Number:
        return derived(assignable_scalar, value, dtype)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if not is_scalar(value):
        raise TypeError(f"a number is needed, not {type(value).__name__}; set() copies an array in")
    try:
        if dtype.kind != "c" and value.imag:
            raise ValueError
        exact = value if dtype.kind == "c" else value.real
        converted: np.generic = dtype.type(int(exact) if dtype.kind in "biu" else exact)
        if dtype.kind in "biu" and converted.item() != exact:
            raise ValueError
    except (OverflowError, ValueError):
        raise ValueError(f"{value!r} does not fit in {dtype}: use another dtype, or round it first") from None
    return converted


def warn_if_complex_is_lost(source: DType, target: DType, stacklevel: int = 3) -> None:
    if source.kind == "c" and target.kind in "iuf":
        message = f"casting {source} to {target} discards the imaginary part; .real says so"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=stacklevel)
