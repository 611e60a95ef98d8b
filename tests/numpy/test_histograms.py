"""Counting, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import (
    REAL,
    assert_equal,
    assert_like_numpy,
    examples,
    samples,
    shapes,
)


@examples
@given(data=st.data(), minlength=st.integers(0, 12))
def test_bincount(pool, data, minlength):
    x = data.draw(samples(["bool", "int8", "uint8", "uint16", "int64"], shapes(1, 1, 1), awkward=False))
    weights = data.draw(st.none() | samples(REAL, x.shape, awkward=False))
    assert_like_numpy(pool, xp.bincount, np.bincount, x, weights, minlength, floor=8)


@examples
@given(
    data=st.data(),
    bins=st.sampled_from([1, 7, 0, [-2, 0, 1, 1], [-1.0, 0.0, 1.0], [1, 0]]),
    limits=st.sampled_from([None, (-1, 2.5), (1, 1), (2, 1)]),
    density=st.booleans(),
)
def test_histogram(pool, data, bins, limits, density):
    a = data.draw(samples(["bool", "int8", "uint16", "float32", "float64"]))
    weights = data.draw(st.none() | samples(["uint32"], a.shape, awkward=False))
    assert_like_numpy(pool, xp.histogram, np.histogram, a, bins, limits, density, weights)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("limits", [(0.1, 0.7), (1000, 1000.2)])
def test_values_at_and_beside_each_edge(pool, dtype, limits):
    edges = np.histogram_bin_edges(np.zeros(0, dtype), 999, limits)
    data = np.tile([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)], 67)
    assert_equal(xp.histogram(pool.asarray(data), 999, limits), np.histogram(data, 999, limits), 0)
