"""The launches that the fused solver queues, and what they work on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from arena.layout import DType
from arena.registration.translation.fused.kernels import Kernel


class Launch(NamedTuple):
    kernel: Kernel
    grid: tuple[int, int, int]
    arguments: tuple[Any, ...]
    branch: int = 0  # as for a graph's `Node`


Steps = Iterator[Launch]


class Images(NamedTuple):
    """A stack of `length` images, and the windows through which they are read."""

    length: int
    dtype: DType
    frames: tuple[float, ...]  # `Frames` in frames.cuh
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
    capacity: int  # in frames
