import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data, feature

from arena import match_template
from tests.signal.cases import SEEDS, WORKING, noise, scrambled, shapes, texture


def by_definition(image, template, mask=...):
    windows = sliding_window_view(image.astype("float64"), template.shape)
    if mask is not ...:
        windows, template = windows[..., mask], template[mask]
    axes = tuple(range(-template.ndim, 0))
    flat = np.ptp(windows, axis=axes) == 0
    windows, template = windows - windows.mean(axes, keepdims=True), template - template.mean(dtype="float64")
    norms = np.sqrt(np.square(windows).sum(axes) * np.square(template).sum())
    return np.where(flat, 0, (windows * template).sum(axes) / np.where(flat, 1, norms))


@settings(max_examples=40)
@given(data=st.data(), ndim=st.integers(1, 3), seed=SEEDS)
def test_equals_the_definition(pool, data, ndim, seed):
    first, second = data.draw(shapes(ndim)), data.draw(shapes(ndim))
    dtype = data.draw(st.sampled_from([name for name in WORKING if "complex" not in name]))
    image = noise(tuple(map(max, first, second)), dtype, seed)
    template = noise(tuple(map(min, first, second)), dtype, seed + 1)
    assume(template.min() != template.max())
    scores = match_template(image, template, arena=pool)
    assert scores.dtype == WORKING[dtype]
    assert np.abs(scores).max() <= 1
    tolerance = 1e-6 if scores.dtype == "float32" else 1e-10
    np.testing.assert_allclose(scores, by_definition(image, template), atol=tolerance, strict=False)


def test_equals_scikit_image_on_a_photograph(pool):
    image = data.coins()
    coin = image[170:220, 75:130]
    scores = match_template(pool.asarray(image), pool.asarray(coin)).get()
    np.testing.assert_allclose(scores, feature.match_template(image.astype("float64"), coin), atol=1e-6)


@pytest.mark.parametrize(("pedestal", "scale"), [(1e4, 20), (6e4, 1), (0, 1e-30), (0, 1e30)])
def test_float32_finds_its_own_patch_at_any_level(pool, pedestal, scale):
    image = (pedestal + scale * texture((128, 128), 1)).astype("float32")
    patch = image[40:56, 70:86]
    scores = match_template(image, patch, arena=pool)
    assert np.unravel_index(scores.argmax(), scores.shape) == (40, 70)
    np.testing.assert_allclose(scores, by_definition(image, patch), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_flat_regions_score_zero_and_faint_ones_beside_them_keep_their_score(pool, dtype):
    image = (1e-3 * texture((90, 120), 1)).astype(dtype)
    image[:40, :60], image[60:, 80:] = 65535.1, 0.1
    patch = image[45:62, 20:38]
    scores = match_template(image, patch, arena=pool)
    assert not scores[:24, :43].any()
    assert not scores[60:, 80:].any()
    np.testing.assert_allclose(scores, by_definition(image, patch), atol=1e-6)


def test_tails_that_vanish_in_rounding_give_no_false_match(pool):
    blob = np.exp(-np.square(np.indices((100, 100)) - 50).sum(0) / 18)
    scores = match_template(blob, blob[45:56, 45:56], arena=pool)
    assert np.argwhere(scores > 0.999).tolist() == [[45, 45]]


def test_arrangements_and_out(pool):
    image, template = noise((20, 17)), noise((4, 5), seed=1)
    expected = match_template(image, template, arena=pool)
    for first, second in zip(scrambled(image), scrambled(template), strict=True):
        np.testing.assert_allclose(match_template(first, second, arena=pool), expected, atol=1e-7)
    on_device = pool.asarray(image.T).T
    corner = on_device[:17, :13]
    assert match_template(on_device, template, out=corner) is corner
    np.testing.assert_allclose(corner.get(), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("image", "template", "error", "cause"),
    [
        (noise((9, 9)), np.full((3, 3), 0.1), ValueError, r"flat \(every value is 0.1\)"),
        (noise((9, 9)), np.ones((1, 1)), ValueError, "flat"),
        (noise((9, 9)), noise((3, 10)), ValueError, "does not fit"),
        (noise((9, 9)), noise((3,)), ValueError, "same number of axes"),
        (noise((9, 9), "complex64"), noise((3, 3)), TypeError, "must be real"),
        ([1, np.nan, np.inf, 2], [1, 2], ValueError, "image has 2 non-finite"),
        ([1, 3, 2], [1, np.nan], ValueError, "template has 1 non-finite"),
        ([1e200, 3, 2], [1, 2], ValueError, "overflow"),
    ],
)
def test_bad_input(pool, image, template, error, cause):
    with pytest.raises(error, match=cause):
        match_template(image, template, arena=pool)
    assert pool.stats().in_use == 0


def test_an_image_that_is_taken_in_strips(pool):
    image = noise((403, 350))
    patch = image[200:209, 70:73]
    np.testing.assert_allclose(
        match_template(image, patch, arena=pool), by_definition(image, patch), atol=1e-6
    )


@pytest.mark.parametrize(("shape", "window"), [((50,), (9,)), ((30, 41), (8, 5)), ((9, 10, 11), (3, 4, 2))])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-9)])
def test_only_the_pixels_of_a_mask_count(pool, shape, window, dtype, tolerance):
    image, template, mask = 1e4 + noise(shape, dtype), noise(window, seed=1), noise(window, "uint8") > 30
    image[: window[0] + 2] = 1e4
    template[~mask] = np.nan
    expected = by_definition(image, template, mask)
    scores = match_template(image, template, mask=mask, arena=pool)
    np.testing.assert_allclose(scores, expected, atol=tolerance)
    assert not scores[:3].any()
    np.testing.assert_array_equal(
        match_template(image, template, mask=pool.asarray(mask, "f4")).get(), scores
    )


@pytest.mark.parametrize(
    ("image", "mask", "cause"),
    [
        ([1, 3, 2, 5], [1, 1], "needs the template's"),
        ([1, 3, 2, 5], [0, 0, 0], "true or 1 for some"),
        ([1, 3, 2, 5], [1, 0.5, 1], "true or 1 for some"),
        ([1, 3, 2, 5], [1, 0, 1], "flat"),
        ([1, 3, 2, np.nan], [1, 1, 0], "image has 1 non-finite"),
        ([1, 3, 2, 1e20], [1, 1, 0], "markers"),
    ],
)
def test_bad_input_with_a_mask(pool, image, mask, cause):
    with pytest.raises(ValueError, match=cause):
        match_template(image, [4, 2, 4], mask=mask, arena=pool)
