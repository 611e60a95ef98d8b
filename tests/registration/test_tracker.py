import functools

import numpy as np
import pytest
from scipy import ndimage

from arena import Arena, ArenaClosed, Tracker, register
from arena.registration.neighbours import steps_between
from arena.registration.options import checked_options
from arena.registration.translation.validity import as_offsets
from arena.registration.workspace import Workspace
from tests.registration.scenes import Lazy, assert_alike, assert_found, crop, noise, texture

SHAPE = (96, 96)


@functools.cache
def changing(count):
    """A scene that bleaches and keeps a tenth of its likeness after twenty frames, with its shifts."""
    shifts = np.cumsum(np.random.default_rng(0).normal((0.1, -0.2), 0.6, (count, 2)), 0)
    shifts -= shifts[0]
    scene, frames = texture(1.5, SHAPE), []
    for index, shift in enumerate(shifts):
        frames.append(100 + 0.97**index * 30 * crop(scene, shift) + noise(SHAPE, index))
        scene = 0.89 * scene + 0.456 * texture(1.5, SHAPE, seed=index + 1)
    return np.array(frames, "float32"), shifts


def tracked(pool, frames, **options):
    with Tracker(frames[0], arena=pool, **options) as tracker:
        return tracker.measure(frames)


def test_a_scene_that_forgets_itself_is_followed_past_a_blank_frame(pool):
    frames, shifts = changing(50)
    assert not register(frames[0], frames[-1], arena=pool).valid
    frames = frames.copy()
    frames[20] = 0
    found = tracked(pool, frames)
    assert np.flatnonzero(~found.valid).tolist() == [20]
    assert (found.shift[20] == found.shift[19]).all()
    assert found.sigma[20] == np.inf
    errors, sigma = np.hypot(*(found.shift - shifts).T)[found.valid], found.sigma[found.valid]
    assert errors.max() < 0.3
    assert (np.diff(sigma) > 0).all()
    assert (errors < 3 * sigma).all()


@pytest.mark.parametrize("window", [1, 3])
def test_frame_by_frame_gives_what_a_stack_gives(pool, window):
    frames, shifts = changing(8)
    frames = frames.copy()
    frames[3], frames[6, 9, 9] = noise(SHAPE), np.nan
    whole, buffer = tracked(pool, frames, window=window), frames[0].copy()
    assert np.flatnonzero(~whole.valid).tolist() == [3]
    assert abs(whole.shift - shifts)[whole.valid].max() < 0.3
    with Tracker(buffer, window=window, arena=pool) as tracker:
        for index, frame in enumerate(frames):
            buffer[:] = frame  # as a camera would
            with pool.scope():
                assert_alike(whole, tracker.measure(buffer), index, 1e-3)
    assert pool.stats().in_use == 0


def test_every_form_of_frames_and_a_small_arena(pool, backend):
    frames, _ = changing(8)
    expected = tracked(pool, frames)
    for form in (Lazy, iter, pool.asarray):
        with Tracker(frames[0], arena=pool) as tracker:
            assert_alike(tracker.measure(form(frames)), expected, tolerance=1e-3)
    with Arena("1.5 MiB", backend=backend) as small:
        assert_alike(tracked(small, frames), expected, tolerance=1e-3)


def test_a_window_averages_noise_away(pool):
    frames = crop(texture(1.5, SHAPE)) + 1.2 * noise((8, *SHAPE))
    single, averaged = (tracked(pool, frames, window=window) for window in (1, 4))
    assert averaged.sigma[-1] < 0.8 * single.sigma[-1]
    assert_found(averaged, (0, 0), 0.3)


