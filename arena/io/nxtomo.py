"""NXtomo keeps darks and flats among the projections, and tells them apart by `image_key`."""

from collections.abc import Iterable

import numpy as np

from arena.io.errors import numbered
from arena.io.lazy_arrays import Pixels

PROJECTION, FLAT, DARK, SPOILT = range(4)
_NAMES = {DARK: "dark", FLAT: "flat", SPOILT: "invalid"}


def joined_keys(parts: Iterable[tuple[Pixels | None, int]]) -> Pixels:
    """From runs of frames, each with its keys if it has any, and its length."""
    return np.concatenate([np.zeros(count, np.int8) if keys is None else keys for keys, count in parts])


def said_of(keys: Pixels) -> str:
    kinds = [f"{numbered(keys == key)} as {name}" for key, name in _NAMES.items() if (keys == key).any()]
    return f"the NXtomo image_key marks {' and '.join(kinds) or 'some frames as other than projections'}"
