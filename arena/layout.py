"""Where elements lie in memory: shapes, strides and views, as plain arithmetic. Private."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
DType: TypeAlias = np.dtype[Any]

MAX_DIMENSIONS = 32
_WIDEST_ITEM = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}
_NATIVE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefdFD")


def checked_shape(shape: Any) -> Shape:
    """`shape` as Python integers, which cannot overflow as NumPy's do."""
    try:
        sides = tuple(shape) if np.iterable(shape) else (shape,)
        if isinstance(shape, str | bytes) or any(isinstance(side, bool) for side in sides):
            raise TypeError
        checked = tuple(map(operator.index, sides))
    except TypeError:
        raise TypeError(f"a shape is an integer or a sequence of integers, not {shape!r}") from None
    if any(side < 0 for side in checked):
        raise ValueError(f"shape {checked} has a negative side; each must be 0 or more")
    if len(checked) > MAX_DIMENSIONS:
        raise ValueError(f"an array has at most {MAX_DIMENSIONS} axes, not {len(checked)}")
    return checked


def checked_dtype(dtype: DTypeLike | None) -> DType:
    """`dtype`, if both back ends can compute with it."""
    if dtype is None:
        raise TypeError("a dtype is needed, such as 'float32', not None")
    checked = np.dtype(dtype)
    if not 0 < checked.itemsize <= _WIDEST_ITEM.get(checked.kind, 0):
        raise TypeError(
            f"dtype {checked} is not supported: use bool, an integer, float16 to float64, "
            "complex64 or complex128"
        )
    if not checked.isnative:
        raise TypeError(f"dtype {checked} is not in this machine's byte order: use {checked.name}")
    return _canonical(checked)


@functools.cache
def _canonical(dtype: DType) -> DType:
    """One object for equal dtypes, such as long and long long, and without metadata."""
    return np.dtype(dtype.name)


def stored_dtype(dtype: DType) -> DType:
    """The dtype that holds data of any byte order."""
    return dtype if dtype in _NATIVE else checked_dtype(dtype.newbyteorder("="))


def working_dtype(*dtypes: DType) -> DType:
    """The float or complex dtype in which data of these dtypes are computed."""
    return np.result_type(*(np.result_type(dtype, np.float32) for dtype in dtypes))


def checked_count(count: Any, name: str) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"{name} is a whole number, not {count!r}")
    if operator.index(count) < 0:
        raise ValueError(f"{name} must be 0 or more, not {count}")
    return operator.index(count)


