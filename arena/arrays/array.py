"""The surface that arena arrays have on both back ends."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arena.arrays import indexing
from arena.arrays.assignment import assign, assign_at
from arena.arrays.methods import Methods, namespace, on_stream
from arena.arrays.views import complex_part, plain_view, reshaped, view
from arena.backends.protocol import identity
from arena.graph.operations import COMPARISONS
from arena.graph.primitives import converted
from arena.layout import Layout, Shape, Span, checked_dtype
from arena.runtime import stream_order
from arena.runtime.buffer import Buffer
from arena.runtime.call import Call
from arena.runtime.casting import assignable_scalar, warn_if_complex_is_lost
from arena.runtime.dispatch import evaluate, is_operand, read
from arena.runtime.output import Output
from arena.runtime.recording import recorder

# NumPy's functions for these operators give arena arrays on the host too.
_OPERATOR_UFUNCS = (np.add, np.subtract, np.multiply, np.divide, *COMPARISONS)


@dataclass(frozen=True)
class Flags:
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def contiguous(self) -> bool:
        return self.c_contiguous

    def __getitem__(self, name: Any) -> Any:
        key = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}.get(name, str(name).lower())
        if not hasattr(self, key):
            raise KeyError(f"arena arrays have no flag {name!r}")
        return getattr(self, key)


class _Probe:
    def __setitem__(self, index: Any, value: Any) -> None:
        value.append(sys.getrefcount(self))


_UNNAMED: list[int] = []  # the references to an object that is assigned into without having a name
_Probe()[0] = _UNNAMED


def _real_part(value: Any) -> Any:
    return value.real


def _imaginary_part(value: Any) -> Any:
    return value.imag


def _conjugate(value: Any) -> Any:
    return value.conj()


def _as_tuple(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The sides or axes of `f(2, 3)` or `f((2, 3))`."""
    return tuple(arguments[0]) if len(arguments) == 1 and np.iterable(arguments[0]) else arguments


