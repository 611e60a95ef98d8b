"""Measuring with `motion=`. The tests share few shapes and stack lengths, since each is traced anew."""

import numpy as np
import pytest
from scipy import ndimage

from arena import Arena, ArenaClosed, Registration, Tracker, build_reference, register
from arena.registration.footprint import bytes_needed
from arena.registration.rigid import fit, newton
from tests.registration.rigid.views import SHAPE, assert_found, errors, matrix_of, noisy, stack, view

TURNS = (0.4, 1, (0.3, -0.2)), (17, 1, (2.4, -1.3)), (-100, 1, (-5, 3.6)), (179, 1, (1, 7))
FRAMES, MATRICES = stack(*TURNS)
REFERENCE = view()
Y, X = np.indices(SHAPE) - (np.array(SHAPE)[:, None, None] - 1) / 2


def rigid(pool, reference=REFERENCE, frames=FRAMES, **options):
    return register(reference, frames, motion="rigid", arena=pool, **options)


def test_any_angle_is_found(pool):
    found = rigid(pool)
    assert_found(found, MATRICES)
    assert found.angle == pytest.approx([turn[0] for turn in TURNS], abs=0.01)
    assert found.shift == pytest.approx(np.array([turn[2] for turn in TURNS]), abs=0.01)
    assert found.scale.tolist() == [1] * 4
    assert found.score.min() > 0.99
    assert pool.stats().in_use == 0


def test_the_angle_is_what_scipy_would_undo(pool):
    found = rigid(pool, frames=ndimage.rotate(REFERENCE + 50, -25, reshape=False))  # with black corners
    assert found.valid
    assert found.angle == pytest.approx(25, abs=0.02)
    assert (found.shift.shape, found.angle.shape, found.matrix.shape) == ((2,), (), (3, 3))


def test_a_large_frame_is_fitted_from_coarse_to_fine(pool):
    shape = 201, 210
    matrix = matrix_of(-141, 0.75, (9.5, -14.2), shape)
    reference, frame = noisy(np.array([view(None, shape), view(matrix, shape)]))
    found = register(reference, frame, motion="similarity", arena=pool)
    assert_found(found, matrix, shape=shape)
    assert found.scale == pytest.approx(0.75, abs=1e-4)


def test_scales_are_found_and_a_rigid_fit_owns_up_to_them(pool):
    frames, matrices = stack((3, 0.75), (-60, 1.35, (3, 2)), (120, 1.03), (0, 0.98, (-4, 0.5)))
    assert_found(register(REFERENCE, frames, motion="similarity", arena=pool), matrices, 0.03)
    found = rigid(pool, frames=frames)
    assert not found.valid.any()
    assert found.sigma[2:] == pytest.approx(errors(found, matrices)[2:], rel=0.3)


def test_sigma_follows_the_error_at_the_corners(pool):
    found = [rigid(pool, noisy(REFERENCE, 0.3, 10 + seed), noisy(FRAMES, 0.3, seed)) for seed in range(3)]
    error = np.sqrt(np.mean([errors(each, MATRICES) ** 2 for each in found]))
    assert np.mean([each.sigma for each in found]) == pytest.approx(error, rel=0.4)


def test_frames_without_a_match_are_invalid_and_stay_where_they_are(pool):
    frames = np.array([view(seed=1), 0 * REFERENCE + 7, np.nan * REFERENCE, FRAMES[1]])
    found = rigid(pool, frames=frames)
    assert found.valid.tolist() == [False, False, False, True]
    assert np.isinf(found.sigma[:3]).all()
    assert (found.matrix[:3] == np.eye(3)).all()
    assert not rigid(pool, 0 * REFERENCE).valid.any()


@pytest.mark.parametrize("level", [0, 0.05])
def test_a_round_scene_has_no_angle(pool, level):
    def rings(down, seed):
        return noisy(np.cos(np.hypot(Y - down, X) / 1.5).astype(np.float32), level, seed)

    assert not rigid(pool, rings(0, 0), rings(1.3, 1)).valid


