"""The C++ type of each dtype, as `cu/numeric.cuh` names them."""

import numpy as np

from arena.graph.dtypes import Kind

C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float16": "Half",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def c_type(kind: Kind) -> str:
    return C_TYPES[np.dtype(kind).name]
