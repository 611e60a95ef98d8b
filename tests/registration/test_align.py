import numpy as np
import pytest

from arena import Registration, build_reference
from tests.registration.scenes import FRACTIONAL, Lazy, drifting, in_turn, noise, pair


def aligned(pool, frames, shifts, **options):
    with Registration(np.zeros(frames.shape[-2:]), arena=pool) as registration:
        return registration.align(frames, shifts, **options)


def test_frames_land_on_the_reference(pool):
    reference, frames, _ = drifting(5, blur=1.5)
    with Registration(reference, arena=pool) as registration:
        moved = registration.align(frames)
        np.testing.assert_array_equal(moved, registration.align(frames, registration.measure(frames)))
    assert abs(moved - reference)[:, 10:-10, 10:-10].max() < 0.01 * reference.std()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3), (7, 5), (45, 64), (31, 101)])
@pytest.mark.parametrize("shift", [(0, 0), (1, -2), (-30, 4), (1e6, 0)])
def test_whole_pixels_move_exactly(pool, shape, shift):
    frame = noise(shape)
    y, x = (np.indices(shape).T - shift).T.astype(int)
    inside = (y >= 0) & (y < shape[0]) & (x >= 0) & (x < shape[1])
    expected = np.where(inside, frame[y % shape[0], x % shape[1]], 0)
    np.testing.assert_allclose(aligned(pool, frame, shift), expected, atol=1e-9)


@pytest.mark.parametrize(("shift", "empty"), [(0.4, 0), (0.5, 0), (0.6, 1), (2.5, 2), (2.51, 3)])
def test_only_pixels_from_beyond_half_a_pixel_are_zero(pool, shift, empty):
    expected = np.full((20, 30), 7.0)
    expected[:empty] = expected[:, 30 - empty :] = 0
    np.testing.assert_allclose(aligned(pool, np.full((20, 30), 7.0), (shift, -shift)), expected, atol=1e-9)


def test_the_far_edge_neither_shows_nor_rings(pool):
    ramp = np.add.outer(np.arange(64.0), np.arange(64.0)) * 100
    error = aligned(pool, ramp, (0.4, -0.4)) - ramp
    assert abs(error).max() < 40  # on the edge itself, where a mirror image halves the slope
    assert abs(error[4:-4, 4:-4]).max() < 1


@pytest.mark.parametrize(
    ("given", "result"),
    [
        ("bool", "f4"),
        ("u1", "f4"),
        (">i2", "f4"),
        ("f2", "f4"),
        ("f4", "f4"),
        ("i4", "f8"),
        ("u8", "f8"),
        ("f8", "f8"),
    ],
)
def test_the_result_is_float(pool, given, result):
    frames = (abs(noise((2, 16, 16))) * 20).astype(given)
    moved = aligned(pool, frames, np.zeros((2, 2)))
    assert moved.dtype == result
    np.testing.assert_allclose(moved, frames, atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "working"),
    [
        *in_turn(["uint8", "int8", "int16", "uint16", ">u2"], ["float32", "float64"]),
        *in_turn(["int32", "uint32", "int64", "uint64"], ["float32"]),
        *in_turn(["int64", "uint64"], ["float64"]),
    ],
)
def test_integer_output_is_rounded_and_clipped(pool, dtype, working):
    out, limits = np.empty((8, 8), dtype), np.iinfo(dtype)
    for value, expected in ((2.6, 3), (2.4, 2), (-1e25, limits.min), (1e25, limits.max)):
        assert aligned(pool, np.full((8, 8), value, working), (0.3, 0), out=out) is out
        assert abs(int(out.min()) - expected) <= expected * 2**-52 * (expected > 0)
        assert out.min() == out.max()


def test_overshoot_at_a_saturated_edge_does_not_wrap(pool):
    frame = np.where(np.arange(32) < 16, 0, 255).astype("uint8") * np.ones((32, 1), "uint8")
    moved = aligned(pool, frame, (0, 0.5))
    assert moved.min() < 0 < 255 < moved.max()
    out = aligned(pool, frame, (0, 0.5), out=np.empty_like(frame))
    np.testing.assert_array_equal(out, np.clip(np.rint(moved), 0, 255))


