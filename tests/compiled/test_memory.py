"""Plans, and what a compiled function takes and keeps."""

import functools
import gc
import re
import types
import warnings
import weakref

import numpy as np
import pytest

import arena
import arena.numpy as xp
from arena import Arena, ArenaExhausted
from arena.compiled.variants import MOST_TRACES
from tests.compiled.helpers import counted, line_below, new_stream, ramp
from tests.compiled.steps import CASES
from tests.support import KIB, MIB, no_collector, on_threads


def centred(x):
    ordered = xp.sort(x * 2, axis=1)
    return ordered - ordered.mean()


def like(*shape, dtype="float32"):
    return types.SimpleNamespace(shape=shape, dtype=dtype)


def test_a_plan_takes_no_memory_and_runs_nothing(pool):
    function, x = arena.compile(lambda x, y: xp.add(x, centred(y), out=x)), ramp(pool, 8, 8)
    assert function.plan(x, like(8, 8)).peak_bytes == function.plan(x, x.T.copy()).peak_bytes
    before = pool.stats()
    huge = function.using(arena=pool).plan(like(1 << 17, 1 << 13), like(1 << 17, 1 << 13))
    assert huge.peak_bytes >= 1 << 32
    assert (pool.stats(), float(x[0, 1])) == (before, 1)


def test_a_plan_lists_its_kernels_with_the_users_lines(backend):
    first = line_below(4).rstrip(":")

    @arena.compile
    def function(x, flat):
        gain = 1 / flat.mean()
        return x * gain + 1

    plan = function.plan(like(64, 64), like(64, 64))
    setup, each_round = str(plan).split("Each round:")
    assert (plan.kernels, setup.partition(" a round")[0]) == (1, "function: 1 kernel")
    assert f"{first}  gain = 1 / flat.mean()" in setup
    assert "return x * gain + 1" in each_round
    assert ("__global__" in plan.source) == (backend == "cuda")


