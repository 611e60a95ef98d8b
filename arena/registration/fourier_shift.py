"""Moving frames by a Fourier shift.

A frame is continued past its edges by its mirror images, blended smoothly from one edge to the opposite
one, so that neither a step rings nor the far side shows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import PlanKey, identity
from arena.fft.sizes import fast_length
from arena.layout import DType, Layout, Shape, Span
from arena.registration.packing import Packing, largest
from arena.runtime.call import Call
from arena.signal.spectra import large_unit, safe_unit

MARGIN = 24
SHIFTED_PIXELS = 1 << 23


def batch_size(shape: Shape, total: int) -> int:
    """Even batches, because the last one is transformed at full size too."""
    return math.ceil(total / math.ceil(total / max(SHIFTED_PIXELS // math.prod(shape), 1)))


def _padded_side(side: int) -> int:
    """A fast length that leaves a margin no wider than the frame, which is mirrored into it."""
    return fast_length(side + min(MARGIN, side // 2), largest_prime=5)


def _centred(pixel: Any, unit: Any, level: Any) -> Any:
    return pixel / unit - level


def _blended(near: Any, far: Any, share: Any) -> Any:
    return near + share * (far - near)


def _ramp(shift: Any, frequency: Any, odd: Any, gain: Any) -> Any:
    return gain * (np.cos(frequency * shift) - 1j * (odd * np.sin(frequency * shift)))


def _covered(shift: Any, place: Any, side: Any) -> Any:
    return (place - shift >= -0.5) & (place - shift <= side - 0.5)


def _ramped(spectrum: Any, along_y: Any, along_x: Any) -> Any:
    return spectrum * along_y * along_x


def restored(value: Any, level: Any, unit: Any, row: Any, column: Any) -> Any:
    """The formula that gives a pixel from the fields of `Moved`."""
    return np.where(row & column, (value + level) * unit, 0)


def _kept_finite(most: Any, *moved: Any) -> Any:
    return np.clip(restored(*moved), -most, most)


class _Axis:
    """One axis's tables: constants, and for each frame its phase ramp and the places that it covers."""

    def __init__(self, side: int, dtype: DType, count: int, *, halved: bool) -> None:
        self.side, self.length = side, _padded_side(side)
        self._bins = self.length // 2 + 1 if halved else self.length
        self._packing = Packing(
            Layout.of((3, self.length), float),
            Layout.of((self.length - side,), dtype),
            Layout.of((count, self._bins), np.result_type(dtype, np.complex64)),
            Layout.of((count, side), bool),
        )
        self.layout = self._packing.layout

    def set_up(self, call: Call, block: Span) -> None:
        self._constants, self.blend, self._ramps, self._covered = self._packing.spans(block)
        self.places: Span = self._constants[2, : self.side]
        places, margin = np.arange(self.length), self.length - self.side
        # The Nyquist bin stands for both its frequencies, whose sines cancel.
        frequencies, odd = 2 * np.pi * np.fft.fftfreq(self.length), 2 * places != self.length
        call.load(self._constants, np.stack([frequencies, odd, places]))
        if margin:
            rise = np.clip((places[:margin] + 0.5) / margin * 1.5 - 0.25, 0, 1)
            call.load(self.blend, np.sin(0.5 * np.pi * rise) ** 2)

    def tables(self, call: Call, shifts: Span) -> tuple[Span, Span]:
        ramps, covered, constants = self._ramps[: len(shifts)], self._covered[: len(shifts)], self._constants
        call.map(
            _ramp, ramps, shifts, constants[0, : self._bins], constants[1, : self._bins], 1 / self.length
        )
        call.map(_covered, covered, shifts, self.places, float(self.side))
        return ramps, covered

    def extend(self, call: Call, padded: Span) -> None:
        """Fill the margin along the last axis."""
        if margin := self.length - self.side:
            near, far = padded[..., self.side - margin : self.side], padded[..., :margin]
            call.map(_blended, padded[..., self.side :], near[..., ::-1], far[..., ::-1], self.blend)


class Shifter:
    """Moves up to `count` frames at a time, computing in `dtype`, in a block of `layout`."""

    def __init__(self, call: Call, shape: Shape, dtype: DType, count: int) -> None:
        self._call = call
        self._y, self._x = (
            _Axis(shape[0], dtype, count, halved=False),
            _Axis(shape[1], dtype, count, halved=True),
        )
        padded = self._y.length, self._x.length
        self._plans = [
            call.plan(PlanKey(padded, dtype, count, inverse, in_place=True)) for inverse in (False, True)
        ]
        self._packing = Packing(
            Layout.padded((count, *padded), dtype),
            Layout.of((count, 2), float),
            Layout.of((2, count, 1, 1), dtype),
            Layout.of((2, count), float),
            largest(call.backend.reduce_work, *(plan.work for plan in self._plans)),
            self._y.layout,
            self._x.layout,
        )
        self.layout = self._packing.layout

    def set_up(self, block: Span) -> None:
        """`sums` and `spare`, a number for each frame, and `work`, for reductions, are free after a move."""
        self._padded, self._shifts, self._scales, numbers, self.work, *tables = self._packing.spans(block)
        self.sums, self.spare = numbers[0], numbers[1]
        for axis, table in zip((self._y, self._x), tables, strict=True):
            axis.set_up(self._call, table)
        self.places = self._y.places[:, None], self._x.places

    def move(self, frames: Span, shifts: NDArray[np.float64]) -> Moved:
        """`frames` have no holes."""
        call, y, x, count = self._call, self._y, self._x, len(frames)
        padded, sums = self._padded[:count], self.sums[:count]
        levels, units = self._scales[0, :count], self._scales[1, :count]
        inner = padded[:, : y.side, : x.side]
        call.load(self._shifts[:count], shifts)
        if frames.dtype.kind == "f":
            call.reduce(np.maximum, np.absolute, sums, frames, work=self.work)
            call.map(safe_unit, units, sums[:, None, None], large_unit(units.dtype))
        else:
            call.map(identity, units, 1.0)
        call.reduce(np.add, np.divide, sums, frames, units, work=self.work)
        call.map(np.multiply, levels, sums[:, None, None], 1 / (y.side * x.side))
        call.map(_centred, inner, frames, units, levels)
        x.extend(call, padded[:, : y.side])
        y.extend(call, padded.transpose((0, 2, 1)))
        (ramps_y, rows), (ramps_x, columns) = (
            axis.tables(call, self._shifts[:count, place, None]) for place, axis in enumerate((y, x))
        )
        spectra = self._padded.half_spectrum()
        self._plans[0].run(self._padded, spectra, self.work, call.stream)
        call.map(_ramped, spectra[:count], spectra[:count], ramps_y[:, :, None], ramps_x[:, None])
        self._plans[1].run(spectra, self._padded, self.work, call.stream)
        return Moved(inner, levels, units, rows[:, :, None], columns[:, None])


class Moved(NamedTuple):
    """Moved frames less their levels, both in `units`, and which rows and columns came from inside."""

    values: Span
    levels: Span
    units: Span
    rows: Span
    columns: Span

    def write_floats(self, call: Call, target: Span) -> None:
        """Ringing beside the largest float stops there."""
        call.map(_kept_finite, target, np.finfo(self.values.dtype).max, *self)
