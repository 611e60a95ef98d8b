"""The estimator as one traceable function."""

import numpy as np
import pytest

from arena import register
from arena.registration.translation.compiled import rings
from arena.registration.translation.pairs import measure_pairs, ring_table
from arena.registration.translation.settings import RING_SCALE
from arena.registration.translation.validity import as_offsets
from tests.registration.scenes import assert_alike
from tests.registration.translation.rig import scene, settings_for


@pytest.mark.parametrize("method", ["precise", "phase"])
def test_each_frame_meets_its_own_reference_at_any_scale(pool, method):
    settings, (first, (second, third, _)) = settings_for((64, 64), method), scene((64, 64))
    references, frames = np.array([first, 1e20 * second]), np.array([second + 100, 1e-20 * third])
    found = measure_pairs(*map(pool.asarray, (references, frames, ring_table(settings))), settings).get()
    assert_alike(as_offsets(found), register(first, second, method=method, arena=pool), 0, 1e-3)
    assert_alike(as_offsets(found), register(second, third, method=method, arena=pool), 1, 1e-3)


@pytest.mark.parametrize("shape", [(1, 90), (25, 75), (256, 300), (5, 27, 16), (64, 64, 64)], ids=str)
def test_the_table_has_each_bin_once_and_the_inner_rings_first(shape):
    settings = settings_for(shape, "precise")
    table, usable = ring_table(settings), [period - 1 + period % 2 for period in settings.periods]
    bins = table[:-1][table[:-1] > 0]
    assert len(set(bins.tolist())) == len(bins) == np.prod(usable[:-1]) * (usable[-1] // 2 + 1) - 1
    assert not table[:-1, table[-1] < RING_SCALE][:, rings._inner_columns(settings.periods) :].any()
