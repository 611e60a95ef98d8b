"""What the tests of compiled functions share."""

import functools
import sys

import numpy as np

import arena


def counted(function):
    """`function` compiled, with a list `traces` that grows each time its Python runs."""
    traces = []

    @functools.wraps(function)
    def counting(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    fast = arena.compile(counting)
    fast.traces = traces
    return fast


def ramp(pool, *shape):
    return pool.asarray(np.arange(np.prod(shape), dtype="float32").reshape(shape))


def line_below(lines):
    """As an error names it, for a pattern."""
    return (
        f"{sys._getframe(1).f_globals['__name__'].rpartition('.')[2]}.py:{sys._getframe(1).f_lineno + lines}:"
    )


def new_stream(pool):
    import pycuda.driver

    with pool.activate():
        return pycuda.driver.Stream()
