import numpy as np
import pytest

from arena import Registration, Tracker, build_reference, register
from tests.registration.scenes import Lazy, assert_found, crop, noise, texture

SHIFTS = np.array([(0, 0), (2.4, -1.3), (-5.0, 3.6), (0.4, 0.3)])
SCENES = np.array([1 + 0.03 * crop(texture(3), shift) for shift in SHIFTS])
DARK = 500 + 100 * noise((128, 128), 2).clip(-4, 4)
BEAM = 20000 * (1 + 0.2 * crop(texture(1, seed=1))).clip(0.1)
FRAMES = (DARK + np.random.default_rng(0).poisson(BEAM * SCENES)).astype("uint16")
FIELD = {"flat": BEAM + DARK, "dark": DARK}


def test_the_scene_under_a_still_beam_sets_the_shift(pool):
    for frames in (FRAMES, Lazy(FRAMES), pool.asarray(FRAMES), iter(FRAMES)):
        assert_found(register(FRAMES[0], frames, arena=pool, **FIELD), SHIFTS, 0.1)
    with Tracker(FRAMES[0], arena=pool, **FIELD) as tracker:
        assert_found(tracker.measure(FRAMES), SHIFTS, 0.15)
    del frames
    assert pool.stats().in_use == 0


@pytest.mark.parametrize(
    ("field", "expected"),
    [(FIELD, (FRAMES - DARK) / BEAM), ({"flat": BEAM}, FRAMES / BEAM), ({"dark": 30000}, FRAMES - 30000.0)],
    ids=["both", "flat", "a number as dark"],
)
def test_align_gives_corrected_frames(pool, field, expected):
    with Registration(FRAMES[0], arena=pool, **field) as registration:
        moved = registration.align(FRAMES, (0, 0))
    assert moved.dtype == np.float32
    np.testing.assert_allclose(moved, expected, atol=1e-5 * abs(expected).max())


def test_pixels_without_a_response_are_masked_and_filled(pool):
    flat, mask, frames = FIELD["flat"].copy(), np.ones((128, 128), bool), FRAMES.copy()
    flat[40:43], flat[7, 7], flat[90, 90], mask[:, 70:74] = DARK[40:43], np.nan, 0, False
    frames[:, :, 70:74] = 60000 * np.random.default_rng(0).random((4, 128, 4))
    with Registration(
        frames[0], flat=flat, dark=DARK, mask=mask, expected=(-3, 1), arena=pool
    ) as registration:
        assert_found(registration.measure(frames), SHIFTS, 0.1)
        assert abs(registration.align(FRAMES, (0, 0)) - SCENES).max() < 0.1


def test_a_built_reference_is_passed_on_with_the_same_options(pool):
    mean = build_reference(FRAMES, rounds=2, arena=pool, **FIELD)
    centre = np.median(SHIFTS, 0)
    assert ((mean - DARK) / BEAM - 1 - 0.03 * crop(texture(3), centre)).std() < 0.005
    assert_found(register(mean, FRAMES, arena=pool, **FIELD), SHIFTS - centre, 0.1)


def test_a_camera_s_flat_serves_every_plane_of_a_volume(pool):
    scene, flat = 5 + noise((24, 25, 26)), 1 + 9 * np.random.default_rng(0).random((25, 26))
    found = register(scene * flat, np.roll(scene, (1, -2, 3), (0, 1, 2)) * flat, flat=flat, arena=pool)
    assert_found(found, (-1, 2, -3))


@pytest.mark.parametrize(
    ("field", "error", "message"),
    [
        ({"flat": np.ones((3, 128, 128))}, ValueError, "flat has shape.*mean of a stack"),
        ({"dark": np.ones((128, 127))}, ValueError, r"dark has shape \(128, 127\)"),
        ({"flat": DARK, "dark": FIELD["flat"]}, ValueError, "flat is nowhere above dark"),
        ({"flat": "flat.tif"}, TypeError, "open_stack"),
        ({"flat": BEAM + 0j}, TypeError, "complex"),
        ({"flat": np.tri(128), "mask": 1 - np.tri(128)}, ValueError, "mask leaves no pixel where"),
    ],
)
def test_bad_fields_are_named(pool, field, error, message):
    with pytest.raises(error, match=message):
        Registration(FRAMES[0], arena=pool, **field)


@pytest.mark.parametrize("value", [0, 65535])
def test_an_overlay_does_not_take_on_the_flat_s_pattern(pool, value):
    frames = FRAMES.copy()
    frames[:, 50:62, 30:100] = value
    with Registration(frames[0], arena=pool, **FIELD) as registration:
        assert_found(registration.measure(frames), SHIFTS, 0.1)
        np.testing.assert_allclose(registration.align(frames, (0, 0)), (frames - DARK) / BEAM, atol=1e-3)
    with Tracker(frames[0], arena=pool, **FIELD) as tracker:
        assert_found(tracker.measure(frames), SHIFTS, 0.15)
