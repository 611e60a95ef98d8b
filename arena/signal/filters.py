"""Two ways to correlate or convolve frames with a kernel: one FFT of each frame, or overlap-save tiles.

Both are used in the same steps:

1. `load_kernel` and `transform_kernel` put the kernel's spectrum in a buffer of layout `spectrum`.
2. `batch` gives an object for a number of frames, whose `requests` go in the call's scratch request.
3. Its `load` copies frames in if need be, and its `apply` gives the result, in `out` if that was usable.
"""

from __future__ import annotations

import functools
import math
from typing import TypeAlias

import numpy as np

from arena.layout import DType, Layout, Span, WorkArea
from arena.runtime.call import Call, Data
from arena.signal.modes import Geometry
from arena.signal.spectra import Transforms, buffer_layout, cleared_window, embed, window
from arena.signal.steps import Tiler, steps_for

# Under this many elements, a frame is mostly margin to a tile.
LEAST_TILED = 128 * 128


class WholeFilter:
    def __init__(self, call: Call, geometry: Geometry, dtype: DType) -> None:
        self.call, self.geometry, self.dtype = call, geometry, dtype
        self.spectrum = buffer_layout(geometry.lengths, dtype)

    @property
    def kernel_work(self) -> Layout:
        return self._single.work

    def load_kernel(self, spectrum: Span, kernel: Data) -> Span:
        return embed(self.call, spectrum, kernel)

    def transform_kernel(self, spectrum: Span, work: Span) -> None:
        self._single.forward(spectrum, work)

    def frame_bytes(self, frames: Data, writes_out: bool) -> int:
        return self.spectrum.footprint

    def batch(self, count: int, frames: Data | Layout, writes_out: bool) -> WholeBatch:
        return WholeBatch(self, count)

    @functools.cached_property
    def _single(self) -> Transforms:
        return Transforms(self.call, self.spectrum.shape, self.dtype)


class WholeBatch:
    def __init__(self, owner: WholeFilter, count: int) -> None:
        self._call, self._geometry = owner.call, owner.geometry
        self._transforms = Transforms(owner.call, owner.spectrum.shape, owner.dtype, (count,))
        self.requests: list[Layout] = [self._transforms.buffer]
        self.work: Layout = self._transforms.work

    def load(self, scratch: list[Span], frames: Data) -> Span:
        (buffer,), geometry = scratch, self._geometry
        # A correlation's first result is the buffer's first element once the frame lies behind its margin.
        inside = cleared_window(
            self._call, buffer, geometry.shape, geometry.margin if geometry.correlates else None
        )
        loaded = _first(inside, len(frames))
        self._call.load(loaded, frames)
        return loaded

    def apply(
        self, scratch: list[Span], work: Span, loaded: Span, spectrum: Span, out: Data | None = None
    ) -> Span:
        (buffer,), geometry = scratch, self._geometry
        self._transforms.forward(buffer, work)
        self._transforms.multiply(buffer, buffer, spectrum, geometry.correlates)
        self._transforms.inverse(buffer, work)
        return window(
            _first(buffer, len(loaded)), geometry.out_shape, None if geometry.correlates else geometry.start
        )


class TileFilter:
    kernel_work: Layout = WorkArea.of((0,), np.uint8)

    def __init__(self, call: Call, geometry: Geometry, tiler: Tiler) -> None:
        self.call, self.geometry, self.tiler = call, geometry, tiler
        self.spectrum = Layout.of((2, *tiler.tile), np.complex64)  # the second half holds the kernel itself

    def load_kernel(self, spectrum: Span, kernel: Data) -> Span:
        self.call.load(self._kernel_in(spectrum), kernel)
        return self._kernel_in(spectrum)

    def transform_kernel(self, spectrum: Span, work: Span) -> None:
        self.tiler.transform(self._kernel_in(spectrum), spectrum, self.call.stream)

    def frame_bytes(self, frames: Data, writes_out: bool) -> int:
        return sum(layout.footprint for layout in self.batch(1, frames, writes_out).requests)

    def batch(self, count: int, frames: Data | Layout, writes_out: bool) -> TileBatch:
        reads_frames = not isinstance(frames, np.ndarray) and frames.dtype == np.float32
        return TileBatch(self, count, reads_frames, writes_out)

    def _kernel_in(self, spectrum: Span) -> Span:
        return spectrum[1].as_layout(Layout.of(self.geometry.kernel_shape, np.float32))


class TileBatch:
    work = TileFilter.kernel_work

    def __init__(self, owner: TileFilter, count: int, reads_frames: bool, writes_out: bool) -> None:
        self._call, self._geometry, self._tiler = owner.call, owner.geometry, owner.tiler
        self._reads_frames, self._writes_out = reads_frames, writes_out
        staged = [(owner.geometry.shape, reads_frames), (owner.geometry.out_shape, writes_out)]
        self.requests = [Layout.of((count, *shape), np.float32) for shape, direct in staged if not direct]

    def load(self, scratch: list[Span], frames: Data) -> Span:
        if self._reads_frames and isinstance(frames, Span):
            return frames
        self._call.load(_first(scratch[0], len(frames)), frames)
        return _first(scratch[0], len(frames))

    def apply(
        self, scratch: list[Span], work: Span, loaded: Span, spectrum: Span, out: Data | None = None
    ) -> Span:
        result = out if self._writes_out else _first(scratch[-1], len(loaded))
        assert isinstance(result, Span)
        geometry = self._geometry
        self._tiler.run(loaded, spectrum, result, geometry.margin, geometry.correlates, self._call.stream)
        return result


def _first(stack: Span, count: int) -> Span:
    return stack if count == len(stack) else stack[:count]


Filter: TypeAlias = WholeFilter | TileFilter


def choose_filter(call: Call, geometry: Geometry, dtype: DType) -> Filter:
    """Geometries with equal `lengths` and kernel shapes get filters that can share a spectrum."""
    suits_tiles = dtype == np.float32 and len(geometry.shape) == 2 and not geometry.circular
    if suits_tiles and math.prod(geometry.lengths) >= LEAST_TILED:
        tiler = steps_for(call.backend).tiler(geometry.kernel_shape, geometry.lengths)
        if tiler is not None:
            return TileFilter(call, geometry, tiler)
    return WholeFilter(call, geometry, dtype)