def test_after_a_cut_it_goes_on_and_says_what_it_does_not_know(pool):
    frames, shifts = changing(8)
    other = frames[:2, ::-1]
    found = tracked(pool, np.concatenate([frames[:3], other, frames[3:6]]))
    assert found.valid.tolist() == [True] * 3 + [False] + [True] * 4
    np.testing.assert_allclose(found.shift[4] - found.shift[2], shifts[1] * (-1, 1), atol=0.15)
    assert found.sigma[4] > 1 > found.sigma[5]
    np.testing.assert_allclose(found.shift[5:], shifts[3:6], atol=0.3)


@pytest.mark.parametrize(("window", "masked"), [(1, False), (2, False), (1, True)])
def test_what_stays_put_does_not_hold_it(pool, window, masked):
    frames, shifts = changing(8)
    frames, bar = frames.copy(), np.zeros(SHAPE, bool)
    bar[70:76, 10:70] = True
    frames[:, bar] = 2000 + masked * 20 * noise((8, bar.sum()))
    assert_found(tracked(pool, frames, window=window, mask=~bar if masked else None), shifts, 0.3)


def test_an_overlay_that_comes_and_goes_does_not_hold_it(pool):
    frames, shifts = changing(8)
    frames = frames.copy()
    frames[2:6, 70:76, 10:70] = 400
    assert_found(tracked(pool, frames), shifts, 0.3)


def test_whole_pixels_follow_a_drift_of_less_than_half_a_pixel_a_frame(pool):
    shifts = np.arange(8)[:, None] * (0.39, -0.27)
    frames = np.array([crop(texture(1.5, SHAPE), shift) for shift in shifts], "float32")
    found = tracked(pool, frames, subpixel=False)
    assert_found(found, shifts.round(), 0)
    np.testing.assert_allclose(found.sigma, np.sqrt(2 / 12), atol=0.01)


def test_the_expected_shift_is_that_of_a_step(pool):
    strip = crop(texture(1.5, (48, 200)))
    frames = np.array([strip[:, start : start + 96] for start in (0, 30, 0, 91)])
    frames[2] = 0
    with Tracker(frames[0], expected=(0, 30), max_shift=3, arena=pool) as tracker:
        found = tracker.measure(frames[1:])
    np.testing.assert_allclose(found.shift, [(0, 30), (0, 30), (0, 91)], atol=0.05)
    assert found.valid.tolist() == [True, False, True]


def test_volumes_are_tracked_and_aligned(pool):
    scene = ndimage.gaussian_filter(noise((30, 31, 32)), 1)
    volumes = np.array([scene[by : by + 24, 4 - by : 29 - by, 2:28] for by in range(3)])
    with Tracker(volumes[0], method="fast", arena=pool) as tracker:
        moved = tracker.align(volumes, interpolation="nearest")
    assert (moved == volumes[0])[:, 2:, :-2].all()


def test_a_call_that_fails_has_no_effect(pool):
    frames, _ = changing(8)
    with Tracker(frames[0], arena=pool) as tracker:
        with pytest.raises(ValueError, match="frame 2 has shape"):
            tracker.measure([frames[1], pool.asarray(frames[2]), frames[3, 1:]])
        assert_alike(tracker.measure(frames), tracked(pool, frames))
    with pytest.raises(ArenaClosed, match="Tracker is closed"):
        tracker.measure(frames)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 0}, ValueError, "at least 1"),
        ({"window": 1.5}, TypeError, "1.5"),
        ({"windows": 2}, TypeError, "windows"),
    ],
)
def test_bad_options_are_named(pool, options, error, message):
    with pytest.raises(error, match=message):
        Tracker(np.ones(SHAPE), arena=pool, **options)


@pytest.mark.parametrize("method", ["precise", "fast"])
def test_steps_in_batches_are_those_of_single_pairs(pool, method):
    frames, _ = changing(8)
    work, options = Workspace(pool._allocator, None, SHAPE), checked_options(SHAPE, method=method)
    found = as_offsets(steps_between(work, options, frames[0], pool.asarray(frames[1:])))
    for index in (0, 1, 6):
        assert_alike(found, register(*frames[index : index + 2], method=method, arena=pool), index, 2e-3)
