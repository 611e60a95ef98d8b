import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from skimage import data, restoration

from arena import richardson_lucy
from tests.signal.cases import SEEDS, noise, scrambled, shapes

BOX = np.ones((5, 5)) / 25


def gaussian(side, sigma):
    return np.exp(-np.square(np.indices((side, side)) - side // 2).sum(0) / (2 * sigma**2))


def lopsided(shape, seed=0):
    psf = np.abs(noise(shape, "float64", seed)) + 0.1
    return psf / psf.sum()


def by_definition(image, psf, rounds, background):
    share = signal.correlate(np.ones(image.shape), psf)
    scene = np.full(share.shape, image.mean())
    for _ in range(rounds):
        scene *= signal.correlate(image / (signal.convolve(scene, psf, "valid") + background), psf) / share
    return scene[tuple(slice(m // 2, m // 2 + n) for n, m in zip(image.shape, psf.shape, strict=True))]


@pytest.mark.parametrize("background_shape", [(), (17,), (3, 1), (3, 17)])
@pytest.mark.parametrize("psf_shape", [(2, 5), (4, 3)])
def test_the_model_adds_the_background(pool, background_shape, psf_shape):
    image, psf = 30 + 50 * np.abs(noise((3, 17), "float64")), lopsided(psf_shape)
    background = 20 * np.abs(noise(background_shape, "float64", 1))
    expected = by_definition(image, psf, 19, background)
    result = richardson_lucy(image, psf, 19, background=background.tolist(), arena=pool)
    np.testing.assert_allclose(result, expected, rtol=1e-9)
    result = richardson_lucy((1e30 * image).astype("f4"), psf, 19, background=pool.asarray(1e30 * background))
    np.testing.assert_allclose(result.get(), 1e30 * expected, rtol=1e-3)


def test_a_constant_stays_constant_under_a_box(pool):
    np.testing.assert_allclose(
        richardson_lucy(np.full((32, 32), 100.0), BOX, 50, arena=pool), 100, rtol=1e-12
    )


@settings(max_examples=20)
@given(data=st.data(), ndim=st.integers(1, 3), dtype=st.sampled_from(["float32", "float64"]), seed=SEEDS)
def test_a_constant_stays_constant_under_any_psf(pool, data, ndim, dtype, seed):
    image, psf = np.full(data.draw(shapes(ndim)), 100, dtype), 7 * lopsided(data.draw(shapes(ndim)), seed)
    result = richardson_lucy(image, psf, 8, arena=pool)
    assert result.dtype == dtype
    np.testing.assert_allclose(result, image, rtol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("shape", "psf_shape", "dtype"),
    [((61, 70), (5, 3), "float64"), ((150, 161), (7, 5), "float32"), ((30, 31, 32), (3, 3, 3), "float64")],
)
def test_equals_scikit_image_beyond_the_reach_of_the_edges(pool, shape, psf_shape, dtype):
    image, psf, rounds = 1000 * np.abs(noise(shape, dtype)) + 10, lopsided(psf_shape), 4
    expected = restoration.richardson_lucy(image.astype("float64"), psf, rounds, clip=False)
    inside = tuple(slice(rounds * side, -rounds * side) for side in psf_shape)
    result = richardson_lucy(pool.asarray(image), psf, rounds).get()
    np.testing.assert_allclose(result[inside], expected[inside], rtol=1e-4 if dtype == "float32" else 1e-10)


@pytest.mark.parametrize("psf_shape", [(4, 4), (5, 2), (3, 3)])
def test_a_star_is_restored_where_convolve_would_blur_it_from(pool, psf_shape):
    scene, psf = np.zeros((24, 24), "float32"), lopsided(psf_shape)
    scene[11, 14] = 5000
    image = signal.convolve(scene, psf, "same", method="fft").astype("float32")
    result = richardson_lucy(image, psf, 60, arena=pool)
    assert result.min() >= 0
    assert result[11, 14] == pytest.approx(5000, rel=0.02)
    assert result.sum() == pytest.approx(5000, rel=1e-3)


def test_a_photograph_gets_sharper_up_to_its_edges(pool):
    scene, psf = data.camera()[100:260, 180:340].astype("float32"), gaussian(21, 1.5)
    image = signal.convolve(scene, psf / psf.sum(), "valid").astype("float32")
    result, truth = richardson_lucy(image, psf, 30, arena=pool), scene[10:-10, 10:-10]
    rim = np.pad(np.zeros((132, 132), bool), 4, constant_values=True)
    for region in (rim, ~rim):
        assert np.linalg.norm((result - truth)[region]) < 0.85 * np.linalg.norm((image - truth)[region])


@pytest.mark.parametrize("scale", [0, 1e-25, 1e25])
def test_the_result_scales_with_the_image(pool, scale):
    image = np.abs(noise((16, 16))) + 1
    expected = scale * richardson_lucy(image, BOX, 5, arena=pool)
    np.testing.assert_allclose(richardson_lucy(scale * image, BOX, 5, arena=pool), expected, rtol=1e-4)


def test_negative_pixels_count_as_zero(pool):
    image = noise((16, 16))
    results = [richardson_lucy(each, BOX, 5, arena=pool) for each in (image, np.maximum(image, 0))]
    np.testing.assert_array_equal(*results)


def test_arrangements_integers_out_and_no_rounds(pool):
    counts = noise((16, 13), "uint16")
    expected = richardson_lucy(counts.astype("float32"), BOX, 3, arena=pool)
    for image in scrambled(counts):
        np.testing.assert_allclose(richardson_lucy(image, BOX, 3, arena=pool), expected, rtol=1e-6)
    itself = pool.asarray(counts, "float32")
    assert richardson_lucy(itself, BOX, 3, out=itself, callback=lambda *_: None) is itself
    np.testing.assert_array_equal(itself.get(), expected)
    np.testing.assert_array_equal(richardson_lucy(counts, BOX, 0, arena=pool), counts)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("raises", [False, True])
def test_the_callback_sees_each_round_and_can_stop(pool, on_device, raises):
    image, seen = np.abs(noise((16, 16))), {}

    def watch(done, estimate):
        seen[done] = estimate.get() if on_device else estimate
        if done == 3 and raises:
            raise StopIteration
        return done == 3

    result = richardson_lucy(pool.asarray(image) if on_device else image, BOX, 50, callback=watch, arena=pool)
    assert list(seen) == [1, 2, 3]
    np.testing.assert_array_equal(result.get() if on_device else result, seen[3])
    for done, estimate in seen.items():
        np.testing.assert_array_equal(estimate, richardson_lucy(image, BOX, done, arena=pool))


def test_a_failing_callback_leaves_nothing_held(pool):
    image = pool.asarray(np.ones((8, 8)))
    with pytest.raises(ZeroDivisionError):
        richardson_lucy(image, BOX, 2, callback=lambda done, estimate: done / 0)
    assert pool.stats().in_use == image.nbytes


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"iterations": -1}, ValueError, "0 or more"),
        ({"iterations": 2.5}, TypeError, "whole number"),
        ({"psf": np.zeros((3, 3))}, ValueError, "no light"),
        ({"psf": [[1, -0.5]]}, ValueError, "negative values"),
        ({"psf": [[1, np.nan]]}, ValueError, "psf has 1 non-finite"),
        ({"psf": [1, 1]}, ValueError, "same number of axes"),
        ({"image": [[1, np.inf, np.nan]]}, ValueError, "image has 2 non-finite"),
        ({"image": [[1j]]}, TypeError, "must be real"),
        ({"background": -1}, ValueError, "background has negative"),
        ({"background": np.nan}, ValueError, "background has 1 non-finite"),
        ({"background": 1j}, TypeError, "must be real"),
        ({"background": np.ones(7)}, ValueError, "does not fit"),
        ({"background": np.ones((1, 8, 8))}, ValueError, "does not fit"),
        ({"callback": 3}, TypeError, "takes a function"),
    ],
)
def test_bad_input(pool, changes, error, cause):
    with pytest.raises(error, match=cause):
        richardson_lucy(**{"image": np.ones((8, 8)), "psf": BOX, "iterations": 2, **changes}, arena=pool)
