"""Reductions and scans that span several tiles, threads or blocks."""

import numpy as np
import pytest

import arena.numpy as xp


@pytest.mark.parametrize("name", ["sum", "max", "argmax", "argmin", "cumsum", "count_nonzero", "any"])
@pytest.mark.parametrize("shape", [(1101, 1003), (3, 400_001)])
def test_a_large_array(pool, name, shape):
    data = np.random.default_rng(0).integers(-999, 999, shape).astype("float64")
    data[-1, -2] = data[1, 5] = np.nan if name.startswith("arg") else 0
    array = pool.asarray(data)
    for axis in (None, 0, 1):
        for ours, theirs in (array, data), (array.T[::-1], data.T[::-1]):
            np.testing.assert_array_equal(
                getattr(xp, name)(ours, axis).get(), getattr(np, name)(theirs, axis)
            )
