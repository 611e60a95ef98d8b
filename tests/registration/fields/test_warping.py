"""`warp`, against SciPy at places that are known exactly."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

from arena import Field, Registration, warp
from tests.registration.scenes import texture

SHAPE = 40, 57
CENTRES = np.stack(np.meshgrid(7.5 + 8 * np.arange(4), 7.5 + 8 * np.arange(6), indexing="ij"), -1)
PIXELS = np.moveaxis(np.indices(SHAPE), 0, -1)
FRAMES = np.float32([100 + 10 * texture(1.5, SHAPE, seed)[: SHAPE[0], : SHAPE[1]] for seed in range(2)])


def sheared(places):
    """For two frames. A field goes on in straight lines beyond its centres, so these are exact everywhere."""
    return np.array([places @ [[0.0513, -0.0731], [0.0377, 0.0619]] - 1.4013, places * 0 + (2.3, -0.8)])


@pytest.mark.parametrize(("interpolation", "order"), [("cubic", 3), ("linear", 1), ("nearest", 0)])
def test_the_result_at_p_is_the_frame_at_p_less_the_shift(pool, interpolation, order):
    field = pickle.loads(pickle.dumps(Field(CENTRES, sheared(CENTRES))))
    found = warp(FRAMES, field, interpolation=interpolation, arena=pool)
    for frame, result, places in zip(FRAMES, found, PIXELS - sheared(PIXELS), strict=True):
        inside = ((places >= -0.5) & (places <= np.subtract(SHAPE, 0.5))).all(-1)
        expected = ndimage.map_coordinates(frame, np.moveaxis(places, -1, 0), order=order, mode="nearest")
        np.testing.assert_allclose(result, expected * inside, atol=2e-3)


def test_a_curved_field_is_smooth_between_its_centres_and_one_serves_a_stack(pool):
    def curved(places):
        return 0.004 * (places[..., ::-1] - 25) ** 2

    ramps = np.float32(np.indices(SHAPE))  # which show where each pixel came from
    warp(list(ramps), Field(CENTRES, curved(CENTRES)), out=ramps, interpolation="linear", arena=pool)
    inner = slice(16, 24), slice(16, 40)
    np.testing.assert_allclose(np.moveaxis(ramps, 0, -1)[inner], (PIXELS - curved(PIXELS))[inner], atol=1e-4)


@pytest.mark.parametrize(
    ("frames", "field", "error", "text"),
    [
        (FRAMES[:, :, :-4], Field(CENTRES, CENTRES), ValueError, r"not belong to frames of shape \(40, 53\)"),
        (FRAMES, Field(CENTRES, [CENTRES] * 3), ValueError, "the field is for 3 frames, but there are 2"),
        (FRAMES, Field(CENTRES, CENTRES[1:]), ValueError, r"shifts of shape \(n, rows, columns, 2\)"),
        (FRAMES, Field(CENTRES[[0, 2, 1, 3]], CENTRES), ValueError, "evenly spaced"),
        (FRAMES, Field(CENTRES, np.where(CENTRES > 40, np.nan, 0)), ValueError, r"\(0, 5\) is not finite"),
        (FRAMES[None], Field(CENTRES, CENTRES), ValueError, "2-D frames"),
        (FRAMES, CENTRES, TypeError, "takes a Field"),
    ],
)
def test_bad_input_is_refused(frames, field, error, text):
    with pytest.raises(error, match=text):
        warp(frames, field)


def test_a_field_has_no_fourier_shift():
    with pytest.raises(ValueError, match="'cubic', 'linear' or 'nearest', not 'fourier'"):
        warp(FRAMES, Field(CENTRES, CENTRES), interpolation="fourier")


def test_align_sends_a_field_to_warp():
    with Registration(FRAMES[0], method="fast") as registration, pytest.raises(TypeError, match="warp"):
        registration.align(FRAMES, Field(CENTRES, CENTRES))
