"""The mean image before and after aligning, gathered as the frames stream past."""

import math
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

import arena.numpy as xp
from arena.cli.results import Result, valid_frames
from arena.io.lazy_arrays import Pixels
from arena.io.planes import mean_from
from arena.registration.bad_pixels import gap_value, has_value
from arena.registration.fields.field import Field
from arena.registration.offsets import RigidOffsets
from arena.registration.workspace import library_function
from arena.runtime.buffer import on_device

_OVERVIEW_SIDE = 768
_DETAIL_SIDE = 96
# By how many pixels a field may differ from its nearest window. Zeros this near an edge count as margin.
_FIELD_DOUBT = 8


def _sums(space: Any, values: Any, valid: Any, places: dict[str, Any] | None) -> tuple[Any, Any]:
    """The total and the count, in NumPy or in a compiled function. `places` are those of `_inside`."""
    used = has_value(values, gap_value(values.dtype), True)
    if values.ndim > 3:
        values, used = space.where(used, values, -np.inf).max(axis=1), used.any(axis=1)
    used = used & valid[:, None, None]
    if places is not None:
        used = used & ((values != 0) | _inside(**places))
    return space.where(used, values, 0).sum(axis=0, dtype=np.float64), used.sum(axis=0, dtype=np.int32)


def _inside(rows: Any, columns: Any, sides: Any, table: Any, nearest: Any = None, turns: bool = False) -> Any:
    """Which pixels came from within the frame. In a field, the `nearest` window tells."""
    if turns:
        lines = (table[:, axis, :, None, None] for axis in range(2))
        y, x = (line[:, 0] * rows + line[:, 1] * columns + line[:, 2] for line in lines)
    else:
        shift = table[:, None, None] if nearest is None else table[:, nearest[0], nearest[1]]
        y, x = rows - shift[..., -2], columns - shift[..., -1]
    doubt = 0 if nearest is None else _FIELD_DOUBT
    down, across = (
        (at > doubt - 0.5) & (at < side - 0.5 - doubt) for at, side in zip((y, x), sides, strict=True)
    )
    return down & across


@library_function
def _add(sums: Any, values: Any, valid: Any, places: dict[str, Any] | None) -> None:
    for held, more in zip(sums, _sums(xp, values, valid, places), strict=True):
        held += more


class Mean:
    """The mean of one region of the valid frames, over the pixels that hold data.

    Frames in an arena are summed there, and count once they are gathered.
    """

    def __init__(self, rows: range, columns: range, frame_shape: tuple[int, ...]) -> None:
        self.rows, self.columns = rows, columns
        self._frame_shape = frame_shape
        self._total = np.zeros((len(rows), len(columns)))
        self._count = np.zeros(self._total.shape, np.int64)
        self._held: tuple[Any, ...] = ()

    def add(self, frames: Any, valid: NDArray[np.bool_], motion: Result | None) -> None:
        """Add `frames`, leaving out the margins that `motion` has left empty. Volumes are projected."""
        region = [slice(axis.start, axis.stop, axis.step) for axis in (self.rows, self.columns)]
        operands = frames[..., region[0], region[1]], valid, self._places(motion) if motion else None
        if on_device(frames):
            sums = self._total, self._count
            self._held = self._held or tuple(frames.device.zeros(each.shape, each.dtype) for each in sums)
            _add(self._held, *operands)
        else:
            self._include(*_sums(np, *operands))

    def _places(self, motion: Result) -> dict[str, Any]:
        rows, columns = np.asarray(self.rows)[:, None], np.asarray(self.columns)
        places: dict[str, Any] = {"rows": rows, "columns": columns, "sides": self._frame_shape}
        if isinstance(motion, RigidOffsets):
            return places | {"table": motion.matrix, "turns": True}
        if isinstance(motion, Field):
            down = np.abs(rows - motion.centres[:, 0, 0]).argmin(axis=1)
            across = np.abs(columns[:, None] - motion.centres[0, :, 1]).argmin(axis=1)
            places["nearest"] = down[:, None], across
        return places | {"table": motion.shift}

    def gather(self) -> None:
        held, self._held = self._held, ()
        if held:
            self._include(*(each.get() for each in held))

    def _include(self, total: Pixels, count: Pixels) -> None:
        self._total += total
        self._count += count

    def include(self, other: "Mean") -> None:
        self._include(other._total, other._count)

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

    def add(self, frames: Any, aligned: Any, motion: Result) -> None:
        for before, after in self.pairs:
            before.add(frames, valid_frames(motion), None)
            after.add(aligned, valid_frames(motion), motion)

    def gather(self) -> None:
        """Take the sums out of the arena."""
        for mean in chain(*self.pairs):
            mean.gather()

    def include(self, other: "Comparison") -> None:
        """Add the frames that `other` has been given."""
        for mine, theirs in zip(chain(*self.pairs), chain(*other.pairs), strict=True):
            mine.include(theirs)