def test_planning_many_sizes_does_not_warn():
    function = arena.compile(lambda x: x + 1).using(arena=Arena(KIB, backend="host"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [function.plan(like(side, 64)).peak_bytes for side in range(1, 12)] == [*range(256, 3072, 256)]


def exact_arena(function, given):
    """One with room for the arguments and the plan, and the arguments in it."""

    def placed(pool):
        return [pool.asarray(each) if isinstance(each, np.ndarray) else each for each in given]

    with Arena(16 * MIB) as large:
        arguments = placed(large)
        size = large.stats().in_use + function.plan(*arguments).peak_bytes
    return (pool := Arena(size)), placed(pool)


@pytest.mark.parametrize("name", CASES)
def test_the_arguments_and_the_peak_are_enough(backend, name):
    step, state, constants = CASES[name]
    function = arena.compile(functools.partial(step, xp))
    pool, arguments = exact_arena(function, [*state, *constants])
    with pool, no_collector():
        for rounds in (None, 3, None, 2) if state else (None, None):
            expected = state
            for _ in range(rounds or 1):
                expected = step(np, *expected, *constants)
            results = function(*arguments) if rounds is None else function.repeat(rounds, *arguments)
            results = [each.get() for each in results]
            for ours, theirs in zip(results, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, 0, 5e-3 * abs(theirs).max())


def changed_in_place(x, same):
    x += 1
    return xp.roll(x, 1), same


@pytest.mark.parametrize(
    ("function", "second"),
    [
        (changed_in_place, np.ones(1024, "f4")),
        (lambda x, k: (xp.roll(x, 1) + 1, k + 1), 0),
        (lambda x, total: (xp.roll(x, 1) + 1 + 0 * total, x.sum()), 0.0),
    ],
    ids=["in place", "a counter", "a number becomes an array"],
)
def test_the_peak_is_enough_for_a_loop_that_takes_single_rounds(backend, function, second):
    function = arena.compile(function)
    pool, arguments = exact_arena(function, [np.zeros(1024, "f4"), second])
    with pool, no_collector():
        assert float(function.repeat(5, *arguments)[0][0]) == 5


def test_what_does_not_fit_does_not_start_and_names_a_size_that_does(backend):
    @arena.compile
    def function(x):
        x += 1
        return centred(x).max()

    with Arena(80 * KIB) as pool:
        x = pool.zeros((128, 128), "f4")
        with pytest.raises(ArenaExhausted, match=r"(?s)has not started.*ordered = xp.sort\(x \* 2") as raised:
            function(x)
        assert (x.get().any(), pool.stats().in_use) == (False, x.nbytes)
    with Arena(int(re.search(r"\((\d+) bytes\) would do", str(raised.value))[1])) as pool:
        assert float(function(pool.zeros((128, 128), "f4"))) == 0


@pytest.mark.parametrize("debug", [False, True], ids=["plain", "debug"])
def test_a_scope_takes_the_results_and_nothing_else_is_held(backend, debug):
    with Arena(MIB, debug=debug) as pool, no_collector():
        x, gain = ramp(pool, 2, 2), ramp(pool, 2, 2)[1]
        function, before = arena.compile(lambda x: centred(x * gain)), pool.stats().in_use
        for _ in range(3):
            with pool.scope():
                results = function(x), function.repeat(1, x)
                assert [each.tolist() for each in results] == [[[-8, -2], [0, 10]]] * 2
                assert pool.stats().in_use == 2 * before
            assert pool.stats().in_use == before
        with pool.scope():
            assert arena.compile(lambda: xp.ones(2))().device is pool


def test_work_on_a_stream_is_in_order_with_the_rest(gpu_pool):
    function = arena.compile(lambda x: xp.roll(x, 1) + 1)
    bound, x = function.using(stream=new_stream(gpu_pool)), gpu_pool.zeros(1 << 20, "f4")
    for _ in range(3):
        x = function(bound.repeat(100, bound(x + 1)))
    assert np.unique(x.get()).tolist() == [309]


def test_a_function_keeps_no_arena_alive(backend):
    function = arena.compile(lambda x, k: centred(xp.fft.fft2(x).real)[k])
    with no_collector():
        pool = Arena(4 * MIB)
        function(ramp(pool, 4, 4), np.int64(1))
        function.plan(ramp(pool, 4, 4), np.int64(1))
        gc.collect()  # tracing may leave cycles
        allocator = weakref.ref(pool._allocator)
        del pool
        assert allocator() is None


def test_a_method_keeps_no_object_alive(pool):
    class Model:
        @arena.compile
        def step(self, x):
            return x * self.gain

    model = Model()
    model.gain = ramp(pool, 2)
    with no_collector():
        assert model.step.repeat(2, model.gain).tolist() == [0, 1]
        del model
        assert pool.stats().in_use == 0


def test_caches_are_bounded_and_end_with_the_function():
    with Arena(MIB, backend="host") as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        function, x, programs = counted(lambda x, k: x + k), ramp(pool, 2), pool._allocator.programs
        for k in [*range(MOST_TRACES + 20), 0]:
            function(x, k)
        gc.collect()
        assert (len(function.traces), len(programs) <= MOST_TRACES) == (MOST_TRACES + 21, True)
        del function
        gc.collect()
        assert len(programs) == 0


def test_threads_share_a_function_in_an_arena_with_room_for_one_call(backend):
    function = counted(lambda x, gain: centred(x * gain).max(axis=0))
    pool, (x, _) = exact_arena(function, [np.arange(4096, dtype="f4").reshape(64, 64), 1.0])
    function, data = function.using(arena=pool), x.get()
    x.release()

    def work(number):
        return [float(function(data, float(number + step))[-1]) for step in range(10)]

    with pool:
        assert on_threads(work, 6) == [[4095 * (number + step) for step in range(10)] for number in range(6)]
    assert len(function.traces) <= 2


def test_threads_repeat_one_function_with_their_own_numbers(pool):
    function = counted(lambda x, step: xp.roll(x, 1) + step + 0 * x.max())

    def work(number):
        x = pool.zeros(64, "f4")
        for _ in range(5):
            x = function(function.repeat(9, x, float(number)), float(number))
        return set(x.tolist())

    assert on_threads(work, 6) == [{50 * number} for number in range(6)]
    assert len(function.traces) == 1
