"""What every reader returns: N-d arrays with labelled axes, seen as runs of 2-D frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.io.axes import MOST_COLOURS
from arena.io.colour import RGB, are_equal, blended, is_tinted
from arena.io.errors import InputError, dimensions, truncated
from arena.io.lazy_arrays import LazyArray, Pixels, RawArray, Reversed

LARGEST_SIDE = 16384
# Where frames are interleaved, reading this many costs little more than reading one.
_INTERLEAVED_FRAMES = 32


def check_whole(path: str, array: LazyArray, frame_axis: int) -> None:
    """Refuse a file that is too short for its array, where its length tells."""
    if isinstance(array, RawArray) and (frame := array.first_incomplete(frame_axis)) is not None:
        raise truncated(path, frame, f"its header promises {dimensions(array.shape)} values")


@dataclass(frozen=True)
class Series:
    """Frames within an array. `axes` has T for frames (at most once), Y, X, and C for all others."""

    path: str
    array: LazyArray
    axes: str
    alpha: bool = False
    find_bad: Callable[[Pixels], NDArray[np.bool_]] | None = None
    grey_levels: Pixels | None = None
    # The bad pixels of the frame with this number, where the file lists them apart from the values.
    mask: Callable[[int], NDArray[np.bool_]] | None = None
    mask_varies: bool = False

    def __post_init__(self) -> None:
        shape, dtype = self.array.shape, self.array.dtype
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise InputError(
                f"{self.path} holds {dtype} values; frames must hold real numbers of up to 64 bits"
            )
        if min(shape) <= 0:
            raise InputError(f"{self.path} holds no frames: its shape is {shape}")
        if math.prod(self.frame_shape) > LARGEST_SIDE**2:
            raise InputError(
                f"{self.path} claims frames of {dimensions(self.frame_shape)} pixels, which would need "
                f"{math.prod(self.frame_shape) * dtype.itemsize / 2**30:,.1f} GiB each; the limit is "
                f"{LARGEST_SIDE}x{LARGEST_SIDE} pixels in all, so crop or bin them"
            )
        check_whole(self.path, self.array, self.axes.find("T"))

    def _sizes(self, labels: str) -> tuple[int, ...]:
        return tuple(size for size, axis in zip(self.array.shape, self.axes, strict=True) if axis in labels)

    @property
    def count(self) -> int:
        return math.prod(self._sizes("T"))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self._sizes("Y") + self._sizes("X")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype.newbyteorder("=")

    @property
    def stored_together(self) -> int:
        """How many frames are best read at once."""
        if "T" not in self.axes:
            return 1
        array, axes = self.array, self.axes
        if isinstance(array, Reversed):
            array, axes = array.stored, axes[::-1]
        elif isinstance(array, RawArray) and array.fortran:
            axes = axes[::-1]
        if chunks := getattr(array, "chunks", None):
            return int(chunks[axes.index("T")])
        return _INTERLEAVED_FRAMES if axes.index("T") > axes.index("Y") else 1

    @property
    def flags_pixels(self) -> bool:
        return self.find_bad is not None or self.mask is not None

    def flagged(self, frame: Pixels, number: int) -> NDArray[np.bool_]:
        """Where the file calls the pixels of its frame `number` bad."""
        bad = self.find_bad(frame) if self.find_bad else np.zeros(frame.shape, bool)
        return bad | self.mask(number) if self.mask else bad

    @property
    def _is_rgb(self) -> bool:
        return self.axes.endswith("YXC") and self.array.shape[-1] == math.prod(self._sizes("C")) >= RGB

    def starts_tinted(self) -> bool:
        if not self._is_rgb or self.array.shape[-1] > MOST_COLOURS:
            return False
        return is_tinted(self._read_planes(0, 1, None)[0])

    def read(self, start: int, stop: int, channel: int | None, blend: bool) -> Pixels:
        """Frames `start` to `stop` of one channel. Without `channel` or `blend`, all must be equal."""
        channels = math.prod(self._sizes("C"))
        if channel is not None and not 0 <= channel < channels:
            raise InputError(f"{self.path} has no channel {channel}; --channel takes 0 to {channels - 1}")
        if channel is None and channels > MOST_COLOURS:
            raise self._ambiguous(channels)
        planes = self._read_planes(start, stop, channel)
        if blend and self._is_rgb:
            return blended(planes)
        if planes.shape[1] > 1 and not self._is_grey(planes):
            raise self._ambiguous(channels - self.alpha)
        frames: Pixels = planes[:, 0]
        return frames if self.grey_levels is None else self.grey_levels[frames]

    def _read_planes(self, start: int, stop: int, channel: int | None) -> Pixels:
        """The pixels as (frame, channel, row, column)."""
        region = [slice(0, size) for size in self.array.shape]
        if "T" in self.axes:
            region[self.axes.index("T")] = slice(start, stop)
        if channel is not None and "C" in self.axes:
            positions = [position for position, axis in enumerate(self.axes) if axis == "C"]
            for position, index in zip(positions, np.unravel_index(channel, self._sizes("C")), strict=True):
                region[position] = slice(int(index), int(index) + 1)
        order = sorted(range(len(self.axes)), key=lambda position: "TCYX".index(self.axes[position]))
        return self.array[tuple(region)].transpose(order).reshape(stop - start, -1, *self.frame_shape)

    def _is_grey(self, planes: Pixels) -> bool:
        last = planes[:, -1]
        if self.alpha or (planes.shape[1] == MOST_COLOURS and last.min() == last.max()):
            planes = planes[:, :-1]
        return are_equal(planes.swapaxes(0, 1))

    def _ambiguous(self, channels: int) -> InputError:
        choices = [f"--channel {number}" for number in range(channels)] if channels <= MOST_COLOURS else []
        return InputError(
            f"{self.path} has {channels} channels or colours (its shape is {dimensions(self.array.shape)}); "
            "if they are frames, say so with --axes, or else "
            f"choose one with {' or '.join(choices) or f'--channel N, from 0 to {channels - 1}'}"
        )


@dataclass(frozen=True)
class Contents:
    """The frames of one file."""

    series: Sequence[Series]
    # The name of the stack, in formats that can hold several.
    dataset: str | None = None
    # Real paths of other files that the pixels come from.
    linked: frozenset[str] = field(default_factory=frozenset)

    @property
    def count(self) -> int:
        return sum(series.count for series in self.series)