def numeric_array(data: Any) -> NDArray[Any]:
    """Host data as a NumPy array of numbers, without a copy if it is one."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask here: pass its filled() data")
    array = np.asarray(data)
    if array.dtype.kind == "O" and not isinstance(data, np.ndarray):
        unread = np.iterable(data) and hasattr(data, "__getitem__") and not array.ndim
        hint = ": read it into a NumPy array first" if unread or isinstance(data, Iterator) else ""
        raise TypeError(f"an array of numbers is needed, not {type(data).__name__} (dtype object){hint}")
    stored_dtype(array.dtype)
    return array


# A loop asks the same questions of the same few layouts in every round.
_remembered = functools.lru_cache(maxsize=1024)


@_remembered
def _c_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for side in reversed(shape):
        strides.append(itemsize)
        itemsize *= side or 1
    return tuple(reversed(strides))


@_remembered
def _reach(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    steps = [(side - 1) * stride for side, stride in zip(shape, strides, strict=True)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + itemsize


def _same_addresses(shape: Shape, ours: Shape, theirs: Shape) -> bool:
    if ours == theirs or 0 in shape:
        return True
    return all(side == 1 or one == other for side, one, other in zip(shape, ours, theirs, strict=True))


class Layout(NamedTuple):
    """The arrangement of an array, without an address. Strides are in bytes."""

    shape: Shape
    dtype: DType
    strides: Shape
    tail: int = 0  # spare bytes after each row of a padded array

    @classmethod
    def of(cls, shape: Sequence[int], dtype: DTypeLike) -> Self:
        """C order."""
        dtype = np.dtype(dtype)
        shape = tuple(shape)
        return cls(shape, dtype, _c_strides(shape, dtype.itemsize))

    @classmethod
    def padded(cls, shape: Sequence[int], dtype: DTypeLike) -> Self:
        """Real rows with room for their half spectrum."""
        dtype = np.dtype(dtype)
        pitch = 2 * (shape[-1] // 2 + 1)
        strides = _c_strides((*shape[:-1], pitch), dtype.itemsize)
        return cls(tuple(shape), dtype, strides, (pitch - shape[-1]) * dtype.itemsize)

    @property
    def purpose(self) -> str:
        """What reports call it, when a library call holds it."""
        return "scratch"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def reach(self) -> tuple[int, int]:
        """The byte offsets between which all elements lie."""
        return _reach(self.shape, self.strides, self.dtype.itemsize)

    @property
    def footprint(self) -> int:
        """The bytes to allocate."""
        return self.reach[1] + self.tail if self.size else 0

    def addresses_like(self, other: Layout) -> bool:
        """Whether two layouts of one shape put each element at the same offset."""
        return _same_addresses(self.shape, self.strides, other.strides)

    @property
    def contiguous(self) -> bool:
        return _same_addresses(self.shape, self.strides, _c_strides(self.shape, self.dtype.itemsize))

    @property
    def repeats(self) -> bool:
        """Whether it is broadcast, so that writing to it has no clear meaning."""
        axes = zip(self.shape, self.strides, strict=True)
        return 0 not in self.shape and any(side > 1 and not stride for side, stride in axes)

    def __str__(self) -> str:
        return f"{self.shape} {self.dtype}"


class WorkArea(Layout):
    """The layout of an FFT's work area, which reports name as such."""

    __slots__ = ()

    @property
    def purpose(self) -> str:
        return "FFT work area"


