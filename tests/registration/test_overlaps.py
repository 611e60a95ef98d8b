"""`expected=`, and a `max_shift` above half the frame."""

import numpy as np
import pytest
from scipy import ndimage

from arena import Registration, build_reference, register
from tests.registration.scenes import Lazy, assert_alike, assert_found, crop, noise, texture

SIDE = 96
MOSAIC = texture(1.5, (3 * SIDE, 3 * SIDE))


def tile(shift=(0, 0), seed=0):
    return 100 + 10 * crop(MOSAIC, shift)[SIDE : 2 * SIDE, SIDE : 2 * SIDE] + noise((SIDE, SIDE), seed)


def test_tiles_are_found_around_the_expected_shift(pool):
    shifts = np.array([(2.4, 70.3), (-4.2, 75.6)])
    frames = np.array([tile(shift, 1) for shift in shifts])
    found = register(tile(), frames, expected=(0, 72), arena=pool)
    assert_found(found, shifts, 0.1)
    reference = tile()
    with Registration(reference, expected=(0, 72), arena=pool) as registration:
        reference[:] = 0
        for form in (Lazy, pool.asarray, list):
            assert_alike(registration.measure(form(frames)), found)
        assert registration.measure(frames[:0]).shift.shape == (0, 2)


def test_max_shift_counts_from_the_expected_shift(pool):
    frames = np.array([tile(shift, 1) for shift in [(0, 70.2), (0, 73.9), (0, 75)]])
    found = register(tile(), frames, expected=(0.3, 72.4), max_shift=iter((0, 2)), arena=pool)
    np.testing.assert_allclose(found.shift, [(0.3, 70.4), (0.3, 73.9), (0.3, 74.4)], atol=0.1)
    assert found.valid.tolist() == [True, True, False]


def test_a_max_shift_above_half_the_frame_is_obeyed(pool):
    shifts = np.array([(2.4, 71.3), (-1.6, -70.2), (-52.5, -53.0), (3.3, -4.0)])
    frames = np.array([tile(shift, 1) for shift in shifts])
    assert_found(register(tile(), frames, max_shift=84, arena=pool), shifts, 0.1)
    assert not register(tile(), frames[0], max_shift=(84, 60), arena=pool).valid
    others = np.array([np.zeros((SIDE, SIDE)), crop(texture(1.5, (SIDE, SIDE), seed=5))])
    assert not register(tile(), others, max_shift=np.inf, arena=pool).valid.any()


@pytest.mark.parametrize(
    ("shift", "where"), [((1.4, 6.7), {"expected": (0, 8)}), ((1.4, 70.7), {"max_shift": 84})]
)
@pytest.mark.parametrize("kind", ["still", "masked"])
def test_what_stays_put_does_not_count(pool, shift, where, kind):
    frames, bar = np.array([tile(), tile(shift, 1)]), np.zeros((SIDE, SIDE), bool)
    bar[70:76, 10:80] = True
    frames[:, bar] = 255 + (kind == "masked") * 20 * noise((2, bar.sum()))
    found = register(*frames, mask=~bar if kind == "masked" else None, arena=pool, **where)
    assert_found(found, shift, 0.1)


def test_a_closed_shutter_is_told_from_a_scene_that_stood_still(pool):
    pattern = 3 * noise((SIDE, SIDE), 7)
    frames = pattern + np.array([tile((0.3, 0.2), 1), noise((SIDE, SIDE), 2)])
    found = register(tile() + pattern, frames, expected=(0, 8), arena=pool)
    assert found.valid.tolist() == [True, False]
    np.testing.assert_allclose(found.shift[0], (0.3, 0.2), atol=0.05)


def test_a_wide_search_from_far_away_reaches_zero(pool):
    found = register(tile(), tile((0.3, 0.2), 1), expected=(0, 72), max_shift=84, arena=pool)
    assert_found(found, (0.3, 0.2))


@pytest.mark.parametrize("where", [{"expected": (25, 0, 0)}, {"max_shift": (30, 4, 4)}])
def test_volumes(pool, where):
    scene = ndimage.gaussian_filter(noise((70, 34, 34)), 1)
    assert_found(
        register(scene[:40, :32, 2:], scene[24:64, 1:33, :32], method="fast", arena=pool, **where),
        (24, 1, -2),
        0.1,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected": 5}, "one shift of 2"),
        ({"expected": (1, np.nan)}, "finite"),
        ({"expected": (0, -94)}, "less than 4 pixels of overlap"),
        (
            {"expected": (0, 60), "mask": np.arange(SIDE) < 30 + np.zeros((SIDE, 1))},
            "no pixel of the overlap",
        ),
    ],
)
def test_bad_options_are_named(pool, options, message):
    with pytest.raises(ValueError, match=message):
        register(tile(), tile(), arena=pool, **options)
    with pytest.raises(ValueError, match="takes no expected="):
        build_reference([tile()], expected=(0, 1), arena=pool)
