"""Strips of frames, of any real type, as the float32 rows that are transformed."""

from __future__ import annotations

import numpy as np

from arena.layout import working_dtype
from arena.registration.bad_pixels import sentinel
from arena.registration.translation.host.grid import Array
from arena.registration.translation.settings import SHORTEST_AXIS
from arena.registration.translation.weights import tukey


def as_real(pixels: Array) -> Array:
    """`pixels` in a float type that holds them exactly enough to subtract. Sentinels become NaN."""
    real = pixels.astype(working_dtype(pixels.dtype), copy=False)
    gap = sentinel(pixels.dtype)
    if gap is not None and pixels.max() == gap:
        real[pixels == gap] = np.nan
    return real


class OffsetLoader:
    """Loads frames less a typical pixel of each."""

    def __init__(self, scale: float) -> None:
        self._scale = scale

    def load(self, frames: Array, rows: slice, out: Array) -> None:
        height, width = frames.shape[1:]
        quarters = np.arange(1, 4)
        pivot = np.sort(as_real(frames[:, quarters * height // 4, quarters * width // 4]))[:, 1, None, None]
        fits = pivot.dtype == out.dtype
        values = np.subtract(_marked(frames[:, rows]), pivot, out=out if fits else None)
        np.multiply(values, self._scale, out=out)

    def store(self, transformed: Array, rows: slice, out: Array) -> None:
        out[...] = transformed


class WindowLoader:
    """Loads each frame's Laplacian, tapered over the pixels that stay inside when it moves by -shift."""

    def __init__(
        self, shape: tuple[int, int], taper: float, scale: float, shifts: Array, weights: Array | None = None
    ) -> None:
        self._shifts = np.clip(shifts, -0.5 * np.array(shape), 0.5 * np.array(shape))
        self._scale, self._weights = scale, weights
        self._along_y, self._along_x = (
            tukey(side, taper, np.maximum(shift, 0), np.minimum(shift, 0))
            for side, shift in zip(shape, self._shifts.T[:, :, None], strict=True)
        )
        self._scaled_x = self._along_x * scale

    def load(self, frames: Array, rows: slice, out: Array) -> None:
        # Wider types are scaled before they meet float32's range. The rest save a pass.
        early = working_dtype(frames.dtype) != np.float32
        _laplacian(frames, rows, self._scale if early else 1, out)
        out *= (self._along_x if early else self._scaled_x)[:, None]
        if self._weights is not None:
            out *= self._weights[rows]
            for frame, shift in zip(out, self._shifts, strict=True):
                frame *= _moved(self._weights, rows, shift)

    def store(self, transformed: Array, rows: slice, out: Array) -> None:
        np.multiply(transformed, self._along_y[:, rows, None], out=out)


def _marked(pixels: Array) -> Array:
    """`as_real`, where the ufuncs' own conversion would not do."""
    return pixels if sentinel(pixels.dtype) is None else as_real(pixels)


def _laplacian(frames: Array, rows: slice, scale: float, out: Array) -> None:
    """Minus the Laplacian of the rows. It is meaningless on a frame's outermost pixels."""
    count, height, width = frames.shape
    top, bottom = max(rows.start - 1, 0), min(rows.stop + 1, height)
    pixels, result = _marked(frames[:, top:bottom]).reshape(count, -1), out.reshape(count, -1)
    first, size = (rows.start - top) * width, result.shape[1]
    room = np.empty(pixels.shape, working_dtype(pixels.dtype))

    def rises(values: Array, step: int) -> Array:
        """Differences come first, because they are exact under a pedestal."""
        rise = room[:, : values.shape[1] - step]
        np.subtract(values[:, step:], values[:, :-step], out=rise, dtype=rise.dtype)
        if scale != 1:
            rise *= scale
        return rise

    if width >= SHORTEST_AXIS:
        rise = rises(pixels[:, first : first + size], 1)
        np.subtract(rise[:, :-1], rise[:, 1:], out=result[:, 1:-1])
        result[:, 0] = result[:, -1] = 0
    else:
        result[...] = 0
    if height >= SHORTEST_AXIS:
        rise = rises(pixels, width)
        inner = result[:, width - first : rise.shape[1] - first]  # the rows that have both neighbours
        above, below = rise[:, :-width], rise[:, width:]
        if rise.dtype == inner.dtype:
            inner += above
            inner -= below
        else:  # a ramp has to cancel before it is rounded
            inner += above - below


def _moved(image: Array, rows: slice, shift: Array) -> Array:
    """The rows of image(x - shift), interpolated linearly, with the edges continued."""
    places = np.arange(rows.start, rows.stop), np.arange(image.shape[1])
    for axis, (place, by) in enumerate(zip(places, shift, strict=True)):
        whole, part = divmod(-float(by), 1)
        low, high = (image.take(place + int(whole) + step, axis, mode="clip") for step in (0, 1))
        image = low + part * (high - low)
    return image
