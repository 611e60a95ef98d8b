"""A correlation surface on a fine grid around its peak, as one matrix product for each axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.layout import DType, Layout, Shape, Span
from arena.runtime.call import Call
from arena.signal.spectra import packed, unpacked
from arena.signal.steps import steps_for

GRID_PIXELS = 1.5


class UpsampledDft:
    """For spectra of `shape`. Put `layout` in the call's scratch request, and give its span to `use`."""

    def __init__(self, call: Call, shape: Shape, dtype: DType, upsampling: float) -> None:
        self._call = call
        self._factor = np.finfo(dtype).dtype.type(upsampling)
        self._points = points = math.ceil(self._factor * GRID_PIXELS)
        # Each product sums over the last axis, and puts that axis's grid first.
        stages = [(*(points,) * done, *shape[:-done]) for done in range(1, len(shape) + 1)]
        self._layouts = [
            Layout.of((points + max(shape),), np.float64),
            Layout.of((points, max(shape)), dtype),
            *(Layout.of(stage, dtype) for stage in stages),
        ]
        self.layout = packed(self._layouts)

    def use(self, scratch: Span) -> None:
        self._factors, self._waves, *self._stages = unpacked(scratch, self._layouts)

    def refine(self, spectrum: Span, shift: NDArray[Any]) -> tuple[NDArray[Any], Any]:
        """The grid's strongest point near a whole `shift`, and the unscaled inverse transform there."""
        call, points = self._call, self._points
        centre = np.round(shift * self._factor)
        steps = np.arange(points) - points // 2
        for middle, stage in zip(centre[::-1], self._stages, strict=True):
            side = spectrum.shape[-1]
            radians = 2 * np.pi * np.fft.fftfreq(side, float(self._factor))
            call.load(self._factors[: points + side], np.concatenate([middle + steps, radians]))
            waves = _matrix(self._waves, points, side)
            call.map(_wave, waves, self._factors[:points, None], self._factors[points : points + side])
            lines = spectrum.size // side
            operands = waves, _matrix(spectrum, lines, side), _matrix(stage, points, lines)
            steps_for(call.backend).inner_products(*operands, call.stream)
            spectrum = stage
        grid = call.get(spectrum)
        best = np.unravel_index(np.argmax(np.abs(grid)), grid.shape)
        return centre / self._factor + steps[list(best)].astype(shift.dtype) / self._factor, grid[best]


def _matrix(span: Span, rows: int, columns: int) -> Span:
    return span.as_layout(Layout.of((rows, columns), span.dtype))


def _wave(position: Any, radians: Any) -> Any:
    angle = position * radians
    return np.cos(angle) + 1j * np.sin(angle)
