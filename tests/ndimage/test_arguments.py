"""Signatures, examples, kinds of input and output, and refusals."""

import doctest
import inspect

import numpy as np
import pytest
import scipy.ndimage

import arena
import arena.numpy as xp
from arena import ndimage
from tests.ndimage.cases import agree, assert_close, noise
from tests.support import ROOT

X = noise((5, 6), "float32")


@pytest.mark.parametrize("name", ndimage.__all__)
def test_the_signature_is_scipys(name):
    ours, theirs = (
        [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]
        for function in (getattr(ndimage, name), getattr(scipy.ndimage, name))
    )
    assert ours[: len(theirs)] == theirs  # older versions lack `axes`


@pytest.mark.parametrize("name", ["ndimage", *ndimage.__all__])
def test_the_example_in_a_docstring(pool, name):
    text = (getattr(ndimage, name) if name in ndimage.__all__ else ndimage).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"ndimage": ndimage, "xp": xp}, name, None, None)
    assert any(step.want for step in example.examples), "it needs an example that shows a result"
    report = []
    with pool.scope():
        runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
        assert not runner.run(example, out=report.append).failed, "".join(report)


def test_the_page_names_each_function():
    page = (ROOT / "docs" / "ndimage.md").read_text(encoding="utf-8")
    assert [name for name in ndimage.__all__ if f"`{name}`" not in page] == []


def test_any_array_is_an_input(pool):
    expected = scipy.ndimage.sobel(X[::-1, ::2].T)
    assert_close(ndimage.sobel(pool.asarray(X)[::-1, ::2].T), expected)
    with pool.scope():
        found = ndimage.sobel(X.astype(">f4")[::-1, ::2].T)
        assert found.device is pool
        assert_close(found, expected)


def test_parameters_may_be_arena_arrays(pool):
    x, matrix = pool.asarray(X), np.array([[1, 0.25, -1], [0, 1, 0.5], [0, 0, 1]])
    found = ndimage.affine_transform(x, pool.asarray(matrix), order=1, cval=pool.asarray(3.0))
    assert_close(found, scipy.ndimage.affine_transform(X, matrix, order=1, cval=3.0))
    found = ndimage.shift(x, pool.asarray([0.5, -1.0]), order=1)
    assert_close(found, scipy.ndimage.shift(X, [0.5, -1.0], order=1))


def test_an_output_array_is_filled_and_returned(pool):
    expected = scipy.ndimage.sobel(X, output="int16")
    for out in (pool.zeros((6, 5), "int16").T, np.zeros((5, 6), "int16")):
        assert ndimage.sobel(pool.asarray(X), output=out) is out
        np.testing.assert_array_equal(xp.asnumpy(out), expected)


@pytest.mark.parametrize("inside", [False, True])
def test_the_output_may_be_the_input(pool, inside):
    def filtered(x):
        ndimage.median_filter(x, 3, output=x)

    (arena.compile(filtered) if inside else filtered)(x := pool.asarray(X))
    assert_close(x, scipy.ndimage.median_filter(X, 3))


def test_a_filter_that_does_nothing_gives_a_copy(pool):
    x = pool.asarray(X)
    ndimage.gaussian_filter(x, 0).fill(0)
    assert_close(x, X)


def test_a_real_dtype_is_promoted_for_a_complex_result(pool):
    with pytest.warns(UserWarning, match="promoted"):
        assert ndimage.laplace(pool.asarray(X + 1j), "float32").dtype == np.complex64


def test_bools_and_halves(pool):
    agree(pool, "sobel", X > 0, output="float32")
    agree(pool, "uniform_filter", X > -80, 2)
    halves = X.astype("float16")
    expected = scipy.ndimage.median_filter(halves.astype("float32"), 6).astype("float16")
    np.testing.assert_array_equal(ndimage.median_filter(pool.asarray(halves), 6).get(), expected)


