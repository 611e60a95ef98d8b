"""`arena.numpy.fft`, against `numpy.fft`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena.numpy as xp
from tests.numpy.strategies import ALL, assert_equal, assert_like_numpy, examples, samples, shapes

# NumPy rounds the scale of a float16 transform to float16.
DTYPES = [dtype for dtype in ALL if dtype != "float16"]
NORMS = st.sampled_from([None, "backward", "ortho", "forward"])


def check(pool, name, x, *args):
    def ours(*args):
        result = getattr(xp.fft, name)(*args)
        assert result.flags.c_contiguous
        return result

    floor = 4 * float(np.abs(x.numpy.astype(complex)).sum())
    assert_like_numpy(pool, ours, getattr(np.fft, name), x, *args, floor=floor)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@examples
@given(x=samples(DTYPES, shapes(min_dims=1), awkward=False), norm=NORMS, data=st.data())
def test_along_one_axis(pool, name, x, norm, data):
    axis = data.draw(st.integers(-len(x.shape), len(x.shape) - 1))
    # NumPy's inverse real transform of an empty axis reads what is not there.
    n = data.draw(st.none() | st.integers(-1, 9)) if x.shape[axis] else None
    check(pool, name, x, n, axis, norm)


@pytest.mark.parametrize("name", ["fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"])
@examples
@given(x=samples(DTYPES, shapes(2, 5, min_side=1, max_side=4), awkward=False), norm=NORMS, data=st.data())
def test_along_several_axes(pool, name, x, norm, data):
    ndim = len(x.shape)
    repeating = st.lists(st.integers(-ndim, ndim - 1), min_size=1, max_size=4)
    # NumPy 2.1 goes through a real transform's repeated axes in another order than later versions.
    differs = "r" in name and np.lib.NumpyVersion(np.__version__) < "2.2.0"
    axes = data.draw(st.permutations(range(ndim)) | (st.nothing() if differs else repeating))
    sides = st.lists(st.sampled_from([-1, 1, 2, 3, 4, 6]), min_size=len(axes), max_size=len(axes))
    check(pool, name, x, data.draw(st.none() | sides), axes, norm)
    check(pool, name, x)


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@examples
@given(x=samples(shape=shapes(min_dims=1)), axes=st.sampled_from([None, 0, -1, (0, -1), (1,)]))
def test_shifts(pool, name, x, axes):
    assert_like_numpy(pool, getattr(xp.fft, name), getattr(np.fft, name), x, axes, ulps=0)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@examples
@given(n=st.integers(0, 9) | st.sampled_from([2.0, 100_001]), d=st.sampled_from([1, 0.1, -2.0]))
def test_frequencies(pool, name, n, d):
    assert_like_numpy(pool, getattr(xp.fft, name), getattr(np.fft, name), n, d, ulps=0)


def test_frequencies_take_a_device_and_a_dtype(pool):
    result = xp.fft.fftfreq(5, dtype="float32", device=pool)
    assert result.device is pool
    assert_equal(result, np.fft.fftfreq(5).astype("float32"))


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "fft2", "irfft2"])
def test_half_precision_is_computed_in_single(pool, name):
    x = np.arange(12, dtype="float16").reshape(3, 4)
    assert_equal(getattr(xp.fft, name)(pool.asarray(x)), getattr(np.fft, name)(x.astype("float32")), floor=66)


def test_nan_spreads(pool):
    assert np.isnan(xp.fft.ifft(pool.asarray([1, np.nan, 2, 3, 4])).get()).all()


def test_the_input_may_be_the_output(pool):
    x = np.arange(12).reshape(3, 4) * (1 + 2j)
    ours = pool.asarray(x)
    assert xp.fft.fft(ours, axis=0, out=ours) is ours
    assert_equal(ours, np.fft.fft(x, axis=0), floor=100)


def test_an_unknown_norm(pool):
    with pytest.raises(ValueError, match="'ortho'"):
        xp.fft.hfft(pool.zeros(4, "float32"), norm="unitary")


@pytest.mark.parametrize(
    ("name", "axes"), [("fftn", [0]), ("ifftn", [0, 1]), ("rfftn", [1, 0]), ("irfftn", [0, 1])]
)
def test_a_large_array_is_transformed_and_left_as_it_was(pool, name, axes):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((525, 1001), "float32")
    x = x if name == "rfftn" else x + 1j * x[::-1]
    ours, expected = pool.asarray(x), getattr(np.fft, name)(x, axes=axes)
    assert_equal(getattr(xp.fft, name)(ours, axes=axes), expected, 16, float(abs(expected).max()))
    assert_equal(ours, x, ulps=0)