@pytest.mark.parametrize(("dtype", "hole"), [("float32", np.nan), ("float64", np.inf), ("uint32", 2**32 - 1)])
def test_a_pixel_without_a_value_does_not_spread(pool, dtype, hole):
    frames = (1000 + 100 * np.array(pair(3))).astype(dtype)
    expected = aligned(pool, frames, [FRACTIONAL] * 2)
    frames[1, 50, 60] = hole
    np.testing.assert_allclose(aligned(pool, frames, [FRACTIONAL] * 2), expected, atol=10)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (3, 70), (33, 17)])
def test_holes_of_any_width_are_filled_from_what_is_left(pool, shape):
    frames = np.full((2, *shape), np.nan)
    frames[0, -1, -1] = 0.1
    moved = aligned(pool, frames, np.zeros((2, 2)))
    np.testing.assert_allclose(moved[0], 0.1)
    assert not moved[1].any()


def test_masked_pixels_are_moved_as_they_are(pool):
    reference, frame = pair(1)
    with Registration(reference, mask=np.tri(128), despike=True, arena=pool) as registration:
        np.testing.assert_allclose(registration.align(frame, (0, 0)), frame, atol=1e-9)


def test_every_form_of_frames_and_of_out(pool, tmp_path):
    h5py = pytest.importorskip("h5py")
    _, frames, shifts = drifting(4)
    expected = aligned(pool, frames, shifts)
    with h5py.File(tmp_path / "out.h5", "w") as file, Registration(frames[0], arena=pool) as registration:
        forms = (Lazy, iter, np.asfortranarray, pool.asarray, lambda data: list(map(pool.asarray, data)))
        outs = (
            lambda: None,
            lambda: np.zeros(frames.shape, order="F"),
            lambda: pool.zeros(frames.shape, "float32"),
            lambda: file.create_dataset(None, frames.shape, "float32"),
        )
        for index, form in enumerate(forms):
            for make_out in outs:
                out = make_out()
                moved = registration.align(form(frames), shifts, out=out)
                assert moved is out if out is not None else isinstance(moved, np.ndarray) == (index < 3)
                np.testing.assert_allclose(
                    moved.get() if hasattr(moved, "get") else moved[...], expected, atol=0.01
                )
        assert registration.align(frames[:0]).shape == (0, 64, 64)


def test_out_may_be_the_frames_themselves(pool):
    _, frames, shifts = drifting(4, dtype="uint16")
    expected = aligned(pool, frames, shifts, out=np.empty_like(frames))
    on_device = pool.asarray(frames)
    np.testing.assert_array_equal(aligned(pool, on_device, shifts, out=on_device).get(), expected)
    np.testing.assert_array_equal(aligned(pool, frames, shifts, out=frames), expected)


def test_a_list_of_frames_may_lie_in_out_only_at_their_own_places(pool):
    _, frames, shifts = drifting(4)
    expected = aligned(pool, frames, shifts)
    with Registration(frames[0], arena=pool) as registration:
        for stack in (pool.asarray(frames), frames.copy()):
            read = stack.get if hasattr(stack, "get") else stack.copy
            with pytest.raises(ValueError, match="overlaps"):
                registration.align([stack[index] for index in (0, 1, 3, 2)], shifts, out=stack)
            np.testing.assert_array_equal(read(), frames)
            registration.align([stack[index] for index in range(4)], pool.asarray(shifts), out=stack)
            np.testing.assert_allclose(read(), expected, atol=0.01)


