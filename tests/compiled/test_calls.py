"""Arguments and results, and what is traced again."""

import collections
import copy
import dataclasses
import functools
import math
import warnings

import numpy as np
import pytest

import arena
import arena.numpy as xp
from arena import Arena
from tests.compiled.helpers import counted, ramp

Pair = collections.namedtuple("Pair", "one other")


@pytest.fixture(params=["compiled", "eager"])
def mode(request, monkeypatch):
    """What ARENA_COMPILE=0 gives must be the same."""
    monkeypatch.setenv("ARENA_COMPILE", "1" if request.param == "compiled" else "0")


def test_trees_of_arguments_and_results(pool, mode):
    @arena.compile
    def function(pair, table, *, gain):
        return {"sum": pair.one + table["list"][0], "rest": [Pair(pair.other * gain, gain / 2), None, "text"]}

    x = ramp(pool, 2)
    for _ in range(2):
        result = function(Pair(x, x + 1), {"list": [x + 2]}, gain=3.0)
        assert result["sum"].tolist() == [2, 4]
        assert result["rest"][0].one.tolist() == [3, 6]
        assert (result["rest"][0].other, *result["rest"][1:]) == (1.5, None, "text")


def test_results_are_new_arrays(pool, mode):
    x, function = ramp(pool, 4), arena.compile(lambda x: (x, x, x[::-1]))
    results = [each for _ in range(3) for each in function(x)]
    assert len({each.ptr for each in (x, *results)}) == 10
    x[...] = 0
    assert [each.tolist() for each in results] == [[0, 1, 2, 3], [0, 1, 2, 3], [3, 2, 1, 0]] * 3


def test_numpy_in_gives_numpy_out(backend, mode):
    function = arena.compile(lambda x: (x[xp.argsort(-x)], np.sqrt(x).sum()))
    ordered, total = function(np.array([4, 9, 1], ">f4"))
    assert (type(ordered), type(total)) == (np.ndarray, np.float32)
    assert (ordered.tolist(), total) == ([9, 4, 1], 6)


def test_one_arena_argument_gives_arena_results(pool, mode):
    results = arena.compile(lambda a, b: (a + 1, a + b, xp.ones(1)))(np.ones(2, "f4"), ramp(pool, 2))
    assert [(each.device, each.tolist()) for each in results] == [(pool, [2, 2]), (pool, [1, 2]), (pool, [1])]


@pytest.mark.parametrize("in_numpy", [False, True])
def test_arguments_change_in_place_through_views(pool, mode, in_numpy):
    @arena.compile
    def function(x, out):
        x[1:] += 10
        xp.multiply(x, 2, out=out)

    x, out = np.arange(6, dtype="f4"), np.zeros(3, "f4")
    x, out = (x, out) if in_numpy else (pool.asarray(x), pool.asarray(out))
    assert function(x[::-2], out) is None
    assert (x.tolist(), out.tolist()) == ([0, 11, 2, 13, 4, 5], [10, 26, 22])


@pytest.mark.parametrize("convert", [np.array, xp.asarray], ids=["numpy", "arena"])
def test_arguments_that_overlap_see_each_other(pool, mode, convert):
    @arena.compile
    def function(a, b):
        a += 1
        return b * 1

    with pool.scope():
        x, y = (convert(np.zeros(4, "f4")) for _ in range(2))
        for _ in range(2):  # so that a call on arrays that lie apart is ready
            function(x[:3], y[1:])
        assert function(y[:3], y[1:]).tolist() == [1, 1, 0]


def test_a_read_only_argument_is_not_changed(backend):
    x = np.zeros(3)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        arena.compile(lambda x: x.fill(1))(x)
    assert not x.any()


