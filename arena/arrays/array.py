"""The surface that arena arrays have on both back ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arena.backends.protocol import identity
from arena.layout import Layout, checked_dtype, numeric_array
from arena.runtime import dispatch, stream_order
from arena.runtime.buffer import Buffer, on_device
from arena.runtime.call import Call
from arena.runtime.casting import assignable_scalar, check_assignable, is_scalar, warn_if_complex_is_lost
from arena.runtime.output import Output

_OPERATOR_UFUNCS = (np.add, np.subtract, np.multiply, np.true_divide, *dispatch.COMPARISONS)


def _real_part(value: Any) -> Any:
    return value.real


def _imaginary_part(value: Any) -> Any:
    return value.imag


def _operator(ufunc: np.ufunc, side: str = "left") -> Callable[[Array, Any], Any]:
    def operate(self: Array, other: Any) -> Any:
        if not dispatch.is_operand(other):
            return NotImplemented
        operands = (other, self) if side == "right" else (self, other)
        return dispatch.apply(ufunc, *operands, out=self if side == "in place" else None)

    return operate


def _as_tuple(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The sides or axes of `f(2, 3)` or `f((2, 3))`."""
    return tuple(arguments[0]) if len(arguments) == 1 and np.iterable(arguments[0]) else arguments


class Array(Buffer):
    """An array on a lease from an arena. Its views share the lease; everything else is a new array."""

    __slots__ = ()

    # Data

    # These four keep PyCUDA's signatures on both back ends. `async_` changes nothing.

    def set(self, ary: Any, async_: bool = False, stream: Any = None) -> None:
        """Copy in an array of the same shape, whatever its strides or byte order."""
        self._assign(ary, stream, broadcast=False)

    def get(
        self,
        ary: NDArray[Any] | None = None,
        pagelocked: bool = False,
        async_: bool = False,
        stream: Any = None,
    ) -> NDArray[Any]:
        """A copy on the host, in `ary` if that is given, and complete on return."""
        if ary is not None and not isinstance(ary, np.ndarray):
            raise TypeError(f"get() fills a NumPy array, not {type(ary).__name__}; pass a stream as stream=")
        with Call(self._live_allocator, stream, "get") as call:
            source = call.span(self)
            if ary is None and not pagelocked:
                return call.get(source)
            ary = call.backend.pinned(Layout.of(self.shape, self.dtype)) if ary is None else ary
            result = Output(call, ary, source.layout, False)
            if result.overlaps_a_source:
                ary[...] = call.get(source)
            else:
                result.finish(source)
            return ary

    def set_async(self, ary: Any, stream: Any = None) -> None:
        self.set(ary, stream=stream)

    def get_async(self, stream: Any = None, ary: NDArray[Any] | None = None) -> NDArray[Any]:
        return self.get(ary, stream=stream)

    def fill(self, value: Any, stream: Any = None) -> Self:
        with Call(self._live_allocator, stream, "fill") as call:
            call.map(identity, call.span(self), assignable_scalar(value, self.dtype))
        return self

    def used_on(self, stream: Any) -> Self:
        """Declare your own work on `stream`, queued already or later, and order it behind the work so far."""
        pin = self._pin()
        backend = self._allocator.open_backend()
        stream_order.declare(backend, pin.details, backend.stream(stream))
        return self

    def _assign(self, data: Any, stream: Any, *, broadcast: bool) -> None:
        with Call(self._live_allocator, stream, "set") as call:
            data = data if on_device(data) else numeric_array(data)
            source = call.source(data)
            while broadcast and source.ndim > self.ndim and len(source) == 1:
                source = source[0, ...]
            stretches = source.ndim <= self.ndim and all(
                theirs in (1, ours)
                for theirs, ours in zip(source.shape[::-1], self.shape[::-1], strict=False)
            )
            if source.shape != self.shape and not (broadcast and stretches):
                raise ValueError(f"cannot copy shape {source.shape} into an array of shape {self.shape}")
            check_assignable(data if isinstance(data, np.ndarray) else source, self.dtype)
            dispatch.assign(call, call.span(self), source)

    # Views

    def __getitem__(self, index: Any) -> Self:
        return self._viewing(self._span()[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        if is_scalar(value):
            self[index].fill(value)
        else:
            self[index]._assign(value, None, broadcast=True)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length; get() or float() reads its value")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def view(self, dtype: DTypeLike | None = None) -> Self:
        span = self._span()
        return self._viewing(span if dtype is None else span.view(checked_dtype(dtype)))

    def transpose(self, *axes: Any) -> Self:
        return self._viewing(self._span().transpose(None if not axes or axes[0] is None else _as_tuple(axes)))

    @property
    def T(self) -> Self:
        return self.transpose()

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        """A view; raises where NumPy would copy."""
        if order not in ("C", "F"):
            raise ValueError(f"order is 'C' or 'F', not {order!r}")
        span, sides = self._span(), _as_tuple(shape)
        return self._viewing(
            span.reshape(sides) if order == "C" else span.transpose().reshape(sides[::-1]).transpose()
        )

    def ravel(self) -> Self:
        return self.reshape(self.size)

    def squeeze(self) -> Self:
        return self[tuple(0 if side == 1 else slice(None) for side in self.shape)]

    # New arrays

    def copy(self, *, stream: Any = None) -> Array:
        return dispatch.transform(self, identity, self.dtype, stream)

    def astype(self, dtype: DTypeLike, stream: Any = None) -> Array:
        kind = checked_dtype(dtype)
        warn_if_complex_is_lost(self.dtype, kind)
        return dispatch.transform(self, identity, kind, stream)

    def abs(self, *, stream: Any = None) -> Array:
        return dispatch.transform(self, np.absolute, self._real_dtype, stream)

    def conj(self, *, stream: Any = None) -> Array:
        return dispatch.transform(
            self, np.conjugate if self.dtype.kind == "c" else identity, self.dtype, stream
        )

    conjugate = conj

    @property
    def real(self) -> Array:
        return dispatch.transform(self, _real_part, self._real_dtype)

    @property
    def imag(self) -> Array:
        return dispatch.transform(self, _imaginary_part, self._real_dtype)

    @property
    def _real_dtype(self) -> np.dtype[Any]:
        return np.finfo(self.dtype).dtype if self.dtype.kind == "c" else self.dtype

    def sum(self, axis: None = None, out: None = None, *, stream: Any = None) -> Array:
        return self._fold(np.add, np.empty(0, self.dtype).sum().dtype, axis, out, stream)

    def min(self, axis: None = None, out: None = None, *, stream: Any = None) -> Array:
        return self._fold(np.minimum, self.dtype, axis, out, stream)

    def max(self, axis: None = None, out: None = None, *, stream: Any = None) -> Array:
        return self._fold(np.maximum, self.dtype, axis, out, stream)

    def _fold(self, ufunc: np.ufunc, dtype: np.dtype[Any], axis: object, out: object, stream: Any) -> Array:
        # NumPy's functions pass both arguments to the method of the same name.
        if axis is not None or out is not None:
            raise ValueError(
                "arena arrays reduce over all axes into a new array; for axis= or out=, get() first"
            )
        return dispatch.fold(self, ufunc, identity, dtype, stream)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("an arena array cannot be pickled: pickle what get() returns")

    # Operators

    __add__, __radd__, __iadd__ = (_operator(np.add, side) for side in ("left", "right", "in place"))
    __sub__, __rsub__, __isub__ = (_operator(np.subtract, side) for side in ("left", "right", "in place"))
    __mul__, __rmul__, __imul__ = (_operator(np.multiply, side) for side in ("left", "right", "in place"))
    __truediv__, __rtruediv__, __itruediv__ = (
        _operator(np.divide, side) for side in ("left", "right", "in place")
    )
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_operator, dispatch.COMPARISONS)
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Array:
        return cast(Array, dispatch.apply(np.negative, self))

    def __pos__(self) -> Array:
        return self.copy()

    def __abs__(self) -> Array:
        return self.abs()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # This is how `ndarray + array` arrives.
        if ufunc in _OPERATOR_UFUNCS and method == "__call__" and not options:
            return dispatch.apply(ufunc, *inputs) if all(map(dispatch.is_operand, inputs)) else NotImplemented
        outputs = options.get("out", ())
        if outputs:
            options["out"] = tuple(map(_exposed, outputs))
        if "where" in options:
            options["where"] = _exposed(options["where"])
        result = getattr(ufunc, method)(*map(_exposed, inputs), **options)
        return outputs[0] if len(outputs) == 1 else result

    # Python numbers

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __complex__(self) -> complex:
        return complex(self._only_element())

    def _only_element(self) -> Any:
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one number; get() it first")
        return self.get().item()


def _exposed(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Array) else value
