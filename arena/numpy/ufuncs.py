"""NumPy's `ufunc` interface, for the operations in `graph/operations.py`."""

import math
from typing import Any

import numpy as np

from arena.arrays.array import Array
from arena.arrays.assignment import assign_at
from arena.arrays.methods import namespace
from arena.arrays.views import view
from arena.graph import primitives
from arena.graph.dtypes import WEAK
from arena.graph.operations import UFUNCS
from arena.graph.tracer import broadcast_shapes
from arena.layout import DType, Span, checked_dtype
from arena.numpy.operands import apply, as_array, as_arrays, delivered, device_arrays, layout_of
from arena.runtime.casting import assignable_scalar, is_scalar
from arena.runtime.dispatch import evaluate
from arena.runtime.numbers import example
from arena.runtime.recording import recorder

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "nanmin",
    "fmax": "nanmax",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = {"add": "cumsum", "multiply": "cumprod"}
_SCATTERS = {
    "add": "add",
    "subtract": "add",
    "multiply": "multiply",
    "minimum": "minimum",
    "maximum": "maximum",
}
_SHORT_CUTS: dict[Any, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, 1: np.positive}


def _docstring(function: np.ufunc) -> str:
    name, integers = function.__name__, not any(loop.startswith("d") for loop in function.types)
    first = [5, 6] if integers else [1.5, 2.0] if name == "arccosh" else [0.25, 0.75]
    operands = [first, 2][: function.nin]
    result, call = function(*operands), f"xp.{name}({', '.join(map(str, operands))})"
    if result.dtype.kind == "f":
        result, call = result.round(3), f"{call}.round(3)"
    return f"`numpy.{name}` of each element.\n\n>>> print({call}.tolist())\n{result.tolist()}\n"


def _with_options(*arguments: Any) -> Any:
    """The operands, then the mask and the old values if there are such, then four statics."""
    *operands, function, dtype, casting, stored = arguments
    inputs, masking = operands[: function.nin], operands[function.nin :]
    # NumPy judges the casts, on arrays without elements.
    function(
        *(each.node.kind(0) if each.node.weak else np.empty(0, each.dtype) for each in inputs),
        out=None if stored is None else np.empty(0, stored),
        dtype=dtype,
        casting=casting,
    )
    if dtype is not None:
        kinds, signature = (*(each.node.kind for each in inputs), None), (*[None] * len(inputs), dtype)
        loop = function.resolve_dtypes(kinds, signature=signature, casting="unsafe")
        inputs = inputs if dtype.kind == "b" else list(map(primitives.converted, inputs, loop))
    result = function(*inputs)
    if masking and function is np.power and result.dtype.kind == "i":
        # Negative exponents are masked out by now, but the host would still refuse them.
        result = function(inputs[0], np.maximum(inputs[1].astype(result.dtype), 0))
    result = result.astype(result.dtype if stored is None else stored)
    if not masking:
        return result
    if masking[0].dtype != bool:
        raise TypeError(f"where= takes bools, not {masking[0].dtype}: compare it with 0 first")
    return np.where(masking[0], result, result.dtype.type(0) if stored is None else masking[1])


