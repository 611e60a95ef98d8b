"""NumPy's rules for dtypes, and the precision in which folds add up."""

from typing import Any, TypeAlias

import numpy as np

from arena.layout import DType

# Python's int, float and complex are "weak": they take the precision of what they meet.
Kind: TypeAlias = DType | type
WEAK = (int, float, complex)


def kind_of(scalar: Any) -> Kind:
    return type(scalar) if type(scalar) in WEAK else np.asarray(scalar).dtype


def promoted(*kinds: Kind) -> DType:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def sum_dtype(dtype: DType) -> DType:
    """The default for sums and products, which widen bools and small integers."""
    return np.dtype({"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype))


def total_dtype(fold: np.ufunc, dtype: DType) -> DType:
    """What a fold of such values carries. Double precision keeps the digits of a long sum."""
    if dtype.kind in "fc" and fold in (np.add, np.multiply):
        return np.result_type(dtype, np.float64)
    return np.dtype(np.float32) if dtype == np.float16 else dtype
