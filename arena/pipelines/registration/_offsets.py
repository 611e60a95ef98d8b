"""Pickles from version 0.1.0 look for `Offsets` under this path."""

from arena.registration.offsets import Offsets as Offsets
