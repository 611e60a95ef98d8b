"""What a solver asks of the two ways to transform frames, and the steps of work that they answer with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from arena.backends.protocol import Plan
from arena.layout import DType, Layout, Span
from arena.registration.translation.fused.kernels import Kernel


class Launch(NamedTuple):
    kernel: Kernel
    grid: tuple[int, int, int]
    arguments: tuple[Any, ...]
    branch: int = 0  # as for a graph's `Node`


class Transform(NamedTuple):
    plan: Plan
    source: Span
    target: Span
    work: Span


Steps = Iterator[Launch | Transform]


class Images(NamedTuple):
    """A stack of `length` images, and the windows through which they are read."""

    length: int
    dtype: DType
    frames: tuple[int, int, float, int, int]  # `Frames` in frames.cuh
    taper: tuple[int, int, float, int]  # `Taper` in taper.cuh

    @property
    def weighted(self) -> bool:
        return self.taper[1] != 0


class Buffers(NamedTuple):
    """The addresses of a solver's scratch."""

    spectra: int  # which the coarse pass replaces by the cross-power, if a climb has to sweep it
    surfaces: int
    second: int  # the frames' spectra in a refining pass, beside the reference's in `spectra`
    keys: int
    totals: int
    partials: int
    work: Sequence[Span]  # as the path's `work_layouts` asked
    capacity: int  # in frames


class Path(Protocol):
    """Transforms of one size. A half spectrum is made of lines, of which the coarse pass uses the first."""

    height: int
    width: int
    transposed: bool  # whether a line is a column of the half spectrum, and not a row
    line_bins: int
    lines: int
    coarse_lines: int
    surface_bins: int  # the room for a frame's surface beside its spectrum, in complex numbers
    key_count: int  # how many peak keys, and how many cross-power totals, `correlate` leaves for a frame
    total_count: int
    row_keys: int  # how many keys in a row belong to one row of the surface; 0 if there are no rivals

    def capacity(self, count: int) -> int:
        """How many of `count` frames to work on at once."""

    def work_layouts(self, capacity: int) -> Sequence[Layout]: ...

    def transform(self, images: Images, target: int, buffers: Buffers) -> Steps:
        """Leave the images' whole half spectra at `target`."""

    def correlate(
        self, images: Images, reference: int, search: tuple[int, int, int], buffers: Buffers
    ) -> Steps:
        """Fill the keys and the totals from the images' cross-power with a weighted spectrum."""

    def climb(self, length: int, records: int, free: tuple[bool, bool], buffers: Buffers) -> Launch | None:
        """The climb of the surfaces that `correlate` left, or None if it takes sweeps of the cross-power."""
