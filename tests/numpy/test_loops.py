"""Whole loops give NumPy's results, and leave nothing behind."""

import numpy as np
import pytest

import arena.numpy as xp
from arena import Arena
from tests.numpy.loops import LOOPS
from tests.support import MIB, no_collector, on_threads

SCENE = np.random.default_rng(0).random((48, 60), "float32")
loops = pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)


def run(loop, pool):
    with pool.scope():  # which only says where new arrays go: the check comes before it ends
        result = loop(xp, xp.asarray(SCENE)).get()
        return result, pool.stats().in_use + pool.stats().exported


def assert_like_numpy(result, loop):
    expected = loop(np, SCENE)
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=0, atol=2e-4 * abs(expected).max())


@loops
@pytest.mark.parametrize("debug", [False, True], ids=["plain", "debug"])
def test_a_loop_equals_numpy_and_leaves_nothing(backend, loop, debug):
    with Arena(8 * MIB, debug=debug) as pool, no_collector():
        for _ in range(2):  # the second time takes the quick path
            result, held = run(loop, pool)
            assert_like_numpy(result, loop)
            assert held == 0


def test_threads_share_an_arena(pool):
    results = on_threads(lambda number: [run(LOOPS[number], pool)[0] for _ in range(3)], len(LOOPS))
    for loop, repeats in zip(LOOPS, results, strict=True):
        for result in repeats:
            assert_like_numpy(result, loop)
    assert pool.stats().in_use == 0
