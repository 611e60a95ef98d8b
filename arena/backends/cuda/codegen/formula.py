"""Tracing a NumPy formula into C++ for `cu/elementwise.cu`, with NumPy's own promotion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from arena.backends.cuda.codegen.types import Kind, c_type
from arena.backends.protocol import Formula
from arena.layout import DType

_ARITHMETIC = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
}
UFUNCS: dict[np.ufunc, str] = {
    **_ARITHMETIC,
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
    np.invert: "inverted({})",
    np.logical_and: "cast<bool>({}) && cast<bool>({})",
    np.logical_or: "cast<bool>({}) || cast<bool>({})",
    np.logical_not: "!cast<bool>({})",
    np.isnan: "is_nan({})",
    np.isfinite: "is_finite({})",
    np.isinf: "!is_finite({0}) && !is_nan({0})",
    np.absolute: "magnitude({})",
    np.conjugate: "conjugate({})",
    np.minimum: "minimum({}, {})",
    np.maximum: "maximum({}, {})",
    # The rest are for floats only.
    np.power: "pow({}, {})",
    np.hypot: "hypot({}, {})",
    np.arctan2: "atan2({}, {})",
    np.fmin: "fmin({}, {})",
    np.fmax: "fmax({}, {})",
    **{
        ufunc: f"{ufunc.__name__}({{}})"
        for ufunc in (np.sqrt, np.exp, np.log, np.sin, np.cos, np.floor, np.ceil, np.rint)
    },
}


class Value(NDArrayOperatorsMixin):
    """One element, as a C++ variable."""

    def __init__(self, statements: list[str], kind: Kind, expression: str) -> None:
        self._statements = statements
        self.kind = kind
        self.dtype = np.dtype(kind)
        self.name = f"v{len(statements)}"
        statements.append(f"const {c_type(kind)} {self.name} = cast<{c_type(kind)}>({expression});")

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its values: use np.where")

    def astype(self, dtype: Any) -> Value:
        return Value(self._statements, np.dtype(dtype), self.name)

    @property
    def real(self) -> Value:
        return self.astype(np.finfo(self.dtype).dtype) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Value:
        if self.dtype.kind == "c":
            return Value(self._statements, np.finfo(self.dtype).dtype, f"{self.name}.im")
        return Value(self._statements, self.kind, "0")

    def conj(self) -> Any:
        return np.conjugate(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Value:
        if ufunc not in UFUNCS or method != "__call__" or options:
            raise TypeError(f"formulas cannot use np.{ufunc.__name__} in this way")
        values = [_lifted(self._statements, each) for each in inputs]
        *loop, result = ufunc.resolve_dtypes((*(value.kind for value in values), None))
        weak = ufunc in _ARITHMETIC and all(isinstance(value.kind, type) for value in values)
        kind = type(result.type().item()) if weak else result
        return Value(self._statements, kind, UFUNCS[ufunc].format(*map(_computed_as, values, loop)))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function is np.real or function is np.imag:
            return getattr(self, function.__name__)
        if function is not np.where:
            return NotImplemented
        condition, *choices = (_lifted(self._statements, each) for each in args)
        dtype = np.result_type(
            *(each.kind() if isinstance(each.kind, type) else each.kind for each in choices)
        )
        yes, no = (_computed_as(choice, dtype) for choice in choices)
        return Value(self._statements, dtype, f"cast<bool>({condition.name}) ? {yes} : {no}")


def _computed_as(value: Value, dtype: DType) -> str:
    converted = f"cast<{c_type(dtype)}>({value.name})"
    return f"cast<float>({converted})" if dtype == np.float16 else converted


def scalar_kind(scalar: Any) -> Kind:
    return type(scalar) if type(scalar) in (int, float, complex) else np.asarray(scalar).dtype


def _lifted(statements: list[str], value: Any) -> Value:
    if isinstance(value, Value):
        return value
    kind = scalar_kind(value)
    if np.dtype(kind).kind in "biu":
        return Value(statements, kind, f"{int(value) % 2**64}ULL")
    real, imag = (f"from_bits({np.float64(part).view(np.uint64)}ULL)" for part in (value.real, value.imag))
    return Value(
        statements, kind, f"Complex<double>{{{real}, {imag}}}" if np.dtype(kind).kind == "c" else real
    )


def trace(formula: Formula, operands: Sequence[tuple[Kind, str]]) -> tuple[str, DType]:
    """A function body and the dtype that it returns, from each operand's kind and the C++ that reads it."""
    statements: list[str] = []
    result = _lifted(statements, formula(*(Value(statements, kind, reading) for kind, reading in operands)))
    return " ".join([*statements, f"return {result.name};"]), result.dtype
