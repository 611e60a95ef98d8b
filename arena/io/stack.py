"""A stack of frames that stays on disk until it is indexed."""

import itertools
import math
import operator
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arena.backends.workers import run_all
from arena.io.axes import checked_axes
from arena.io.buffers import Allocate, Buffers
from arena.io.chunks import Feed, ReadAhead, chunk_length, gpu_length, runs
from arena.io.errors import InputError, dimensions, reading
from arena.io.lazy_arrays import Pixels
from arena.io.nxtomo import joined_keys, said_of
from arena.io.open_files import OpenFile, OpenFiles, spans
from arena.io.paths import expand
from arena.io.planes import Depth, projected, selected_depths
from arena.io.request import Choices, Remarks
from arena.io.series import Selection, Series
from arena.layout import working_dtype
from arena.registration.bad_pixels import sentinel

Name = str | os.PathLike[str]

# Smaller frames spend their time in Python, where threads only contend.
_FEWEST_PIXELS_FOR_THREADS = 1 << 16
_MOST_DOUBTS = 3


def open_stack(
    path: Name | Iterable[Name],
    *,
    dataset: str | None = None,
    channel: int | None = None,
    axes: str | None = None,
) -> "Stack":
    """Open a file, a folder, a glob pattern or a list of those as one stack of frames.

    The result has `shape` (frames, rows, columns) and `dtype`, reads only what is indexed, and is a
    context manager. `dataset` and `channel` choose, where a file holds several stacks or channels.
    `axes` names each file's axes, as in "YXT", from T, Z, C, Y and X. A guess that may well be wrong
    gives a warning. Pixels that the file flags as bad come as NaN, or in 32-bit integers as the type's
    maximum.

    Raises `ValueError` for a damaged or ambiguous file, `OSError` for one that cannot be opened,
    and `ImportError` if its format needs a library that is not installed.
    """
    sources = [path] if isinstance(path, str | bytes | os.PathLike) else list(path)
    if not sources:
        raise ValueError("open_stack needs at least one file, but the list is empty")
    stack = Stack(sources, dataset, channel, axes)
    if stack._image_key is not None:
        stack._remarks.doubts.append(f"{said_of(stack._image_key)}; they count as frames")
    for doubt in stack._remarks.doubts:
        warnings.warn(doubt, stacklevel=2)
    return stack


