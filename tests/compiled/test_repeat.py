"""`repeat` gives what a loop of calls gives."""

import math
import signal
import time

import numpy as np
import pytest

import arena
import arena.numpy as xp
from tests.compiled.helpers import counted, ramp
from tests.interrupts import Interrupt
from tests.support import driver_free


@pytest.fixture(params=["compiled", "eager"])
def mode(request, monkeypatch):
    monkeypatch.setenv("ARENA_COMPILE", "1" if request.param == "compiled" else "0")


@pytest.mark.parametrize("in_numpy", [False, True])
def test_results_replace_the_leading_arguments(pool, mode, in_numpy):
    function = arena.compile(lambda new, old, step, *, gain: (gain * xp.roll(old, 1) + step, new))
    start = np.arange(5, dtype="f4")
    x = start.copy() if in_numpy else pool.asarray(start)
    for rounds in (0, 1, 2, 3, 70, 71):
        new = old = start
        for _ in range(rounds):
            new, old = -np.roll(old, 1) + start, new
        results = function.repeat(rounds, x, x, x, gain=-1.0)
        assert [(type(each), each.tolist()) for each in results] == [
            (type(x), new.tolist()),
            (type(x), old.tolist()),
        ]
        results[0][...] = 99
        assert x.tolist() == start.tolist()


def test_the_state_may_be_a_tree(pool, mode):
    function = arena.compile(lambda state: {"t": state["t"] * 2, "x": [state["x"][0] + state["t"]]})
    for rounds, x, t in (0, [0, 1], 1), (3, [7, 8], 8):
        result = function.repeat(rounds, {"x": [ramp(pool, 2)], "t": 1.0})
        assert (result["x"][0].tolist(), result["t"]) == (x, t)


def test_no_rounds_give_the_arguments_back_whatever_the_results_are(pool):
    function = arena.compile(lambda x, a, b, c: (x + 1, 0, 0, x.sum()))
    x, *rest = function.repeat(0, ramp(pool, 2), 5, 6, None)
    assert (x.tolist(), rest) == ([0, 1], [5, 6, None])
    assert arena.compile(lambda x: None).repeat(0, x) is None


def test_an_argument_that_is_returned_stays_itself(pool, mode):
    @arena.compile
    def function(total, x):
        total += x
        return total, x * 2

    total = ramp(pool, 2)
    result, x = function.repeat(3, total, ramp(pool, 2))
    assert (total.tolist(), result.tolist(), x.tolist()) == ([0, 8], [0, 8], [0, 8])
    assert result.ptr != total.ptr


@pytest.mark.parametrize("in_numpy", [False, True])
def test_only_the_first_round_changes_an_argument_that_is_replaced(pool, mode, in_numpy):
    @arena.compile
    def function(x, y, log):
        x += 1
        log += y
        same = x * 2
        return same, same

    x, y, log = (np.zeros(2, "f4") if in_numpy else pool.zeros(2, "f4") for _ in range(3))
    results = function.repeat(3, x, y, log)
    assert [each.tolist()[0] for each in (*results, x, y, log)] == [14, 14, 1, 0, 8]


def test_the_first_round_has_the_strides_of_the_argument(pool, mode):
    @arena.compile
    def function(x):
        x.reshape(-1)[0] += 1  # of a copy, if x is transposed
        return x * 1

    assert float(function.repeat(3, ramp(pool, 2, 2).T)[0, 0]) == 2


def fista(x, t):
    following = (1 + (1 + 4 * t * t) ** 0.5) / 2
    return x * ((t - 1) / following) + 1, following


def test_a_number_is_carried_without_tracing_again(pool):
    function, x, t = counted(fista), np.arange(3, dtype="f4"), 1.0
    result = function.repeat(41, pool.asarray(x), t)
    for _ in range(41):
        x, t = fista(x, t)
    np.testing.assert_allclose(result[0].get(), x, 1e-5)
    assert (result[1], len(function.traces)) == (t, 1)


def test_a_carried_number_may_change_the_branch(pool):
    function = counted(lambda x, t: (xp.roll(x, 1) + 1 if t < 5 or t > 7 else x * 2, t + 1))
    x, t = function.repeat(10, pool.zeros(3, "f4"), 0.0)
    assert (x.tolist(), t, len(function.traces)) == ([42] * 3, 10, 3)


