"""The meaning of the results and options, and the forms in which frames come."""

import dataclasses

import numpy as np
import pytest
from skimage.registration import phase_cross_correlation

from arena import ArenaClosed, Offsets, Registration, register
from tests.registration.scenes import (
    FRACTIONAL,
    METHODS,
    SHIFT,
    TAPERED,
    Lazy,
    assert_alike,
    assert_found,
    drifting,
    in_turn,
    noise,
    pair,
)
from tests.registration.translation import rig


@pytest.mark.parametrize("method", METHODS)
def test_the_sign_convention(pool, method):
    reference = noise((128, 128))
    assert_found(register(reference, np.roll(reference, (3, -2), (0, 1)), method=method, arena=pool), (-3, 2))


def test_phase_is_scikit_images_default(pool):
    reference, frame = pair(0.5, FRACTIONAL)
    expected = phase_cross_correlation(reference, frame, upsample_factor=200)[0]
    assert_found(register(reference, frame, method="phase", arena=pool), expected, 0.01)


@pytest.mark.parametrize("method", METHODS)
def test_whole_pixels(pool, method):
    found = register(*pair(0.5, FRACTIONAL), method=method, subpixel=False, arena=pool)
    assert_found(found, (2, -1), 0)
    assert found.sigma == pytest.approx(np.sqrt(2 / 12), abs=0.01)


def test_offsets_are_a_frozen_record_of_arrays(pool):
    reference, frames, _ = drifting(3)
    for given, lead in ((frames, (3,)), (frames[:1], (1,)), (frames[0], ()), (frames[:0], (0,)), ([], (0,))):
        found = register(reference, given, arena=pool)
        values = [getattr(found, field.name) for field in dataclasses.fields(Offsets)]
        assert all(isinstance(value, np.ndarray) for value in values)
        assert [value.shape for value in values] == [(*lead, 2), lead, lead, lead]
        assert [value.dtype for value in values] == [float, float, float, bool]
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.shift = None


@pytest.mark.parametrize("method", METHODS)
def test_sigma_follows_the_error_and_score_the_noise(pool, method):
    reference, frames, shifts = drifting(24, blur=0.6)
    scores = []
    for level in (100, 300):
        found = register(reference, frames + level * noise(frames.shape), method=method, arena=pool)
        error = np.linalg.norm(found.shift - shifts, axis=1)
        assert np.mean(error < 2 * found.sigma + 0.01) >= 0.9
        assert np.median(found.sigma) < (5 if method == "phase" else 3) * np.median(error)
        scores.append(found.score)
    assert ((scores[1] > 0) & (scores[1] < scores[0]) & (scores[0] <= 1)).all()


@pytest.mark.parametrize(
    "dtype",
    ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16", "float64", "bool"],
)
def test_every_real_dtype_reads_as_its_values(pool, dtype):
    both = np.array(pair(1, FRACTIONAL, (64, 64)))
    both = (both > 0 if dtype == "bool" else 60 + 10 * both).astype(dtype)
    assert_alike(register(*both, arena=pool), register(*both.astype("float32"), arena=pool), tolerance=1e-3)


@pytest.mark.parametrize("shape", [(16, 16), (37, 53), (200, 24), (256, 300), (400, 390)])
def test_any_shape(pool, shape):
    assert_found(register(*pair(0.8, (1.4, -0.7), shape), arena=pool), (1.4, -0.7), 0.03)


@pytest.mark.parametrize("shape", [(1, 256), (256, 1), (256, 2), (3, 256)])
def test_a_line_moves_only_along_itself(pool, shape):
    shift = 2.4 * (np.array(shape) > 3)
    assert_found(register(*pair(1, shift, shape), arena=pool), shift)


@pytest.mark.parametrize(("shape", "method"), in_turn([(1, 1), (2, 3), (4, 4), (5, 1)], METHODS))
def test_tiny_frames_are_invalid_without_an_error(pool, method, shape):
    found = register(noise(shape), noise(shape, 1), method=method, despike=True, arena=pool)
    assert np.isfinite(found.shift).all()
    assert not found.valid


