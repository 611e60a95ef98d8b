"""Offsets with angles, and `align` with them."""

import dataclasses
import pickle

import numpy as np
import pytest
from scipy import ndimage

from arena import Offsets, Registration
from arena.registration.align import align
from arena.registration.offsets import rigid_offsets
from tests.registration.rigid.views import SHAPE, matrix_of, stack, view

MOTIONS = (0, 1, (0, 0)), (17, 1.2, (2.4, -1.3)), (-100, 0.8, (-5, 3.6)), (180, 1, (0, 0))
FRAMES, MATRICES = stack(*MOTIONS)
ANGLES, SCALES, SHIFTS = map(np.array, zip(*MOTIONS, strict=True))
PLAIN = Offsets(SHIFTS, np.ones(4), np.ones(4), np.ones(4, bool))
OFFSETS = rigid_offsets(PLAIN, ANGLES, SCALES, SHAPE)


def test_the_matrix_is_a_shift_and_then_scipys_turn():
    offsets = dataclasses.replace(OFFSETS, shift=np.rint(SHIFTS), scale=np.ones(4))
    by_steps = ndimage.rotate(ndimage.shift(FRAMES[1], offsets.shift[1]), offsets.angle[1], reshape=False)
    at_once = ndimage.affine_transform(FRAMES[1], offsets.matrix[1])
    assert abs(by_steps - at_once)[20:-20, 20:-20].max() < 1e-4
    assert pickle.loads(pickle.dumps(OFFSETS)).matrix == pytest.approx(MATRICES)


def test_a_plain_shift_has_no_turn_also_from_an_old_pickle():
    old = object.__new__(Offsets)
    vars(old).update(shift=SHIFTS, sigma=PLAIN.sigma, score=PLAIN.score, valid=PLAIN.valid)
    for offsets in (PLAIN, pickle.loads(pickle.dumps(old))):
        assert (offsets.angle.tolist(), offsets.scale.tolist()) == ([0] * 4, [1] * 4)
        assert offsets.matrix == pytest.approx(np.array([matrix_of(shift=shift) for shift in SHIFTS]))
    assert Offsets(np.arange(3.0), 1, 1, True).matrix[:, 3].tolist() == [0, -1, -2, 1]


@pytest.mark.parametrize(("interpolation", "order"), [("fourier", 3), ("linear", 1), ("nearest", 0)])
def test_align_is_scipys_affine_transform(pool, interpolation, order):
    moved = align(FRAMES, OFFSETS, SHAPE, interpolation=interpolation, arena=pool)
    for frame, matrix, found in zip(FRAMES, MATRICES, moved, strict=True):
        at = np.tensordot(matrix[:2], [*np.indices(SHAPE), np.ones(SHAPE)], 1)
        beyond = np.maximum(-at, at - np.reshape(SHAPE, (2, 1, 1)) + 1).max(0)
        expected = ndimage.map_coordinates(frame, at, order=order, mode="mirror")
        assert abs(found - expected)[beyond < 1e-9].max() < 1e-5
        assert not found[beyond > 0.5].any()
        assert found[beyond < 0.5].all()


def test_align_measures_if_it_must(pool):
    with Registration(view(), motion="similarity", arena=pool) as registration:
        found = registration.align(FRAMES)
    expected = [ndimage.affine_transform(*each) for each in zip(FRAMES, MATRICES, strict=True)]
    assert abs(found - expected)[:, 20:-20, 28:-28].max() < 0.01


def test_one_turn_serves_a_stack_of_counts(pool):
    offsets = rigid_offsets(Offsets(np.zeros(2), 1, 1, True), 180, 1, SHAPE)
    counts = (1000 + 100 * FRAMES).astype(np.uint16)
    moved = align(counts, offsets, SHAPE, out=np.empty_like(counts), arena=pool)
    assert np.array_equal(moved, counts[:, ::-1, ::-1])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scale": SCALES * [1, 1, 0, 1]}, "frame 2 has angle -100.0 and scale 0.0"),
        ({"angle": ANGLES + np.array([0, np.nan, 0, 0])}, "frame 1 has angle nan"),
        ({"angle": ANGLES[:3]}, "each frame needs one of each"),
        ({"centre": OFFSETS.centre + 1}, r"turn frames of shape \(66, 90\)"),
    ],
)
def test_offsets_that_make_no_sense_are_refused(pool, changes, words):
    with pytest.raises(ValueError, match=words):
        align(FRAMES, dataclasses.replace(OFFSETS, **changes), SHAPE, arena=pool)
