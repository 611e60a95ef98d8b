"""Measuring and undoing the 2-D translation of frames against a reference."""

from arena.pipelines.registration._averaging import build_reference
from arena.pipelines.registration._offsets import Offsets
from arena.pipelines.registration._registration import Registration, register

__all__ = ["Offsets", "Registration", "build_reference", "register"]
