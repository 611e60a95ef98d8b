"""Optional libraries, imported on first use."""

import importlib
from typing import Any

_DISTRIBUTIONS = {"PIL": "pillow", "dask": '"dask[array,distributed]"', "distributed": '"dask[distributed]"'}


def require(module: str, purpose: str) -> Any:
    """Import `module`, or say what needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        command = f"pip install {_DISTRIBUTIONS.get(package, package)}"
        raise ImportError(
            f"{purpose} needs {package}, which cannot be imported; install it with: {command}", name=package
        ) from error
