"""Order statistics, against NumPy."""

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

AXES = st.sampled_from([None, 0, -1, (-1, 0)])
METHODS = st.sampled_from(["linear", "lower", "higher", "nearest", "midpoint"])


@pytest.mark.parametrize("name", ["median", "nanmedian"])
@examples
@given(a=samples(REAL, shapes(1, min_side=1)), axis=AXES, keepdims=st.booleans())
def test_a_median(pool, name, a, axis, keepdims):
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, axis, keepdims=keepdims)


@pytest.mark.parametrize("name", ["quantile", "percentile", "nanquantile", "nanpercentile"])
@examples
@given(
    a=samples(["uint8", "uint32", "float64"], shapes(1, min_side=1)),
    q=st.sampled_from([0.0, 0.3, 0.5, 1.0, [0.25, 0.9], 1.5]),
    axis=AXES,
    method=METHODS,
    keepdims=st.booleans(),
)
def test_a_quantile(pool, name, a, q, axis, method, keepdims):
    q = np.multiply(q, 100 if "percent" in name else 1).tolist()
    assert_like_numpy(
        pool, getattr(xp, name), getattr(np, name), a, q, axis, method=method, keepdims=keepdims, floor=8
    )


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_long_rows(pool, axis):
    data = np.random.default_rng(0).normal(size=(301, 1002)).astype("float32")
    assert_equal(xp.median(pool.asarray(data), axis), np.median(data, axis))
    assert_equal(xp.percentile(pool.asarray(data), 99, axis), np.percentile(data, 99, axis), 64)


def test_nothing_has_a_median_of_nan(pool):
    assert_equal(xp.median(pool.zeros((2, 0), "int32"), 1), np.full(2, np.nan))
