"""Shifts beyond half the frame make the same peak as ones within it."""

import numpy as np
import pytest

from arena import Registration, build_reference, register
from tests.registration.scenes import METHODS, assert_alike, assert_found, noise, texture

WITHIN = [(30, 10), (-5, -38)]
BEYOND = [(70, 5), (0, -80), (-100, 3), (2, 118), (68, -70), (-66, 30)]


def views(blur, side, shifts):
    scene = texture(blur, (448, 448))
    return np.array([scene[160 + y :, 160 + x :][:side, :side] for y, x in [(0, 0), *shifts]])


@pytest.mark.parametrize("options", [*({"method": name} for name in METHODS), {"subpixel": False}], ids=str)
@pytest.mark.parametrize("blur", [0, 0.8])
def test_a_shift_beyond_half_the_frame_is_invalid(pool, options, blur):
    reference, *frames = views(blur, 128, WITHIN + BEYOND)
    with Registration(reference, arena=pool, **options) as registration:
        reference[...] = 0
        found = registration.measure(np.array(frames))
        assert_alike(found, registration.measure(pool.asarray(frames[2])), 2)
    assert found.valid.tolist() == [True] * len(WITHIN) + [False] * len(BEYOND)
    np.testing.assert_allclose(found.shift[found.valid], WITHIN, atol=0.1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("dtype", "gain"), [("float32", 1e30), ("float64", 1e-200), ("int16", 1000)])
def test_at_any_scale(pool, method, dtype, gain):
    both = (gain * views(1.5, 256, [(-140, 10)])).astype(dtype)
    assert not register(*both, method=method, arena=pool).valid


def test_a_whole_pixel_peak_just_beyond_half_a_padded_frame_is_invalid(pool):
    assert not register(*views(3, 200, [(102, 10)]), subpixel=False, arena=pool).valid


@pytest.mark.parametrize("shift", [(64, 0), (-50, 60), (63, 63)])
def test_a_frame_that_does_wrap_around_stays_valid(pool, shift):
    image = noise((128, 128)) * np.where(np.arange(128) < 50, 10, 1)  # with most detail on one side
    assert_found(
        register(image, np.roll(image, np.negative(shift), (0, 1)), method="phase", arena=pool), shift
    )


@pytest.mark.parametrize("method", ["fast", "phase"])
def test_a_wrapped_frame_is_left_out_of_a_built_reference(pool, method):
    frames = views(0.5, 128, [(0, 0), (70, 5), (0, 0), (0, 0), (0, 0)])
    np.testing.assert_allclose(build_reference(frames, method=method, arena=pool), frames[0], atol=0.01)
