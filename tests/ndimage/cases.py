"""Arguments for Hypothesis, and the comparison of one of our functions with SciPy's."""

import inspect

import numpy as np
import scipy.ndimage
from hypothesis import settings
from hypothesis import strategies as st

import arena
from arena import ndimage
from arena.backends.probe import cuda_problem

REAL = ["float32", "float64", "uint8", "int16", "uint16", "int32", "int64"]
ALL = [*REAL, "complex64", "complex128"]
MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap"]

modes = st.sampled_from(MODES)


def examples(count):
    """On a GPU nearly every example compiles kernels."""
    return settings(max_examples=count if cuda_problem() else 5)


def noise(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.6
    values = rng.uniform(0 if dtype.kind == "u" else -100, 100, shape)
    return (values + 1j * rng.uniform(-100, 100, shape) if dtype.kind == "c" else values).astype(dtype)


def shapes(ndim, longest):
    return st.tuples(*[st.integers(1, longest)] * ndim)


@st.composite
def arrays(draw, dtypes, shape=None):
    shape = shape or draw(shapes(draw(st.sampled_from([2, 1, 3])), 9))
    return noise(shape, draw(st.sampled_from(dtypes)), draw(st.integers(0, 99)))


def one_or_each(values, count):
    return values | st.tuples(*[values] * count)


def origins(sides):
    return st.tuples(*(st.integers(-(side // 2), (side - 1) // 2) for side in sides))


def some_axes(draw, name, ndim, order=list):
    """The keyword, if this SciPy has it for that function, and the number of axes."""
    if "axes" not in inspect.signature(getattr(scipy.ndimage, name)).parameters or not draw(st.booleans()):
        return {}, ndim
    axes = order(draw(st.permutations(range(ndim)))[: draw(st.integers(1, ndim))])
    return {"axes": tuple(axis - ndim * draw(st.booleans()) for axis in axes)}, len(axes)


def outputs(x):
    return st.sampled_from([None, None, *(["complex128"] if x.dtype.kind == "c" else REAL[:4])])


def assert_close(found, expected, tolerance=None):
    assert isinstance(found, arena.Array)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind not in "fc" and tolerance is None:
        np.testing.assert_array_equal(found.get(), expected)
        return
    if tolerance is None:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=100)
        tolerance = 30 * np.finfo(expected.dtype).eps * scale
    np.testing.assert_allclose(found.get() + 0.0, expected + 0.0, rtol=0, atol=tolerance)


def agree(pool, name, x, *args, inside=False, tolerance=None, **options):
    """`inside` a compiled function, every array and float among the arguments is a run-time value."""
    expected, function = getattr(scipy.ndimage, name)(x, *args, **options), getattr(ndimage, name)
    found = (arena.compile(function) if inside else function)(pool.asarray(x), *args, **options)
    assert_close(found, expected, tolerance)
