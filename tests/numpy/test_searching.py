"""Searching, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import (
    REAL,
    assert_like_numpy,
    examples,
    samples,
    shapes,
)


@pytest.mark.parametrize("name", ["argmax", "argmin", "nanargmax", "nanargmin", "count_nonzero"])
@examples
@given(a=samples(REAL), axis=st.sampled_from([None, 0, -1]), keepdims=st.booleans())
def test_along_an_axis(pool, name, a, axis, keepdims):
    axis = axis if a.shape else None
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, axis, keepdims=keepdims)


@pytest.mark.parametrize("name", ["nonzero", "flatnonzero", "argwhere", "where"])
@examples
@given(a=samples())
def test_the_true_elements(pool, name, a):
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a)


@examples
@given(
    condition=samples(shape=(3, 1)),
    x=samples(shape=(4,)),
    y=samples(shape=(3, 4)) | st.sampled_from([1, 0.5]),
)
def test_where(pool, condition, x, y):
    assert_like_numpy(pool, xp.where, np.where, condition, x, y)


@examples
@given(a=samples(REAL, shapes(1, 1)), v=samples(REAL), side=st.sampled_from(["left", "right"]))
def test_searchsorted(pool, a, v, side):
    assert_like_numpy(pool, xp.searchsorted, np.searchsorted, a, v, side, np.argsort(a.numpy))


@pytest.mark.parametrize("bins", [[], [-1, 0, 0, 2.5], [2.5, 1, 1, -3], [0, 2, 1]])
@examples
@given(x=samples(REAL), right=st.booleans())
def test_digitize(pool, bins, x, right):
    assert_like_numpy(pool, xp.digitize, np.digitize, x, bins, right)
