"""The registration kernels: what each is compiled with, its arguments, and the size of its blocks."""

from __future__ import annotations

import functools
from typing import NamedTuple

from arena.backends.cuda.codegen.types import c_type
from arena.backends.cuda.source import Source
from arena.layout import DType, working_dtype
from arena.registration.translation import settings as rules
from arena.registration.translation.fused.tiles import WARP, Tile
from arena.registration.translation.records import records_layout

BLOCK = 128  # threads, in the kernels that do no transform
CLIMB_BLOCK = 256
RUN_LANES = 8  # the threads of sum_powers that share a line of the spectrum
FINE_RINGS = rules.RING_SCALE  # those inside |k| = pi
# From sums.cuh, which checks them: how many sums the two sweeps make.
SURFACE_SUMS, RING_SUMS = 6, 19

# The structures that kernels take by value, in the notation of `struct`.
FRAMES, TAPER, SEARCH, GRID, FREEDOM = "Pqdii", "PPfi", "Pii", "ii", "ii"

Defines = dict[str, int | float | str]

_RULES = (
    *("RING_SCALE", "RINGS", "RADIAL_STEPS", "LONGEST_STEP", "LONGEST_FINE_STEP"),
    *("GUESS_RADIUS", "RING_FLOOR", "SPECTRUM_FLOOR", "SIGNIFICANCE", "FINE_LOW_PASS", "PATTERN_RING"),
    *(
        "PATTERN_DAMPING",
        "CHECK_LAG",
        "CHECK_GRID",
        "NEWTON_STEPS",
        "HANDICAP",
        "LARGEST_HANDICAP",
    ),
)
_COMMON: Defines = {
    **{name: getattr(rules, name) for name in _RULES},
    **{
        "BLOCK": BLOCK,
        "RUN_LANES": RUN_LANES,
        "FINE_RINGS": FINE_RINGS,
        "RECORD_FLOATS": records_layout(1).size,
    },
    **{"HOST_SURFACE_SUMS": SURFACE_SUMS, "HOST_RING_SUMS": RING_SUMS, "CLIMB_BLOCK": CLIMB_BLOCK},
}


class Kernel(NamedTuple):
    source: Source
    name: str
    signature: str
    block: int = BLOCK
    shared: int = 0


class Reading(NamedTuple):
    """How a kernel reads frames."""

    dtype: DType
    phase_only: bool
    weighted: bool

    def defines(self) -> Defines:
        return {
            **pixel_types(self.dtype),
            **{"PHASE_ONLY": self.phase_only, "WEIGHTED": self.weighted},
        }


def pixel_types(dtype: DType) -> Defines:
    real = c_type(working_dtype(dtype))
    return {
        "PIXEL": c_type(dtype),
        "EXACT": "int" if dtype.kind != "f" and real == "float" else real,
        "REAL": real,
    }


def source_of(file: str, defines: Defines | None = None) -> Source:
    def literal(value: int | float | str) -> str:
        return (
            f"{value!r}f" if isinstance(value, float) else value if isinstance(value, str) else f"{value:d}"
        )

    pairs = tuple((name, literal(value)) for name, value in (_COMMON | (defines or {})).items())
    return Source(f"registration/translation/fused/cu/{file}", pairs)


def _tiled(file: str, name: str, signature: str, tile: Tile, defines: Defines) -> Kernel:
    shape: Defines = {
        **{"SIDE": tile.side, "LINE_POINTS": tile.points, "LINES": tile.lines},
        **{"PITCH": tile.pitch, "RESIDENT_BLOCKS": tile.resident},
    }
    return Kernel(source_of(file, shape | defines), name, signature, tile.threads, tile.shared)


@functools.cache
def forward_rows(tile: Tile, reading: Reading) -> Kernel:
    return _tiled("rows.cu", "forward_rows", f"{FRAMES}{TAPER}Pi", tile, reading.defines())


class Surface(NamedTuple):
    """What the last two fused kernels agree on: see surface.cuh."""

    phase_only: bool
    band: float
    columns: int
    band_rows: int

    def defines(self) -> Defines:
        return {name.upper(): value for name, value in self._asdict().items()}


def forward_columns(tile: Tile, surface: Surface) -> Kernel:
    return _tiled("columns.cu", "forward_columns", "P", tile, surface.defines())


def correlate_columns(tile: Tile, surface: Surface) -> Kernel:
    return _tiled("columns.cu", "correlate_columns", "PPqPPii", tile, surface.defines())


def search_rows(tile: Tile, surface: Surface) -> Kernel:
    return _tiled("peaks.cu", "search_rows", f"{SEARCH}PPi", tile, surface.defines())


@functools.cache
def sum_rings(tile: Tile) -> Kernel:
    return _tiled("rings.cu", "sum_rings", "PPPPif", tile, {})


@functools.cache
def check_phase(dtype: DType) -> Kernel:
    return Kernel(source_of("check.cu", pixel_types(dtype)), "check_phase", f"{FRAMES}PP")


WEIGH_REFERENCE = Kernel(source_of("spectra.cu"), "weigh_reference", f"PPP{GRID}fi")
SUM_SURFACE = Kernel(source_of("spectra.cu"), "sum_surface", f"PqPP{GRID}f")
SUM_POWERS = Kernel(source_of("spectra.cu"), "sum_powers", f"PP{GRID}f")
RECORD_PEAK = Kernel(source_of("records.cu"), "record_peak", "PPPiiiiiiiif")
CLIMB_SURFACE = Kernel(source_of("records.cu"), "climb_surface", f"PPi{FREEDOM}", WARP)
CLIMB_ROWS = Kernel(source_of("records.cu"), "climb_rows", f"PPiiii{FREEDOM}", CLIMB_BLOCK)
CLIMB_RINGS = Kernel(source_of("records.cu"), "climb_rings", f"PPi{FREEDOM}f", FINE_RINGS * RING_SUMS)
