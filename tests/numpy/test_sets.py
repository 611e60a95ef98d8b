"""Sets, against NumPy."""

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
)


@examples
@given(a=samples(REAL), flags=st.tuples(*[st.booleans()] * 3), equal_nan=st.booleans())
def test_unique(pool, a, flags, equal_nan):
    assert_like_numpy(pool, xp.unique, np.unique, a, *flags, equal_nan=equal_nan)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_slices(pool, axis):
    data = np.random.default_rng(0).integers(-1, 1, (41, 2, 2))
    ours = xp.unique(pool.asarray(data), True, True, True, axis)
    assert_equal(ours, np.unique(data, True, True, True, axis))


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse"])
def test_the_standards_forms(pool, name):
    data = np.append(np.random.default_rng(0).integers(0, 999, 100_001), [np.nan, np.nan])
    ours, theirs = getattr(xp, name)(pool.asarray(data)), getattr(np, name)(data)
    assert ours._fields == theirs._fields
    assert_equal(ours, theirs)
    assert_equal(xp.unique_values(pool.asarray(data)), np.sort(theirs.values))


@examples
@given(a=samples(), tests=samples(), invert=st.booleans())
def test_isin(pool, a, tests, invert):
    assert_like_numpy(pool, xp.isin, np.isin, a, tests, invert=invert)
