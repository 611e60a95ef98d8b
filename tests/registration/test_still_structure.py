"""Structure that stays put while the scene drifts, and still scenes that must not be taken for it."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw

from arena import Arena, Registration, build_reference, register
from arena.registration.footprint import bytes_needed
from arena.registration.translation.estimator import Preparation
from tests.registration.scenes import (
    METHODS,
    Lazy,
    assert_alike,
    assert_found,
    crop,
    in_turn,
    noise,
    stars,
    texture,
)

SHIFTS = np.array([(0, 0), (5.6, -3.3), (-1.4, 2.2), (0.3, -0.2), (0, 0)])
ROWS, COLUMNS = np.indices((128, 128))
RADIUS = np.hypot(ROWS - 64, COLUMNS - 64)
SCATTERED = np.random.default_rng(2).random((128, 128))
GAPS = (ROWS % 64 > 58) | (abs(COLUMNS - 70) < 2)


def lettering():
    picture = Image.new("L", (128, 128))
    ImageDraw.Draw(picture).text((25, 50), "12:04 x40", fill=255, font_size=16)
    return np.asarray(picture) / 255


# The scene's level and deviation in counts, and the structure's opacity and value.
KINDS = {
    "black surround": (2000, 200, RADIUS > 60, 0),
    "surround that touches the border": (2000, 200, RADIUS > 63.3, 0),
    "soft surround": (2000, 200, np.clip(RADIUS - 59.5, 0, 1), 0),
    "bar": (2000, 200, (abs(ROWS - 90) < 3) & (abs(COLUMNS - 70) < 25), 5000),
    "text": (2000, 200, lettering() > 0.5, 5000),
    "smooth text": (2000, 200, lettering(), 5000),
    "letterbox": (2000, 200, abs(ROWS - 64) > 42, 16),
    "saturated rows": (100, 20, abs(ROWS - 60.5) < 5, 65535),
    "saturated disc": (1000, 100, RADIUS < 20, 4095),
    "gaps of 0": (50, 15, GAPS, 0),
    "gaps of -1": (50, 15, GAPS, -1),
    "stuck pixels": (100, 20, SCATTERED < 0.002, 20000),
    "unlike stuck pixels": (100, 20, SCATTERED < 0.002, np.rint(300 + 1e7 * SCATTERED)),
}


@functools.cache
def movie(kind):
    level, deviation, opacity, value = KINDS[kind]
    light = [level + deviation * crop(texture(2), shift) for shift in SHIFTS]
    counts = np.random.default_rng(0).poisson(np.maximum(light, 0))
    return np.rint(counts + opacity * (value - counts)).astype("int32")


@pytest.mark.parametrize(("kind", "method"), in_turn(KINDS, METHODS))
def test_the_scene_sets_the_shift(pool, kind, method):
    frames = movie(kind)
    assert_found(register(frames[0], frames[1:], method=method, arena=pool), SHIFTS[1:], 0.1)


@pytest.mark.parametrize(
    ("kind", "method"), in_turn(["black surround", "smooth text", "saturated rows", "stuck pixels"], METHODS)
)
def test_a_built_reference_is_sharp_and_keeps_the_structure(pool, kind, method):
    frames, (_, _, opacity, value) = movie(kind), KINDS[kind]
    mean = build_reference(frames, rounds=2, method=method, arena=pool)
    assert (mean[opacity == 1] == value).all()
    assert_found(register(mean, frames, arena=pool), SHIFTS - np.median(SHIFTS, 0), 0.1)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize(
    "black",
    [ROWS + COLUMNS < 60, 2 * ROWS + COLUMNS < 90, abs(ROWS - COLUMNS) < 3, abs(COLUMNS - 64) > ROWS + 10],
    ids=["corner", "shallow corner", "band", "fan"],
)
def test_slanted_edges_in_any_direction(pool, black, turns):
    light = [2000 + 200 * crop(texture(3), shift) for shift in SHIFTS]
    frames = np.where(np.rot90(black, turns), 0, np.random.default_rng(0).poisson(light))
    assert_found(register(frames[0], frames[1:], arena=pool), SHIFTS[1:], 0.15)


@pytest.mark.parametrize(("blur", "deviation"), [(3, 20), (3, 60), (4, 40)])
def test_a_bar_on_a_background_that_is_clipped_to_black(pool, blur, deviation):
    light = [deviation * crop(texture(blur), shift) - 10 for shift in SHIFTS] + noise((5, 128, 128))
    frames = np.where(KINDS["bar"][2], 255, np.clip(np.rint(light), 0, 255))
    assert_found(register(frames[0], frames[1:], arena=pool), SHIFTS[1:], 0.1)


@pytest.mark.parametrize(("dtype", "gain"), [("uint16", 1), (">f4", 1e30), ("float64", 1e-200)])
def test_a_frames_result_is_the_same_in_any_form_and_company(pool, dtype, gain):
    frames = (movie("black surround") * gain).astype(dtype)
    frames[2], frames[4] = frames[0], movie("bar")[4] * gain  # a twin, and a frame without the surround
    lazy = Lazy(frames)
    lazy.dtype = frames.dtype
    with Registration(frames[0], arena=pool) as registration:
        expected = registration.measure(frames)
        np.testing.assert_allclose(expected.shift[[1, 2, 3]], [SHIFTS[1], (0, 0), SHIFTS[3]], atol=0.1)
        on_device = pool.asarray(frames)
        for form in (lazy, iter(frames), on_device, pool.asarray(frames[::-1].copy())[::-1]):
            assert_alike(registration.measure(form), expected)
        for index in (1, 2, 4):
            assert_alike(expected, registration.measure(frames[index]), index)
            assert_alike(expected, register(on_device[0], on_device[index], arena=pool), index)
    assert [index for read in lazy.reads for index in read] == list(range(5))


@pytest.mark.parametrize("options", [{"mask": ROWS > 30}, {"despike": True}, {"subpixel": False}], ids=list)
def test_with_other_options_and_holes(pool, options):
    frames = movie("gaps of 0").astype("float32")
    frames[:, 90:93, 20:40] = np.nan
    if "mask" in options:
        frames[:, :31] = 1e9 * noise((5, 31, 128))
    found = register(frames[0], frames[1:], arena=pool, **options)
    assert_found(found, SHIFTS[1:], 0.5 if "subpixel" in options else 0.1)


@pytest.mark.parametrize("method", METHODS)
def test_structure_without_a_scene_is_invalid(pool, method):
    both = np.where(GAPS, 0, 100 + noise((2, 128, 128)))
    assert not register(*both, method=method, arena=pool).valid


def still_scenes():
    rng, scene = np.random.default_rng(0), crop(texture(2))
    drawing = 40 * (scene > 0) + 200 * (RADIUS < 20) + (SCATTERED < 0.5)
    sharp = 100 + 60 * (scene > 1) + 0.7 * noise((4, 128, 128))
    return {
        "sparse counts": rng.poisson(0.3 * np.exp(scene), (4, 128, 128)),
        "binary": scene + 0.2 * noise((4, 128, 128)) > 0,
        "stars": rng.poisson(10 + 300 * crop(stars(50)), (4, 128, 128)),
        "sharp edges in few grey levels": np.rint(sharp).astype("uint8"),
        "a drawing against itself": np.array([drawing] * 4),
        "a surround against itself": movie("black surround")[[0] * 4],
    }


@pytest.mark.parametrize("name", still_scenes())
def test_still_scenes_are_measured_as_they_lie(pool, monkeypatch, name):
    frames = still_scenes()[name]
    found = register(frames[0], frames, method="fast", arena=pool)
    monkeypatch.setattr("arena.registration.still.edges.LEAST_ENERGY", np.inf)
    assert_alike(found, register(frames[0], frames, method="fast", arena=pool), tolerance=0)
    assert_found(found, (0, 0), 0.5)


def test_a_still_stack_keeps_its_mean_around_saturated_spots(pool):
    light = 1000 + 50 * crop(texture(2)) + 4000 * np.clip((20 - RADIUS) / 4, 0, 1)
    frames = np.minimum(light + 10 * noise((6, 128, 128)), 4095)
    np.testing.assert_allclose(build_reference(frames, rounds=2, arena=pool), frames.mean(0), atol=15)


DRIFT = np.array([(0, 0), (0, 3), (4, 0), (0, 0.4), (0.3, -0.2), (1, 0), (-1.4, 2.2), (0, -6)])


def clipped_object(kind, shifts):
    """A featureless object that is clipped to 0 or 255, before a background with nothing that moves."""
    rows, columns = (abs(axis + shifts[:, [[place]]] - 64) for place, axis in enumerate((ROWS, COLUMNS)))
    box = np.clip(15 - rows, 0, 1) * np.clip(25 - columns, 0, 1)
    light = {
        "bead": 30 + 400 * np.clip((20 - np.hypot(rows, columns)) / 4, 0, 1),
        "box": 30 + 400 * box,
        "silhouette": 130 - 400 * box,
        "box before dust": 60 + 5 * crop(texture(3)) + 400 * box,
    }[kind]
    return np.clip(np.rint(light + 3 * noise(light.shape)), 0, 255).astype("uint8")


@pytest.mark.parametrize("kind", ["bead", "box", "silhouette", "box before dust"])
def test_a_clipped_object_that_moves_is_the_scene(pool, kind):
    frames = clipped_object(kind, DRIFT)
    assert_found(register(frames[0], frames, arena=pool), DRIFT, 0.25)
    found = register(build_reference(frames, rounds=2, arena=pool), frames, arena=pool)
    assert_found(found, DRIFT + np.median(found.shift - DRIFT, 0), 0.25)


def test_a_saturated_bead_that_rests_is_the_scene_if_there_is_no_other(pool):
    frames = clipped_object("bead", np.zeros((4, 2)))
    assert_found(register(frames[0], frames, arena=pool), (0, 0))


def test_a_saturated_bead_that_rests_does_not_hold_a_scene(pool):
    bead = clipped_object("bead", np.zeros((5, 2)))
    frames = np.minimum(bead + np.rint([40 + 10 * crop(texture(2), shift) for shift in SHIFTS]), 255)
    assert_found(register(frames[0], frames[1:], arena=pool), SHIFTS[1:], 0.15)


def test_the_callers_reference_may_change_afterwards(pool):
    frames = movie("bar").astype("float32")
    with Registration(frames[0], arena=pool) as registration:
        frames[0] = 0
        assert_found(registration.measure(frames[1:]), SHIFTS[1:], 0.1)


def test_the_masked_reference_is_prepared_once_and_given_back(backend, monkeypatch):
    frames, prepared, run = movie("bar"), [], Preparation.run
    monkeypatch.setattr(Preparation, "run", lambda *arguments: prepared.append(1) or run(*arguments))
    with Arena("64 MiB", backend=backend) as ample:
        with Registration(frames[0], arena=ample) as registration:
            for frame, shift in zip(frames[1:], SHIFTS[1:], strict=True):
                with ample.scope():
                    assert_found(registration.measure(frame), shift, 0.1)
            assert len(prepared) == 2
        assert ample.stats().in_use == 0


def test_threads_share_one_masked_reference(backend):
    frames = movie("bar")
    with Arena("128 MiB", backend=backend) as ample, ThreadPoolExecutor(4) as threads:
        with Registration(frames[0], arena=ample) as registration:
            for found, shift in zip(threads.map(registration.measure, frames[1:]), SHIFTS[1:], strict=True):
                assert_found(found, shift, 0.1)
        assert ample.stats().in_use == 0


@pytest.mark.parametrize(
    ("method", "dtype", "mask"), in_turn(METHODS, ["uint16", "float64"], [None, None, ROWS > 30, ROWS > 30])
)
def test_the_least_arena_has_room_for_it(pool, backend, method, dtype, mask):
    frames, options = movie("black surround").astype(dtype), {"method": method, "mask": mask}
    with Arena(bytes_needed(pool, (128, 128), dtype, **options), backend=backend) as small:
        with Registration(frames[0], arena=small, **options) as registration:
            assert_found(registration.measure(frames[1:3]), SHIFTS[1:3], 0.1)
        assert small.stats().in_use == 0
    with Arena(bytes_needed(pool, (128, 128), dtype, mean=True, **options), backend=backend) as small:
        assert not build_reference(frames[:2], rounds=1, arena=small, **options)[-1, 0]