def test_a_symmetric_scene_gets_the_smaller_turn(pool):
    frames = np.array([view(matrix_of(angle)) for angle in (20, 160, -45, -135)])
    found = rigid(pool, REFERENCE + REFERENCE[::-1, ::-1], noisy(frames + frames[:, ::-1, ::-1]))
    assert found.angle == pytest.approx([20, -20, -45, 45], abs=0.05)


def test_lighting_and_units_change_nothing(pool):
    assert_found(rigid(pool, REFERENCE * 1e-30, 1e30 * (FRAMES + 600 + 0.3 * X).astype(np.float32)), MATRICES)


def test_a_fixed_pattern_neither_holds_a_frame_nor_passes_for_one(pool):
    pattern, frames = noisy(0 * REFERENCE, 0.6, 5), noisy(FRAMES)
    frames[0] = noisy(0 * REFERENCE)  # the shutter is closed
    found = rigid(pool, REFERENCE + pattern, frames + pattern)
    assert found.valid.tolist() == [False, True, True, True]
    assert errors(found, MATRICES)[1:].max() < 0.4


def test_a_fixed_pattern_does_not_hold_back_a_small_motion_of_a_smooth_scene(pool):
    matrices = np.array([matrix_of(0.3 * k, 1, (1.2 * k, -0.5)) for k in (-1, 0.7, 1, 1.3)])
    pattern, frames = noisy(0 * REFERENCE, 0.3, 5), np.array([view(each, blur=3) for each in matrices])
    assert_found(rigid(pool, view(blur=3) + pattern, noisy(frames, 0.05) + pattern), matrices, 0.3)


def test_noise_in_the_reference_does_not_bias_the_scale(pool):
    frames, scales = np.array([view(each, blur=3) for each in MATRICES]), []
    for seed in range(4):
        reference = noisy(view(blur=3), 0.4, 10 + seed)
        scales += [register(reference, noisy(frames, 0.4, seed), motion="similarity", arena=pool).scale]
    assert np.mean(scales) == pytest.approx(1, abs=0.0015)


def test_a_white_scene_is_not_taken_for_noise(pool):
    frames = np.array([view(each, blur=0) for each in MATRICES])
    assert_found(rigid(pool, noisy(view(blur=0), seed=1), noisy(frames)), MATRICES, 0.03)


def test_a_fit_that_loses_its_pull_does_not_pass_for_settled(pool, monkeypatch):
    class Spoilt(newton.Step):
        def __init__(self, model, motions, factor, sums):
            sums[1, fit.PULL] = np.nan
            super().__init__(model, motions, factor, sums)

    monkeypatch.setattr(newton, "Step", Spoilt)
    assert rigid(pool).valid.tolist() == [True, False, True, True]


def test_holes_and_masks(pool):
    rng, gaps = np.random.default_rng(0), (abs(Y - 8) < 3) | (abs(X + 11) < 2)
    holed = np.where(gaps | (rng.random(FRAMES.shape) < 0.1), np.nan, FRAMES)
    assert_found(rigid(pool, np.where(gaps, np.inf, REFERENCE), holed), MATRICES, 0.08)
    reference, frames = (np.where(gaps, noisy(x, 30, 1) + 100, x) for x in (REFERENCE, FRAMES))
    assert_found(rigid(pool, reference, frames, mask=~gaps), MATRICES, 0.05)


def test_a_surround_is_masked_unasked(pool):
    reference, frames = (np.where(np.hypot(Y, X) < 34, x + 20, 0) for x in (REFERENCE, FRAMES))
    frames[3] = FRAMES[3]
    found = rigid(pool, reference, frames)
    assert found.valid[:3].all()
    assert errors(found, MATRICES)[:3].max() < 0.03


def test_despike_ignores_hot_pixels(pool):
    rng = np.random.default_rng(0)
    hot = rng.random(SHAPE) < 0.004
    reference, frames = (
        x + hot * rng.uniform(50, 90, x.shape).astype(np.float32) for x in (REFERENCE, FRAMES)
    )
    assert_found(rigid(pool, reference, frames, despike=True), MATRICES, 0.03)