@pytest.mark.parametrize("method", TAPERED)
def test_shifts_of_a_quarter_of_the_frame(pool, method):
    assert_found(register(*pair(1.5, (-31.5, 30.2)), method=method, arena=pool), (-31.5, 30.2), 0.1)


@pytest.mark.parametrize(
    ("limit", "method"), in_turn([10, (4, 10), (4.5, None), np.array([3, np.inf])], METHODS)
)
def test_max_shift_chooses_the_nearer_peak(pool, limit, method):
    reference, near = pair(0.5, (2, -9))
    frame = 0.7 * near + pair(0.5, (14, 3))[1]
    np.testing.assert_allclose(register(reference, frame, method=method, arena=pool).shift, (14, 3), atol=0.1)
    found = register(reference, frame, method=method, max_shift=limit, arena=pool)
    np.testing.assert_allclose(found.shift, (2, -9), atol=0.1)


@pytest.mark.parametrize("subpixel", [True, False])
@pytest.mark.parametrize(
    ("limit", "method"), in_turn([0, 0.5, 2, 2.5, (0, 4), (9, 1)], ["fast", "precise", "phase"])
)
def test_no_shift_exceeds_max_shift(pool, method, subpixel, limit):
    found = register(*pair(0.6), method=method, subpixel=subpixel, max_shift=limit, arena=pool)
    assert (abs(found.shift) <= limit).all()
    assert not found.valid


@pytest.mark.parametrize("subpixel", [True, False])
@pytest.mark.parametrize(("limit", "method"), [(3, "fast"), ((0, 4), "precise")])
def test_the_flank_of_a_peak_beyond_max_shift_is_invalid(pool, method, subpixel, limit):
    assert not register(*pair(3), method=method, subpixel=subpixel, max_shift=limit, arena=pool).valid


@pytest.mark.parametrize("method", METHODS)
def test_max_shift_of_zero_pins_an_axis(pool, method):
    found = register(*pair(0.5, (0, 2.4)), method=method, max_shift=(0, 4), arena=pool)
    assert_found(found, (0, 2.4))
    assert found.shift[0] == 0


def reusing_one_buffer(frames):
    buffer = np.empty_like(frames[0])
    for frame in frames:
        buffer[...] = frame
        yield buffer


def test_every_form_of_frames_gives_the_same(pool, tmp_path):
    h5py = pytest.importorskip("h5py")
    reference, frames, shifts = drifting(6)
    frames[2, 9, 9] = np.nan
    np.save(tmp_path / "frames.npy", frames)
    pinned = pool.pinned(frames.shape, frames.dtype)
    pinned[...] = frames
    with h5py.File(tmp_path / "frames.h5", "w") as file, Registration(reference, arena=pool) as registration:
        expected = registration.measure(frames)
        assert_found(expected, shifts, 0.01)
        for form in (
            np.load(tmp_path / "frames.npy", mmap_mode="r"),
            file.create_dataset("frames", data=frames, dtype=">f4"),
            Lazy(frames),
            pinned,
            list(frames),
            frames.tolist(),
            reusing_one_buffer(frames),
            [frames[0].astype(float), pool.asarray(frames[1]), *frames[2:]],
            pool.asarray(frames),
            pool.asarray(frames[::-1])[::-1],
            pool.asarray(frames.transpose(2, 0, 1)).transpose((1, 2, 0)),
        ):
            assert_alike(registration.measure(form), expected)
        for single in (
            file.create_dataset("one", data=frames[0]),
            frames[0].tolist(),
            pool.asarray(frames)[0],
        ):
            assert_alike(expected, registration.measure(single), 0)
            assert_found(register(single, frames[0], arena=pool), (0, 0))


def test_inputs_are_left_as_they_were(pool):
    both = np.array(pair(1), "float32")
    both[:, 5, 5] = np.nan
    mask = noise((128, 128)) > -2
    on_device = pool.asarray(both)
    assert_found(register(on_device[0], on_device, mask=pool.asarray(mask), despike=True), [(0, 0), SHIFT])
    np.testing.assert_array_equal(on_device.get(), both)


