"""The half spectrum of a frame: its frequencies, its rings, and sums over it.

Arrays here are groups of frames, (frame, y, x). Work goes by strips of rows, so temporaries stay small, and
uses no matrix products, whose own threads would fight with the threads over frames.

NumPy hands the GIL over in each operation on more than 500 elements, and in each fancy index. With many
threads, the number of such operations for a frame sets the speed more than their size does.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from arena.backends.host.fft import transform_in_place
from arena.registration.translation.settings import RING_SCALE, RINGS, SMALL_SIDE, Settings

Array: TypeAlias = NDArray[Any]

# Transforms keep one temporary at a time, which malloc reuses. Sums keep several, and so take less.
TRANSFORM_PIXELS, SUM_PIXELS = 2**20, 2**18
UNUSED = RINGS  # the ring of the mean and the Nyquist bins, which say nothing of a shift


class Strip(NamedTuple):
    """Rows of the half spectrum, cut into runs of bins that share a ring."""

    rows: slice
    starts: Array
    membership: Array  # (ring, run): how often the run's bins occur in the full spectrum


class Loader(Protocol):
    """Turns frames into the float32 rows that are transformed."""

    def load(self, frames: Array, rows: slice, out: Array) -> None: ...

    def store(self, transformed: Array, rows: slice, out: Array) -> None:
        """Copy the rows' transforms, with any factor that is constant along a row."""


class Grid:
    """Frequencies, in radians a pixel, of the transform that frames are padded to."""

    def __init__(self, settings: Settings) -> None:
        small = min(settings.shape) < SMALL_SIDE
        rows, columns = (settings.power_of_two_grid if small else None) or settings.fast_grid
        self.height, self.width = rows, columns
        # Padding adds bins, but no independent ones.
        self.filled = settings.shape[0] * settings.shape[1] / (rows * columns)
        self.ky, self.kx = 2 * np.pi * fft.fftfreq(rows), 2 * np.pi * fft.rfftfreq(columns)
        self.count = np.where(self.kx == 0, np.float32(1), np.float32(2))
        powers = np.arange(3)[:, None]
        self._powers_y, self._powers_x = self.ky**powers, (self.count * self.kx**powers).astype(np.float32)
        self._response_y = (2 - 2 * np.cos(self.ky[:, None]) + settings.softening).astype(np.float32)
        self._response_x = (2 - 2 * np.cos(self.kx)).astype(np.float32)

        self.ring = np.empty((rows, self.kx.size), np.uint8)
        for strip in self.cut(rows, SUM_PIXELS):
            self.ring[strip] = np.minimum(RING_SCALE * np.sqrt(self.radius(strip)), RINGS - 1)
        self.ring[0, 0] = UNUSED
        self.ring[2 * np.arange(rows) == rows] = UNUSED
        self.ring[:, 2 * np.arange(self.kx.size) == columns] = UNUSED
        self.strips = [self._strip(strip) for strip in self.cut(rows, SUM_PIXELS)]
        self.ring_size: Array = np.zeros(RINGS) + sum(
            self.ring_sums(np.ones(self.ring[strip.rows].shape, np.float32), strip) for strip in self.strips
        )

    def cut(self, stop: int, pixels: int) -> list[slice]:
        """Strips of rows, each of about `pixels` pixels."""
        step = max(1, pixels // self.width)
        return [slice(top, min(top + step, stop)) for top in range(0, stop, step)]

    def radius(self, rows: slice) -> Array:
        """|k| / pi, worked out from whole numbers so that bins on a ring's edge fall alike everywhere."""
        index = np.arange(self.height)[rows, None]
        y, x = (
            2 * np.minimum(index, self.height - index) / self.height,
            2 * np.arange(self.kx.size) / self.width,
        )
        radius: Array = np.sqrt(y * y + x * x)
        return radius

    def inverse_laplacian(self, rows: slice) -> Array:
        inverse: Array = 1 / (self._response_y[rows] + self._response_x)
        return inverse

    def _strip(self, rows: slice) -> Strip:
        ring = self.ring[rows].ravel()
        count = np.broadcast_to(self.count, self.ring[rows].shape).ravel()
        starts = np.flatnonzero(np.r_[True, (ring[1:] != ring[:-1]) | (count[1:] != count[:-1])])
        return Strip(rows, starts, (np.arange(RINGS)[:, None] == ring[starts]) * count[starts])

    @staticmethod
    def ring_sums(values: Array, strip: Strip) -> Array:
        """(..., rows, columns) real values of a strip, summed into (..., RINGS)."""
        runs = np.add.reduceat(values.reshape(*values.shape[:-2], -1), strip.starts, axis=-1)
        sums: Array = np.vecdot(runs[..., None, :], strip.membership).astype(float)
        return sums

    def ramps(self, shifts: Array, columns: int | None = None) -> tuple[Array, Array]:
        """The two factors of exp(i k . shift), each (frame, k)."""
        angles = 1j * shifts[:, :1] * self.ky, 1j * shifts[:, 1:] * self.kx[:columns]
        along_y, along_x = (np.exp(each, out=np.empty(each.shape, np.complex64)) for each in angles)
        return along_y, along_x

    def moments(self, values: Array, along_y: Array, along_x: Array, rows: slice = slice(None)) -> Array:
        """[frame, i, j] is the sum of values * conj(along_y * along_x) * ky^i * kx^j, for i, j up to 2.

        Mirror images are counted, so only the real part of an even moment, and the imaginary part of an odd
        one, is that of the full spectrum.
        """
        factors_x = along_x[:, None, None] * self._powers_x[:, : values.shape[-1]]
        of_rows = np.vecdot(factors_x, values[:, :, None])
        factors_y = along_y[:, None, rows] * self._powers_y[:, rows]
        moments: Array = np.vecdot(factors_y[:, :, None], of_rows.transpose(0, 2, 1)[:, None])
        return moments

    def transform(self, loader: Loader, frames: Array, spectra: Array, columns: int | None = None) -> None:
        """Fill the first `columns` of the contiguous half `spectra`. The rest of them is scratch."""
        count, height, width = frames.shape
        for rows in self.cut(height, TRANSFORM_PIXELS):
            shape = (count, rows.stop - rows.start, width)
            lines = np.ndarray(shape, np.float32, spectra, rows.start * spectra.strides[1])
            loader.load(frames, rows, lines)
            loader.store(
                fft.rfft(lines, self.width, workers=1)[..., :columns], rows, spectra[:, rows, :columns]
            )
        spectra[:, height:, :columns] = 0
        transform_in_place(fft.fft, spectra[..., :columns], axis=1, workers=1)


def slope_of(moments: Array) -> Array:
    """(y, x)."""
    return -moments.imag.reshape(-1, 9)[:, 3:0:-2]


def second_moments(moments: Array) -> Array:
    """(yy, yx, xx)."""
    return moments.real.reshape(-1, 9)[:, 6:1:-2]


def climb(slope: Array, curvature: Array, free: Array, longest: float) -> Array:
    """Each frame's step toward the top: Newton's where the surface is a dome, else a short one uphill."""
    slope = np.where(free, slope, 0)
    yy, yx, xx = np.where([free[0], free.all(), free[1]], curvature, [1, 0, 1]).T
    determinant = yy * xx - yx * yx
    newton = (
        np.stack([xx * slope[:, 0] - yx * slope[:, 1], yy * slope[:, 1] - yx * slope[:, 0]]) / determinant
    )
    step = np.where(
        (yy > 0) & (determinant > 0), np.clip(newton, -longest, longest), longest / 2 * np.sign(slope.T)
    )
    return np.where(np.isfinite(step), step, 0).T
