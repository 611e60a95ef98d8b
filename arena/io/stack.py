"""A stack of frames that stays on disk until it is indexed."""

import bisect
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arena.backends.workers import core_count
from arena.io.chunks import ReadAhead, chunk_length
from arena.io.errors import InputError, dimensions, reading
from arena.io.formats import identify
from arena.io.lazy_arrays import Pixels
from arena.io.paths import expand
from arena.io.series import Contents, Request, Series
from arena.layout import working_dtype
from arena.registration.bad_pixels import sentinel

Name = str | os.PathLike[str]

# Smaller frames spend their time in Python, where threads only contend.
_FEWEST_PIXELS_FOR_THREADS = 1 << 16


def open_stack(
    path: Name | Iterable[Name], *, dataset: str | None = None, channel: int | None = None
) -> "Stack":
    """Open a file, a folder, a glob pattern or a list of those as one stack of frames.

    The result has `shape` (frames, rows, columns) and `dtype`, reads only what is indexed, and is a
    context manager. `dataset` and `channel` choose, where a file holds several stacks or channels.
    Pixels that the file flags as bad come as NaN, or in 32-bit integers as the type's maximum.

    Raises `ValueError` for a damaged or ambiguous file, `OSError` for one that cannot be opened,
    and `ImportError` if its format needs a library that is not installed.
    """
    sources = [path] if isinstance(path, str | bytes | os.PathLike) else list(path)
    if not sources:
        raise ValueError("open_stack needs at least one file, but the list is empty")
    notes: list[str] = []
    paths = [found for source in sources for found in expand(os.fsdecode(source), notes)]
    return Stack(paths, dataset, None if channel is None else operator.index(channel), notes)


class _OpenFile:
    """One file's series, numbered as one run of frames."""

    def __init__(self, path: str, dataset: str | None, channel: int | None, alone: bool) -> None:
        kind = identify(path)
        with reading(path, 0), ExitStack() as resources:
            self.contents: Contents = kind.read(Request(path, dataset, channel, alone, resources))
            self.close = weakref.finalize(self, resources.pop_all().close)
        self.path, self._channel = path, channel
        self._starts = [0, *itertools.accumulate(series.count for series in self.contents.series)]

    def read(self, start: int, stop: int, blend: bool) -> Iterator[tuple[Series, Pixels]]:
        for number, first, last in _spans(self._starts, start, stop):
            series, before = self.contents.series[number], self._starts[number]
            try:
                with reading(self.path, before + first):
                    frames = series.read(first, last, self._channel, blend)
            except InputError:
                # Go through them singly, to name the frame at fault.
                for frame in range(first, last):
                    with reading(self.path, before + frame):
                        series.read(frame, frame + 1, self._channel, blend)
                raise
            yield series, frames