def test_a_registration_keeps_its_own_copies(pool):
    reference, frame = pair(1)
    mask = noise((128, 128)) > -2
    with Registration(reference, mask=mask, arena=pool) as registration:
        reference[...], mask[...] = 0, False
        assert_found(registration.measure(frame), SHIFT)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"method": "best"}, ValueError, "'precise', 'fast' or 'phase', not 'best'"),
        ({"max_shift": -1}, ValueError, "0 or more, not -1"),
        ({"max_shift": np.nan}, ValueError, "not nan"),
        ({"max_shift": (1, 2, 3)}, ValueError, r"not \(1, 2, 3\)"),
        ({"max_shift": "12"}, TypeError, "not '12'"),
        ({"despike": "no"}, TypeError, "despike is True or False"),
        ({"mask": np.ones((8, 9))}, ValueError, r"\(8, 9\).*\(16, 16\)"),
        ({"mask": np.zeros((16, 16))}, ValueError, "leaves no pixel"),
        ({"mask": "mask.tif"}, TypeError, "mask takes numbers.*open_stack"),
        ({"expected": (None, 3)}, TypeError, "expected: an array of numbers"),
        ({"upsample_factor": 10}, TypeError, "upsample_factor"),
        ({"reference": np.ones((16, 16, 3))}, ValueError, r"2-D.*\(16, 16, 3\)"),
        ({"reference": np.ones((0, 16))}, ValueError, "at least one pixel"),
        ({"reference": np.ones((16, 16), complex)}, TypeError, "complex128"),
        ({"reference": None}, TypeError, "NoneType"),
        ({"frames": np.ones((2, 16, 17))}, ValueError, r"\(2, 16, 17\).*\(16, 16\)"),
        ({"frames": np.ones((2, 2, 16, 16))}, ValueError, r"\(2, 2, 16, 16\)"),
        ({"frames": 3.0}, ValueError, r"shape \(\)"),
        ({"frames": [np.ones((16, 16)), np.ones((16, 15))]}, ValueError, r"frame 1 has shape \(16, 15\)"),
        ({"frames": np.ones((16, 16), "complex64")}, TypeError, "complex64"),
        ({"frames": np.ones((16, 16), object)}, TypeError, "object"),
        ({"frames": "stack.tif"}, TypeError, "open_stack"),
    ],
)
def test_bad_input_is_named_and_leaves_the_arena_empty(pool, change, error, message):
    arguments = {"reference": noise((16, 16)), "frames": noise((16, 16))} | change
    with pytest.raises(error, match=message):
        register(**arguments, arena=pool)
    assert pool.stats().in_use == 0


def test_a_closed_registration_says_so(pool):
    reference, frame = pair(1)
    with Registration(reference, arena=pool) as registration:
        assert "Registration" in pool.report()
    registration.close()
    assert pool.stats().in_use == 0
    for use in (registration.measure, registration.align):
        with pytest.raises(ArenaClosed, match="closed"):
            use(frame)


@pytest.mark.parametrize("method", METHODS)
def test_a_loop_over_single_frames_of_changing_kinds(pool, method):
    reference, frames, _ = drifting(4, blur=0.6, dtype="uint16")
    holed = np.where(np.eye(64), np.nan, frames)
    kinds = (
        frames,
        pool.asarray(frames),
        pool.asarray(frames.mT).transpose((0, 2, 1)),
        holed,
        frames > 2000,
        0 * frames,
    )
    with Registration(reference, method=method, arena=pool) as registration:
        for stack in kinds:
            expected, held = registration.measure(stack), []
            for index in (0, 3, 0):
                assert_alike(expected, registration.measure(stack[index]), index)
                held.append(pool.array(1 << 16, "uint8"))  # which may move the scratch


@pytest.mark.parametrize("blur", [(0, 4), (0.5, 3)])
def test_streaks_along_the_shift_are_not_taken_for_a_fixed_pattern(pool, blur):
    shifts = [(0, 1), (0, 0.5), (0.3, 1.4), (0, 3), (0, 0.25)]
    assert_found(register(*rig.scene((128, 128), shifts, blur=blur), arena=pool), shifts, 0.06)
