"""Interpolation, Fourier shifts and centres of mass against SciPy."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import arena
from arena import ndimage
from tests.ndimage.cases import (
    ALL,
    MODES,
    REAL,
    agree,
    arrays,
    assert_close,
    examples,
    modes,
    noise,
    one_or_each,
    outputs,
    shapes,
)

# Quarters land on edges and ties.
distances = st.integers(-60, 60).map(lambda quarters: quarters / 4) | st.floats(-3, 3).map(
    lambda each: round(each, 3)
)


def spline(draw, x):
    order, mode = draw(st.sampled_from([1, 3, 0])), draw(modes)
    options = {"order": order, "mode": mode, "prefilter": draw(st.sampled_from([True, True, False]))}
    options |= {"output": draw(outputs(x)), "cval": draw(st.sampled_from([0.0, 7.25]))}
    if order == 3:
        options["tolerance"] = cubic_tolerance(x, np.dtype(options["output"] or x.dtype), options)
    return options | {"inside": draw(st.booleans())}


def cubic_tolerance(x, dtype, options):
    if dtype.kind in "iu":
        return 1  # at a tie
    if options["prefilter"] and options["mode"] in ("reflect", "grid-mirror"):
        # SciPy's recursion starts inexactly on a short axis.
        return 1e-3 + 200 * 0.27 ** (2 * min(side for side in (*x.shape, 99) if side > 1))
    if options["prefilter"] and options["mode"] in ("nearest", "grid-constant"):
        return 1e-3 if np.finfo(dtype).bits == 32 else 1e-4  # SciPy continues the array by only 12 elements
    return None


@examples(12)
@given(x=arrays(ALL), data=st.data())
def test_map_coordinates(pool, x, data):
    draw = data.draw
    shape = (x.ndim, *draw(shapes(draw(st.integers(1, 2)), 12)))
    at = noise(shape, "float64", draw(st.integers(0, 9))) / draw(st.sampled_from([25, 4])) + 2
    at = (np.round(at * 2) / 2 if draw(st.booleans()) else at).astype(draw(st.sampled_from("fdi")))
    agree(pool, "map_coordinates", x, at, **spline(draw, x))


@examples(12)
@given(x=arrays(ALL), data=st.data())
def test_shift(pool, x, data):
    agree(pool, "shift", x, data.draw(one_or_each(distances, x.ndim)), **spline(data.draw, x))


@pytest.mark.filterwarnings("ignore:The behavior of affine_transform")
@examples(12)
@given(x=arrays(ALL), data=st.data())
def test_affine_transform(pool, x, data):
    draw, ndim = data.draw, x.ndim
    whole = np.eye(ndim + 1)
    whole[:ndim] += np.round(noise((ndim, ndim + 1), "float64", draw(st.integers(0, 9))) / 8) / 16
    matrix = draw(st.sampled_from([whole[:ndim, :ndim], whole, whole[:ndim], whole.diagonal()[:ndim]]))
    options = {
        "offset": draw(one_or_each(distances, ndim)),
        "output_shape": draw(st.none() | shapes(ndim, 6)),
    }
    matrix = matrix.tolist() if draw(st.booleans()) else matrix
    agree(pool, "affine_transform", x, matrix, **options, **spline(draw, x))


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("mode", MODES[:5] + MODES[6:])
def test_every_quarter_far_beyond_both_edges(pool, mode, order):
    tolerance = 1e-4 if order == 3 and mode in ("nearest", "grid-constant") else 1e-11
    at = np.arange(-70, 70, 0.25)[None]
    agree(
        pool,
        "map_coordinates",
        noise(15, "float64"),
        at,
        order=order,
        mode=mode,
        cval=5.0,
        tolerance=tolerance,
    )


@pytest.mark.skipif(scipy.__version__ < "1.17", reason="older versions add the offset in another order")
@pytest.mark.filterwarnings("ignore:The behavior of affine_transform")
@pytest.mark.parametrize("matrix", [[[0.1, 0.7], [0.3, 0.6]], [0.3, 0.7]])
def test_a_coordinate_is_rounded_to_the_same_side_of_a_tie(pool, matrix):
    agree(pool, "affine_transform", noise((40, 40), "float32"), matrix, (0.2, 0.1), order=0)


def test_a_plane_through_a_volume(pool):
    matrix = np.array([[0.5, 0.25], [1.0, 0.0], [0.0, 1.0]])
    agree(pool, "affine_transform", noise((6, 5, 4), "float32"), matrix, output_shape=(5, 4), order=1)


def test_integers_are_rounded_and_clipped(pool):
    x = np.array([-200.0, -2.5, -0.5, 0.5, 1.5, 126.6, 300.0, 1e30])
    for dtype in ("int8", "uint8"):
        agree(pool, "shift", x, 0.0, order=0, output=dtype)
    agree(pool, "shift", noise((40, 40), "uint8"), (0.3, 0.7), order=1)


@pytest.mark.parametrize(("mode", "order"), [("constant", 1), ("mirror", 3), ("grid-wrap", 0), ("wrap", 1)])
def test_a_coordinate_that_is_not_finite_gives_cval(pool, mode, order):
    at = np.array([[np.nan, np.inf, -np.inf, 1e30, -1e30]], "float32")
    found = ndimage.map_coordinates(pool.asarray(np.ones(5, "f")), at, order=order, mode=mode, cval=9).get()
    np.testing.assert_allclose(found, [9, 9, 9, *[9 if mode == "constant" else 1] * 2], rtol=1e-6)


def test_a_cubic_spline_passes_through_a_short_array(pool):
    x = noise((2, 3), "float64")
    assert_close(ndimage.shift(pool.asarray(x), 0, mode="reflect"), x)


@examples(12)
@given(x=arrays(ALL), data=st.data())
def test_fourier_shift(pool, x, data):
    draw = data.draw
    axis = draw(st.integers(-x.ndim, x.ndim - 1))
    n = draw(st.sampled_from([-1, 2 * x.shape[axis] - 1, max(2 * x.shape[axis] - 2, 1)]))
    output = draw(st.sampled_from([None, np.complex64, np.complex128]))
    shift = draw(one_or_each(distances, x.ndim))
    tolerance = 1e-4 if (output or x.dtype) == np.complex64 else 1e-10
    agree(pool, "fourier_shift", x, shift, n, axis, output, inside=draw(st.booleans()), tolerance=tolerance)


@pytest.mark.filterwarnings("ignore:invalid value")
@examples(12)
@given(x=arrays([*REAL, "bool"]), data=st.data())
def test_center_of_mass(pool, x, data):
    draw, x = data.draw, np.abs(x)
    labels = draw(st.none() | st.sampled_from([x.shape, x.shape[-1:]]).map(lambda s: noise(s, "uint8") % 4))
    index = draw(st.sampled_from([None, 2, [3, 1, 9, 1, 0], np.array([2])]))
    expected = scipy.ndimage.center_of_mass(x, labels, index)
    if inside := draw(st.booleans()):
        found = arena.compile(ndimage.center_of_mass)(pool.asarray(x), labels, index)
    else:
        found = ndimage.center_of_mass(pool.asarray(x), labels, index)
    assert type(found) is type(expected)
    rows = found if isinstance(found, list) else [found]
    assert all(isinstance(each, arena.Array if inside else float) for row in rows for each in row)
    np.testing.assert_allclose([[*map(float, row)] for row in rows], np.atleast_2d(expected), rtol=1e-5)
