"""The mean image before and after aligning, gathered as the frames stream past."""

import math

import numpy as np
from numpy.typing import NDArray

from arena.io.lazy_arrays import Pixels
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.offsets import Offsets

_OVERVIEW_SIDE = 768
_DETAIL_SIDE = 96


class Mean:
    """The mean of one region of the valid frames, over the pixels that hold data."""

    def __init__(self, rows: range, columns: range, frame_shape: tuple[int, ...]) -> None:
        self.rows, self.columns = rows, columns
        self._frame_shape = frame_shape
        self._total = np.zeros((len(rows), len(columns)))
        self._count = np.zeros(self._total.shape, np.int64)

    def add(self, frames: Pixels, valid: NDArray[np.bool_], moved_by: Pixels) -> None:
        """Add `frames`, leaving out the margins that moving them has left empty."""
        region = [slice(axis.start, axis.stop, axis.step) for axis in (self.rows, self.columns)]
        values = frames[:, region[0], region[1]]
        used = has_value(values, gap_value(values.dtype), True)
        used &= (self._covered(0, self.rows, moved_by) & valid[:, None])[:, :, None]
        used &= self._covered(1, self.columns, moved_by)[:, None, :]
        self._total += values.sum(axis=0, dtype=np.float64, where=used)
        self._count += used.sum(axis=0, dtype=np.int32)

    def _covered(self, axis: int, places: range, moved_by: Pixels) -> NDArray[np.bool_]:
        origins = np.asarray(places) - moved_by[:, axis, None]
        covered: NDArray[np.bool_] = (origins > -0.5) & (origins < self._frame_shape[axis] - 0.5)
        return covered

    def image(self) -> Pixels:
        return np.divide(self._total, self._count, np.full_like(self._total, np.nan), where=self._count > 0)


class Comparison:
    """Pairs of means, before and after: the whole frame, and for large frames their centre, enlarged."""

    def __init__(self, frame_shape: tuple[int, ...]) -> None:
        regions = [[range(0, side, math.ceil(side / _OVERVIEW_SIDE)) for side in frame_shape]]
        if max(frame_shape) > 2 * _DETAIL_SIDE:
            starts = [max(0, (side - _DETAIL_SIDE) // 2) for side in frame_shape]
            regions.append(
                [range(side)[at:][:_DETAIL_SIDE] for at, side in zip(starts, frame_shape, strict=True)]
            )
        self.pairs = [
            (Mean(rows, columns, frame_shape), Mean(rows, columns, frame_shape)) for rows, columns in regions
        ]

    def add(self, frames: Pixels, aligned: Pixels, offsets: Offsets) -> None:
        for before, after in self.pairs:
            before.add(frames, offsets.valid, np.zeros_like(offsets.shift))
            after.add(aligned, offsets.valid, offsets.shift)
