"""Sorting, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import (
    assert_equal,
    assert_like_numpy,
    examples,
    samples,
)


@pytest.mark.parametrize("name", ["sort", "argsort"])
@examples
@given(a=samples(), axis=st.sampled_from([None, 0, -1, 1]))
def test_sorting(pool, name, a, axis):
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, axis, stable=True, ulps=0)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32"])
def test_descending_is_stable(pool, dtype):
    data = np.random.default_rng(0).integers(0, 256, 100_003).astype(dtype)
    order = np.argsort(-data.astype("float64"), stable=True)
    assert_equal(xp.argsort(pool.asarray(data), descending=True), order)
    assert_equal(xp.sort(pool.asarray(data), descending=True), data[order])


def test_partition(pool):
    a = pool.asarray([5, 1, 9, 3])
    assert (int(xp.partition(a, 2)[2]), int(xp.argpartition(a, [2])[2])) == (5, 0)
    with pytest.raises(ValueError, match="out of bounds"):
        xp.partition(a, 4)