def _spans(starts: list[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each part that holds frames `start` to `stop`, with the range within that part."""
    for number in range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop)):
        yield number, max(start - starts[number], 0), min(stop, starts[number + 1]) - starts[number]


class Stack:
    """Frames in one or more files, of which one stays open. Thread-safe and picklable."""

    ndim = 3

    def __init__(self, paths: list[str], dataset: str | None, channel: int | None, notes: list[str]) -> None:
        self._options = (dataset, channel, len(paths) == 1)
        self._notes = notes
        self._lock, self._ahead = threading.Lock(), ReadAhead()
        self._current: tuple[str, _OpenFile] | None = None
        self._closed = False
        try:
            self._survey([os.path.abspath(path) for path in paths])
        except BaseException:
            self.close()
            raise

    def _survey(self, paths: list[str]) -> None:
        """Read every header, so that a fault shows before any work is done."""
        counts: list[tuple[str, int]] = []
        drawn_on: set[str] = set()
        first: Series | None = None
        for path in paths:
            if os.path.realpath(path) in drawn_on:
                continue
            contents = self._open(path).contents
            if first is None:
                first, stored_together = contents.series[0], contents.chunk_frames
                self._stored_dtype = first.dtype
                self._settle_choices(path, contents)
            for series in contents.series:
                _check_alike(first, series)
                self._stored_dtype = np.promote_types(self._stored_dtype, series.dtype)
            # A master file stands for the files that it draws on, which may be among the inputs too.
            if others := contents.linked - {os.path.realpath(path)}:
                counts = [entry for entry in counts if os.path.realpath(entry[0]) not in others]
                drawn_on |= others
            counts.append((path, contents.count))
        assert first is not None
        self._paths = [path for path, _ in counts]
        self._linked = drawn_on
        self._starts = [0, *itertools.accumulate(count for _, count in counts)]
        self.shape: tuple[int, ...] = (self._starts[-1], *first.frame_shape)
        self.dtype: np.dtype[Any] = self._choose_dtype(first)
        self._chunk_length = chunk_length(first.frame_shape, self.dtype, stored_together)

    def _settle_choices(self, path: str, contents: Contents) -> None:
        """What the user left open, the first file decides for all."""
        dataset, channel, _ = self._options
        if dataset is None and contents.dataset is not None:
            self._notes.append(f"chose the dataset {contents.dataset}")
        with reading(path, 0):
            self._blend = channel is None and contents.series[0].starts_tinted()
        if self._blend:
            self._notes.append("read the frames as grey, since they are of one hue; --channel picks a colour")

    def _choose_dtype(self, first: Series) -> np.dtype[Any]:
        """The stored type, unless it has no value that could stand for the bad pixels."""
        stored = self._stored_dtype
        if first.find_bad is None or _bad_value(stored) is not None:
            return stored
        series, frames = next(self._open(self._paths[0]).read(0, 1, self._blend))
        flagged = series.find_bad is not None and series.find_bad(frames[0]).any()
        return working_dtype(stored) if flagged else stored

    def _open(self, path: str) -> _OpenFile:
        if self._current is None or self._current[0] != path:
            self._close_current()
            self._current = path, _OpenFile(path, *self._options)
        return self._current[1]

    def _close_current(self) -> None:
        if self._current is not None:
            file, self._current = self._current[1], None
            file.close()

    def _read(self, wanted: range) -> Pixels:
        """Consecutive frames. Those in separate files are decoded side by side."""
        out = np.empty((len(wanted), *self.shape[1:]), self.dtype)

        def fill(span: tuple[int, int, int], file: _OpenFile) -> None:
            number, first, last = span
            self._fill(out[self._starts[number] + first - wanted.start :], file, first, last)

        def open_and_fill(span: tuple[int, int, int]) -> None:
            with closing(_OpenFile(self._paths[span[0]], *self._options)) as file:
                fill(span, file)

        spans = list(_spans(self._starts, wanted.start, wanted.stop))
        with self._lock:
            self._check_open()
            if out[0].size >= _FEWEST_PIXELS_FOR_THREADS and 1 < len(spans) == len(wanted):
                with ThreadPoolExecutor(core_count(), thread_name_prefix="arena-decoder") as decoders:
                    list(decoders.map(open_and_fill, spans))
            else:
                for span in spans:
                    fill(span, self._open(self._paths[span[0]]))
        return out

    def _fill(self, out: Pixels, file: _OpenFile, first: int, last: int) -> None:
        if file.contents.count < last:
            raise InputError(f"{file.path} has lost frames since it was opened")
        bad_value = _bad_value(self.dtype)
        for series, frames in file.read(first, last, self._blend):
            out[: len(frames)] = frames
            if series.find_bad is not None and bad_value is not None:
                for target, frame in zip(out, frames, strict=False):
                    target[series.find_bad(frame)] = bad_value
            out = out[len(frames) :]

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the stack is closed; open it again with open_stack")

    def __getitem__(self, index: Any) -> Pixels:
        """Index as in NumPy: the frames by a number, a slice or a list, and then within the frames."""
        parts = index if isinstance(index, tuple) else (index,)
        if not parts or parts[0] is Ellipsis:
            parts = (slice(None), *parts)
        which, within = parts[0], parts[1:]
        if which is None or isinstance(which, bool | np.bool_):
            raise IndexError(f"{which} selects no frames; give a number, a slice or a list")
        read: slice | Pixels = slice(None)
        if isinstance(which, slice):
            numbers: range | list[int] = range(len(self))[which]
        elif np.ndim(which) == 0:
            frame: Pixels = self[[which]][(0, *within)]
            return frame
        else:
            chosen = np.asarray(which)
            chosen = np.arange(len(self))[chosen] if chosen.dtype == bool else chosen
            numbers = [self._frame_number(number) for number in chosen.flat]
            if within or chosen.ndim > 1:
                read = np.arange(chosen.size).reshape(chosen.shape)
        self._check_open()
        if numbers and isinstance(numbers, range) and numbers.step == 1:
            frames = self._ahead.get(numbers, len(self), self._read)
        else:
            frames = np.empty((len(numbers), *self.shape[1:]), self.dtype)
            for position, number in enumerate(numbers):
                frames[position] = self._read(range(number, number + 1))[0]
        return frames[(read, *within)]

    def _frame_number(self, number: SupportsIndex) -> int:
        if not -len(self) <= operator.index(number) < len(self):
            raise IndexError(f"there is no frame {number} in a stack of {len(self)}")
        return operator.index(number) % len(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Pixels]:
        return (self[number : number + 1][0] for number in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Pixels:
        if copy is False:
            raise ValueError("a stack on disk cannot become an array without a copy")
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        more = f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else ""
        return f"<stack {dimensions(self.shape)} {self.dtype} in {self._paths[0]!r}{more}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_ahead": None, "_current": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _ahead=ReadAhead())

    def close(self) -> None:
        """Close the open file. Closing twice does no harm."""
        with self._lock:
            self._closed = True
            self._ahead.drop()
            self._close_current()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _check_alike(first: Series, series: Series) -> None:
    if series.frame_shape != first.frame_shape:
        raise InputError(
            f"{series.path} has frames of {dimensions(series.frame_shape)}, but {first.path} has "
            f"{dimensions(first.frame_shape)}; all frames must be of one size"
        )


def _bad_value(dtype: np.dtype[Any]) -> float | None:
    """The value that registration takes for a bad pixel, if the type has one."""
    return np.nan if dtype.kind == "f" else sentinel(dtype)
