"""The table of operations, which both back ends and `arena.numpy` read.

An elementwise operation is a NumPy function, which gives its meaning and runs it on the host, and a C++
expression on `backends/cuda/cu/elementary.cuh`. Each back end has a program for each of the other operations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    numpy: Callable[..., Any] | None = None
    cpp: str | None = None  # its operands have been converted to the types of NumPy's loop

    @property
    def elementwise(self) -> bool:
        return self.cpp is not None


def _complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    result.real, result.imag = real, imag
    return result


_EXPRESSIONS: dict[np.ufunc, str] = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
    np.positive: "{}",
    np.square: "{0} * {0}",
    np.equal: "is_equal({}, {})",
    np.not_equal: "!is_equal({}, {})",
    np.less: "is_less({}, {})",
    np.greater: "is_less({1}, {0})",
    np.less_equal: "is_less({0}, {1}) || is_equal({0}, {1})",
    np.greater_equal: "is_less({1}, {0}) || is_equal({0}, {1})",
    np.bitwise_and: "{} & {}",
    np.bitwise_or: "{} | {}",
    np.bitwise_xor: "{} ^ {}",
    np.logical_and: "cast<bool>({}) && cast<bool>({})",
    np.logical_or: "cast<bool>({}) || cast<bool>({})",
    np.logical_xor: "cast<bool>({}) != cast<bool>({})",
    np.logical_not: "!cast<bool>({})",
    np.isnan: "is_nan({})",
    np.isinf: "is_infinite({})",
    np.isfinite: "is_finite({})",
    np.fabs: "op::absolute({})",
    np.float_power: "op::power({}, {})",
}
# Each of these is the function of its own name in C++.
_FUNCTIONS = """
    absolute sign signbit copysign nextafter heaviside conjugate reciprocal power floor_divide remainder fmod
    invert left_shift right_shift minimum maximum fmin fmax floor ceil trunc rint deg2rad rad2deg
    sqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p logaddexp
    sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
"""
_EXPRESSIONS |= {
    (ufunc := getattr(np, name)): f"op::{name}({', '.join(['{}'] * ufunc.nin)})"
    for name in _FUNCTIONS.split()
}

UFUNCS = {ufunc: Operation(ufunc.__name__, ufunc, cpp) for ufunc, cpp in _EXPRESSIONS.items()}
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

CAST = Operation("cast", np.real, "{}")  # every result is converted to its node's dtype
IMAG = Operation("imag", np.imag, "{}.im")
COMPLEX = Operation("complex", _complex, "op::from_parts({}, {})")
WHERE = Operation("where", np.where, "{} ? {} : {}")

# The leaves of a graph.
PARAMETER, CONSTANT, IOTA = map(Operation, ("parameter", "constant", "iota"))
# `primitives.py` says what each of these does.
REDUCE, ARG_REDUCE, SCAN, SORT, SEARCH = map(Operation, ("reduce", "arg_reduce", "scan", "sort", "search"))
GATHER, SCATTER, ROLL, FFT = map(Operation, ("gather", "scatter", "roll", "fft"))
MATMUL, NONZERO = map(Operation, ("matmul", "nonzero"))
# Only compiled functions have these. `values.py` has VIEW and UPDATE, and a NUMBER is given at each call.
INPUT, NUMBER, VIEW, UPDATE = map(Operation, ("input", "number", "view", "update"))
# A view whose second input is added to each index; a value's bytes as another dtype; a scatter into a value.
TAKE, BITCAST, PUT = map(Operation, ("take", "bitcast", "put"))
COPY = Operation("copy", np.real, "{}")  # a value that needs memory of its own
# The unscaled FFT along one axis. Its attributes are its `schedule.Lines`, and whether it is the inverse.
TRANSFORM = Operation("transform")
# In a kernel: the element of a storage at an index, to which any input is added; and an index as an int64.
LOAD, POSITION = map(Operation, ("load", "position"))
