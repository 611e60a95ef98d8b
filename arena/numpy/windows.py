"""Window functions. Each is a short table of float64, which NumPy works out."""

from typing import Any

import numpy as np

from arena.arrays.array import Array
from arena.numpy.creation import asarray

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def bartlett(M: int, *, device: Any = None) -> Array:
    """A triangular window of `M` points.

    >>> print(xp.bartlett(5).round(2))
    [0.  0.5 1.  0.5 0. ]
    """
    return asarray(np.bartlett(M), device=device)


def blackman(M: int, *, device: Any = None) -> Array:
    """A Blackman window of `M` points, which is a sum of three cosines.

    >>> print(xp.blackman(5)[1:4].round(2))
    [0.34 1.   0.34]
    """
    return asarray(np.blackman(M), device=device)


def hamming(M: int, *, device: Any = None) -> Array:
    """A raised cosine of `M` points that stops short of 0.

    >>> print(xp.hamming(5).round(2))
    [0.08 0.54 1.   0.54 0.08]
    """
    return asarray(np.hamming(M), device=device)


def hanning(M: int, *, device: Any = None) -> Array:
    """A raised cosine of `M` points that starts and ends at 0.

    >>> print(xp.hanning(5).round(2))
    [0.  0.5 1.  0.5 0. ]
    """
    return asarray(np.hanning(M), device=device)


def kaiser(M: int, beta: float, *, device: Any = None) -> Array:
    """A Kaiser window of `M` points, which narrows as `beta` grows.

    >>> print(xp.kaiser(5, 4.0).round(2))
    [0.09 0.63 1.   0.63 0.09]
    """
    return asarray(np.kaiser(M, float(beta)), device=device)
