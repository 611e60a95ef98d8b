"""Values near the ends of a float's range give the right result or a clear error."""

import numpy as np
import pytest

from arena import Correlator, convolve, correlate, match_template, richardson_lucy

IMAGE = 1 + np.random.default_rng(0).random((160, 160))
KERNEL = IMAGE[:5, :5] / IMAGE[:5, :5].sum()


@pytest.mark.parametrize(
    ("dtype", "gain", "message"),
    [
        ("f4", 1e38, "overflow float32"),
        ("c8", 1e38, "overflow"),
        ("f8", 1e306, "overflow"),
        ("f4", 1e-44, "underflow"),
    ],
)
def test_transforms_that_leave_the_range_are_refused(pool, dtype, gain, message):
    image, kernel = (IMAGE * gain).astype(dtype), KERNEL.astype(dtype)
    with Correlator(kernel, image.shape, arena=pool) as correlator:
        for work in (
            lambda: correlate(image, kernel, arena=pool),
            lambda: convolve(pool.asarray(kernel), pool.asarray(image)),
            lambda: correlator(image),
        ):
            with pytest.raises(ValueError, match=message):
                work()


def test_an_overflow_in_place_is_refused(pool):
    first, second = (pool.asarray((IMAGE * 1e20).astype("complex64")) for _ in range(2))
    with pytest.raises(ValueError, match="overflow"):
        correlate(first, second, "circular", inplace=True)


@pytest.mark.parametrize("gain", [1e33, 1e-34, 0])
def test_values_that_stay_in_range_are_not_refused(pool, gain):
    found = convolve((IMAGE * gain).astype("float32"), (8 * KERNEL).astype("float32"), "valid", arena=pool)
    np.testing.assert_allclose(found, gain * convolve(IMAGE, 8 * KERNEL, "valid", arena=pool), rtol=1e-4)


@pytest.mark.parametrize(("dtype", "gain"), [("f4", 1e36), ("f4", 1e-37), ("f8", 1e306), ("f8", 1e-306)])
def test_deconvolution_does_not_depend_on_the_scale(pool, dtype, gain):
    found = richardson_lucy((IMAGE * gain).astype(dtype), KERNEL, 3, callback=lambda *_: False, arena=pool)
    np.testing.assert_allclose(found, gain * richardson_lucy(IMAGE, KERNEL, 3, arena=pool), rtol=1e-4)


@pytest.mark.parametrize("marker", [3.4e38, -3.4e38, 9.97e36, 1e20])
@pytest.mark.parametrize("where", [(90, 90), np.s_[60:]], ids=["one", "most"])
def test_a_marker_that_drowns_the_image_is_refused(pool, marker, where):
    image, out = IMAGE.astype("float32"), np.zeros((156, 156), "float32")
    image[where] = marker
    for given in (None, out):
        with pytest.raises(ValueError, match="markers"):
            match_template(image, KERNEL, out=given, arena=pool)
    assert not out.any()


@pytest.mark.parametrize(("gain", "marker"), [(0.01, -9999), (1, 1e7)])
def test_a_smaller_marker_is_refused_only_under_a_mask(pool, gain, marker):
    image = gain * IMAGE[:40, :40]
    image[30, 30] = marker
    assert match_template(image, KERNEL, arena=pool)[0, 0] > 0.999
    with pytest.raises(ValueError, match="markers"):
        match_template(image, KERNEL, mask=np.tri(5), arena=pool)


def test_a_saturated_patch_is_no_marker_under_a_mask(pool):
    image = IMAGE[:40, :40].copy()
    image[20:, 20:] = 65535
    assert match_template(image, KERNEL, mask=np.tri(5), arena=pool)[0, 0] > 0.999


def test_large_values_that_drown_nothing_are_matched(pool):
    spot = np.exp(-((np.indices((64, 64)) - 20) ** 2).sum(0) / 8)
    gap = np.where(np.arange(160) == 90, 2.0**32 - 1, IMAGE)
    for image in (1e30 * spot, 1e30 * (spot > 0.5), gap):
        assert match_template(image, image[15:25, 15:25], arena=pool)[15, 15] > 0.999


@pytest.mark.parametrize("name", ["image", "template"])
def test_values_whose_squares_underflow_are_refused(pool, name):
    operands = {"image": IMAGE, "template": KERNEL}
    with pytest.raises(ValueError, match=f"{name}'s values underflow"):
        match_template(**operands | {name: 1e-200 * operands[name]}, arena=pool)
