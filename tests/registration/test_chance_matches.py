"""Scenes in which a wrong peak can look right."""

import numpy as np
import pytest

from arena import register
from benchmarks import synthetic
from tests.registration.scenes import TAPERED, assert_found, noise


def crystal(shift, vacancies):
    places = 9.3 * (np.indices((20, 20)).reshape(2, -1).T - 3.0)
    heights = np.ones(len(places))
    heights[vacancies] = 0
    return synthetic.spots(places - shift, heights, 1.8, (128, 128))


@pytest.mark.parametrize("method", TAPERED)
def test_only_its_defects_tell_a_lattices_periods_apart(pool, method):
    shift = (10.4, -2.2)
    for vacancies in ([], [148, 171, 187, 212, 229, 250]):
        both = np.array([crystal(0, vacancies), crystal(shift, vacancies)]) + 0.02 * noise((2, 128, 128))
        found = register(*both, method=method, arena=pool)
        if vacancies:
            assert_found(found, shift, 0.3)
        else:
            assert not found.valid


def test_a_few_particles_that_line_up_by_chance_are_invalid(pool):
    for seed in (0, 11, 117):
        (case,) = synthetic.drawn(synthetic.sparse, 1, seed)
        found = register(case.reference, case.frame, arena=pool)
        assert found.valid == (abs(found.shift - case.shift).max() < 1) == (seed == 0)