@pytest.mark.parametrize(("name", "args"), [("gaussian_filter", [1]), ("median_filter", [3]), ("shift", [1])])
def test_an_empty_array(pool, name, args):
    assert getattr(ndimage, name)(pool.zeros((0, 3), "float32"), *args).shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "args", "options", "words"),
    [
        ("gaussian_filter", [(1, 2, 3)], {}, "sigma has 3 values"),
        ("gaussian_filter", [1], {"mode": "edge"}, "mode is one of"),
        ("gaussian_filter", [1], {"order": -1}, "order"),
        ("gaussian_filter", [1], {"radius": 1.5}, "radius"),
        ("gaussian_filter", [1], {"axes": (0, 0)}, "repeated"),
        ("gaussian_filter", [1], {"axes": 2}, "out of bounds"),
        ("gaussian_filter", [1], {"output": np.zeros((6, 5))}, "output has shape"),
        ("uniform_filter", [3], {"origin": 2}, "origin 2"),
        ("median_filter", [2.5], {}, "size"),
        ("correlate", [np.ones(3)], {}, "weights has shape"),
        ("correlate", [np.ones((0, 3))], {}, "weights has shape"),
        ("correlate", [np.ones((3, 3))], {"mode": ["wrap", "wrap"]}, "mode"),
        ("convolve", [np.ones((2, 2))], {"origin": 1}, "origin 1"),
        ("convolve", [np.ones((2, 2)) * 1j], {"cval": 1j}, "cval is complex"),
        ("convolve", [np.ones((2, 2)) * 1j], {"output": np.zeros((5, 6))}, "complex"),
        ("sobel", [2], {}, "out of bounds"),
        ("median_filter", [], {}, "size or a footprint"),
        ("median_filter", [0], {}, "empty"),
        ("median_filter", [], {"footprint": np.zeros((2, 2))}, "no true element"),
        ("minimum_filter", [], {"footprint": np.zeros((2, 2))}, "no true element"),
        ("maximum_filter", [], {"footprint": [1, 0, 1]}, "footprint has shape"),
        ("maximum_filter", [], {"footprint": [1, 1, 1]}, "footprint has shape"),
        ("binary_erosion", [np.ones(3)], {}, "structure has shape"),
        ("binary_erosion", [], {"iterations": 1.0}, "iterations"),
        ("binary_dilation", [], {"mask": np.ones(6)}, "mask has shape"),
        ("fourier_shift", [1], {"output": np.float32}, "complex"),
        ("shift", [(1, 2, 3)], {}, "shift has 3 values"),
        ("shift", [1], {"order": 6}, "order"),
        ("map_coordinates", [np.ones((3, 4))], {}, "first side"),
        ("map_coordinates", [np.ones(2)], {}, "dimension"),
        ("map_coordinates", [np.ones((2, 2)) * 1j], {}, "complex"),
        ("affine_transform", [np.eye(2)], {"output_shape": 5}, "output_shape takes"),
        ("affine_transform", [np.ones((2, 4))], {}, "matrix"),
        ("affine_transform", [np.ones((2, 2, 2))], {}, "matrix"),
        ("affine_transform", [np.ones((3, 3))], {}, "last row"),
    ],
)
def test_a_bad_argument_raises_what_scipy_does(pool, name, args, options, words):
    with pytest.raises((RuntimeError, TypeError, ValueError)) as theirs:
        getattr(scipy.ndimage, name)(X, *args, **options)
    with pytest.raises(theirs.type, match=words):
        getattr(ndimage, name)(pool.asarray(X), *args, **options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ndimage.shift(x, 1, order=2), NotImplementedError, "order"),
        (lambda x: ndimage.binary_dilation(x, iterations=0), NotImplementedError, "give a count"),
        (lambda x: ndimage.median_filter(x * 1j, 3), TypeError, "complex"),
        (lambda x: ndimage.gaussian_filter(x, x[0, 0]), TypeError, "length"),
        (lambda x: ndimage.gaussian_filter(x, np.inf), ValueError, "must be finite"),
        (lambda x: ndimage.gaussian_filter(x, 1, truncate=np.nan), ValueError, "must be finite"),
        (lambda x: ndimage.shift(x, "1"), TypeError, "real numbers"),
        (lambda x: ndimage.shift(x[:0], 1, output=x), RuntimeError, "output has shape"),
        (lambda x: ndimage.map_coordinates(x[:0], x[:2]), ValueError, "no values"),
        (lambda x: ndimage.affine_transform(x, x[:3, :3], order=0), ValueError, "last row"),
        (lambda x: ndimage.minimum_filter(x, footprint=x[:2, :2] * 0), ValueError, "no true element"),
    ],
)
def test_what_cannot_be_done_is_refused(pool, call, error, words):
    with pytest.raises(error, match=words):
        call(pool.asarray(X))
