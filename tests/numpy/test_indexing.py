"""The indexing functions, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import arena.numpy as xp
from tests.numpy.strategies import assert_equal, assert_like_numpy, examples, samples, shapes

MODES = st.sampled_from(["raise", "wrap", "clip"])


def indices(low, high, shape=None):
    dtypes = st.sampled_from(["int16", "int32", "int64"] + ["uint8"] * (low >= 0 and high < 256))
    shape = shapes(max_dims=2, max_side=3) if shape is None else shape
    return dtypes.flatmap(lambda dtype: hnp.arrays(dtype, shape, elements=st.integers(low, max(high, low))))


@examples
@given(x=samples(shape=shapes(min_side=1)), mode=MODES, upload=st.booleans(), data=st.data())
def test_take(pool, x, mode, upload, data):
    axis = data.draw(st.sampled_from([None, *range(-len(x.shape), len(x.shape))]))
    index = data.draw(indices(-1, 0) | indices(0, 2) | indices(-9, 9))

    def take(x):
        return xp.take(x, pool.asarray(index) if upload else index, axis, mode=mode)

    assert_like_numpy(pool, take, lambda x: np.take(x, index, axis, mode=mode), x, ulps=0)


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
def test_take_from_nothing(pool, mode):
    x = pool.zeros(0, "int32")
    assert xp.take(x, [], mode=mode).shape == (0,)
    with pytest.raises(IndexError, match="out of bounds"):
        xp.take(x, [0], mode=mode)


@st.composite
def along_an_axis(draw):
    x = draw(samples(shape=shapes(min_dims=1, min_side=1), broadcast=False))
    axis = draw(st.integers(0, len(x.shape) - 1))
    sides = [st.integers(0, 4) if at == axis else st.sampled_from([n, 1]) for at, n in enumerate(x.shape)]
    side = x.shape[axis]
    return x, draw(indices(-side, side - draw(st.sampled_from([1, 1, 0])), st.tuples(*sides))), axis


@examples
@given(case=along_an_axis())
def test_take_along_axis(pool, case):
    x, index, axis = case
    assert_like_numpy(pool, xp.take_along_axis, np.take_along_axis, x, index, axis, ulps=0)
    assert_like_numpy(pool, xp.take_along_axis, np.take_along_axis, x, index.ravel(), None, ulps=0)


def changed_by(function):
    def call(x, *args, **options):
        function(x, *args, **options)
        return x

    return call


@examples
@given(case=along_an_axis(), data=st.data())
def test_put_along_axis(pool, case, data):
    x, index, axis = case
    values = data.draw(samples([x.dtype], st.sampled_from([(), index.shape])))
    ours, theirs = changed_by(xp.put_along_axis), changed_by(np.put_along_axis)
    assert_like_numpy(pool, ours, theirs, x, index, values, axis, ulps=0)


def test_put_along_no_axis_of_a_strided_array(pool):
    x = pool.zeros((2, 3), "int32")
    xp.put_along_axis(x.T, [1, -2], [5, 6], None)
    assert x.tolist() == [[0, 0, 6], [5, 0, 0]]


@examples
@given(shape=shapes(min_dims=1, min_side=1), order=st.sampled_from("CF"), data=st.data())
def test_unravel_index(pool, shape, order, data):
    index = data.draw(indices(0, math.prod(shape) - 1) | indices(-1, math.prod(shape)))
    assert_like_numpy(pool, xp.unravel_index, np.unravel_index, index, shape, order)


@examples
@given(shape=shapes(min_dims=1, min_side=1), mode=MODES, order=st.sampled_from("CF"), data=st.data())
def test_ravel_multi_index(pool, shape, mode, order, data):
    common, spare = st.sampled_from([(), (3,), (2, 1)]), data.draw(st.sampled_from([0, 3]))
    index = tuple(data.draw(indices(-spare, side - 1 + spare, common)) for side in shape)
    assert_like_numpy(pool, xp.ravel_multi_index, np.ravel_multi_index, index, shape, mode, order)


@examples
@given(rows=st.lists(samples(["bool", "int32"], shapes(1, 1)) | st.just([]), max_size=3))
def test_ix(pool, rows):
    assert_like_numpy(pool, xp.ix_, np.ix_, *rows)


@examples
@given(x=samples(shape=shapes(2, 4)), offset=st.integers(-6, 6), data=st.data())
def test_diagonal(pool, x, offset, data):
    axes = data.draw(st.permutations(range(len(x.shape))))[:2]
    assert_like_numpy(pool, xp.diagonal, np.diagonal, x, offset, *axes, ulps=0)


@examples
@given(x=samples(broadcast=False), data=st.data())
def test_copyto(pool, x, data):
    fitting = st.sampled_from([x.shape, x.shape[1:], (), (2,)])
    source = data.draw(samples(shape=fitting) | samples([x.dtype], fitting) | st.sampled_from([3, 300, 1.5]))
    where = data.draw(st.booleans() | samples(["bool"], fitting))
    assert_like_numpy(pool, changed_by(xp.copyto), changed_by(np.copyto), x, source, where=where, ulps=0)


def test_s_makes_an_index():
    assert xp.s_[1:, ...] == (slice(1, None), ...)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_large_array(pool, axis):
    rng = np.random.default_rng(0)
    x, index = rng.random((601, 1001), "float32"), rng.integers(-601, 601, (601, 1001))
    assert_equal(xp.take(pool.asarray(x), index[0], axis), np.take(x, index[0], axis), ulps=0)
    assert_equal(xp.take_along_axis(pool.asarray(x), index, axis), np.take_along_axis(x, index, axis), ulps=0)
