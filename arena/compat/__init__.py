"""Stand-ins and bridges for other libraries: `cupy`, `skcuda` and `skimage`."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("cupy", "skcuda", "skimage"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
