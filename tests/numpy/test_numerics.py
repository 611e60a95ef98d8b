"""Compound elementwise functions and interpolation, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import (
    COMPLEX,
    INTEGERS,
    REAL,
    assert_equal,
    assert_like_numpy,
    examples,
    samples,
    shapes,
)

WIDE = [*INTEGERS, "float32", "float64"]


@pytest.mark.parametrize("name", ["real", "imag", "angle", "round", "nan_to_num", "isposinf", "isneginf"])
@examples
@given(x=samples())
def test_a_function_of_one_array(pool, name, x):
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), x)


@examples
@given(x=samples([*WIDE, *COMPLEX], awkward=False))
def test_sinc_and_degrees(pool, x):
    assert_like_numpy(pool, xp.sinc, np.sinc, x, ulps=32, floor=1)
    assert_like_numpy(pool, xp.angle, np.angle, x, deg=True)


def test_real_and_imag_are_views(pool):
    z = pool.asarray([[1 + 2j, 3 + 4j]]).T
    xp.real(z)[0], xp.imag(z)[1] = 7, 8
    assert z.tolist() == [[7 + 2j], [3 + 8j]]
    assert (xp.iscomplexobj(z), xp.isrealobj(z), xp.iscomplexobj(xp.real(z))) == (True, False, False)
    with pytest.raises(ValueError, match="read-only"):
        xp.imag(xp.real(z))[...] = 1


@pytest.mark.parametrize("decimals", [-1, 1, 3])
@examples
@given(x=samples(awkward=False))
def test_round(pool, x, decimals):
    assert_like_numpy(pool, xp.round, np.round, x, decimals)


BOUNDS = st.none() | st.sampled_from([-300, -2, 1, 300, 2**70, 1.5, np.nan]) | samples(REAL, (3,))


@pytest.mark.parametrize("dtypes", [INTEGERS, REAL[1:], COMPLEX])
@pytest.mark.parametrize("names", [("a_min", "a_max"), ("min", "max")])
@examples
@given(data=st.data(), low=BOUNDS, high=BOUNDS)
def test_clip(pool, dtypes, names, data, low, high):
    x = data.draw(samples(dtypes, (2, 3), awkward=dtypes is not COMPLEX))
    assert_like_numpy(pool, xp.clip, np.clip, x, **dict(zip(names, (low, high), strict=True)))


@pytest.mark.parametrize("bounds", [(-1, 0.5), (1, -1), (np.nan, 1), (np.float64(0), 1)])
def test_clip_is_a_maximum_and_then_a_minimum(pool, bounds):
    values = np.random.default_rng(0).normal(size=(601, 503)).astype("float32")
    values[::7, ::5] = np.nan
    assert_equal(
        xp.clip(pool.asarray(values).T, *bounds), np.minimum(np.maximum(values.T, bounds[0]), bounds[1]), 0
    )


def test_clip_in_place_and_beyond_the_dtype(pool):
    x = pool.asarray([0, 100, 255], "uint8")
    assert_equal(xp.clip(x, -5, 1000), x.get())
    assert xp.clip(x, None, 200, x) is x
    assert x.clip(50).tolist() == [50, 100, 200]
    with pytest.raises(ValueError, match="once"):
        xp.clip(x, 1, min=2)


@examples
@given(x=samples(broadcast=False), copy=st.booleans())
def test_nan_to_num_with_other_values(pool, x, copy):
    def both(function):
        return lambda x: (function(x, copy, nan=2, posinf=3.5, neginf=-4), x)

    assert_like_numpy(pool, both(xp.nan_to_num), both(np.nan_to_num), x)


@pytest.mark.parametrize("name", ["isclose", "allclose", "array_equal"])
@pytest.mark.parametrize("equal_nan", [False, True])
@examples
@given(data=st.data(), a=samples())
def test_comparisons(pool, name, equal_nan, data, a):
    b = data.draw(st.just(a) | samples(shape=a.shape) | samples(shape=a.shape[-1:]) | st.just(1))
    limits = () if name == "array_equal" else data.draw(st.sampled_from([(), (0.37, 1.13)]))
    assert_like_numpy(pool, getattr(xp, name), getattr(np, name), a, b, *limits, equal_nan=equal_nan)


def test_comparisons_see_one_element_in_a_million(pool):
    a = pool.zeros((1001, 999), "float32")
    b = a.copy()
    assert xp.allclose(a, b)
    b[777, 333] = 1e-6
    assert not xp.allclose(a, b)
    assert not xp.array_equal(a, b)
    assert xp.allclose(a, b, atol=1e-5)
    assert (bool(xp.isclose(a[0, 0] + 1, 2, 0.5)), bool(xp.isclose(2, a[0, 0] + 1, 0.5))) == (True, False)


@pytest.mark.parametrize("options", [{}, {"period": 4}, {"period": 3}, {"discont": 5, "axis": 0}])
@examples
@given(p=samples(["int16", "int64", "float32", "float64"], shapes(min_dims=1), awkward=False))
def test_unwrap(pool, options, p):
    assert_like_numpy(pool, xp.unwrap, np.unwrap, p, **options, floor=10)


@pytest.mark.parametrize("options", [{}, {"left": -7, "right": 7.5}, {"period": 3.3}])
@examples
@given(
    data=st.data(), x=samples(REAL), knots=st.lists(st.integers(-4, 4), min_size=2, max_size=6, unique=True)
)
def test_interp(pool, options, data, x, knots):
    values = data.draw(samples(shape=(len(knots),)))
    assert_like_numpy(pool, xp.interp, np.interp, x, sorted(knots), values, **options, ulps=64, floor=100)


def test_interp_in_large_and_small_tables(pool):
    rng = np.random.default_rng(0)
    x, knots, values = rng.uniform(-1, 2, 300_007), np.sort(rng.random(1001)), rng.random(1001)
    assert_equal(xp.interp(pool.asarray(x), knots, values), np.interp(x, knots, values), floor=1)
    assert xp.interp(pool.asarray([0, 1, 2]), [1], [5], -1).tolist() == [-1, 5, 5]


@pytest.mark.parametrize(
    "arguments",
    [([1], [], []), ([1], [1, 2], [1]), ([1j], [1], [1]), ([1], [1], [1], 1j), ([1], [[1]], [[1]])],
)
def test_interp_refuses_what_numpy_does(pool, arguments):
    assert_like_numpy(pool, xp.interp, np.interp, *arguments)


@pytest.mark.parametrize("other", [None, "text", [[1], [1, 2]]])
def test_what_is_no_array_equals_no_array(pool, other):
    x = pool.asarray([1, 2])
    assert_equal([xp.array_equal(x, other), xp.array_equal(other, x)], [False, False])