class Stack:
    """Frames in one or more files. It can be shared by threads, pickled, and read after a fork.

    With `depth`, a frame is one depth, a projection or a volume. With `all_planes`, it is (depth, channel,
    row, column), and `depth` says only that depth does not count frames.
    """

    # These are not in the pickles of earlier releases.
    _depth: Depth = None
    _depths: slice | None = None
    _all_planes = False

    def __init__(
        self,
        sources: Iterable[Name],
        dataset: str | None,
        channel: int | None,
        axes: str | None,
        depth: Depth = None,
        *,
        all_planes: bool = False,
    ) -> None:
        self._depth, self._all_planes = depth, all_planes
        channel = None if channel is None else operator.index(channel)
        axes = None if axes is None else checked_axes(axes)
        self._remarks = Remarks()
        paths = [found for source in sources for found in expand(os.fsdecode(source), self._remarks)]
        real = {os.path.abspath(path): os.path.realpath(path) for path in paths}
        inputs = frozenset(real.values())
        self._options = Choices(dataset, channel, len(paths) == 1, axes, inputs, depth is not None)
        self._files, self._ahead, self._buffers = OpenFiles(self._options), ReadAhead(), Buffers()
        try:
            self._survey([os.path.abspath(path) for path in paths], real)
        except BaseException:
            self.close()
            raise

    def _survey(self, paths: list[str], real: dict[str, str]) -> None:
        """Read every header, so that a fault shows before any work is done."""
        counts: list[tuple[str, int]] = []
        drawn_on: set[str] = set()
        keys: dict[str, Pixels] = {}
        first: Series | None = None
        said, noted, self._has_datasets = Remarks(), len(self._remarks.notes), False
        for path in paths:
            if real[path] in drawn_on:
                continue
            contents, remarks = self._files.use(path, operator.attrgetter("contents", "remarks"))
            if first is None:
                first, self._stored_dtype = contents.series[0], contents.series[0].dtype
                self._files.use(path, self._settle_choices)
                together = first.stored_together
            for series in contents.series:
                _check_size(series, first.frame_shape, first.path)
                if self._all_planes or self._options.deep:
                    if self._widen(series, first):
                        del self._remarks.notes[noted:]
                        self._survey(paths, real)
                        return
                    _check_planes(series, first)
                self._stored_dtype = np.promote_types(self._stored_dtype, series.dtype)
            # A master file stands for the files that it draws on, which may be among the inputs too.
            if others := contents.linked - {real[path]}:
                counts = [entry for entry in counts if real[entry[0]] not in others]
                drawn_on |= others
            counts.append((path, contents.count))
            if any(series.image_key is not None for series in contents.series):
                keys[path] = joined_keys((series.image_key, series.count) for series in contents.series)
            self._has_datasets |= contents.dataset is not None
            # The files of a series are alike, so one speaks for all.
            said = Remarks(said.notes or remarks.notes[:1], said.doubts or remarks.doubts[:_MOST_DOUBTS])
        assert first is not None
        if len(counts) == 1:
            self._remarks.doubts.clear()  # Those were about joining files, and one describes them all.
        self._remarks.notes += said.notes
        self._remarks.doubts += dict.fromkeys(said.doubts)
        if self._options.dataset is not None and not self._has_datasets:
            self._remarks.doubts.append(f"--dataset was not used: {paths[0]} holds just one, unnamed stack")
        self._paths = [path for path, _ in counts]
        self._linked = drawn_on
        self._starts = [0, *itertools.accumulate(count for _, count in counts)]
        key = joined_keys((keys.get(path), count) for path, count in counts) if keys else None
        self._image_key = key if key is not None and key.any() else None
        self._planes = (first.depths, first.channels)
        within = self._planes if self._all_planes else self._planes[:1] * (self._depth == "volume")
        self.shape: tuple[int, ...] = (self._starts[-1], *within, *first.frame_shape)
        self.dtype: np.dtype[Any] = self._stored_dtype
        # The stored type may have no value that could stand for the bad pixels.
        unmarkable = first.flags_pixels and _bad_value(self.dtype) is None
        averaged = self._depth == "mean" and not self._all_planes
        if averaged or (unmarkable and self._files.use(self._paths[0], self._has_bad_pixels)):
            self.dtype = working_dtype(self.dtype)
        self._chunk_length = chunk_length(self.shape[1:], self.dtype, together)

    def _widen(self, series: Series, first: Series) -> bool:
        """Whether to start again with more samples. Programs save each picture with the fewest that do."""
        samples = max(series.channels, first.channels)
        unlike = series.widens and first.widens and series.channels != first.channels
        if not unlike or samples <= self._options.samples:
            return False
        self._files.close()
        self._options = self._options._replace(samples=samples)
        self._files = OpenFiles(self._options)
        return True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def _selection(self) -> Selection:
        return Selection(self._options.channel, self._blend, self._depths, self._all_planes)

    def _settle_choices(self, file: OpenFile) -> None:
        """What the user left open, the first file decides for all."""
        notes, self._dataset = self._remarks.notes, file.contents.dataset
        if self._options.dataset is None and file.contents.dataset is not None:
            notes.append(f"chose the dataset {file.contents.dataset}")
        series, choosing = file.contents.series[0], not self._all_planes
        self._depths = selected_depths(series, self._depth) if choosing else None
        channel = self._options.channel
        if channel is not None and not self._options.deep and (plane := series.plane_at(channel)):
            notes.append(
                f"without --depth, --channel {channel} is depth {plane[0]} of channel {plane[1]}; "
                "with it, channels are counted alone"
            )
        with reading(file.path, 0):
            self._blend = (
                choosing and self._options.channel is None and series.starts_tinted(self._options.deep)
            )
        if self._blend:
            notes.append(
                "read the frames as grey, since they are of one hue; --channel picks a colour, "
                "and --axes says if these are not colours"
            )

    def _has_bad_pixels(self, file: OpenFile) -> bool:
        series, _, frames = next(file.read(0, 1, self._selection))
        with reading(file.path, 0):
            return series.mask_varies or bool(series.flagged(frames[0, 0, 0], 0).any())

    def _read(self, wanted: range, out: Pixels | None = None) -> Pixels:
        """Consecutive frames, in `out` if that is given. Those in separate files are decoded side by side."""
        self._check_open()
        frames = np.empty((len(wanted), *self.shape[1:]), self.dtype) if out is None else out
        parts = list(spans(self._starts, wanted.start, wanted.stop))
        side_by_side = self._is_large and 1 < len(parts) == len(wanted)

        def fill(number: int, first: int, last: int) -> None:
            place = frames[self._starts[number] + first - wanted.start :][: last - first]
            self._files.use(
                self._paths[number], partial(self._read_file, first, place), keep=not side_by_side
            )

        try:
            if side_by_side:
                run_all(partial(fill, *part) for part in parts)
                return frames
        except InputError:
            pass  # Go through them in order, to name the first file at fault.
        for part in parts:
            fill(*part)
        return frames

    @property
    def _is_large(self) -> bool:
        return math.prod(self.shape[1:]) >= _FEWEST_PIXELS_FOR_THREADS

    def _read_file(self, first: int, out: Pixels, file: OpenFile) -> None:
        if file.contents.count < first + len(out):
            raise InputError(f"{file.path} has lost frames since it was opened")
        projecting = self._depth in ("mean", "max") and not self._all_planes
        # Only one volume is held at a time for projecting.
        for run in runs(range(len(out)), 1 if projecting else len(out)):
            rest = out[run]
            for series, start, stored in file.read(
                first + run.start, first + run.stop, self._selection, rest
            ):
                _check_size(series, self.shape[-2:], "the stack")
                place, rest = rest[: len(stored)], rest[len(stored) :]
                frames = np.empty(stored.shape, self.dtype) if projecting else place.reshape(stored.shape)
                if series.flags_pixels or not np.may_share_memory(stored, frames):
                    copy = partial(_copy_marked, file.path, series)
                    tasks = map(partial(partial, copy), itertools.count(start), stored, frames)
                    run_all(tasks, len(stored) if self._is_large else 1)
                if projecting:
                    place[...] = projected(frames, stored.dtype, self._depth).reshape(place.shape)

    def _arena_feed(self, allocate: Allocate, on_gpu: bool, frames: range | None = None) -> Feed:
        """For one pass over `frames`, or over all, with buffers from `allocate`."""
        buffers, shape = self._buffers, self.shape[1:]

        def read(wanted: range) -> Pixels:
            return self._read(wanted, buffers.empty((len(wanted), *shape), self.dtype, allocate))

        nbytes = math.prod(shape) * self.dtype.itemsize
        length = gpu_length(self._chunk_length, nbytes) if on_gpu else self._chunk_length
        return Feed(read, range(len(self)) if frames is None else frames, length)

    def _check_open(self) -> None:
        if self._files.closed:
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
                self._read(range(number, number + 1), frames[position : position + 1])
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
        return {**vars(self), "_files": None, "_ahead": None, "_closed": self._files.closed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = Choices(*state["_options"])
        vars(self).update(state, _options=options, _files=OpenFiles(options), _ahead=ReadAhead())
        self._buffers = Buffers()
        self._files.closed = vars(self).pop("_closed")

    def close(self) -> None:
        """Close the open files. Closing twice does no harm."""
        self._files.close()
        self._ahead.drop()
        self._buffers = Buffers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _copy_marked(path: str, series: Series, number: int, stored: Pixels, frame: Pixels) -> None:
    """Copy a frame's planes, unless they were read in place, and mark the pixels that the file flags."""
    if not np.may_share_memory(stored, frame):
        frame[...] = stored
    if series.flags_pixels and (bad_value := _bad_value(frame.dtype)) is not None:
        for plane in np.ndindex(stored.shape[:2]):
            with reading(path, number):
                frame[plane][series.flagged(stored[plane], number)] = bad_value


def _check_size(series: Series, shape: tuple[int, ...], other: str) -> None:
    if series.frame_shape != shape:
        raise InputError(
            f"{series.path} has frames of {dimensions(series.frame_shape)}, but {other} has "
            f"{dimensions(shape)}; all frames must be of one size"
        )


def _check_planes(series: Series, first: Series) -> None:
    if (series.depths, series.channels) != (first.depths, first.channels):
        raise InputError(
            f"{series.path} has {series.depths}x{series.channels} depths and channels, but {first.path} has "
            f"{first.depths}x{first.channels}; all frames must have the same"
        )


def _bad_value(dtype: np.dtype[Any]) -> float | None:
    """The value that registration takes for a bad pixel, if the type has one."""
    return np.nan if dtype.kind == "f" else sentinel(dtype)
