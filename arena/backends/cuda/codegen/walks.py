"""The order in which a kernel visits strided arrays, and how wide its loads can be."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from arena.layout import Shape, Span

WIDEST_LOAD = 16  # bytes
LONGEST_VECTOR = 8
# Rows and columns of the tiles in which a transposed operand is read, so that a warp uses whole sectors.
TILE = (32, 16)
LEAST_TILED = 1 << 14

Arrays = Mapping[int, Span]  # by slot, all of one shape


class Axis(NamedTuple):
    side: int
    strides: Shape  # for each slot

    def split(self, inner: int) -> tuple["Axis", "Axis"]:
        return Axis(self.side // inner, tuple(inner * each for each in self.strides)), Axis(
            inner, self.strides
        )


def axes_of(arrays: Arrays, shape: Shape, slots: int) -> list[Axis]:
    return [
        Axis(side, tuple(arrays[slot].strides[axis] if slot in arrays else 0 for slot in range(slots)))
        for axis, side in enumerate(shape)
    ]


def merged(axes: Sequence[Axis], slots: int) -> list[Axis]:
    """The fewest axes, and at least one, that visit the same elements in the same order."""
    found: list[Axis] = []
    for side, strides in axes:
        if side == 1:
            continue
        if found and found[-1].strides == tuple(side * stride for stride in strides):
            side *= found.pop().side
        found.append(Axis(side, strides))
    return found or [Axis(1, (0,) * slots)]


def tiled(axes: list[Axis]) -> list[Axis]:
    """Cut into tiles, if an operand lies closer together along another axis than the last."""
    last = axes[-1]
    for slot, step in enumerate(last.strides):
        closer = [place for place, axis in enumerate(axes) if 0 < abs(axis.strides[slot]) < abs(step)]
        if closer and math.prod(axis.side for axis in axes) >= LEAST_TILED:
            place = min(closer, key=lambda place: abs(axes[place].strides[slot]))
            rows, columns = math.gcd(axes[place].side, TILE[0]), math.gcd(last.side, TILE[1])
            if rows >= 4 and columns >= LONGEST_VECTOR:
                (down, row), (across, column) = axes[place].split(rows), last.split(columns)
                return [*axes[:place], *axes[place + 1 : -1], down, across, row, column]
    return axes


class Vector(NamedTuple):
    """How many neighbours along one axis a thread takes at once, and how each array holds them."""

    width: int
    modes: Mapping[int, str]
    ragged: bool

    @classmethod
    def along(cls, axis: Axis, others: Sequence[Axis], arrays: Arrays, needed: int | None = None) -> Self:
        """`needed` is a slot without whose wide access there is no vector."""

        def mode(slot: int, width: int) -> str:
            array, step = arrays[slot], axis.strides[slot]
            start = math.gcd(array.address, *(other.strides[slot] for other in others))
            if width == 1 or (step == array.dtype.itemsize and not start % (width * step)):
                return "WIDE"
            return "APART" if step else "SAME"

        sizes = [array.dtype.itemsize for slot, array in arrays.items() if axis.strides[slot]]
        width = min(WIDEST_LOAD // max(sizes, default=WIDEST_LOAD), LONGEST_VECTOR)
        wide = [slot for slot in arrays if mode(slot, width) == "WIDE"]
        if axis.side < width or not wide or needed not in (None, *wide):
            width = 1
        return cls(width, {slot: mode(slot, width) for slot in arrays}, axis.side % width != 0)


class Walk(NamedTuple):
    axes: Sequence[Axis]
    width: int

    @property
    def count(self) -> int:  # type: ignore[override]
        """Of chunks."""
        return math.prod(axis.side for axis in self.axes[:-1]) * -(-self.axes[-1].side // self.width)

    def packed(self) -> bytes:
        """`Walk` in strided.cuh."""
        *outer, (length, steps) = self.axes
        numbers = [self.count, length, *steps]
        for side, strides in (
            *outer,
            Axis(-(-length // self.width), tuple(self.width * step for step in steps)),
        ):
            shift = max(side - 1, 0).bit_length()
            numbers += side, (((1 << shift) - side) << 32) // max(side, 1) + 1, shift, *strides
        return packed(*numbers)


def packed(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def needs_wide_index(shape: Shape, arrays: Arrays) -> bool:
    """With room for a loop's last step past the end."""
    reaches = (abs(end) for array in arrays.values() for end in array.layout.reach)
    return max(math.prod(shape), *reaches, 0) >= 2**31 - 2**24
