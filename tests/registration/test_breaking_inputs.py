"""Inputs on which other tools return a wrong shift without a sign of it."""

import numpy as np
import pytest

from arena import register
from tests.registration.scenes import (
    FRACTIONAL,
    METHODS,
    SHIFT,
    TAPERED,
    assert_alike,
    assert_found,
    crop,
    in_turn,
    noise,
    pair,
    stars,
    texture,
)

ROWS, COLUMNS = np.indices((128, 128))
MASKS = {
    "gap": abs(ROWS - 61.5) > 2,
    "modules": (ROWS % 32 > 2) & (COLUMNS % 32 > 2),
    "disc": np.hypot(ROWS - 64, COLUMNS - 64) < 55,
    "beam stop": np.hypot(ROWS - 60, COLUMNS - 70) > 20,
    "half": COLUMNS < 60,
    "scattered": noise((128, 128), 5) > -1,
}


@pytest.mark.parametrize(("blur", "tolerance"), [(0, 0.05), (3, 0.1), (5, 0.25), (8, 0.7)])
def test_smooth_scenes(pool, blur, tolerance):
    assert_found(register(*pair(blur), arena=pool), SHIFT, 0.005)
    np.testing.assert_allclose(register(*pair(blur), method="fast", arena=pool).shift, SHIFT, atol=tolerance)


@pytest.mark.parametrize("method", TAPERED)
@pytest.mark.parametrize(
    "background",
    [0.2 * ROWS, 5.0 * COLUMNS - 3.0 * ROWS, -20 * (np.hypot(ROWS - 64, COLUMNS - 64) / 64) ** 2],
    ids=["ramp", "steep ramp", "vignette"],
)
def test_uneven_light(pool, method, background):
    reference, frame = pair(1)
    assert_found(register(reference + background, frame + background, method=method, arena=pool), SHIFT)


@pytest.mark.parametrize("shift", [SHIFT, (0.6, -0.8), (0.2, 0.1)])
def test_a_fixed_sensor_pattern(pool, shift):
    reference, frame = pair(2, shift) + 0.3 * noise((128, 128), 1)
    assert_found(register(reference, frame, arena=pool), shift)
    assert_found(register(reference, frame, method="fast", arena=pool), shift, 0.15)


@pytest.mark.parametrize(("value", "method"), in_turn([200, -200, 1e30], ["fast", "precise"]))
@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 2), (1, 128), (2, 128), (128, 2)], ids=str)
def test_hot_pixels_with_despike(pool, method, value, size):
    both = np.array(pair(2), "float32")
    for y, x in [(20, 30), (64, 64), (100, 41), (77, 99), (0, 7)]:
        both[:, (y if size[0] < 128 else 0) : y + size[0], (x if size[1] < 128 else 0) : x + size[1]] = value
    assert_found(register(*both, method=method, despike=True, arena=pool), SHIFT, 0.1)


@pytest.mark.parametrize("row", [0, 40])
@pytest.mark.parametrize("start", [0, 40])
@pytest.mark.parametrize("value", [300, -300])
def test_a_hot_row_that_meets_a_hot_column(pool, row, start, value):
    both = np.array(pair(2), "float32")
    both[:, row] = both[:, start:, 50] = value
    assert_found(register(*both, despike=True, arena=pool), SHIFT, 0.1)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_steep_ramp_in_float64(pool, axis):
    reference, frame = np.array(pair(1), "float64")
    assert_found(register(reference, frame + 1e8 * np.indices(frame.shape)[axis], arena=pool), SHIFT)


def test_despike_leaves_a_clean_scene_alone(pool):
    assert_found(register(*pair(1, FRACTIONAL), despike=True, arena=pool), FRACTIONAL, 0.002)


def test_despike_spares_stars(pool):
    scene = stars(50)
    both = np.array([crop(scene), crop(scene, FRACTIONAL)]) + 0.01 * noise((2, 128, 128))
    assert_alike(register(*both, despike=True, arena=pool), register(*both, arena=pool), tolerance=0.002)


@pytest.mark.parametrize(("dtype", "method"), in_turn(["uint32", "int32", ">u4"], TAPERED))
@pytest.mark.parametrize("which", [slice(None), 0, 1], ids=["both", "reference", "frame"])
def test_a_detectors_gap(pool, method, dtype, which):
    both = (1000 + 100 * np.array(pair(1))).astype(dtype)
    both[which, 60:64] = np.iinfo(dtype).max
    assert_found(register(*both, method=method, arena=pool), SHIFT)


@pytest.mark.parametrize("method", TAPERED)
@pytest.mark.parametrize(
    ("dtype", "level", "gain"),
    [
        ("float32", 60000, 5),
        ("float32", 0, 1e-30),
        ("float32", 0, 1e30),
        ("float64", 1e12, 1),
        ("float64", 0, 1e-200),
        ("float64", -1e250, 1e245),
        ("uint32", 4e9, 100),
        ("int64", 1e15, 100),
    ],
)
def test_scale_and_offset_do_not_matter(pool, method, dtype, level, gain):
    plain = pair(2)
    reference, frame = (level + gain * np.array(plain)).astype(dtype)
    expected = register(*plain, method=method, arena=pool)
    for both in ((reference, frame), (plain[0], frame), (reference, plain[1])):
        assert_alike(register(*both, method=method, arena=pool), expected, tolerance=0.005)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("place", "value"), in_turn([(40, 50), (0, 0), (127, 64), (64, 64)], [np.nan, np.inf, -np.inf])
)
def test_one_pixel_without_a_value(pool, method, value, place):
    for which in (0, 1, slice(None)):
        both = np.array(pair(0.6), "float32")
        both[which, *place] = value
        assert_found(register(*both, method=method, arena=pool), SHIFT)