def test_flat_and_dark(pool):
    dark = 100 + noisy(0 * REFERENCE, 5, 1)
    flat = dark + 10 * np.exp(noisy(0 * REFERENCE, 0.5, 2))
    reference, frames = (dark + (flat - dark) * (1 + x / 10) for x in (REFERENCE, FRAMES))
    assert_found(rigid(pool, reference, frames, flat=flat, dark=dark), MATRICES)


def test_max_shift_bounds_the_centre(pool):
    found = rigid(pool, max_shift=(4, 6.5))
    assert found.valid.tolist() == [True, True, False, False]
    assert (abs(found.shift) <= (4, 6.5)).all()
    frames, matrices = stack((0.4,), (17, 1, (0, 2)), (-100, 1, (0, -5.5)), (179,))
    found = rigid(pool, frames=noisy(frames), max_shift=(0, None))
    assert_found(found, matrices, 0.05)
    assert not found.shift[:, 0].any()


def test_a_frame_does_not_depend_on_its_form_or_company(pool):
    frames, reference = noisy(np.concatenate([FRAMES, [view(seed=1)]]), 0.3), REFERENCE.copy()
    with Registration(reference, motion="rigid", arena=pool) as registration:
        reference[...] = 0
        together = registration.measure(frames[1:]).matrix
        assert registration.measure(frames[1]).matrix == pytest.approx(together[0], abs=1e-4)
        for given in (iter(frames[1:4].astype(">f4")), pool.asarray(frames)[1:4]):
            assert registration.measure(given).matrix == pytest.approx(together[:3], abs=1e-4)
        assert registration.measure([]).matrix.shape == (0, 3, 3)
    with pytest.raises(ArenaClosed):
        registration.measure(frames)


def test_the_least_arena_is_enough(pool):
    capacity = bytes_needed(pool, SHAPE, np.float32, motion="rigid", align=True)
    with (
        Arena(capacity, backend=pool.backend) as small,
        Registration(REFERENCE, motion="rigid", arena=small) as turning,
    ):
        assert_found(turning.measure(FRAMES[1]), MATRICES[1])


def test_build_reference_undoes_turns(pool):
    frames, _ = stack(*((angle, 1, (angle / 10, 1)) for angle in (30, 10, -20, 0, -9, 25, -12, 0)))
    mean = build_reference(noisy(frames, 0.4), motion="rigid", rounds=2, arena=pool)
    found = rigid(pool, frames=mean)
    assert found.angle == pytest.approx(0, abs=0.3)  # the frames' median
    assert found.shift == pytest.approx([0, 1], abs=0.3)
    assert (ndimage.affine_transform(mean, found.matrix) - REFERENCE)[16:-16, 20:-20].std() < 0.18


def test_a_tracker_follows_a_turning_scene_that_changes(pool):
    matrices = np.array([matrix_of(70 * step, 1.05**step, (step, -1.5 * step)) for step in range(5)])
    frames = [
        view(each, seed=step) + view(each, seed=step + 1) + view(each, seed=step + 2)
        for step, each in enumerate(matrices)
    ]
    with Tracker(frames[0], motion="similarity", window=2, arena=pool) as tracker:
        found = tracker.measure([*frames[1:3], 0 * frames[0], *frames[3:]])
    assert found.valid.tolist() == [True, True, False, True, True]
    assert found.angle == pytest.approx([70, 140, 140, 210, 280], abs=0.6)
    assert errors(found, matrices[[1, 2, 2, 3, 4]]).max() < 0.7


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((30, 40, 40), {}, "2-D images, not a volume"),
        ((8, 400), {}, "at least 24 pixels"),
        (SHAPE, {"motion": "affine"}, "'shift', 'rigid' or 'similarity', not 'affine'"),
        (SHAPE, {"method": "phase"}, "leave out method='phase'"),
        (SHAPE, {"subpixel": False}, "leave out subpixel=False"),
        (SHAPE, {"expected": (3, 4)}, "takes no expected="),
    ],
)
def test_what_cannot_be_combined_is_refused(pool, shape, options, words):
    with pytest.raises(ValueError, match=words):
        Registration(np.zeros(shape), arena=pool, **{"motion": "rigid"} | options)
