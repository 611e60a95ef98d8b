"""Lazy N-d arrays: the ways in which files store pixels."""

import itertools
import math
import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from io import BufferedIOBase
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from arena.io.pieces import FEWEST_BYTES, Piece, Unusual, plain_pieces, read_pieces

Pixels = NDArray[Any]
Region = tuple[slice, ...]

# Mapped pages count as resident memory, so only this much of a file is mapped at a time.
_WINDOW_BYTES = 4 << 20


class LazyArray(Protocol):
    """It may also have `read_into(region, out)`, which fills a contiguous array and says whether it could."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, region: Region, /) -> Pixels:
        """Read `region`: one slice per axis, with its start and stop in range and no step."""


def _extent(region: Region) -> list[int]:
    return [part.stop - part.start for part in region]


def read_region(array: LazyArray, region: Region, out: Pixels | None) -> Pixels:
    """`array[region]`. It may lie in `out`, which is contiguous, of its size, and of its native type."""
    if read_into := getattr(array, "read_into", None):
        extent = _extent(region)
        out = np.empty(extent, array.dtype.newbyteorder("=")) if out is None else out.reshape(extent)
        if read_into(region, out):
            return out
    return array[region]


def end_to_end(
    offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], region: Region, out: Pixels
) -> Iterator[Piece]:
    """The pieces of `region`, of an array that lies at `offset` in C order."""
    cut = max((axis for axis, size in enumerate(shape) if out.shape[axis] < size), default=0)
    if math.prod(out.shape[:cut]) > 1 and math.prod(out.shape[cut:]) * dtype.itemsize < FEWEST_BYTES:
        raise Unusual
    steps = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    offset += sum(part.start * step for part, step in zip(region, steps, strict=True))
    for place in itertools.product(*map(range, out.shape[:cut])):
        yield from plain_pieces(offset + sum(map(operator.mul, place, steps)), dtype, out[place])


@dataclass(frozen=True)
class RawArray:
    """Uncompressed values that lie end to end in a file."""

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False

    def first_incomplete(self, axis: int) -> int | None:
        """The first frame that the file is too short for, if any. `axis` counts frames; -1 if none does."""
        missing = self.offset + math.prod(self.shape) * self.dtype.itemsize - os.path.getsize(self.path)
        if missing <= 0:
            return None
        if axis < 0:
            return 0
        faster = self.shape[:axis] if self.fortran else self.shape[axis + 1 :]
        return max(0, self.shape[axis] + -missing // (math.prod(faster) * self.dtype.itemsize))

    def read_into(self, region: Region, out: Pixels) -> bool:
        if self.fortran:
            return False
        with open(self.path, "rb", buffering=0) as file:
            return read_pieces(file.fileno, end_to_end(self.offset, self.shape, self.dtype, region, out))

    def __getitem__(self, region: Region, /) -> Pixels:
        if self.fortran:
            return RawArray(self.path, self.offset, self.shape[::-1], self.dtype)[region[::-1]].T
        result = np.empty(_extent(region), self.dtype)
        rows, inner = region[0], self.shape[1:]
        row_bytes = math.prod(inner) * self.dtype.itemsize
        step = max(1, _WINDOW_BYTES // row_bytes)
        with open(self.path, "rb") as file:
            if result.shape[1:] == inner:
                file.seek(self.offset + rows.start * row_bytes)
                if file.readinto(result.reshape(-1).view(np.uint8).data) < result.nbytes:
                    raise EOFError("it ends before the frame does")
                return result
            for start in range(rows.start, rows.stop, step):
                count = min(step, rows.stop - start)
                window = np.memmap(file, self.dtype, "r", self.offset + start * row_bytes, (count, *inner))
                result[start - rows.start :][:count] = window[(slice(None), *region[1:])]
        return result


@dataclass(frozen=True)
class StreamedArray:
    """Values that lie end to end in a compressed stream, where going back means starting again."""

    stream: IO[bytes] | BufferedIOBase
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, region: Region, /) -> Pixels:
        result = np.empty(_extent(region), self.dtype)
        rows, inner = region[0], self.shape[1:]
        row_bytes = math.prod(inner) * self.dtype.itemsize
        step = _WINDOW_BYTES // row_bytes
        for start in range(rows.start, rows.stop, step or 1):
            offset, target = self.offset + start * row_bytes, result[start - rows.start :][: step or 1]
            if not step:
                target[0] = replace(self, offset=offset, shape=inner)[region[1:]]
                continue
            self.stream.seek(offset)
            data = self.stream.read(len(target) * row_bytes)
            if len(data) < len(target) * row_bytes:
                raise EOFError("it ends before the frame does")
            target[...] = np.frombuffer(data, self.dtype).reshape(-1, *inner)[(slice(None), *region[1:])]
        return result


@dataclass(frozen=True)
class Reversed:
    """An array that was stored in column-major order, with its axes as its writer saw them."""

    stored: LazyArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    def __getitem__(self, region: Region, /) -> Pixels:
        return self.stored[region[::-1]].T


@dataclass(frozen=True)
class PagedArray:
    """Pages that are decoded one at a time, numbered in C order over the `leading` axes."""

    leading: tuple[int, ...]
    page_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read_page: Callable[[int], Pixels]
    # Fills an array with the whole pages of these numbers, side by side, and says whether it could.
    read_pages: Callable[[list[int], Pixels], bool] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.leading + self.page_shape

    def _numbers(self, region: Region) -> list[int]:
        numbers = [0]
        for size, part in zip(self.leading, region, strict=False):
            numbers = [number * size + at for number in numbers for at in range(part.start, part.stop)]
        return numbers

    def read_into(self, region: Region, out: Pixels) -> bool:
        if self.read_pages is None or out.shape[len(self.leading) :] != self.page_shape:
            return False
        return self.read_pages(self._numbers(region), out.reshape(-1, *self.page_shape))

    def __getitem__(self, region: Region, /) -> Pixels:
        inner, result = region[len(self.leading) :], np.empty(_extent(region), self.dtype)
        for target, number in zip(result.reshape(-1, *_extent(inner)), self._numbers(region), strict=True):
            target[...] = self.read_page(number).reshape(self.page_shape)[inner]
        return result
