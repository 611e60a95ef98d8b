"""What every reader returns: N-d arrays with labelled axes, seen as runs of 2-D frames."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from arena.io.colour import RGB, are_equal, blended, is_tinted
from arena.io.errors import InputError, dimensions, listing, truncated
from arena.io.lazy_arrays import LazyArray, Pixels, RawArray

LARGEST_SIDE = 16384
MOST_COLOURS = 4
NARROWEST_PICTURE = 16

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Request:
    """One file to open. Readers register whatever must be closed with `resources`."""

    path: str
    dataset: str | None
    channel: int | None
    alone: bool
    resources: ExitStack


@dataclass(frozen=True)
class Series:
    """Frames within an array. `axes` has T for frames (at most once), Y, X, and C for all others."""

    path: str
    array: LazyArray
    axes: str
    alpha: bool = False
    find_bad: Callable[[Pixels], NDArray[np.bool_]] | None = None
    grey_levels: Pixels | None = None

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
        if isinstance(self.array, RawArray):
            frame = self.array.first_incomplete(self.axes.find("T"))
            if frame is not None:
                raise truncated(self.path, frame, f"its header promises {dimensions(shape)} values")

    def _sizes(self, labels: str) -> tuple[int, ...]:
        return tuple(size for size, axis in zip(self.array.shape, self.axes, strict=True) if axis in labels)

    @property
    def count(self) -> int:
        return math.prod(self._sizes("T"))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self._sizes("YX")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype.newbyteorder("=")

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
    # Frames that are stored together, and so are best read together.
    chunk_frames: int = 1

    @property
    def count(self) -> int:
        return sum(series.count for series in self.series)


def leading_axes(sizes: Sequence[int]) -> str:
    """Label the axes before an image's own, when the file does not: frames first, then channels."""
    long = [position for position, size in enumerate(sizes) if size > 1]
    if len(long) > 1 and sizes[long[0]] <= MOST_COLOURS < sizes[long[1]]:
        del long[0]
    return "".join("T" if [position] == long[:1] else "C" for position in range(len(sizes)))


def guess_axes(path: str, shape: Sequence[int]) -> str:
    """Label the axes of a bare array. A last axis of up to four beside two long ones is colour."""
    if len(shape) < 2:
        raise InputError(f"{path} holds an array of shape {tuple(shape)}; images need two axes or more")
    colour = len(shape) > 2 and shape[-1] <= MOST_COLOURS and min(shape[-3:-1]) >= NARROWEST_PICTURE
    return leading_axes(shape[:-3]) + "YXC" if colour else leading_axes(shape[:-2]) + "YX"


def choose(
    request: Request, stacks: Mapping[str, Choice], likely: Sequence[str], describe: Callable[[Choice], str]
) -> str:
    """The name of the stack that was asked for, or else of the only likely one."""
    if not stacks:
        raise InputError(f"{request.path} holds no images")
    if request.dataset is not None and request.dataset in stacks:
        return request.dataset
    if request.dataset is None and len(likely) == 1:
        return likely[0]
    problem = "holds several stacks" if request.dataset is None else f"has no stack {request.dataset}"
    names = sorted(stacks, key=lambda name: name not in likely)
    choices = listing([f"{name} ({describe(stacks[name])})" for name in names])
    raise InputError(f"{request.path} {problem}; choose with --dataset from: {choices}")
