import numpy as np
import pytest

from arena import Arena, build_reference, register
from tests.registration.scenes import Lazy, crop, drifting, in_turn, noise, texture

SCENE = 2000 + 300 * texture(1.0, (64, 64))  # what `drifting` crops


def error_of(mean, pool):
    """The RMS difference from the scene at the mean's own position, over the scene's deviation."""
    position = register(crop(SCENE), mean, arena=pool).shift
    return (mean - crop(SCENE, position)).std() / 300


def test_the_mean_is_sharp_to_its_edges_and_lies_at_the_median(pool):
    reference, frames, shifts = drifting(16)
    mean = build_reference(frames + 150 * noise(frames.shape), arena=pool)
    assert error_of(mean, pool) < 1.2 * 0.5 / np.sqrt(16)
    np.testing.assert_allclose(register(reference, mean, arena=pool).shift, np.median(shifts, 0), atol=0.05)


def test_frames_too_noisy_to_match_each_other(pool):
    _, frames, _ = drifting(80, reach=1.5)
    noisy = frames + 3.0 * 300 * noise(frames.shape)
    assert register(noisy[40], noisy[:40], arena=pool).valid.mean() < 0.5
    mean = build_reference(noisy, arena=pool)
    assert error_of(mean, pool) < 0.9 * error_of(noisy.mean(0), pool)


@pytest.mark.parametrize(
    ("bad", "rubbish"),
    in_turn(
        [[0], [6], [6, 11], [0, 6, 11], [0, 4, 8], range(6), range(6, 12), range(7)],
        [0, np.nan, "unrelated"],
    ),
)
def test_invalid_frames_are_left_out(pool, bad, rubbish):
    _, frames, _ = drifting(12)
    frames[list(bad)] = rubbish if rubbish != "unrelated" else 5000 * noise((len(bad), 64, 64), 3)
    assert error_of(build_reference(frames, rounds=2, arena=pool), pool) < 0.05


@pytest.mark.parametrize("options", [{"method": "fast"}, {"despike": True}, {"max_shift": 9}])
def test_options_reach_the_measuring(pool, options):
    _, frames, _ = drifting(6)
    frames[:, 30, 30] = 1e6 if "despike" in options else np.nan
    assert error_of(build_reference(frames, rounds=2, arena=pool, **options), pool) < 0.05


def test_a_mask_hides_what_would_hold_the_frames_still(pool):
    _, frames, _ = drifting(6)
    mask = noise((64, 64)) < 2
    assert error_of(build_reference(np.where(mask, frames, 1e6), mask=mask, arena=pool), pool) < 0.05


def test_with_nothing_to_align_it_is_the_plain_mean(pool):
    _, frames, _ = drifting(3)
    np.testing.assert_allclose(build_reference(frames, rounds=0, arena=pool), frames.mean(0), rtol=1e-5)
    for single in (frames[0], frames[:1]):
        np.testing.assert_allclose(build_reference(single, arena=pool), frames[0], rtol=1e-5)
    np.testing.assert_allclose(build_reference(np.full((4, 64, 64), 7, "uint8"), arena=pool), 7)


@pytest.mark.parametrize("dtype", ["float32", "uint32"])
def test_the_plain_mean_skips_what_has_no_value(pool, dtype):
    _, frames, _ = drifting(5, dtype=dtype)
    known = np.ones(frames.shape, bool)
    known[1] = known[3, 10:30] = known[4, 5, 5] = False
    holed = np.where(known, frames, np.nan if dtype == "float32" else 2**32 - 1).astype(dtype)
    np.testing.assert_allclose(
        build_reference(holed, rounds=0, arena=pool), frames.mean(0, where=known), 1e-5
    )


@pytest.mark.parametrize("as_mask", [False, True])
def test_a_gap_shows_what_other_frames_saw_there(pool, as_mask):
    _, frames, _ = drifting(16, reach=6)
    frames[:, 30:34] = np.nan
    mean = build_reference(frames, mask=~np.isnan(frames[0]) if as_mask else None, arena=pool)
    assert error_of(mean, pool) < 0.02


def test_every_form_of_frames_gives_the_same(pool):
    _, frames, _ = drifting(5, dtype="uint16")
    expected = build_reference(frames, rounds=2, arena=pool)
    assert (type(expected), expected.dtype) == (np.ndarray, np.float32)
    for form in (Lazy(frames), iter(frames), frames.astype(">u2")):
        np.testing.assert_allclose(build_reference(form, rounds=2, arena=pool), expected, atol=0.1)
    for on_device in (pool.asarray, lambda data: list(map(pool.asarray, data))):
        np.testing.assert_allclose(build_reference(on_device(frames), rounds=2).get(), expected, atol=0.1)
    assert pool.stats().in_use == 0


def test_frames_that_do_not_fit_stream_through(pool, backend):
    _, frames, _ = drifting(60, dtype="float64")
    streamed = Lazy(frames)
    with Arena(frames.nbytes // 2, backend=backend) as small:
        mean = build_reference(streamed, rounds=2, method="fast", arena=small)
    assert max(map(len, streamed.reads)) < 15
    np.testing.assert_allclose(mean, build_reference(frames, rounds=2, method="fast", arena=pool), atol=0.1)


def test_frames_that_fit_are_uploaded_once(gpu_pool):
    frames = Lazy(drifting(10)[1])
    build_reference(frames, arena=gpu_pool)
    assert sum(len(read) for read in frames.reads if len(read) > 1) == 10


@pytest.mark.parametrize(
    ("frames", "rounds", "error", "message"),
    [
        (np.ones((0, 8, 8)), 4, ValueError, "at least one"),
        ([], 4, ValueError, "at least one"),
        (np.ones(8), 4, ValueError, "2-D"),
        ([np.ones((8, 8)), np.ones((8, 9))], 4, ValueError, r"frame 1 has shape \(8, 9\)"),
        (np.ones((2, 8, 8)), -1, ValueError, "not -1"),
        (np.ones((2, 8, 8)), 2.5, TypeError, "not 2.5"),
    ],
)
def test_bad_arguments_are_named(pool, frames, rounds, error, message):
    with pytest.raises(error, match=message):
        build_reference(frames, rounds=rounds, arena=pool)
