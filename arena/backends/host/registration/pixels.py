"""Strips of frames, of any real type, as the float32 rows that are transformed."""

from __future__ import annotations

import numpy as np

from arena.backends.host.registration.grid import Array
from arena.backends.registration import SHORTEST_AXIS, sentinel, tukey


def as_real(pixels: Array) -> Array:
    """`pixels` in a float type that holds them exactly enough to subtract. Sentinels become NaN."""
    real = pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
    gap = sentinel(pixels.dtype)
    if gap is not None and pixels.max() == gap:
        real[pixels == gap] = np.nan
    return real


def levelled(frames: Array, rows: slice, scale: float) -> Array:
    """The rows, less a typical pixel of their frame."""
    height, width = frames.shape[1:]
    quarters = np.arange(1, 4)
    pivot = np.sort(as_real(frames[:, quarters * height // 4, quarters * width // 4]))[:, 1, None, None]
    values: Array = (as_real(frames[:, rows]) - pivot) * scale
    return values.astype(np.float32, copy=False)


def laplacian(frames: Array, rows: slice, scale: float) -> Array:
    """Minus the Laplacian of the rows. It is meaningless on a frame's outermost pixels."""
    count, height, width = frames.shape
    top, bottom = max(rows.start - 1, 0), min(rows.stop + 1, height)
    pixels = as_real(frames[:, top:bottom]).reshape(count, -1)
    result = np.zeros_like(pixels)
    for side, step in ((height, width), (width, 1)):
        if side >= SHORTEST_AXIS:
            # Differences come first, because they are exact under a pedestal.
            rise = pixels[:, step:] - pixels[:, :-step]
            result[:, step:] += rise
            result[:, :-step] -= rise
    result *= scale
    return result.reshape(count, -1, width)[:, rows.start - top : rows.stop - top].astype(
        np.float32, copy=False
    )


class Window:
    """For each frame, a taper over the pixels that stay inside the frame when they move by -shift."""

    def __init__(
        self, shape: tuple[int, int], taper: float, shifts: Array, weights: Array | None = None
    ) -> None:
        self._shifts = np.clip(shifts, -0.5 * np.array(shape), 0.5 * np.array(shape))
        self._weights = weights
        self._along_y, self._along_x = (
            tukey(side, taper, np.maximum(shift, 0), np.minimum(shift, 0))
            for side, shift in zip(shape, self._shifts.T[:, :, None], strict=True)
        )

    def apply(self, values: Array, rows: slice) -> Array:
        values *= self._along_y[:, rows, None]
        values *= self._along_x[:, None]
        if self._weights is not None:
            values *= self._weights[rows]
            for frame, shift in zip(values, self._shifts, strict=True):
                frame *= _moved(self._weights, rows, shift)
        return values


def _moved(image: Array, rows: slice, shift: Array) -> Array:
    """The rows of image(x - shift), interpolated linearly, with the edges continued."""
    places = np.arange(rows.start, rows.stop), np.arange(image.shape[1])
    for axis, (place, by) in enumerate(zip(places, shift, strict=True)):
        whole, part = divmod(-float(by), 1)
        low, high = (image.take(place + int(whole) + step, axis, mode="clip") for step in (0, 1))
        image = low + part * (high - low)
    return image
