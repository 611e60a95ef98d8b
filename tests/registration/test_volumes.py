"""Measuring volumes, with each option."""

import numpy as np
import pytest

from arena import Registration, Tracker, build_reference, register
from benchmarks.synthetic import drawn, volume
from tests.registration.scenes import METHODS, assert_alike, assert_found, noise
from tests.registration.translation.rig import scene

SHAPE, SHIFT = (20, 36, 40), (1.3, -4.6, 2.2)
REFERENCE, (FRAME,) = scene(SHAPE, [SHIFT])
_, ROWS, COLUMNS = np.indices(SHAPE)


def test_noisy_volumes_are_right_and_an_unrelated_one_invalid(pool):
    own, other = drawn(volume, 2, seed=3)
    with Registration(own.reference, arena=pool) as registration:
        assert_found(registration.measure(own.frame), own.shift, 0.03)
        assert not registration.measure(other.frame).valid


@pytest.mark.parametrize("method", METHODS)
def test_a_stack_has_a_row_of_three_for_each_volume(pool, method):
    holed = np.where(noise(SHAPE) > 2, np.nan, FRAME)
    found = register(REFERENCE, np.array([FRAME, holed, 0 * FRAME, FRAME[::-1]]), method=method, arena=pool)
    assert found.valid.tolist() == [True, True, False, False]
    np.testing.assert_allclose(
        found.shift[:3], [SHIFT, SHIFT, (0, 0, 0)], atol=0.02 if method == "precise" else 0.15
    )


@pytest.mark.parametrize("pattern", [0, 0.2])
def test_planes_that_lie_far_apart_are_not_taken_for_a_fixed_pattern(pool, pattern):
    shifts = [(0, 0, 1), (0, 1, -1), (1, 0, 0), (0, 0.5, 0.3)]
    reference, frames = scene(SHAPE, shifts, blur=(0, 1.5, 1.5))
    camera = pattern * noise(SHAPE[1:]).astype("f4")
    assert_found(register(reference + camera, frames + camera, arena=pool), shifts, 0.04)


def test_whole_pixels_and_bounds(pool):
    assert_found(register(REFERENCE, FRAME, subpixel=False, arena=pool), (1, -5, 2), 0)
    bounded = register(REFERENCE, FRAME, max_shift=(0, None, 3), arena=pool)
    assert bounded.shift[0] == 0
    with pytest.raises(ValueError, match=r"\(planes, rows, columns\)"):
        register(REFERENCE, FRAME, max_shift=(2, 2), arena=pool)


def test_a_cameras_mask_serves_every_plane(pool):
    good = abs(COLUMNS - 20) > 1
    both = np.where(good, [REFERENCE, FRAME], 1e6 * noise((2, *SHAPE)))
    found = register(*both, mask=good, arena=pool)
    assert_found(found, SHIFT, 0.03)
    assert_alike(found, register(*both, mask=good[0], arena=pool))


def test_despike_removes_hot_pixels_that_run_through_all_planes(pool):
    both = np.array([REFERENCE, FRAME])
    both[..., [9, 20, 27], [30, 11, 22]] = 300 + noise((2, SHAPE[0], 3))
    assert_found(register(*both, despike=True, arena=pool), SHIFT, 0.03)


@pytest.mark.parametrize(
    "still", [np.hypot(ROWS - 18, COLUMNS - 20) > 17, (ROWS % 13 == 5) & (COLUMNS % 17 == 7)]
)
def test_a_surround_and_stuck_pixels_are_masked_unasked(pool, still):
    reference, frame = np.where(still, np.float32(900), [REFERENCE, FRAME])
    with Registration(reference, arena=pool) as registration:
        reference[...] = 0
        assert_found(registration.measure(pool.asarray(frame)), SHIFT, 0.05)


def test_stuck_pixels_hold_no_other_call_either(pool):
    volumes = np.where((ROWS % 13 == 5) & (COLUMNS % 17 == 7), np.float32(900), [REFERENCE, FRAME])
    assert_found(register(*volumes, expected=(0, -4, 0), arena=pool), SHIFT)
    for window in (1, 2):
        with Tracker(volumes[0], window=window, arena=pool) as tracker:
            assert_found(tracker.measure(volumes[1]), SHIFT)
            assert_found(tracker.measure(volumes[0]), (0, 0, 0))
    mean = build_reference(volumes, rounds=1, arena=pool)
    assert (mean[:, 5, 7] == 900).all()
    found = [register(mean, each, arena=pool).shift for each in volumes]
    np.testing.assert_allclose(found[1] - found[0], SHIFT, atol=0.05)