class ufunc:
    """An elementwise function, with NumPy's `out=`, `where=`, `dtype=` and `casting=`.

    Where `where=` is false and there is no `out=`, the result is 0.
    """

    __module__ = "arena.numpy"
    nout = 1

    def __init__(self, function: np.ufunc) -> None:
        self._function = function
        self.__name__, self.__doc__ = UFUNCS[function].name, _docstring(function)
        self.nin, self.nargs, self.identity = function.nin, function.nargs, function.identity

    def __repr__(self) -> str:
        return f"<arena ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(
        self,
        *operands: Any,
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: str = "same_kind",
    ) -> Any:
        if len(operands) != self.nin:
            if len(operands) != self.nargs or out is not None:
                raise TypeError(
                    f"{self.__name__} takes {self.nin} operand(s) and at most one out, "
                    f"not {len(operands) + (out is not None)} arrays"
                )
            operands, out = operands[:-1], operands[-1]
        if type(out) is tuple:
            if len(out) != 1:
                raise ValueError(f"{self.__name__} has one result, so out= has one entry, not {len(out)}")
            (out,) = out
        if (
            where is True
            and dtype is None
            and casting == "same_kind"
            and (out is None or isinstance(out, Array))
        ):
            return self._plain(operands, out)
        if out is not None and not isinstance(out, np.ndarray) and next(device_arrays(out), None) is not out:
            raise TypeError(f"out= takes an array, not {type(out).__name__}")
        if isinstance(where, list | tuple | int) and where is not True and not list(device_arrays(where)):
            where = np.asarray(where, bool)
        return self._general(operands, out, where, None if dtype is None else checked_dtype(dtype), casting)

    def _plain(self, operands: tuple[Any, ...], out: Any) -> Any:
        return apply(self._function, *operands, out=out)

    def _general(self, operands: tuple[Any, ...], out: Any, where: Any, dtype: Any, casting: str) -> Any:
        masking = () if where is True else (where,) if out is None else (where, out)
        layout = None if out is None else layout_of(out)
        static = self._function, dtype, casting, None if layout is None else layout.dtype
        if layout is None or isinstance(out, Array):
            return apply(_with_options, *operands, *masking, static=static, out=out)
        result = apply(_with_options, *operands, *masking, static=static)
        return delivered(view(result, Span.broadcast_to, layout.shape), out)

    def _found(self, table: dict[str, str], method: str) -> str:
        if self.__name__ not in table:
            raise (TypeError if self.nin == 2 or method == "at" else ValueError)(
                f"arena.numpy has no {self.__name__}.{method}, only that of {', '.join(table)}: "
                "asnumpy() copies an array to the host for NumPy's"
            )
        return table[self.__name__]

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        **options: Any,
    ) -> Any:
        """Fold along `axis`, as `sum`, `prod`, `min`, `max`, `nanmin`, `nanmax`, `all` or `any` does."""
        name, array = self._found(_REDUCTIONS, "reduce"), as_array(array)
        if dtype is not None and name in ("sum", "prod"):
            options["dtype"] = dtype
        elif dtype is not None:
            array = self(array, array, dtype=dtype, casting="unsafe")  # these folds keep a repeated value
        axis = None if not array.ndim and axis in (0, -1) else axis
        return getattr(namespace(), name)(array, axis=axis, out=out, keepdims=keepdims, **options)

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
        """The running fold along `axis`, as `cumsum` or `cumprod` gives it."""
        name, array = self._found(_SCANS, "accumulate"), as_array(array)
        if not array.ndim:
            raise TypeError("a 0-d array has no axis to accumulate along")
        if axis is None and array.ndim > 1:
            raise ValueError("accumulate works along one axis: name it, or ravel() the array first")
        return getattr(namespace(), name)(array, axis=axis, dtype=dtype, out=out)

    def outer(self, a: Any, b: Any, /, **options: Any) -> Any:
        """The function of every pair of elements, with the axes of `a` first."""
        if self.nin != 2:
            raise ValueError(f"outer needs a function of two operands, and {self.__name__} takes one")
        a, b = as_arrays(a, b)
        return self(a[(..., *[None] * b.ndim)], b, **options)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Fold `b` into `a[indices]` in place, once for each time that an index occurs."""
        fold = getattr(np, self._found(_SCATTERS, "at"))
        if not isinstance(a, Array):
            raise TypeError(
                f"at changes an arena array in place, not a {type(a).__name__}: use asarray() first"
            )
        if b is None:
            raise ValueError(f"{self.__name__}.at needs the values as its third argument")
        if fold is not self._function:
            b = assignable_scalar(b, a.dtype) if is_scalar(b) else b
            b = evaluate(_negated, as_arrays(a, b)[1], static=(a.dtype,))
        assign_at(a, indices, b, fold)


def _negated(values: Any, dtype: DType) -> Any:
    """In the target's dtype, where unsigned numbers wrap round as they will in the sum."""
    if not np.can_cast(values.dtype, dtype, "same_kind") and not {values.dtype.kind, dtype.kind} <= {
        "i",
        "u",
    }:
        raise TypeError(f"storing {values.dtype} as {dtype} would lose data: convert it with astype() first")
    return -values.astype(dtype)


def _short_cut(base: Any, function: np.ufunc, kind: type) -> Any:
    return function(base.astype(np.power(base, kind(1)).dtype))


def _count_negative(exponent: Any, mask: Any) -> Any:
    found = ((exponent < 0) & mask).astype(primitives.INDEX)
    return primitives.reduce(found, np.add, tuple(range(found.ndim)))


def _kind(operand: Any) -> Any:
    return example(operand) if type(example(operand)) in WEAK else layout_of(operand).dtype


def _refuse_negative_powers(base: Any, exponent: Any, where: Any, dtype: DType | None) -> None:
    """The kernel could only give a wrong number. For signed exponents on the device, this waits for it."""
    plain = isinstance(exponent, int | np.integer)
    if (plain and exponent >= 0) or (dtype is None and isinstance(exponent, float)):
        return
    if (np.result_type(_kind(base), _kind(exponent)) if dtype is None else dtype).kind != "i":
        return
    layouts = [layout_of(each) for each in (base, exponent, where)]
    if layouts[1].dtype.kind in "bu" or not math.prod(broadcast_shapes(*(each.shape for each in layouts))):
        return
    text = "integers cannot be raised to negative integer powers: make either one a float"
    if recorder() is not None and not (plain and where is True):
        recorder().require(_count_negative, as_arrays(exponent, where), (), ValueError, text)
    elif (plain and where is True) or int(evaluate(_count_negative, *as_arrays(exponent, where))):
        raise ValueError(text)


class Power(ufunc):
    """Takes NumPy's short cuts for a few exponents, and refuses negative powers of integers."""

    __module__ = "arena.numpy"

    def _plain(self, operands: tuple[Any, ...], out: Any) -> Any:
        base, exponent = operands
        if isinstance(base, Array) and isinstance(exponent, int | float | np.floating | np.integer):
            function = next((each for power, each in _SHORT_CUTS.items() if exponent == power), None)
            if (
                function is not None
                and type(exponent) is not bool
                and (exponent > 0 or base.dtype.kind in "fc")
            ):
                return evaluate(_short_cut, base, static=(function, type(example(exponent))), out=out)
        _refuse_negative_powers(base, exponent, True, None)
        return apply(np.power, base, exponent, out=out)

    def _general(self, operands: tuple[Any, ...], out: Any, where: Any, dtype: Any, casting: str) -> Any:
        _refuse_negative_powers(operands[0], operands[1], where, dtype)
        return super()._general(operands, out, where, dtype, casting)