def test_a_carried_scalar_indexes_a_log(pool):
    @counted
    def function(x, k, log):
        log[k] = x.sum()
        return x * 2, k + 1

    log = pool.zeros(5, "f4")
    assert function.repeat(4, ramp(pool, 2), np.int64(0), log)[1] == 4
    assert (log.tolist(), len(function.traces)) == ([1, 2, 4, 8, 0], 1)


def test_a_static_value_may_change(pool, mode):
    function = arena.compile(lambda x, odd, k: (x + k if odd else x * 2, not odd, k + 1))
    x, *rest = function.repeat(3, ramp(pool, 2), False, 5)
    assert (x.tolist(), rest) == ([12, 16], [True, 8])


@pytest.mark.parametrize(("first", "expected"), [(None, 4), (0.5, 6), (math.inf, math.inf)])
def test_the_first_round_gets_a_number_as_it_is_if_an_array_replaces_it(pool, mode, first, expected):
    @arena.compile
    def function(x, count):
        return (x if count is None else (x + 4 * count).astype(x.dtype)), xp.count_nonzero(x + 1)

    assert float(function.repeat(2, pool.zeros(1, "f4"), first)[0][0]) == expected


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda x: x[1:], r"result 0 is \(2,\) float32 and its argument \(3,\) float32"),
        (lambda x: x.astype("f8"), r"result 0 is \(3,\) float64 and its argument \(3,\) float32"),
        (lambda x: 1.5, "result 0 is a float"),
        (lambda x: (x, x), "do not match the 1 that it was given"),
        (lambda x: {"x": x}, "nested in the same way"),
    ],
)
def test_results_must_match(pool, mode, function, text):
    for rounds in (0, 2):
        with pytest.raises(ValueError, match=text):
            arena.compile(function).repeat(rounds, ramp(pool, 3))


@pytest.mark.parametrize(("rounds", "kind"), [(-1, ValueError), (2.0, TypeError), (True, TypeError)])
def test_rounds_are_counted(rounds, kind):
    with pytest.raises(kind, match="rounds"):
        arena.compile(abs).repeat(rounds, np.ones(2))


def test_the_progress_bar(pool, mode, capsys):
    pytest.importorskip("tqdm")
    function = arena.compile(lambda x, t: (x + 1 if t < 9 else x, t + 1))
    function.repeat(25, ramp(pool, 2), 0.0)
    assert not capsys.readouterr().err
    function.repeat(25, ramp(pool, 2), 0.0, progress=True)
    assert "25/25" in capsys.readouterr().err.split("\r")[-1]


def smoothed(x):
    return (xp.roll(x, 1, 0) + xp.roll(x, -1, 0) + xp.roll(x, 1, 1) + xp.roll(x, -1, 1)) / 4


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_ctrl_c_ends_it_within_half_a_second(pool):
    def interrupt(*_):
        raise Interrupt

    function, x = arena.compile(smoothed), pool.zeros((512, 512), "f4")
    function.repeat(2, x)
    held, earlier = pool.stats().in_use, signal.signal(signal.SIGALRM, interrupt)
    try:
        due = time.perf_counter() + 0.4
        signal.setitimer(signal.ITIMER_REAL, 0.4)
        with pytest.raises(Interrupt):
            function.repeat(10**9, x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert float(x[0, 0]) == 0  # which waits for what was queued
    assert time.perf_counter() - due < 0.5
    assert pool.stats().in_use == held


@pytest.mark.alone
def test_a_million_rounds_leave_the_drivers_memory_flat(gpu_pool):
    function, x = arena.compile(lambda x: smoothed(x) + 1), gpu_pool.zeros((32, 32), "f4")
    function.repeat(10_001, x)
    before = driver_free(gpu_pool)
    assert float(function.repeat(1_000_000, x)[0, 0]) == 1_000_000
    assert driver_free(gpu_pool) >= before


def test_one_array_given_twice_is_parted_by_the_first_round(pool, mode):
    def step(first, second):
        first += 1
        second *= 2
        return second, first

    x = pool.zeros(1, "float32")
    assert [each.item() for each in (*arena.compile(step).repeat(2, x, x), x)] == [4, 3, 2]
