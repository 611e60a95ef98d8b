"""The table's elementwise operations by name. They are spelled out so that editors and mypy see them."""

from typing import Any

import numpy as np

from arena.numpy.operands import as_array, delivered
from arena.numpy.ufuncs import Power, ufunc

# fmt: off
__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "divmod",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "ufunc",
]
# fmt: on

add, subtract, multiply, divide = map(ufunc, (np.add, np.subtract, np.multiply, np.divide))
negative, positive, reciprocal, square = map(ufunc, (np.negative, np.positive, np.reciprocal, np.square))
floor_divide, remainder, fmod, float_power = map(
    ufunc, (np.floor_divide, np.remainder, np.fmod, np.float_power)
)
equal, not_equal, less, less_equal = map(ufunc, (np.equal, np.not_equal, np.less, np.less_equal))
greater, greater_equal = map(ufunc, (np.greater, np.greater_equal))
minimum, maximum, fmin, fmax = map(ufunc, (np.minimum, np.maximum, np.fmin, np.fmax))
bitwise_and, bitwise_or, bitwise_xor = map(ufunc, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
invert, left_shift, right_shift = map(ufunc, (np.invert, np.left_shift, np.right_shift))
logical_and, logical_or, logical_xor, logical_not = map(
    ufunc, (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
)
isnan, isinf, isfinite, signbit = map(ufunc, (np.isnan, np.isinf, np.isfinite, np.signbit))
absolute, fabs, sign, conjugate = map(ufunc, (np.absolute, np.fabs, np.sign, np.conjugate))
copysign, nextafter, heaviside = map(ufunc, (np.copysign, np.nextafter, np.heaviside))
floor, ceil, trunc, rint = map(ufunc, (np.floor, np.ceil, np.trunc, np.rint))
sqrt, cbrt, hypot = map(ufunc, (np.sqrt, np.cbrt, np.hypot))
exp, exp2, expm1, logaddexp = map(ufunc, (np.exp, np.exp2, np.expm1, np.logaddexp))
log, log2, log10, log1p = map(ufunc, (np.log, np.log2, np.log10, np.log1p))
sin, cos, tan, deg2rad, rad2deg = map(ufunc, (np.sin, np.cos, np.tan, np.deg2rad, np.rad2deg))
arcsin, arccos, arctan, arctan2 = map(ufunc, (np.arcsin, np.arccos, np.arctan, np.arctan2))
sinh, cosh, tanh = map(ufunc, (np.sinh, np.cosh, np.tanh))
arcsinh, arccosh, arctanh = map(ufunc, (np.arcsinh, np.arccosh, np.arctanh))
power = Power(np.power)

# The standard's spellings, and NumPy's other ones.
abs, conj, pow = absolute, conjugate, power
asin, acos, atan, atan2 = arcsin, arccos, arctan, arctan2
asinh, acosh, atanh = arcsinh, arccosh, arctanh
bitwise_invert, bitwise_left_shift, bitwise_right_shift = invert, left_shift, right_shift
bitwise_not, mod, true_divide, degrees, radians = invert, remainder, divide, rad2deg, deg2rad


def divmod(x1: Any, x2: Any, /, *outputs: Any, out: Any = None, **options: Any) -> tuple[Any, Any]:
    """The floor of the quotient, and the remainder.

    >>> print(*xp.divmod([7, -7], 2))
    [ 3 -4] [1 1]
    """
    if (outputs and out is not None) or len(outputs) > 2 or not isinstance(out, tuple | None):
        raise TypeError("divmod has two results: give out=(quotient, remainder)")
    if out is not None and len(out) != 2:
        raise ValueError(f"divmod has two results, so out= has two entries, not {len(out)}")
    first, second = out or (*outputs, None, None)[:2]
    # The first output may be an operand, so it is written last.
    held = None if first is None else as_array(first).copy()
    quotient = floor_divide(x1, x2, out=held, **options)
    rest = remainder(x1, x2, out=second, **options)
    return delivered(quotient, first), rest
