"""Elementwise functions."""

from typing import Any

import numpy as np

from arena.numpy.operands import apply

__all__ = ["power"]


def power(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return apply(np.power, x1, x2, out=out)
