import inspect
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, io, registration

from arena.compat.skimage import phase_cross_correlation
from tests.signal.cases import SEEDS, noise, scrambled, shapes, texture


def outcome(function, *images, **options):
    """The results or the error's type, and the first words of each warning of the function's own."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            results = function(*images, **options)
        except ValueError as error:
            results = str(error)[:20]
    return results, [str(each.message)[:29] for each in caught if each.category is UserWarning]


def assert_as_scikit_image(pool, *images, tolerance=0, **options):
    ours, our_warnings = outcome(phase_cross_correlation, *images, arena=pool, **options)
    theirs, their_warnings = outcome(registration.phase_cross_correlation, *images, **options)
    assert our_warnings == their_warnings
    if isinstance(theirs, str):
        assert ours == theirs
        return
    assert [type(each) for each in ours] == [type(each) for each in theirs]
    assert ours[0].dtype == theirs[0].dtype
    np.testing.assert_allclose(ours[0], theirs[0], atol=tolerance + 1e-5)
    rounding = 200 * np.finfo(theirs[0].dtype).eps + tolerance
    np.testing.assert_allclose(ours[1] ** 2, theirs[1] ** 2, atol=rounding, rtol=rounding)
    np.testing.assert_allclose(np.exp(1j * ours[2]), np.exp(1j * theirs[2]), atol=rounding)


def test_the_signature_is_scikit_image_s_with_an_arena_and_a_stream():
    def described(function):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()
        ]

    assert described(phase_cross_correlation)[:-2] == described(registration.phase_cross_correlation)


@settings(max_examples=50)
@given(
    shape=st.integers(1, 3).flatmap(shapes).filter(lambda shape: 2 not in shape),  # two shifts would tie
    dtype=st.sampled_from(["uint8", "float32", "float64", "complex64", "complex128"]),
    upsample_factor=st.sampled_from([1, 2, 2.5, 10]),
    normalization=st.sampled_from(["phase", None]),
    space=st.sampled_from(["real", "Fourier"]),
    seed=SEEDS,
)
def test_equals_scikit_image(pool, shape, dtype, upsample_factor, normalization, space, seed):
    reference = noise(shape, dtype, seed)
    moving = np.roll(reference, noise((len(shape),), "int16", seed), range(len(shape)))
    moving = (moving + noise(shape, dtype, seed + 1) / 4).astype(dtype)
    images = map(np.fft.fftn, (reference, moving)) if space != "real" else (reference, moving)
    assert_as_scikit_image(
        pool, *images, upsample_factor=upsample_factor, normalization=normalization, space=space
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 0), ("float32", 0.01)])
def test_a_hundredth_of_a_pixel_on_a_photograph(pool, dtype, tolerance):
    reference = data.camera()[::2, 100:301].astype(dtype)
    moving = np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(reference), (-22.43, 13.32))).real.astype(dtype)
    assert_as_scikit_image(pool, reference, moving, upsample_factor=100, tolerance=tolerance)
    shift, _, _ = phase_cross_correlation(pool.asarray(reference), pool.asarray(moving), upsample_factor=100)
    np.testing.assert_allclose(shift, (22.43, -13.32), atol=0.011)


@pytest.mark.parametrize("shift", [(40, -5), (-38, 3), (2, 41), (0, 0)])
@pytest.mark.parametrize("options", [{}, {"upsample_factor": 10}, {"space": "fourier"}])
def test_disambiguate_finds_shifts_beyond_half_the_frame(pool, shift, options):
    scene = noise((160, 160), "float64")
    images = [scene[48 + dy :, 48 + dx :][:64, :65] for dy, dx in ((0, 0), shift)]
    images = list(map(np.fft.fftn, images)) if "space" in options else images
    assert_as_scikit_image(pool, *images, disambiguate=True, **options)
    found, _, _ = phase_cross_correlation(*images, disambiguate=True, arena=pool, **options)
    np.testing.assert_allclose(found, shift, atol=0.25)


@settings(max_examples=25)
@given(data=st.data(), ndim=st.integers(1, 3), dtype=st.sampled_from(["float32", "float64"]), seed=SEEDS)
def test_masks_equal_scikit_image(pool, data, ndim, dtype, seed):
    sides = st.tuples(*[st.sampled_from([[61, 64, 70], [17, 20, 23], [8, 9, 11]][ndim - 1])] * ndim)
    scene = noise((80 // ndim,) * ndim, dtype, seed)
    reference = scene[tuple(map(slice, data.draw(sides)))]
    moving = scene[tuple(slice(2, 2 + side) for side in data.draw(sides))]
    masks = [noise(image.shape, "uint8", seed + image.size) > 20 for image in (reference, moving)]
    ratio = data.draw(st.sampled_from([0.25, 0.3, 0.5]))
    moving = np.where(masks[1], moving, np.nan)
    assert_as_scikit_image(
        pool, reference, moving, reference_mask=masks[0], moving_mask=masks[1], overlap_ratio=ratio
    )


def test_masks_in_float32_on_a_pedestal_and_in_any_arrangement(pool):
    scene = (60000 + 5 * texture((80, 80), 2)).astype("float32")
    reference, moving, mask = scene[8:72, 8:72], scene[13:77, 5:69], noise((64, 64), "uint8") // 30
    for image, good in zip([*scrambled(moving), pool.asarray(moving)], [*scrambled(mask), mask], strict=True):
        for name in ("reference_mask", "moving_mask"):
            assert phase_cross_correlation(reference, image, **{name: good}, arena=pool)[0].tolist() == [
                5,
                -3,
            ]


@pytest.mark.parametrize(("name", "shift", "ratio"), [("X75Y75", 75, 0.3), ("X130Y130", 130, 0.1)])
def test_the_ultrasound_pairs(pool, samples, name, shift, ratio):
    first, second = (
        io.imread(samples / f"ultrasound/{kind}{name}.png") for kind in ("Original", "Transformed")
    )
    found, _, _ = phase_cross_correlation(
        first, second, reference_mask=first != 0, moving_mask=second != 0, overlap_ratio=ratio, arena=pool
    )
    assert found.tolist() == [shift, -shift]


IMAGE, ZEROS, GOOD = noise((8, 8), "float64"), np.zeros((8, 8)), np.ones((8, 8), bool)


@pytest.mark.parametrize(
    ("reference", "moving", "options"),
    [
        (IMAGE, IMAGE[1:], {}),
        (IMAGE, IMAGE, {"space": "frequency"}),
        (IMAGE, IMAGE, {"normalization": "energy"}),
        (IMAGE, np.where(np.eye(8), np.nan, IMAGE), {}),
        (IMAGE, np.where(np.eye(8), np.inf, IMAGE), {"upsample_factor": 4}),
        (IMAGE, ZEROS, {}),
        (ZEROS, ZEROS, {"upsample_factor": 4}),
        (ZEROS, ZEROS, {"disambiguate": True}),
        (ZEROS + 1, ZEROS + 1, {"disambiguate": True}),
        (IMAGE, IMAGE[1:], {"reference_mask": GOOD}),
        (IMAGE, IMAGE, {"reference_mask": GOOD[1:]}),
        (IMAGE, ZEROS, {"reference_mask": GOOD}),
        (IMAGE, IMAGE, {"reference_mask": ~GOOD}),
    ],
)
def test_it_warns_and_raises_as_scikit_image_does(pool, reference, moving, options):
    assert_as_scikit_image(pool, reference, moving, **options)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (IMAGE + 0j, {"reference_mask": GOOD}, "complex-valued"),
        (np.where(np.eye(8), np.nan, IMAGE), {"reference_mask": GOOD}, "NaN values found"),
        (IMAGE, {"upsample_factor": 0}, "positive number"),
        (np.ones((2, 2, 2, 2)), {}, "1 to 3 axes"),
    ],
)
def test_its_own_refusals(pool, image, options, cause):
    with pytest.raises(ValueError, match=cause):
        phase_cross_correlation(image, image, arena=pool, **options)


@pytest.mark.parametrize(
    ("dtype", "gain"), [("float32", 1e-25), ("float32", 1e-36), ("complex64", 1e-36), ("float64", 1e-300)]
)
@pytest.mark.parametrize(
    "options", [{}, {"normalization": None, "upsample_factor": 10}, {"space": "fourier"}]
)
def test_values_whose_products_underflow(pool, dtype, gain, options):
    reference = noise((32, 40), "float64")
    images = [(image * gain).astype(dtype) for image in (reference, np.roll(reference, (3, -5), (0, 1)))]
    images = map(np.fft.fftn, images) if "space" in options else images
    shift, error, phase = phase_cross_correlation(*images, arena=pool, **options)
    np.testing.assert_allclose([*shift, error, phase], (-3, 5, 0, 0), atol=0.002)