@pytest.mark.parametrize(
    ("shifts", "out", "error", "message"),
    [
        (np.zeros((2, 2)), None, ValueError, "2 shifts.*3 frames"),
        (np.zeros((3, 3)), None, ValueError, r"\(3, 3\)"),
        ([[0, 0], [np.nan, 0], [0, 0]], None, ValueError, "frame 1 is not finite"),
        (np.zeros((3, 2)), lambda frames: frames[:2].copy(), ValueError, r"\(2, 8, 8\)"),
        (np.zeros((3, 2)), lambda frames: frames[::-1], ValueError, "overlaps"),
        (np.zeros((3, 2)), lambda frames: np.broadcast_to(0.0, frames.shape), ValueError, "read-only"),
        (np.zeros((3, 2)), lambda frames: frames.tolist(), TypeError, "list"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(pool, shifts, out, error, message):
    frames = noise((3, 8, 8))
    with pytest.raises(error, match=message):
        aligned(pool, frames, shifts, out=out and out(frames))
    np.testing.assert_array_equal(frames, noise((3, 8, 8)))
    assert pool.stats().in_use == 0


def counts(level, count=3):
    return np.random.default_rng(0).poisson(level, (count, 96, 96))


FRACTIONS = np.array([(0.5, 0.5), (0, -0.5), (0.2, 0.35)])


@pytest.mark.parametrize("level", [0.01, 0.3, 1, 4])
@pytest.mark.parametrize(
    ("dtype", "zero", "gain"),
    [("u1", 0, 1), ("u1", 255, -1), ("u2", 0, 100), ("i2", 0, 1), ("i1", 0, -1), ("u4", 0, 1), ("i8", 0, 1)],
)
def test_integer_output_keeps_the_mean_of_faint_frames(pool, level, dtype, zero, gain):
    frames = (zero + gain * counts(level)).astype(dtype)
    out, exact = aligned(pool, frames, FRACTIONS, out=np.empty_like(frames)), aligned(pool, frames, FRACTIONS)
    np.testing.assert_allclose(out.mean((1, 2)) - zero, exact.mean((1, 2), float) - zero, rtol=0.01)
    assert np.corrcoef(out.ravel(), exact.ravel())[0, 1] > 0.5


@pytest.mark.parametrize("level", [0.05, 0.3, 3])
def test_bool_output_keeps_its_share_of_true(pool, level):
    frames = counts(level) > 0
    out = aligned(pool, frames, FRACTIONS, out=np.empty_like(frames))
    np.testing.assert_allclose(out.mean((1, 2)), frames.mean((1, 2)), rtol=0.01)


def test_only_faint_frames_between_pixels_are_rounded_otherwise_and_each_for_itself(pool):
    frames = np.concatenate([counts(0.3, 2), counts(1000, 1), counts(1, 1)]).astype("uint16")
    shifts = np.array([(2.5, 0.5), (3, -2), (0.5, 0.4), (0.3, 0.1)])
    out = aligned(pool, frames, shifts, out=np.empty_like(frames))
    np.testing.assert_array_equal(out[1:3], np.rint(aligned(pool, frames, shifts)[1:3]))
    assert not out[0, :2].any()
    for frame, shift, expected in zip(frames, shifts, out, strict=True):
        on_device = pool.asarray(frame)
        assert (aligned(pool, on_device, shift, out=on_device).get() != expected).mean() < 0.001


def test_values_that_never_fitted_the_output_are_only_clipped(pool):
    frame = 10 * noise((32, 32))
    out = aligned(pool, frame, (0.5, 0.2), out=np.empty(frame.shape, "uint8"))
    np.testing.assert_array_equal(out, np.rint(aligned(pool, frame, (0.5, 0.2))).clip(0))


@pytest.mark.parametrize(
    ("dtype", "gain"), [("float32", 1e33), ("float32", 1e35), ("float32", 1e-41), ("float64", 5e304)]
)
def test_the_ends_of_the_range_of_floats(pool, dtype, gain):
    _, frames, shifts = drifting(4, dtype="float64")
    scaled = (frames * gain).astype(dtype)
    np.testing.assert_allclose(
        aligned(pool, scaled, shifts).astype(float) / gain, aligned(pool, frames, shifts), atol=0.01
    )
    mean = build_reference(scaled, rounds=2, arena=pool)
    np.testing.assert_allclose(
        mean.astype(float) / gain, build_reference(frames, rounds=2, arena=pool), atol=0.5
    )


def test_ringing_beside_the_largest_float_stays_finite(pool):
    frame = np.where(noise((16, 16)) > 0, np.finfo("float32").max, 0).astype("float32")
    assert np.isfinite(aligned(pool, frame, (0.5, 0.5))).all()
