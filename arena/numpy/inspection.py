"""What the namespace says of itself."""

from typing import Any

import numpy as np

from arena.arrays.arena import Arena, default_allocator
from arena.layout import MAX_DIMENSIONS, DType

__all__ = ["__array_namespace_info__"]

# The standard's dtypes, of which float16 is not one.
_DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")
]
_DEFAULTS = {
    "real floating": "float64",
    "complex floating": "complex128",
    "integral": "int64",
    "indexing": "int64",
}


def _check(device: Any) -> None:
    if device is not None:
        default_allocator(device)


class Info:
    """The standard's inspection API. A device is an `Arena`, and all of them have the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_DIMENSIONS}

    def default_device(self) -> Arena:
        """The innermost open scope's arena, else `Arena.current()`."""
        arena: Arena = default_allocator(None).arena
        return arena

    def devices(self) -> list[Arena]:
        """Only the default one: other arenas belong to whoever made them."""
        return [self.default_device()]

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        _check(device)
        return {kind: np.dtype(name) for kind, name in _DEFAULTS.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        _check(device)
        return {dtype.name: dtype for dtype in _DTYPES if kind is None or np.isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """The capabilities, devices and dtypes of this namespace.

    >>> print(xp.__array_namespace_info__().default_dtypes()["real floating"])
    float64
    """
    return Info()
