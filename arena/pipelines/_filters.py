"""The two ways to sweep a kernel over stacks of frames: one FFT of each frame, or fused tiles.

Both keep the kernel in a buffer of layout `spectrum`, which `load_kernel` fills and `transform_kernel`
converts. `batch(count, ...)` then gives an object whose `requests` go in the call's scratch request. Its
`load` puts frames where `apply` reads them. `apply` gives the result, which is `out` if that was usable.
"""

from __future__ import annotations

import functools
import math
from typing import TypeAlias

import numpy as np

from arena.backends.steps import Tiler
from arena.core.call import Call, Data
from arena.layout import DType, Layout, Span, WorkArea
from arena.pipelines._spectra import Transforms, buffer_layout, cleared_window, embed, window
from arena.pipelines._sweep import Sweep

# Under this many elements, a frame is mostly margin to a tile.
LEAST_TILED = 128 * 128


class WholeFilter:
    def __init__(self, call: Call, sweep: Sweep, dtype: DType) -> None:
        self.call, self.sweep, self.dtype = call, sweep, dtype
        self.spectrum = buffer_layout(sweep.lengths, dtype)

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
        self._call, self._sweep = owner.call, owner.sweep
        self._transforms = Transforms(owner.call, owner.spectrum.shape, owner.dtype, (count,))
        self.requests: list[Layout] = [self._transforms.buffer]
        self.work: Layout = self._transforms.work

    def load(self, scratch: list[Span], frames: Data) -> Span:
        (buffer,), sweep = scratch, self._sweep
        # A correlation's first result is the buffer's first element once the frame lies behind its margin.
        inside = cleared_window(self._call, buffer, sweep.shape, sweep.margin if sweep.correlates else None)
        loaded = _first(inside, len(frames))
        self._call.load(loaded, frames)
        return loaded

    def apply(
        self, scratch: list[Span], work: Span, loaded: Span, spectrum: Span, out: Data | None = None
    ) -> Span:
        (buffer,), sweep = scratch, self._sweep
        self._transforms.forward(buffer, work)
        self._transforms.multiply(buffer, buffer, spectrum, sweep.correlates)
        self._transforms.inverse(buffer, work)
        return window(_first(buffer, len(loaded)), sweep.out_shape, None if sweep.correlates else sweep.start)


class TileFilter:
    kernel_work: Layout = WorkArea.of((0,), np.uint8)

    def __init__(self, call: Call, sweep: Sweep, tiler: Tiler) -> None:
        self.call, self.sweep, self.tiler = call, sweep, tiler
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
        return spectrum[1].as_layout(Layout.of(self.sweep.kernel_shape, np.float32))


class TileBatch:
    work = TileFilter.kernel_work

    def __init__(self, owner: TileFilter, count: int, reads_frames: bool, writes_out: bool) -> None:
        self._call, self._sweep, self._tiler = owner.call, owner.sweep, owner.tiler
        self._reads_frames, self._writes_out = reads_frames, writes_out
        staged = [(owner.sweep.shape, reads_frames), (owner.sweep.out_shape, writes_out)]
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
        sweep = self._sweep
        self._tiler.run(loaded, spectrum, result, sweep.margin, sweep.correlates, self._call.stream)
        return result


def _first(stack: Span, count: int) -> Span:
    return stack if count == len(stack) else stack[:count]


Filter: TypeAlias = WholeFilter | TileFilter


def choose_filter(call: Call, sweep: Sweep, dtype: DType) -> Filter:
    """Sweeps with equal `lengths` and kernel shapes get filters that can share a spectrum."""
    suits_tiles = dtype == np.float32 and len(sweep.shape) == 2 and not sweep.circular
    if suits_tiles and math.prod(sweep.lengths) >= LEAST_TILED:
        tiler = call.backend.steps().tiler(sweep.kernel_shape, sweep.lengths)
        if tiler is not None:
            return TileFilter(call, sweep, tiler)
    return WholeFilter(call, sweep, dtype)
