"""A table that `arena register` wrote, read back as the motion of each frame."""

import itertools
import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np

from arena.cli.results import Result
from arena.cli.spreadsheet import Sheet
from arena.cli.table import counted
from arena.io.errors import InputError
from arena.io.lazy_arrays import Pixels
from arena.layout import Shape
from arena.registration.fields.field import Field
from arena.registration.offsets import Offsets, rigid_offsets

_ROWS_AT_ONCE = 8192


class SavedTable:
    """Rows may come in any order. They are sorted in a temporary file, since a field has a great many."""

    def __init__(self, path: str, resources: ExitStack) -> None:
        self.path, self.rows, self.invalid, self.largest_shift = path, 0, 0, 0.0
        self._sorted = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with open(path, "rb") as file, tempfile.TemporaryFile() as unsorted:
            sheet = Sheet(path, file)
            self._row = np.dtype([(name, float) for name in sheet.names])
            self._settle_kind(set(sheet.names))
            self._gather(iter(sheet), unsorted)
            self._windows = math.prod(map(len, self._centres.values()))
            self.count = math.ceil(self.rows / self._windows)
            self._sort(unsorted)

    def _settle_kind(self, names: set[str]) -> None:
        self._names = names
        self.is_volume, self.is_field = "dz" in names, {"y", "x"} <= names
        self.turns = not names.isdisjoint({"angle", "scale"})
        kinds = {"dz": self.is_volume, "y and x": self.is_field, "angle or scale": self.turns}
        if len(found := [columns for columns, present in kinds.items() if present]) > 1:
            raise InputError(f"{self.path} is ambiguous: no motion has both {found[0]}, and {found[1]}")
        if self.is_field and "frame" not in names:
            raise InputError(f"{self.path} has windows at y and x, but no column that names their frame")
        self._centres = {axis: np.empty(0) for axis in "yx" if self.is_field}

    def _gather(self, rows: Iterator[list[float]], unsorted: IO[bytes]) -> None:
        while numbers := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            block = np.array(numbers).view(self._row)[:, 0]
            unsorted.write(block.tobytes())
            self.rows += len(block)
            self._centres = {axis: np.union1d(known, block[axis]) for axis, known in self._centres.items()}
            self.largest_shift = max(self.largest_shift, np.abs(self._shift(block)).max())
            if "valid" in self._names:
                self.invalid += int(np.count_nonzero(block["valid"] == 0))
            if "scale" in self._names and (least := block["scale"].min()) <= 0:
                raise InputError(f"{self.path} has a scale of {least:g}; 1 leaves a frame's size as it is")
        if not self.rows:
            raise InputError(f"{self.path} has no rows under its header")

    def _sort(self, unsorted: IO[bytes]) -> None:
        if self.rows != self.count * self._windows:
            grid = "x".join(str(len(centres)) for centres in self._centres.values())
            raise InputError(
                f"{self.path} has {counted(self.rows, 'row')}, which do not fill its {grid} windows a frame"
            )
        unsorted.seek(0)
        # Until `check_frames`, because a wrong number of rows is the better explanation.
        self._misnumbered: str | None = None
        seen = np.zeros(-(-self.rows // 8), np.uint8)
        for start in range(0, self.rows, _ROWS_AT_ONCE):
            block = np.frombuffer(unsorted.read(_ROWS_AT_ONCE * self._row.itemsize), self._row)
            frames = block["frame"] if "frame" in self._names else np.arange(start, start + len(block))
            if (strays := frames[(frames < 0) | (frames >= self.count) | (frames % 1 != 0)]).size:
                self._misnumbered = (
                    f"a row for frame {strays[0]:g}, but frames count from 0 to {self.count - 1}"
                )
                return
            places = frames.astype(np.intp)
            for axis, centres in self._centres.items():
                places = places * len(centres) + np.searchsorted(centres, block[axis])
            bits = (1 << places % 8).astype(np.uint8)
            repeated = np.ones(len(places), bool)
            repeated[np.unique(places, return_index=True)[1]] = False
            if (twice := frames[repeated | (seen[places // 8] & bits != 0)]).size:
                self._misnumbered = (
                    f"more than one row for {'a window of ' * self.is_field}frame {twice[0]:g}"
                )
                return
            np.bitwise_or.at(seen, places // 8, bits)
            # Each run of consecutive rows is one write.
            breaks = np.flatnonzero(np.diff(places) != 1) + 1
            for first, run in zip(places[np.r_[0, breaks]], np.split(block, breaks), strict=True):
                self._sorted.seek(int(first) * self._row.itemsize)
                self._sorted.write(run.tobytes())

    def check_frames(self, count: int, name: str) -> None:
        """Refuse a table that does not have just one row for each of so many frames."""
        if count != self.count:
            rows = f"rows for {counted(self.count, 'frame')}" if self.is_field else counted(self.rows, "row")
            raise InputError(f"{self.path} has {rows}, but {name} has {counted(count, 'frame')}")
        if self._misnumbered:
            raise InputError(f"{self.path} has {self._misnumbered}")

    def _shift(self, rows: Pixels) -> Pixels:
        return np.stack([rows[name] for name in ("dz", "dy", "dx") if name in self._names], axis=-1)

    def motion(self, frames: slice, frame_shape: Shape) -> Result:
        size = self._windows * self._row.itemsize
        self._sorted.seek(frames.start * size)
        rows = np.frombuffer(self._sorted.read((frames.stop - frames.start) * size), self._row)
        rows = rows.reshape(-1, *map(len, self._centres.values()))
        rest = np.zeros(rows.shape), np.ones(rows.shape), np.ones(rows.shape, bool)
        if self.is_field:
            centres = np.stack(np.meshgrid(*self._centres.values(), indexing="ij"), axis=-1)
            return Field(centres, self._shift(rows), *rest)
        offsets = Offsets(self._shift(rows), *rest)
        if not self.turns:
            return offsets
        angle = rows["angle"] if "angle" in self._names else np.zeros(len(rows))
        scale = rows["scale"] if "scale" in self._names else np.ones(len(rows))
        return rigid_offsets(offsets, angle, scale, frame_shape)
