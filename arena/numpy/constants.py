"""Constants, the dtypes by name, and helpers that take no array. They are NumPy's own objects."""

# fmt: off
from numpy import (  # noqa: I001
    bool, bool_, cdouble, complex64, complex128, complexfloating, csingle, double, e, errstate, euler_gamma,
    float16, float32, float64, floating, generic, half, inexact, inf, int8, int16, int32, int64, int_,
    integer, intp, nan, ndindex, newaxis, number, pi, signedinteger, single, uint8, uint16, uint32, uint64,
    uintp, unsignedinteger,
)

from arena.arrays.array import Array as ndarray

__all__ = [
    "bool", "bool_", "cdouble", "complex64", "complex128", "complexfloating", "csingle", "double", "e",
    "errstate", "euler_gamma", "float16", "float32", "float64", "floating", "generic", "half", "inexact",
    "inf", "int8", "int16", "int32", "int64", "int_", "integer", "intp", "nan", "ndarray", "ndindex",
    "newaxis", "number", "pi", "signedinteger", "single", "uint8", "uint16", "uint32", "uint64", "uintp",
    "unsignedinteger",
]
# fmt: on