def test_methods_are_traced_for_each_object_without_a_warning(pool):
    class Scaler:
        def __init__(self, gain):
            self.gain = pool.asarray(np.float32(gain))

        @arena.compile
        def apply(self, x):
            return x * self.gain

    x, scalers = ramp(pool, 2), [Scaler(gain) for gain in range(12)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [float(each.apply(x)[1]) for each in scalers] == list(range(12))
    assert Scaler.apply(scalers[3], x).tolist() == [0, 3]
    assert scalers[2].apply.repeat(3, x).tolist() == [0, 8]


def test_a_new_number_traces_nothing(pool):
    function = counted(lambda x, rate, z, k: x * (1 - rate**2) + abs(copy.deepcopy(z)) + k * np.sqrt(k))
    x = ramp(pool, 3)
    for rate, z, k in (0.5, 3 + 4j, np.float32(4)), (-0.0, 1j, np.float32(9)), (2.0, 0j, np.float32(1)):
        result = function(x, rate, z, k)
        assert result.dtype == "float32"
        assert result.tolist() == [value * (1 - rate**2) + abs(z) + k**1.5 for value in range(3)]
    assert len(function.traces) == 1


def test_a_comparison_is_traced_once_for_each_outcome(pool):
    function, x = counted(lambda x, beta: x * beta if beta > 0 else x - beta), ramp(pool, 2)
    assert [float(function(x, beta)[1]) for beta in (2.0, -1.0, 3.0, -5.0, 0.0)] == [2, 2, 3, 6, 1]
    assert len(function.traces) == 2


def test_a_number_whose_value_is_read_is_fixed(pool):
    function, x = counted(lambda x, sigma: x[: int(2 * sigma)] * math.sqrt(sigma)), ramp(pool, 9)
    assert [function(x, sigma).tolist()[-1] for sigma in (1.0, 4.0, 1.0)] == [1, 14, 1]
    assert len(function.traces) == 2


def test_an_error_in_the_arithmetic_of_numbers_is_raised_by_its_own_call(pool):
    function, x = arena.compile(lambda x, scale: x * (1 / scale)), ramp(pool, 2)
    assert function(x, 2.0).tolist() == [0, 0.5]
    with pytest.raises(ZeroDivisionError):
        function(x, 0.0)
    assert function(x, 4.0).tolist() == [0, 0.25]


def test_a_number_may_be_the_key_of_a_users_cache(pool):
    weight = functools.cache(lambda sigma: math.exp(sigma))
    function = arena.compile(lambda x, sigma: x + weight(sigma))
    assert [function(ramp(pool, length), 0.0).tolist() for length in (1, 2)] == [[1], [1, 2]]
    assert weight(0.0) == 1


@pytest.mark.parametrize("kind", ["scalar", "array"])
def test_a_run_time_index_gives_a_view(pool, mode, kind):
    @counted
    def function(x, k):
        row, corner = x[k], x[k, k]
        row += 10
        x[:, 0] = -1
        return row, corner

    for k in (1, -1):
        x, expected = ramp(pool, 3, 3), np.arange(9.0).reshape(3, 3)
        row, corner = function(x, np.int64(k) if kind == "scalar" else pool.asarray(k))
        expected[k] += 10
        expected[:, 0] = -1
        assert (x.tolist(), row.tolist()) == (expected.tolist(), expected[k].tolist())
        assert float(corner) == expected[k, k]


def test_what_is_static_is_traced_for_each_value(pool):
    function, x = counted(lambda x, how: x * len(repr(how))), ramp(pool, 2)
    ways = [1, True, "1", None, (1, 2), [1, 2], slice(2), frozenset([1]), np.float32, abs]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        assert [float(function(x, how)[1]) for how in ways * 2] == [len(repr(how)) for how in ways] * 2
    assert len(function.traces) == len(ways)


def test_each_shape_dtype_and_stride_has_a_trace(pool):
    function, x = counted(lambda x: x + 1), ramp(pool, 4, 4)
    for each in [x, x.T, x[:2], x.astype("i4"), x[1:, 1:], x.copy()] * 2:
        assert function(each).tolist() == (each.get() + 1).tolist()
    assert len(function.traces) == 5


def test_an_argument_that_cannot_be_hashed_is_refused():
    settings = dataclasses.make_dataclass("Settings", ["gain"])(2)
    with pytest.raises(TypeError, match="not a Settings: pass its parts"):
        arena.compile(lambda x, settings: x)(np.ones(2), settings)


def test_tracing_again_and_again_warns_once_and_names_the_argument():
    function, x = arena.compile(lambda x, count: x + count), ramp(Arena("1 MiB", backend="host"), 2)
    with pytest.warns(RuntimeWarning, match="its argument 'count' keeps changing") as caught:
        results = [float(function(x, count)[0]) for count in range(30)]
    assert results == list(range(30))
    assert [each.filename for each in caught] == [__file__]


def test_compiled_functions_are_inlined(pool, mode):
    @arena.compile
    def inner(x, t):
        return x * t, t + 1

    @arena.compile
    def outer(x, t):
        y, t = inner.repeat(3, *inner(x, t))
        same = arena.compile(lambda x: x)(y)
        same += 1  # which is a new array here too
        return y, t

    for t in (1.0, 2.0):
        y, last = outer(ramp(pool, 2), t)
        assert (y.tolist(), last) == ([0, t * (t + 1) * (t + 2) * (t + 3)], t + 4)


def test_an_inlined_function_shares_its_callers_kernel(pool):
    inner = arena.compile(lambda x: x * 2)
    assert arena.compile(lambda x: inner(inner(x) + 1)).plan(ramp(pool, 4)).kernels == 1


def test_switched_off_a_function_runs_each_time_and_can_read_values(pool, monkeypatch):
    monkeypatch.setenv("ARENA_COMPILE", "0")
    function, x = counted(lambda x: x + float(x.sum())), ramp(pool, 2)
    assert (function(x).tolist(), function.repeat(2, x).tolist()) == ([1, 2], [4, 5])
    assert len(function.traces) == 3


def test_using_an_arena(pool, mode):
    with Arena("1 MiB") as other:
        function = arena.compile(lambda x: x + 1).using(arena=other)
        results = [function(ramp(pool, 2)), function(ramp(pool, 2)), function.repeat(1, ramp(pool, 2))]
        assert [(each.device, each.tolist()) for each in results] == [(other, [1, 2])] * 3
    with pytest.raises(TypeError, match="takes an Arena"):
        function.using(arena="1 MiB")
