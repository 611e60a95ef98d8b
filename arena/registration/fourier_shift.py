"""Moving frames by a Fourier shift.

A frame is continued past its edges by its mirror images, blended smoothly from one edge to the opposite
one, so that neither a step rings nor the far side shows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.backends.protocol import PlanKey
from arena.fft.sizes import fast_length
from arena.layout import DType, Layout, Shape, Span
from arena.registration.packing import Packing, largest
from arena.runtime.call import Call

MARGIN = 24
SHIFTED_PIXELS = 1 << 23


def batch_size(shape: Shape, total: int) -> int:
    """Even batches, because the last one is transformed at full size too."""
    return math.ceil(total / math.ceil(total / max(SHIFTED_PIXELS // math.prod(shape), 1)))


def _padded_side(side: int) -> int:
    """A fast length that leaves a margin no wider than the frame, which is mirrored into it."""
    return fast_length(side + min(MARGIN, side // 2), largest_prime=5)


def _level(total: Any, share: Any) -> Any:
    return total * share


def _blended(near: Any, far: Any, share: Any) -> Any:
    return near + share * (far - near)


def _ramp(shift: Any, frequency: Any, odd: Any, gain: Any) -> Any:
    return gain * (np.cos(frequency * shift) - 1j * (odd * np.sin(frequency * shift)))


def _covered(shift: Any, place: Any, side: Any) -> Any:
    return (place - shift >= -0.5) & (place - shift <= side - 0.5)


def _ramped(spectrum: Any, along_y: Any, along_x: Any) -> Any:
    return spectrum * along_y * along_x


def _restored(value: Any, level: Any, row: Any, column: Any) -> Any:
    return np.where(row & column, value + level, 0)


def _rounded(value: Any, level: Any, row: Any, column: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(np.rint(_restored(value, level, row, column)), low), high)


def _integer_range(dtype: DType) -> tuple[Any, Any]:
    """The bounds, in a float type that holds them or, for 64 bits, the nearest values inside."""
    if dtype.kind == "b":
        return 0, 1
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.itemsize < 4:
        return low, high
    return np.float64(low), np.float64(high) if dtype.itemsize == 4 else np.nextafter(np.float64(high), 0)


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
        call.map(_covered, covered, shifts, constants[2, : self.side], float(self.side))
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
            Layout.of((count, 1, 1), dtype),
            largest(*(plan.work for plan in self._plans)),
            self._y.layout,
            self._x.layout,
        )
        self.layout = self._packing.layout

    def set_up(self, block: Span) -> None:
        self._padded, self._shifts, self._levels, self._work, *tables = self._packing.spans(block)
        for axis, table in zip((self._y, self._x), tables, strict=True):
            axis.set_up(self._call, table)

    def move(self, frames: Span, totals: Span, shifts: NDArray[np.float64]) -> Moved:
        """`frames` have no holes, and `totals` are their sums."""
        call, y, x, count = self._call, self._y, self._x, len(frames)
        padded, levels = self._padded[:count], self._levels[:count]
        inner = padded[:, : y.side, : x.side]
        call.load(self._shifts[:count], shifts)
        call.map(_level, levels, totals[:, None, None], 1 / (y.side * x.side))
        call.map(np.subtract, inner, frames, levels)
        x.extend(call, padded[:, : y.side])
        y.extend(call, padded.transpose((0, 2, 1)))
        (ramps_y, rows), (ramps_x, columns) = (
            axis.tables(call, self._shifts[:count, place, None]) for place, axis in enumerate((y, x))
        )
        spectra = self._padded.half_spectrum()
        self._plans[0].run(self._padded, spectra, self._work, call.stream)
        call.map(_ramped, spectra[:count], spectra[:count], ramps_y[:, :, None], ramps_x[:, None])
        self._plans[1].run(spectra, self._padded, self._work, call.stream)
        return Moved(inner, levels, rows[:, :, None], columns[:, None])


class Moved(NamedTuple):
    """Moved frames less their levels, and whether each row and column came from inside its frame."""

    values: Span
    levels: Span
    rows: Span
    columns: Span

    def write(self, call: Call, target: Span) -> None:
        if target.dtype.kind in "biu":
            call.map(_rounded, target, *self, *_integer_range(target.dtype))
        else:
            call.map(_restored, target, *self)