class Array(Buffer, Methods):
    """An array on a lease from an arena. Its views share the lease; everything else is a new array."""

    __module__ = "arena"
    __slots__ = ("_copied_part",)
    _copied_part: str

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def flags(self) -> Flags:
        layout = self._layout
        return Flags(layout.contiguous, Span(0, layout).transpose().contiguous, not layout.repeats)

    @property
    def device(self) -> Any:
        """The `Arena` that it comes from."""
        return self._allocator.arena

    def to_device(self, device: Any, /, stream: Any = None) -> Any:
        """This array if it is in that arena already, else a copy there."""
        return on_stream(stream, namespace().asarray, self, device=device)

    # Data

    # These four keep PyCUDA's signatures on both back ends. `async_` changes nothing.

    def set(self, ary: Any, async_: bool = False, stream: Any = None) -> None:
        """Copy in an array of the same shape, whatever its strides or byte order."""
        on_stream(stream, assign, self, ary, broadcast=False)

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
        if ary is None and not pagelocked:
            return read(self, stream)
        with Call(self._live_allocator, stream, "get") as call:
            source = call.span(self)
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
        if recorder() is not None or (isinstance(value, Array) and not value.ndim):
            on_stream(
                stream,
                assign,
                self,
                value if isinstance(value, Array) else assignable_scalar(value, self.dtype),
            )
            return self
        with Call(self._live_allocator, stream, "fill") as call:
            call.map(identity, call.span(self), assignable_scalar(value, self.dtype))
        return self

    def used_on(self, stream: Any) -> Self:
        """Declare your own work on `stream`, queued already or later, and order it behind the work so far."""
        pin = self._pin()
        backend = self._allocator.open_backend()
        stream_order.declare(backend, pin.details, backend.stream(stream))
        return self

    # Indexing and views

    def __getitem__(self, index: Any) -> Any:
        found = plain_view(self, index)
        if found is not None:
            return found
        part, indices, axis, _ = selection = indexing.select(self, index)
        if indices and recorder() is not None and not any(each.ndim for each in indices):
            return recorder().select(selection)
        return indexing.gather(part, indices, axis) if indices else part

    def __setitem__(self, index: Any, value: Any) -> None:
        if hasattr(self, "_copied_part") and sys.getrefcount(self) <= _UNNAMED[0]:
            _warn_unless_named(self)
        part = plain_view(self, index)
        if part is None:
            assign_at(self, index, value)
        else:
            assign(part, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length; get() or float() reads its value")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def view(self, dtype: DTypeLike | None = None) -> Self:
        return view(self, Span.view, self.dtype if dtype is None else checked_dtype(dtype))

    def transpose(self, *axes: Any) -> Self:
        order = None if not axes or axes[0] is None else tuple(map(operator.index, _as_tuple(axes)))
        return view(self, Span.transpose, order)

    @property
    def T(self) -> Self:
        return view(self, Span.transpose, None)

    @property
    def mT(self) -> Self:
        if self.ndim < 2:
            raise ValueError(f"mT swaps the last two axes, which shape {self.shape} does not have")
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        """A view where the strides allow one, and a copy elsewhere, unless `copy` says which."""
        if order not in ("C", "F"):
            raise ValueError(f"order is 'C' or 'F', not {order!r}")
        sides: Shape = tuple(map(operator.index, _as_tuple(shape)))
        if not copy:
            try:
                return view(self, reshaped, sides, order)
            except ValueError:
                if copy is not None:
                    raise
        try:
            Span(0, Layout.of(self.shape, self.dtype)).reshape(sides)
        except ValueError:
            raise ValueError(
                f"cannot view or copy the {self.size} elements of shape {self.shape} as shape {sides}"
            ) from None
        return view(self.copy() if order == "C" else self.T.copy().T, reshaped, sides, order)

    def ravel(self, order: str = "C", *, copy: bool | None = None) -> Any:
        return self.reshape(self.size, order=order, copy=copy)

    def flatten(self, order: str = "C") -> Any:
        return self.reshape(self.size, order=order, copy=True)

    def squeeze(self, axis: int | tuple[int, ...] | None = None) -> Any:
        return namespace().squeeze(self, axis)

    # New arrays

    def copy(self, order: str = "C", *, stream: Any = None) -> Any:
        if order not in ("C", "F", "A", "K"):
            raise ValueError(f"order is 'C', 'F', 'A' or 'K', not {order!r}")
        if order == "F":
            return self.T.copy(stream=stream).T
        return on_stream(stream, evaluate, converted, self, static=(self.dtype,))

    def astype(
        self, dtype: DTypeLike, stream: Any = None, *, copy: bool = True, casting: Any = "unsafe"
    ) -> Any:
        kind = checked_dtype(dtype)
        if not np.can_cast(self.dtype, kind, casting):
            raise TypeError(f"the rule {casting!r} does not allow a cast from {self.dtype} to {kind}")
        if not copy and kind == self.dtype:
            return self
        warn_if_complex_is_lost(self.dtype, kind)
        return on_stream(stream, evaluate, converted, self, static=(kind,))

    def abs(self, *, stream: Any = None) -> Any:
        return on_stream(stream, evaluate, np.absolute, self)

    def conj(self, *, stream: Any = None) -> Any:
        return on_stream(stream, evaluate, _conjugate, self)

    conjugate = conj

    @property
    def real(self) -> Any:
        """A copy. Assigning to the attribute changes this array, and `arena.numpy.real` gives a view."""
        part = evaluate(_real_part, self)
        part._copied_part = "real"
        return part

    @real.setter
    def real(self, value: Any) -> None:
        assign(view(self, complex_part, False) if self.dtype.kind == "c" else self, value)

    @property
    def imag(self) -> Any:
        """A copy. Assigning to the attribute changes this array, and `arena.numpy.imag` gives a view."""
        part = evaluate(_imaginary_part, self)
        part._copied_part = "imag"
        return part

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(
                f"a {self.dtype} array has no imaginary part to set: convert it with astype() first"
            )
        assign(view(self, complex_part, True), value)

    def sort(
        self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None, stream: Any = None
    ) -> None:
        """In place."""
        result = on_stream(stream, namespace().sort, self, operator.index(axis), kind=kind, stable=stable)
        self.set(result, stream=stream)

    def __pos__(self) -> Any:
        return self.copy()

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("an arena array cannot be pickled: pickle what get() returns")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # This is how `ndarray + array` arrives.
        if ufunc in _OPERATOR_UFUNCS and method == "__call__" and not options:
            return evaluate(ufunc, *inputs) if all(map(is_operand, inputs)) else NotImplemented
        return self._other_ufunc(ufunc, method, inputs, options)

    def _other_ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
        ours = getattr(namespace(), ufunc.__name__, None)
        if ours is None or not hasattr(ours, method) or getattr(np, ufunc.__name__, None) is not ufunc:
            name = ufunc.__name__ + f".{method}" * (method != "__call__")
            raise TypeError(
                f"arena.numpy has no {name}: arena.numpy.asnumpy() copies an array to the host for it"
            )
        if len(options.get("out", ())) == 1:
            (options["out"],) = options["out"]
        return getattr(ours, method)(*inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        ours: Any = namespace()
        for name in (*function.__module__.split(".")[1:], function.__name__):
            ours = getattr(ours, name, None)
        # Those two give copies, like the attributes. NumPy's code stops at `__array__` if it needs data.
        if ours is None or ours is function or function in (np.real, np.imag):
            return run_in_numpy(function, args, options)
        return ours(*args, **options)

    # Python's numbers and text

    def item(self, *index: Any) -> Any:
        if not index:
            return self._only_element()
        place = _as_tuple(index)
        return self[
            np.unravel_index(range(self.size)[place[0]], self.shape) if len(place) == 1 else place
        ].item()

    def tolist(self) -> Any:
        return self.get().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return self.get().tobytes(order)

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __complex__(self) -> complex:
        return complex(self._only_element())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"only a 0-d array of integers is an index, not a {self._layout} one")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._only_element(), digits)

    def __str__(self) -> str:
        return repr(self) if self._lease.ticket.over else str(self.get()[()])

    def __format__(self, specification: str) -> str:
        return format(self.get()[()], specification) if specification else str(self)

    def _only_element(self) -> Any:
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one number; get() it first")
        return read(self).item()


def _warn_unless_named(part: Array) -> None:
    if not any(value is part for value in sys._getframe(2).f_locals.values()):
        name = part._copied_part
        message = (
            f"a.{name} is a copy, so this changes nothing: write a.{name} = ..., or xp.{name}(a)[...] = ..."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def run_in_numpy(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """What one of NumPy's functions does with objects that do not take it over."""
    return np.empty(0).__array_function__(function, (np.ndarray,), args, options)