class Span:
    """Elements at an address, with NumPy's views. It owns nothing: a `Call` keeps the memory valid."""

    __slots__ = ("address", "dtype", "layout", "shape", "strides")

    def __init__(self, address: int, layout: Layout) -> None:
        self.address = address
        self.layout = layout
        self.shape, self.dtype, self.strides, _ = layout

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def nbytes(self) -> int:
        return self.layout.nbytes

    @property
    def contiguous(self) -> bool:
        return self.layout.contiguous

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return True  # whatever its length

    def __repr__(self) -> str:
        return f"Span({self.address:#x}, {self.layout}, strides={self.strides})"

    def __getitem__(self, index: Any) -> Span:
        address, axis = self.address, 0
        shape: list[int] = []
        strides: list[int] = []
        for item in _expanded(index, self.shape):
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            side, stride = self.shape[axis], self.strides[axis]
            if isinstance(item, slice):
                chosen = range(side)[item]
                address += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else stride)
            else:
                address += _position(item, side, axis) * stride
            axis += 1
        shape += self.shape[axis:]
        strides += self.strides[axis:]
        # Whole rows keep their padding.
        whole_rows = shape[-1:] == list(self.shape[-1:]) and strides[-1:] == list(self.strides[-1:])
        return Span(address, Layout(tuple(shape), self.dtype, tuple(strides), self.layout.tail * whole_rows))

    def transpose(self, axes: Sequence[int] | None = None) -> Span:
        order = range(self.ndim)[::-1] if axes is None else normalize_axis_tuple(tuple(axes), self.ndim)
        if len(order) != self.ndim:
            raise ValueError(f"axes {axes} do not name each axis of shape {self.shape} once")
        shape, strides = (tuple(values[axis] for axis in order) for values in (self.shape, self.strides))
        return Span(self.address, Layout(shape, self.dtype, strides))

    def reshape(self, shape: Sequence[int]) -> Span:
        # NumPy works out the strides on a stand-in whose elements are never read.
        stand_in = as_strided(np.empty(1, self.dtype), self.shape, self.strides)
        try:
            stand_in = stand_in.reshape(shape, copy=False)
            return Span(self.address, Layout(stand_in.shape, self.dtype, stand_in.strides))
        except ValueError as error:
            raise ValueError(
                f"cannot view shape {self.shape} with strides {self.strides} as shape {tuple(shape)} "
                f"({error}); a strided array may need copy() first"
            ) from None
        finally:
            del stand_in  # a debugger that prints this frame would read them

    def view(self, dtype: DTypeLike) -> Span:
        dtype = np.dtype(dtype)
        if dtype.itemsize == self.dtype.itemsize:
            layout = Layout(self.shape, dtype, self.strides)
        else:
            row = self.shape[-1] * self.dtype.itemsize if self.shape else 0
            dense = self.shape and (self.shape[-1] <= 1 or self.strides[-1] == self.dtype.itemsize)
            if not dense or row % dtype.itemsize:
                raise ValueError(
                    f"cannot view {self.layout} with strides {self.strides} as {dtype}: the last axis must "
                    f"be contiguous and hold a multiple of {dtype.itemsize} bytes"
                )
            layout = Layout(
                (*self.shape[:-1], row // dtype.itemsize), dtype, (*self.strides[:-1], dtype.itemsize)
            )
        viewed = Span(self.address, layout)
        if not viewed.aligned():
            raise ValueError(f"this {self.layout} view is not aligned for {dtype}; copy() it first")
        return viewed

    def broadcast_to(self, shape: Shape) -> Span:
        if shape == self.shape:
            return self
        if np.broadcast_shapes(shape, self.shape) != shape:
            raise ValueError(f"cannot broadcast shape {self.shape} to {shape}")
        kept = (0 if side == 1 else stride for side, stride in zip(self.shape, self.strides, strict=True))
        return Span(self.address, Layout(shape, self.dtype, (*(0,) * (len(shape) - self.ndim), *kept)))

    def as_layout(self, layout: Layout) -> Span:
        """The same memory arranged anew. The caller knows that it is large enough."""
        return Span(self.address, layout)

    def half_spectrum(self) -> Span:
        """The complex array that an in-place real transform leaves in a padded one."""
        shape = (*self.shape[:-1], self.shape[-1] // 2 + 1)
        return Span(self.address, Layout.of(shape, np.result_type(self.dtype, np.complex64)))

    def aligned(self) -> bool:
        """Whether each element starts at a multiple of its size, as a GPU needs."""
        steps = [stride for side, stride in zip(self.shape, self.strides, strict=True) if side > 1]
        return math.gcd(self.address, *steps) % self.dtype.itemsize == 0

    def overlaps(self, other: Span) -> bool:
        """Whether the two may share a byte."""
        (start, stop), (other_start, other_stop) = self.layout.reach, other.layout.reach
        latest_start = max(self.address + start, other.address + other_start)
        return latest_start < min(self.address + stop, other.address + other_stop)

    def coincides(self, other: Span) -> bool:
        """Whether the two are the same elements."""
        same_kind = (self.address, self.shape, self.dtype) == (other.address, other.shape, other.dtype)
        return same_kind and self.layout.addresses_like(other.layout)


class _Exposed:
    def __init__(self, span: Span, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (span.address, False),
            "shape": span.shape,
            "strides": span.strides,
            "typestr": span.dtype.str,
        }


def as_ndarray(span: Span, owner: object = None) -> NDArray[Any]:
    """A NumPy view of `span` that keeps `owner` alive."""
    return np.asarray(_Exposed(span, owner))


def span_of(array: NDArray[Any]) -> Span:
    return Span(array.ctypes.data, Layout(array.shape, array.dtype, array.strides))


def _expanded(index: Any, shape: Shape) -> tuple[Any, ...]:
    """`index` as a tuple without an ellipsis."""
    items = index if isinstance(index, tuple) else (index,)
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0:
        raise IndexError(f"too many indices for an array of shape {shape}")
    ellipses = [place for place, item in enumerate(items) if item is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if ellipses:
        return (*items[: ellipses[0]], *(slice(None),) * spare, *items[ellipses[0] + 1 :])
    return items


def _position(item: Any, side: int, axis: int) -> int:
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise IndexError(f"a view takes integers, slices, None and ... as indices, not {type(item).__name__}")
    if not -side <= item < side:
        raise IndexError(f"index {item} is out of bounds for axis {axis} with size {side}")
    return int(item) % side


def pieces(shape: Shape, most: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut `shape`, in C order, into views of at most `most` elements."""
    if math.prod(shape) <= most:
        yield (...,)
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))
