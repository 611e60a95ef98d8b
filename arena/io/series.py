"""What every reader returns: N-d arrays with labelled axes, seen as runs of 2-D frames."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.io.axes import MOST_COLOURS
from arena.io.colour import RGB, are_equal, blended, is_tinted
from arena.io.errors import InputError, dimensions, truncated
from arena.io.lazy_arrays import LazyArray, Pixels, RawArray, Reversed, read_region
from arena.io.metadata import Metadata

LARGEST_SIDE = 16384
# Where frames are interleaved, reading this many costs little more than reading one.
_INTERLEAVED_FRAMES = 32


def check_whole(path: str, array: LazyArray, frame_axis: int) -> None:
    """Refuse a file that is too short for its array, where its length tells."""
    if isinstance(array, RawArray) and (frame := array.first_incomplete(frame_axis)) is not None:
        raise truncated(path, frame, f"its header promises {dimensions(array.shape)} values")


class Selection(NamedTuple):
    """Which planes of each frame to read."""

    channel: int | None = None
    # Whether colours are averaged into grey.
    blend: bool = False
    # The depths that are wanted. Without any, each depth counts as channels.
    depths: slice | None = None
    all_planes: bool = False


@dataclass(frozen=True)
class Series:
    """Frames within an array. `axes` has Y and X, at most one T and one Z, and C for all others."""

    path: str
    array: LazyArray
    axes: str
    alpha: bool = False
    find_bad: Callable[[Pixels], NDArray[np.bool_]] | None = None
    grey_levels: Pixels | None = None
    # The bad pixels of the frame with this number, where the file lists them apart from the values.
    mask: Callable[[int], NDArray[np.bool_]] | None = None
    mask_varies: bool = False
    metadata: Callable[[], Metadata] = Metadata
    # What NXtomo says each frame is.
    image_key: NDArray[np.integer[Any]] | None = None
    # Whether it is a picture that gains colours or alpha if its request asks for more `samples`.
    widens: bool = False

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
    def depths(self) -> int:
        return math.prod(self._sizes("Z"))

    @property
    def channels(self) -> int:
        return math.prod(self._sizes("C"))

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
    def is_rgb(self) -> bool:
        return self.axes.endswith("YXC") and RGB <= self.array.shape[-1] == self.channels <= MOST_COLOURS

    def plane_at(self, number: int) -> tuple[int, int] | None:
        """The depth and the channel that `number` picks, in a series that has both and counts them as one."""
        if min(self.depths, self.channels) == 1 or not 0 <= number < self.depths * self.channels:
            return None
        inner = math.prod(self._sizes("ZC")[re.sub("[^ZC]", "", self.axes).index("Z") + 1 :])
        outer, depth = divmod(number // inner, self.depths)
        return depth, outer * inner + number % inner

    def starts_tinted(self, deep: bool) -> bool:
        if not self.is_rgb or (self.depths > 1 and not deep):
            return False
        return is_tinted(self._read_planes(self.axes, 0, 1, None, slice(0, 1))[0, 0])

    def read(self, start: int, stop: int, selection: Selection, out: Pixels | None = None) -> Pixels:
        """Frames `start` to `stop`, as (frame, depth, channel, row, column).

        They lie in `out`, which is contiguous, if they can be read straight into it.
        """
        if selection.all_planes:
            planes = self._read_planes(self.axes, start, stop, None, None, out)
        else:
            planes = self._read_channel(start, stop, selection, out)
        return planes if self.grey_levels is None else self.grey_levels[planes]

    def _read_channel(self, start: int, stop: int, selection: Selection, out: Pixels | None) -> Pixels:
        """Without `channel` or `blend`, all channels must be equal."""
        channel, deep = selection.channel, selection.depths is not None
        channels = self.channels * (1 if deep else self.depths)
        if channel is not None and not 0 <= channel < channels:
            raise InputError(f"{self.path} has no channel {channel}; --channel takes 0 to {channels - 1}")
        if channel is None and channels > MOST_COLOURS:
            raise self._ambiguous(channels, deep)
        axes = self.axes if deep else self.axes.replace("Z", "C")
        planes = self._read_planes(axes, start, stop, channel, selection.depths, out)
        images = planes.reshape(-1, *planes.shape[2:])
        if selection.blend and self.is_rgb:
            return blended(images).reshape(planes[:, :, :1].shape)
        if images.shape[1] > 1 and not self._is_grey(images):
            raise self._ambiguous(channels - self.alpha, deep)
        return planes[:, :, :1]

    def _read_planes(
        self,
        axes: str,
        start: int,
        stop: int,
        channel: int | None,
        depths: slice | None,
        out: Pixels | None = None,
    ) -> Pixels:
        shape = self.array.shape
        chosen = {"T": slice(start, stop), "Z": depths}
        region = [chosen.get(axis) or slice(0, size) for axis, size in zip(axes, shape, strict=True)]
        if channel is not None and (positions := [at for at, axis in enumerate(axes) if axis == "C"]):
            indices = np.unravel_index(channel, [shape[at] for at in positions])
            for position, index in zip(positions, indices, strict=True):
                region[position] = slice(int(index), int(index) + 1)
        order = sorted(range(len(axes)), key=lambda position: "TZCYX".index(axes[position]))
        extent = [part.stop - part.start for part in region]
        varying = [position for position in order if extent[position] > 1]
        fits = out is not None and (out.size, out.dtype) == (math.prod(extent), self.dtype)
        stored = read_region(self.array, tuple(region), out if fits and varying == sorted(varying) else None)
        count = stored.shape[axes.index("Z")] if "Z" in axes else 1
        return stored.transpose(order).reshape(stop - start, count, -1, *self.frame_shape)

    def _is_grey(self, planes: Pixels) -> bool:
        last = planes[:, -1]
        if self.alpha or (planes.shape[1] == MOST_COLOURS and last.min() == last.max()):
            planes = planes[:, :-1]
        return are_equal(planes.swapaxes(0, 1))

    def _ambiguous(self, channels: int, deep: bool) -> InputError:
        if self.depths > 1 and not deep:
            also = f" and {self.channels} channels" * (self.channels > 1)
            return InputError(
                f"{self.path} has {self.depths} depths{also} (its shape is {dimensions(self.array.shape)}); "
                f"choose with --depth mean, max, volume or a number{' and --channel' * bool(also)}, "
                f"or pick one plane with --channel N, from 0 to {channels - 1}"
            )
        choices = [f"--channel {number}" for number in range(channels)] if channels <= MOST_COLOURS else []
        return InputError(
            f"{self.path} has {channels} channels or colours (its shape is {dimensions(self.array.shape)}); "
            f"{'if they are depths, give --depth; ' * (not deep and not self.is_rgb)}"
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
