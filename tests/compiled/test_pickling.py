"""A compiled function pickles like its function."""

import copy
import pickle

import numpy as np
import pytest

import arena
from tests.support import run_silently


def plain(x):
    return x * 2


@arena.compile
def decorated(x):
    return x * 2


class Model:
    def __init__(self):
        self.gain = 2

    @arena.compile
    def method(self, x):
        return x * self.gain


@pytest.mark.parametrize("module", ["pickle", "cloudpickle"])
@pytest.mark.parametrize("function", [arena.compile(plain), decorated, Model().method])
def test_a_function_that_has_run_comes_back(backend, function, module):
    function(np.ones(2))
    loaded = pickle.loads(pytest.importorskip(module).dumps(function))
    assert loaded.repeat(3, np.ones(2)).tolist() == [8, 8]


def test_a_decorated_function_goes_by_its_name():
    assert pickle.loads(pickle.dumps(decorated)) is copy.deepcopy(decorated) is decorated
    assert (decorated.__name__, arena.compile(decorated)) == ("decorated", decorated)


def test_a_bound_arena_is_refused(pool):
    with pytest.raises(TypeError, match=r"call using\(\) in the process"):
        pickle.dumps(decorated.using(arena=pool))


def test_cloudpickle_sends_a_scripts_functions_to_another_process():
    pytest.importorskip("cloudpickle")
    stored = run_silently("""
        import pickle, cloudpickle, arena, arena.numpy as xp

        @arena.compile
        def inner(x, *, gain=2):
            return xp.roll(x, 1) * gain

        assert pickle.loads(pickle.dumps(inner)).repeat
        print(cloudpickle.dumps(arena.compile(lambda x: inner(x) + 1)).hex())
    """)
    assert pickle.loads(bytes.fromhex(stored))(np.arange(2)).tolist() == [3, 1]
