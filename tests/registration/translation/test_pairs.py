"""The estimator as one traceable function."""

import numpy as np
import pytest

from arena import Arena, register
from arena.backends.host.backend import HostBackend
from arena.graph.tracer import trace
from arena.layout import Span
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


@pytest.mark.parametrize(
    ("shape", "method", "dtype"), [((64, 64), "precise", "u4"), ((20, 36, 40), "fast", "f2")]
)
def test_every_formula_can_be_traced_for_a_gpu(monkeypatch, shape, method, dtype):
    plain, traced = HostBackend.map, []

    def checked(backend, formula, out, *operands, stream):
        kinds = [each if isinstance(each, Span) else type(each) for each in operands]
        traced.append(
            trace(formula, [np.dtype(each) if each in np.sctypeDict.values() else each for each in kinds])
        )
        plain(backend, formula, out, *operands, stream=stream)

    monkeypatch.setattr(HostBackend, "map", checked)
    reference, frames = (np.asarray(200 + 20 * each, dtype) for each in scene(shape, [1]))
    with Arena("64 MiB", backend="host") as pool:
        assert register(reference, frames[0], method=method, despike=True, arena=pool).valid
        assert register(reference, frames, method=method, arena=pool).valid
    assert traced
