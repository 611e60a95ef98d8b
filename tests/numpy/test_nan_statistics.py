"""Statistics without NaN, against NumPy."""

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

DTYPES, AXES = ["int16", "float32", "float64"], st.sampled_from([None, 0, -1, (-1, 0)])


@pytest.mark.parametrize("name", ["nansum", "nanprod", "nanmin", "nanmax", "nanmean", "nanvar", "nanstd"])
@examples
@given(a=samples(DTYPES, shapes(1, max_side=4)), axis=AXES, keepdims=st.booleans())
def test_a_reduction(pool, name, a, axis, keepdims):
    assert_like_numpy(
        pool, getattr(xp, name), getattr(np, name), a, axis, keepdims=keepdims, ulps=64, floor=8
    )


@pytest.mark.parametrize("name", ["nanmin", "nanmax"])
@pytest.mark.parametrize("options", [{}, {"initial": 1}, {"initial": 1, "where": np.array([True, False])}])
def test_infinity_is_told_from_a_row_of_nan(pool, name, options):
    a = np.array([[np.nan, np.nan], [np.inf, np.nan], [np.nan, -np.inf], [2, 3]])
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, 1, **options)
