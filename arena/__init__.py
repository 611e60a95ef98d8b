"""Pooled GPU arrays for PyCUDA, with in-place FFT correlation and image registration."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from arena.errors import (
    ArenaClosed,
    ArenaError,
    ArenaExhausted,
    BackendUnavailable,
    BufferOverrun,
    StaleArrayError,
)

if TYPE_CHECKING:
    from arena import compat as compat
    from arena import dask as dask
    from arena import fft as fft
    from arena import io as io
    from arena import ndimage as ndimage
    from arena import numpy as numpy
    from arena.arrays.arena import Arena
    from arena.arrays.array import Array
    from arena.compiled.function import compile
    from arena.registration.api import Registration, register
    from arena.registration.fields.api import register_field
    from arena.registration.fields.field import Field
    from arena.registration.fields.warping import warp
    from arena.registration.offsets import Offsets
    from arena.registration.reference import build_reference
    from arena.registration.tracker import Tracker
    from arena.signal.correlation import convolve, correlate
    from arena.signal.correlator import Correlator
    from arena.signal.deconvolution import richardson_lucy
    from arena.signal.matching import match_template

__version__ = "0.1.0"

__all__ = [
    "Arena",
    "ArenaClosed",
    "ArenaError",
    "ArenaExhausted",
    "Array",
    "BackendUnavailable",
    "BufferOverrun",
    "Correlator",
    "Field",
    "Offsets",
    "Registration",
    "StaleArrayError",
    "Tracker",
    "build_reference",
    "compile",
    "convolve",
    "correlate",
    "match_template",
    "register",
    "register_field",
    "richardson_lucy",
    "warp",
]

# Loaded on first use, so that importing the package stays light, and the command can catch Ctrl-C early.
_SUBPACKAGES = ("compat", "dask", "fft", "io", "ndimage", "numpy")
_MODULES = {
    "arrays.arena": ("Arena",),
    "arrays.array": ("Array",),
    "compiled.function": ("compile",),
    "registration.api": ("Registration", "register"),
    "registration.fields.api": ("register_field",),
    "registration.fields.field": ("Field",),
    "registration.fields.warping": ("warp",),
    "registration.offsets": ("Offsets",),
    "registration.reference": ("build_reference",),
    "registration.tracker": ("Tracker",),
    "signal.correlation": ("convolve", "correlate"),
    "signal.correlator": ("Correlator",),
    "signal.deconvolution": ("richardson_lucy",),
    "signal.matching": ("match_template",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBPACKAGES:
            return importlib.import_module(f"arena.{name}")
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"arena.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'arena' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_SUBPACKAGES, "__version__"]
