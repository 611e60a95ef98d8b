"""Truth, differences and integrals, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import (
    assert_like_numpy,
    examples,
    samples,
    shapes,
)


@pytest.mark.parametrize("name", ["all", "any"])
@examples
@given(a=samples(), axis=st.sampled_from([None, 0, -1, (0, 1)]), keepdims=st.booleans(), where=st.booleans())
def test_truth(pool, name, a, axis, keepdims, where):
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, axis, keepdims=keepdims, where=where)


@examples
@given(data=st.data(), a=samples(), n=st.integers(0, 3), axis=st.integers(-1, 1))
def test_diff(pool, data, a, n, axis):
    ends = st.dictionaries(st.sampled_from(["prepend", "append"]), st.just(1) | samples(shape=a.shape))
    assert_like_numpy(pool, xp.diff, np.diff, a, n, axis, **data.draw(ends))


@pytest.mark.parametrize("spacing", [None, 0.5, "coordinates"])
@examples
@given(
    f=samples(["uint8", "int32", "float32", "float64", "complex64"], shapes(1, min_side=2), awkward=False),
    order=st.integers(1, 2),
)
def test_gradient(pool, spacing, f, order):
    steps = (
        [np.arange(side) ** 2 for side in f.shape] if spacing == "coordinates" else [spacing] * bool(spacing)
    )
    assert_like_numpy(pool, xp.gradient, np.gradient, f, *steps, edge_order=order, floor=32)


@examples
@given(
    data=st.data(),
    y=samples(["int32", "float32", "complex128"], shapes(1), awkward=False),
    axis=st.integers(-1, 0),
)
def test_trapezoid(pool, data, y, axis):
    x = data.draw(
        st.none() | samples(["float64"], st.sampled_from([y.shape, (y.shape[axis],)]), awkward=False)
    )
    assert_like_numpy(pool, xp.trapezoid, np.trapezoid, y, x, 0.5, axis, floor=32)
