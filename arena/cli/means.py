"""The mean image before and after aligning, gathered as the frames stream past."""

import math
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from arena.cli.results import Result, valid_frames
from arena.io.lazy_arrays import Pixels
from arena.io.planes import mean_from, projected
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.fields.field import Field
from arena.registration.offsets import RigidOffsets

_OVERVIEW_SIDE = 768
_DETAIL_SIDE = 96
# By how many pixels a field may differ from its nearest window. Zeros this near an edge count as margin.
_FIELD_DOUBT = 8


class Mean:
    """The mean of one region of the valid frames, over the pixels that hold data."""

    def __init__(self, rows: range, columns: range, frame_shape: tuple[int, ...]) -> None:
        self.rows, self.columns = rows, columns
        self._frame_shape = frame_shape
        self._total = np.zeros((len(rows), len(columns)))
        self._count = np.zeros(self._total.shape, np.int64)

    def add(self, frames: Pixels, valid: NDArray[np.bool_], motion: Result | None) -> None:
        """Add `frames`, leaving out the margins that `motion` has left empty. Volumes are projected."""
        region = [slice(axis.start, axis.stop, axis.step) for axis in (self.rows, self.columns)]
        values = frames[..., region[0], region[1]]
        values = projected(values, values.dtype, "max") if values.ndim > 3 else values
        used = has_value(values, gap_value(values.dtype), True) & valid[:, None, None]
        doubt = _FIELD_DOUBT if isinstance(motion, Field) else 0
        for origins, side in zip(self._origins(motion) if motion else (), self._frame_shape, strict=False):
            used &= (values != 0) | ((origins > doubt - 0.5) & (origins < side - 0.5 - doubt))
        self._total += values.sum(axis=0, dtype=np.float64, where=used)
        self._count += used.sum(axis=0, dtype=np.int32)

    def _origins(self, motion: Result) -> list[Pixels]:
        """The row and the column that each pixel came from. In a field, the nearest window tells."""
        rows, columns = np.asarray(self.rows)[:, None], np.asarray(self.columns)
        if isinstance(motion, RigidOffsets):
            lines = motion.matrix[:, :2, :, None, None].swapaxes(0, 1)
            return [line[:, 0] * rows + line[:, 1] * columns + line[:, 2] for line in lines]
        shift = motion.shift[:, None, None]
        if isinstance(motion, Field):
            down = np.abs(rows - motion.centres[:, 0, 0]).argmin(axis=1)
            across = np.abs(columns[:, None] - motion.centres[0, :, 1]).argmin(axis=1)
            shift = motion.shift[:, down[:, None], across]
        return [rows - shift[..., -2], columns - shift[..., -1]]

    def include(self, other: "Mean") -> None:
        self._total += other._total
        self._count += other._count

    def image(self) -> Pixels:
        return mean_from(self._total, self._count)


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

    def add(self, frames: Pixels, aligned: Pixels, motion: Result) -> None:
        for before, after in self.pairs:
            before.add(frames, valid_frames(motion), None)
            after.add(aligned, valid_frames(motion), motion)

    def include(self, other: "Comparison") -> None:
        """Add the frames that `other` has been given."""
        for mine, theirs in zip(chain(*self.pairs), chain(*other.pairs), strict=True):
            mine.include(theirs)
