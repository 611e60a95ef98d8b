"""Lazy N-d arrays: the ways in which files store pixels."""

import itertools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from io import BufferedIOBase
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
Region = tuple[slice, ...]

# Mapped pages count as resident memory, so only this much of a file is mapped at a time.
_WINDOW_BYTES = 4 << 20


class LazyArray(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, region: Region, /) -> Pixels:
        """Read `region`: one slice per axis, with its start and stop in range and no step."""


def _extent(region: Region) -> list[int]:
    return [part.stop - part.start for part in region]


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

    @property
    def shape(self) -> tuple[int, ...]:
        return self.leading + self.page_shape

    def __getitem__(self, region: Region, /) -> Pixels:
        outer, inner = region[: len(self.leading)], region[len(self.leading) :]
        result = np.empty(_extent(region), self.dtype)
        places = itertools.product(*(range(part.start, part.stop) for part in outer))
        for target, place in zip(result.reshape(-1, *_extent(inner)), places, strict=True):
            number = int(np.ravel_multi_index(place, self.leading)) if place else 0
            target[...] = self.read_page(number).reshape(self.page_shape)[inner]
        return result
