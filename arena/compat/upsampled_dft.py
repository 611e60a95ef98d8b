"""A correlation surface on a fine grid around its peak, as one matrix product for each axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.compiled.function import compile
from arena.compiled.programs import Program, shared_scratch
from arena.layout import DType, Layout, Shape, Span
from arena.registration.packing import Packing
from arena.runtime.call import Call

GRID_PIXELS = 1.5


class UpsampledDft:
    """For spectra of `shape`. Put `layout` in the call's scratch request, and give its span to `use`."""

    def __init__(self, call: Call, shape: Shape, dtype: DType, upsampling: float) -> None:
        self._call = call
        self._factor = np.finfo(dtype).dtype.type(upsampling)
        self._points = points = math.ceil(self._factor * GRID_PIXELS)
        # Each product sums over the last axis, and puts that axis's grid first.
        stages = [(*(points,) * done, *shape[:-done]) for done in range(1, len(shape) + 1)]
        operands = zip([shape, *stages], shape[::-1], strict=False)
        self._products = [
            Program(call, _along_last, Layout.of(stage, dtype), Layout.of((side, points), dtype))
            for stage, side in operands
        ]
        self._packing = Packing(
            shared_scratch(*self._products),
            Layout.of((points + max(shape),), np.float64),
            Layout.of((max(shape), points), dtype),
            *(Layout.of(stage, dtype) for stage in stages),
        )
        self.layout = self._packing.layout

    def use(self, scratch: Span) -> None:
        self._scratch, self._factors, self._waves, *self._stages = self._packing.spans(scratch)

    def refine(self, spectrum: Span, shift: NDArray[Any]) -> tuple[NDArray[Any], Any]:
        """The grid's strongest point near a whole `shift`, and the unscaled inverse transform there."""
        call, points = self._call, self._points
        centre = np.round(shift * self._factor)
        steps = np.arange(points) - points // 2
        for middle, product, stage in zip(centre[::-1], self._products, self._stages, strict=True):
            side = spectrum.shape[-1]
            radians = 2 * np.pi * np.fft.fftfreq(side, float(self._factor))
            call.load(self._factors[: points + side], np.concatenate([middle + steps, radians]))
            waves = self._waves[:side]
            call.map(_wave, waves, self._factors[:points], self._factors[points : points + side, None])
            product.run(self._scratch, spectrum, waves, stage)
            spectrum = stage
        grid = call.get(spectrum)
        best = np.unravel_index(np.argmax(np.abs(grid)), grid.shape)
        return centre / self._factor + steps[list(best)].astype(shift.dtype) / self._factor, grid[best]


@compile
def _along_last(spectrum: Any, waves: Any) -> Any:
    return (spectrum.reshape(-1, len(waves)) @ waves).T


def _wave(position: Any, radians: Any) -> Any:
    angle = position * radians
    return np.cos(angle) + 1j * np.sin(angle)
