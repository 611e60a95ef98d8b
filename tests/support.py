"""Helpers that several test folders share."""

import contextlib
import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def random_array(shape, dtype, seed=0):
    """Small values of both signs where the dtype has them, and no zeros except among bools."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    signs = 1 if dtype.kind == "u" else rng.choice([-1, 1], shape)
    values = signs * rng.uniform(1, 10, shape)
    return np.asarray(values + 1j * rng.uniform(-10, 10, shape) if dtype.kind == "c" else values).astype(
        dtype
    )


def assert_matches(result, expected, ulps=4):
    """The same shape and dtype, and values within `ulps` of the largest one's precision."""
    result, expected = result.get() if hasattr(result, "release") else result, np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(result, expected, 0, ulps * float(np.finfo(expected.dtype).eps) * largest)
    else:
        np.testing.assert_array_equal(result, expected)


def on_threads(work, count=1):
    """`work(index)` on `count` new threads, and what they returned."""
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


@contextlib.contextmanager
def no_collector():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def python(*arguments, cwd=None, **environment):
    """Run a new interpreter that imports this checkout."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def run_silently(program, **environment):
    """What a program prints. It must end with status 0 and nothing on standard error."""
    finished = python("-c", textwrap.dedent(program), **environment)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
    return finished.stdout.strip()


def driver_free(pool):
    """The driver's own figure for free device memory."""
    import pycuda.driver

    with pool.activate():
        pycuda.driver.Context.synchronize()
        return pycuda.driver.mem_get_info()[0]
