"""Sums, extremes and moments, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import (
    ALL,
    assert_equal,
    assert_like_numpy,
    examples,
    samples,
    shapes,
)

WIDE = [each for each in ALL if each != "float16"]  # NumPy's own half-precision sums lose digits
AXES = st.sampled_from([None, 0, -1, (), (0,), (-1, 0)])


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "ptp", "mean", "var", "std", "average"])
@examples
@given(data=st.data(), axis=AXES, keepdims=st.booleans())
def test_a_reduction(pool, name, data, axis, keepdims):
    a = data.draw(samples(ALL if name in ("min", "max") else WIDE, shapes(1, 3, max_side=4)))
    assert_like_numpy(
        pool, getattr(xp, name), getattr(np, name), a, axis, keepdims=keepdims, ulps=64, floor=8
    )


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "var", "std"])
@examples
@given(data=st.data(), axis=AXES, initial=st.sampled_from([{}, {"initial": 2}]))
def test_where_and_initial(pool, name, data, axis, initial):
    a = data.draw(samples(["int16", "float32", "float64"], shapes(1)))
    mask = data.draw(samples(["bool"], a.shape[data.draw(st.integers(0, 1)) :]))
    more = {"var": {"ddof": 1}, "std": {"correction": 1}, "mean": {}}.get(name, initial)
    assert_like_numpy(
        pool, getattr(xp, name), getattr(np, name), a, axis, where=mask, ulps=64, floor=8, **more
    )


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cumulative_sum", "cumulative_prod"])
@examples
@given(a=samples(WIDE, shapes(max_side=3)), axis=st.sampled_from([None, 0, -1]), initial=st.booleans())
def test_a_running_total(pool, name, a, axis, initial):
    more = {"include_initial": initial} if "_" in name else {}
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, axis=axis, ulps=64, floor=8, **more)


@pytest.mark.parametrize(
    ("axis", "shape"), [(None, (2, 3)), (1, (3,)), ((1, 0), (3, 2)), (0, (3,)), (None, (3,))]
)
def test_a_weighted_average(pool, axis, shape):
    a, weights = np.arange(6).reshape(2, 3), np.arange(np.prod(shape), dtype="float32").reshape(shape)
    for each in (weights, 0 * weights):
        assert_like_numpy(pool, xp.average, np.average, a, axis, each, True)


def test_a_pedestal_costs_no_digits(pool):
    data = (1e6 + np.random.default_rng(0).normal(size=300_001)).astype("float32")
    assert_equal(xp.var(pool.asarray(data)), np.float32(data.var(dtype="float64")), 1)
    assert_equal(xp.cumsum(pool.asarray(data)), data.cumsum(dtype="float64").astype("float32"), 1)


def test_dtype_and_out(pool):
    a, out = pool.asarray(np.full((3, 2), 100, "int8")), pool.zeros((2,), "float32")
    assert_equal(xp.sum(a, dtype="int8"), np.int8(88))
    assert xp.sum(a, 0, out=out) is out
    assert_equal(out, np.full(2, 300, "float32"))
    assert_equal(xp.mean(a[0, 0]), np.float64(100))
    with pytest.raises(ValueError, match="shape"):
        xp.max(a, 1, out=out)
