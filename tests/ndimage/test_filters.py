"""Filters and morphology against SciPy."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

from arena import ndimage
from arena.ndimage import selection
from tests.ndimage.cases import (
    ALL,
    REAL,
    agree,
    arrays,
    assert_close,
    examples,
    modes,
    noise,
    one_or_each,
    origins,
    outputs,
    shapes,
    some_axes,
)

PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def common(draw, x):
    cval = draw(st.sampled_from([0.0, 3.0, 7.5, *[1 - 2j] * (x.dtype.kind == "c")]))
    return {"output": draw(outputs(x)), "cval": cval, "inside": draw(st.booleans())}


def window_sides(draw, x, count, longest):
    """SciPy's filters of several dimensions misread an array that they overreach four times."""
    return draw(shapes(count, min(longest, 4 * min(x.shape))))


@examples(15)
@given(x=arrays(ALL), data=st.data())
def test_gaussian_filter(pool, x, data):
    draw = data.draw
    axes, count = some_axes(draw, "gaussian_filter", x.ndim)
    options = {
        "order": draw(one_or_each(st.integers(0, 3), count)) if x.dtype.kind in "fc" else 0,
        "mode": draw(one_or_each(modes, count)),
        "truncate": draw(st.sampled_from([4.0, 2.5])),
        "radius": draw(st.none() | one_or_each(st.integers(0, 4), count)),
    }
    sigma = draw(one_or_each(st.sampled_from([1.0, 0.6, 0, 1.7]), count))
    agree(pool, "gaussian_filter", x, sigma, **options, **axes, **common(draw, x))


@examples(15)
@given(x=arrays(ALL), data=st.data())
def test_uniform_filter(pool, x, data):
    draw = data.draw
    axes, count = some_axes(draw, "uniform_filter", x.ndim)
    size = draw(shapes(count, 11))
    options = {"mode": draw(one_or_each(modes, count)), "origin": draw(origins(size))}
    agree(pool, "uniform_filter", x, size, **options, **axes, **common(draw, x))


@examples(15)
@given(x=arrays(ALL), data=st.data())
def test_sobel(pool, x, data):
    axis, mode = data.draw(st.integers(-x.ndim, x.ndim - 1)), data.draw(one_or_each(modes, x.ndim))
    agree(pool, "sobel", x, axis, mode=mode, **common(data.draw, x))


@examples(15)
@given(x=arrays(ALL), data=st.data())
def test_laplace(pool, x, data):
    axes, count = some_axes(data.draw, "laplace", x.ndim)
    agree(pool, "laplace", x, mode=data.draw(one_or_each(modes, count)), **axes, **common(data.draw, x))


@pytest.mark.parametrize("name", ["correlate", "convolve"])
@examples(15)
@given(x=arrays(ALL), data=st.data())
def test_weights(pool, name, x, data):
    draw = data.draw
    axes, count = some_axes(draw, name, x.ndim, sorted)
    weights = draw(arrays(["float64", "float32", "int16", "complex64"], window_sides(draw, x, count, 7)))
    weights = weights // 20 if weights.dtype.kind == "i" else weights / 100
    options = common(draw, x) | ({"output": None} if weights.dtype.kind == "c" else {})
    agree(pool, name, x, weights, mode=draw(modes), origin=draw(origins(weights.shape)), **axes, **options)


@pytest.mark.parametrize("name", ["minimum_filter", "maximum_filter", "median_filter"])
@examples(15)
@given(x=arrays([*REAL, "bool"]), data=st.data())
def test_ranks(pool, name, x, data):
    draw = data.draw
    axes, count = some_axes(draw, name, x.ndim, sorted)
    sides, options = window_sides(draw, x, count, 4), common(draw, x) | {"mode": draw(modes)}
    if draw(st.booleans()):
        options["size"] = sides
        if name != "median_filter":
            options["mode"] = draw(one_or_each(modes, count))
    else:
        options["footprint"] = draw(arrays(["bool"], sides))
        options["footprint"].flat[-1] = True
    if name == "median_filter" and x.ndim == 1:
        # SciPy's own code for one dimension differs between its versions, and from that for more.
        x, axes, sides = x[None], {}, (1, *sides)
        options |= {"size": sides} if "size" in options else {"footprint": options["footprint"][None]}
    agree(pool, name, x, origin=draw(origins(sides)), **axes, **options)


@pytest.mark.parametrize("name", ["binary_dilation", "binary_erosion"])
@examples(15)
@given(x=arrays(["bool", "bool", "uint8", "float32"]), data=st.data())
def test_morphology(pool, name, x, data):
    draw = data.draw
    x = x * noise(x.shape, bool, 1)
    axes, count = some_axes(draw, name, x.ndim, sorted)
    structure = draw(st.none() | arrays(["bool"], window_sides(draw, x, count, 4)))
    options = {
        "iterations": draw(st.integers(1, 3)),
        "mask": draw(st.none() | arrays(["bool", "int16"], x.shape)),
        "border_value": draw(st.integers(0, 1)),
        "origin": draw(origins((3,) * count if structure is None else structure.shape)),
        "brute_force": True,  # without it, SciPy writes out of bounds for some structures
    }
    agree(pool, name, x, structure, inside=draw(st.booleans()), **axes, **options)


