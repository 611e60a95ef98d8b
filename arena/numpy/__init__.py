"""NumPy's functions on arena arrays, and the array API standard.

>>> x = xp.arange(4.0)
>>> print(xp.sqrt(x * x).sum())
6.0
"""

import types as _types
import typing as _typing

import numpy as _numpy

from arena.numpy import einops_backend as _einops_backend  # noqa: F401
from arena.numpy import fft as fft
from arena.numpy import linalg as linalg
from arena.numpy.constants import *  # noqa: F403
from arena.numpy.creation import *  # noqa: F403
from arena.numpy.data_types import *  # noqa: F403
from arena.numpy.elementwise import *  # noqa: F403
from arena.numpy.grids import *  # noqa: F403
from arena.numpy.histograms import *  # noqa: F403
from arena.numpy.indexing import *  # noqa: F403
from arena.numpy.inspection import *  # noqa: F403
from arena.numpy.interpolation import *  # noqa: F403
from arena.numpy.joining import *  # noqa: F403
from arena.numpy.linear_algebra import *  # noqa: F403
from arena.numpy.manipulation import *  # noqa: F403
from arena.numpy.nan_statistics import *  # noqa: F403
from arena.numpy.numerics import *  # noqa: F403
from arena.numpy.padding import *  # noqa: F403
from arena.numpy.quantiles import *  # noqa: F403
from arena.numpy.searching import *  # noqa: F403
from arena.numpy.sets import *  # noqa: F403
from arena.numpy.sorting import *  # noqa: F403
from arena.numpy.statistics import *  # noqa: F403
from arena.numpy.utility import *  # noqa: F403
from arena.numpy.windows import *  # noqa: F403

__array_api_version__ = "2024.12"

if not _typing.TYPE_CHECKING:
    __all__ = ["fft", "linalg"] + [
        name
        for name, value in globals().items()
        if name[0] != "_" and not isinstance(value, _types.ModuleType)
    ]

    def __getattr__(name: str) -> _typing.Any:
        hint = ""
        if name == "random":
            hint = ": use numpy.random on the CPU, and pass its result to asarray()"
        elif not name.startswith("_") and name in dir(_numpy):
            hint = f", although NumPy has: pass asnumpy(array) to numpy.{name}, which runs on the CPU"
        raise AttributeError(f"arena.numpy has no {name!r}{hint}")
