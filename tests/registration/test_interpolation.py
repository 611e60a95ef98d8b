"""`interpolation=`, one shift for a stack, and aligning volumes."""

import numpy as np
import pytest
from scipy import ndimage

from arena import Registration, build_reference, register
from arena.registration.align import align
from tests.registration.scenes import noise

SHIFTS = {2: np.array([(2.3, -1.6), (-0.25, 7.0)]), 3: np.array([(1.3, 0.4, -2.7), (-3.0, 0.1, 0.45)])}
IMAGE, VOLUME = (48, 50), (24, 25, 26)


@pytest.mark.parametrize("shape", [IMAGE, VOLUME])
@pytest.mark.parametrize(("interpolation", "order"), [("cubic", 3), ("linear", 1), ("nearest", 0)])
def test_splines_are_those_of_scipy(pool, shape, interpolation, order):
    frames, shifts = noise((2, *shape)), SHIFTS[len(shape)]
    moved = align(frames, shifts, shape, interpolation=interpolation, arena=pool)
    for frame, shift, found in zip(frames, shifts, moved, strict=True):
        inside = ndimage.shift(np.ones(shape), shift, order=0, mode="grid-constant")
        expected = ndimage.shift(frame, shift, order=order, mode="reflect") * inside
        np.testing.assert_allclose(found, expected, atol=4e-3 if order == 3 else 1e-12)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i2", ">u2", "u4", "i8", "u8"])
def test_labels_stay_labels(pool, dtype):
    top = True if dtype == "bool" else np.iinfo(dtype).max
    labels = np.zeros(IMAGE, dtype)
    labels[10:20, 10:30], labels[20:30, 5:25] = top, top - 1 if dtype != "bool" else True
    moved = align(labels, (2.5, -1.4), IMAGE, interpolation="nearest", arena=pool)
    assert moved.dtype == labels.dtype.newbyteorder("=")
    np.testing.assert_array_equal(moved, np.roll(labels, (2, -1), (0, 1)))


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([-5, 300, 2**62 + 1], "u1", [0, 255, 255]),
        ([-5, 7, 2**62 + 1], "u8", [0, 7, 2**62 + 1]),
        ([np.nan, 6.6, 1e9], "i2", [0, 7, 32767]),
    ],
)
def test_nearest_clips_into_another_type(pool, values, dtype, expected):
    out = align(
        np.array([values]), (0, 0.2), (1, 3), interpolation="nearest", out=np.empty((1, 3), dtype), arena=pool
    )
    assert out[0].tolist() == expected


def test_one_shift_serves_a_stack_in_any_form(pool):
    frames = noise((2, *IMAGE))
    with Registration(frames[0], arena=pool) as registration:
        expected = registration.align(frames, [(2, -1)] * 2, interpolation="linear")
        offsets = registration.measure(np.roll(frames[0], (-2, 1), (0, 1)))
        for given, shift in ((frames, (2, -1)), (iter(frames), (2, -1)), (frames, offsets)):
            np.testing.assert_allclose(
                registration.align(given, shift, interpolation="linear"), expected, atol=0.05
            )
        with pytest.raises(ValueError, match=r"1 shifts.*2 frames"):
            registration.align(frames, [(2, -1)])
        with pytest.raises(ValueError, match="'nearest', not 'bilinear'"):
            registration.align(frames, interpolation="bilinear")


@pytest.mark.parametrize("on_device", [False, True])
def test_a_hole_in_a_later_batch(pool, monkeypatch, on_device):
    monkeypatch.setattr("arena.registration.batching.BATCH_PIXELS", dict.fromkeys(("host", "cuda"), 5000))
    frames = np.arange(1.0, 7)[:, None, None] * np.ones(IMAGE)
    expected = frames.copy()
    frames[3, 5, 5] = np.nan
    given = pool.asarray(frames) if on_device else frames
    assert align(given, (0.3, 0.3), IMAGE, out=given, arena=pool) is given
    np.testing.assert_allclose(given.get() if on_device else given, expected)


def test_volumes_are_aligned_and_averaged(pool):
    scene = np.fft.fftn(ndimage.gaussian_filter(noise((48, 48, 48)), 1.2, mode="wrap"))
    shifts, middle = np.r_[SHIFTS[3], -SHIFTS[3]], np.s_[12:36, 12:37, 12:38]
    still, *volumes = (
        1000 + 1000 * np.fft.ifftn(ndimage.fourier_shift(scene, -shift)).real[middle]
        for shift in [np.zeros(3), *shifts]
    )
    volumes = np.array(volumes, "float32")
    volumes[1, 12, 12, 12] = np.nan
    with Registration(still, arena=pool) as registration:
        moved = registration.align(list(volumes), out=np.empty(volumes.shape, "uint16"))
    assert abs(moved - still)[:, 5:-5, 5:-5, 5:-5].std() < 0.03 * still.std()
    mean = build_reference(volumes, rounds=2, arena=pool)
    np.testing.assert_allclose(register(still, mean, arena=pool).shift, 0, atol=0.05)
    assert (mean - still).std() < 0.1 * still.std()