@pytest.mark.parametrize("mode", PADDING)
def test_a_window_many_times_as_long_as_the_array(pool, mode):
    x, weights = noise((2, 3), "float64"), noise((1, 25), "float64", 1)
    expected = scipy.ndimage.correlate(np.pad(x, ((0, 0), (12, 12)), PADDING[mode]), weights)[:, 12:-12]
    assert_close(ndimage.correlate(pool.asarray(x), weights, mode=mode), expected)


@pytest.mark.parametrize(
    ("name", "dtype", "args", "options"),
    [
        ("gaussian_filter", "float32", [(0, 14.0)], {"order": 1, "mode": "constant", "cval": 2.0}),
        ("gaussian_filter", "complex128", [(13.0, 0)], {"order": 2, "inside": True}),
        ("gaussian_filter", "uint8", [(0, 13.0)], {"mode": "nearest"}),
        ("uniform_filter", "int16", [(2, 120)], {"origin": (0, -7), "mode": "mirror"}),
        ("maximum_filter", "float32", [(101, 1)], {"mode": "wrap"}),
        ("minimum_filter", "uint16", [], {"footprint": noise((15, 15), bool), "origin": 2}),
        ("binary_dilation", "bool", [noise((14, 15), bool)], {}),
        ("convolve", "float32", [noise((31, 31), "float32") / 1e3], {}),
        ("median_filter", "float32", [9], {}),
        ("median_filter", "float32", [5], {"mode": "constant", "cval": -1.5}),
        ("median_filter", "int16", [], {"footprint": noise((8, 8), bool), "mode": "mirror"}),
    ],
)
def test_large_windows(pool, name, dtype, args, options):
    x = noise((20, 130), "uint8") > 98 if dtype == "bool" else noise((20, 130), dtype)
    agree(pool, name, x, *args, **options)


@pytest.mark.skipif(scipy.__version__ < "1.15", reason="SciPy's correlate has no axes yet")
@pytest.mark.parametrize("axes", [(2, 0), (2, 0, 1)])
def test_axes_out_of_order(pool, axes):
    x, weights = noise((5, 6, 7), "float64"), noise((3, 4, 3)[: len(axes)], "float64") / 100
    options = {"axes": axes, "origin": (1, -1, 0)[: len(axes)]}
    agree(pool, "correlate", x, weights, **options)
    agree(pool, "maximum_filter", x, footprint=weights > 0, **options)
    agree(pool, "minimum_filter", x, weights.shape, **options)


def test_a_median_in_one_dimension(pool):
    agree(pool, "median_filter", noise(40, "float32"), 6, origin=-1)


def test_each_network_finds_the_middle():
    """A network that does so for all zeros and ones does so for anything."""
    for count in range(1, selection.MOST_COMPARED + 1):
        cases = np.arange(2**count) if count < 15 else np.random.default_rng(0).integers(2**count, size=2**14)
        rows = [cases >> bit & 1 for bit in range(count)]
        expected = np.sort(rows, axis=0)[count // 2]
        for low, high, _, _ in selection._network(count):
            rows[low], rows[high] = rows[low] & rows[high], rows[low] | rows[high]
        np.testing.assert_array_equal(rows[count // 2], expected)


@pytest.mark.parametrize(("name", "size"), [("median", 3), ("median", 7), ("minimum", 3), ("uniform", 3)])
def test_a_nan_reaches_the_windows_that_hold_it(pool, name, size):
    x = noise((11, 12), "float32")
    x[5, 6] = np.nan
    function, reached = f"{name}_filter", scipy.ndimage.maximum_filter(np.isnan(x), size)
    expected = np.where(reached, np.nan, getattr(scipy.ndimage, function)(np.nan_to_num(x), size))
    assert_close(getattr(ndimage, function)(pool.asarray(x), size), expected)


@pytest.mark.parametrize("side", [3, 7])
def test_a_weight_of_zero_hides_a_nan(pool, side):
    x = noise((9, 9), "float32")
    x[4, 4] = np.nan
    agree(pool, "correlate", x, np.eye(side))


@pytest.mark.parametrize(("name", "args"), [("gaussian_filter", [1.3]), ("correlate", [np.ones((3, 3)) / 9])])
def test_flat_integers_are_truncated_to_the_same_side(pool, name, args):
    agree(pool, name, np.repeat(np.arange(256, dtype="uint8"), 12).reshape(-1, 1).repeat(2, 1), *args)


@pytest.mark.parametrize("cval", [-1.0, 300.0])
def test_a_cval_that_the_dtype_cannot_hold(pool, cval):
    for name in ("minimum_filter", "maximum_filter", "median_filter"):
        agree(pool, name, noise((4, 5), "uint8"), 3, mode="constant", cval=cval, output="int16")