@pytest.mark.parametrize("method", TAPERED)
@pytest.mark.parametrize("name", MASKS)
def test_masks_keep_fractions_of_a_pixel(pool, method, name):
    mask = MASKS[name]
    results = [
        register(*np.where(mask, pair(2, FRACTIONAL), rubbish), mask=mask, method=method, arena=pool)
        for rubbish in (0, 1e20)
    ]
    assert_found(results[0], FRACTIONAL, 0.03)
    assert_alike(*results)


def test_a_large_shift_under_a_large_mask(pool, monkeypatch):
    mask, shift = COLUMNS < 48, (-25.4, 24.7)
    reference, frame = pair(3, shift, seed=2)
    frames = np.array([frame, reference, crop(texture(2, seed=1)), frame])
    found = register(reference, frames, mask=mask, arena=pool)
    assert found.valid.tolist() == [True, True, False, True]
    np.testing.assert_allclose(found.shift[found.valid], [shift, (0, 0), shift], atol=0.05)
    monkeypatch.setattr("arena.registration.translation.estimator.MANY_HOLES", 1)
    assert not register(reference, frame, mask=mask, arena=pool).valid  # so the masked correlation found it


@pytest.mark.parametrize(("shape", "method"), in_turn([(64, 31), (17, 130), (45, 45)], METHODS))
def test_an_image_against_itself(pool, method, shape):
    image = crop(texture(1, shape))
    assert_found(register(image, image, method=method, arena=pool), (0, 0), 1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_odd_image_against_itself(pool, method):
    image = noise((2001, 1001)).astype("float32")
    assert_found(register(image, image, method=method, arena=pool), (0, 0), 1e-3)


@pytest.mark.parametrize(
    ("options", "method"),
    in_turn([{}, {}, {}, {"mask": MASKS["modules"]}, {"subpixel": False}, {"despike": True}], METHODS),
)
def test_blank_and_unrelated_frames_are_invalid_and_disturb_no_other(pool, method, options):
    reference, frame = pair(0.6)
    others = [np.full_like(frame, value) for value in (0, 0.1, 6e4, np.nan, np.inf)]
    others += [crop(texture(blur, seed=seed)) for seed, blur in enumerate((0, 1, 3, 8), 1)]
    found = register(reference, np.array([frame, *others, frame]), method=method, arena=pool, **options)
    assert found.valid.tolist() == [True, *[False] * len(others), True]
    assert np.isfinite(found.shift).all()
    assert not found.shift[1:6].any()
    assert not np.isnan([found.sigma, found.score]).any()
    alone = register(reference, frame, method=method, arena=pool, **options)
    assert_alike(found, alone, 0)
    assert_alike(found, alone, -1)


@pytest.mark.parametrize("blur", [0.6, 1, 3])
@pytest.mark.parametrize(("pattern", "read_noise"), [(0.05, 0.02), (0.2, 0.1), (0.5, 0.5)])
def test_a_closed_shutter_is_told_from_a_scene_that_stood_still(pool, blur, pattern, read_noise):
    scene = crop(texture(blur))
    reference, still, dark = pattern * noise((128, 128), 1) + read_noise * noise((3, 128, 128), 2)
    found = register(reference + scene, [still + scene, dark], arena=pool)
    assert found.valid.tolist() == [True, False]


def test_noisy_speckle_that_stood_still_is_valid(pool):
    assert_found(register(*(noise((128, 128), 1) + noise((2, 128, 128))), arena=pool), (0, 0))


@pytest.mark.parametrize(("method", "value"), in_turn(METHODS, [np.nan, 0, 0.1]))
@pytest.mark.parametrize("mask", [None, MASKS["modules"]], ids=["whole", "masked"])
def test_nothing_matches_a_blank_reference(pool, method, value, mask):
    blank = np.full((128, 128), value)
    found = register(blank, [blank, pair(1)[0]], method=method, mask=mask, arena=pool)
    assert not found.valid.any()
    assert not found.shift.any()


@pytest.mark.parametrize("method", TAPERED)
def test_unrelated_fields_of_beads_are_invalid(pool, method):
    scene = stars(50)
    frames = np.array([crop(scene, SHIFT), *(crop(stars(50, seed=seed)) for seed in range(1, 13))])
    found = register(crop(scene), frames + 0.05 * noise(frames.shape), method=method, arena=pool)
    assert found.valid.tolist() == [True] + [False] * 12


def test_stripes_give_no_valid_shift_along_themselves(pool):
    both = np.array(pair(2))[:, :, :1] + 0.02 * noise((2, 128, 128))
    assert not register(*both, arena=pool).valid


@pytest.mark.parametrize(
    "arrange",
    [
        lambda data: data.astype(data.dtype.newbyteorder()),
        np.asfortranarray,
        lambda data: np.flip(np.flip(data).copy()),
        lambda data: np.repeat(data, 2, axis=-1)[..., ::2],
        lambda data: np.frombuffer(b"." + data.tobytes(), data.dtype, offset=1).reshape(data.shape),
    ],
    ids=["big-endian", "Fortran", "reversed", "strided", "unaligned and read-only"],
)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_any_memory_layout_reads_like_a_plain_copy(pool, arrange, dtype):
    both = (1000 + 100 * np.array(pair(1, FRACTIONAL))).astype(dtype)
    assert_alike(register(arrange(both[0]), arrange(both), arena=pool), register(both[0], both, arena=pool))
