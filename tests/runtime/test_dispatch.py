"""The quick path keeps every rule of the full one."""

import threading

import numpy as np
import pytest

from arena import Arena, ArenaExhausted, StaleArrayError
from arena.runtime import dispatch
from tests.support import KIB, assert_matches, on_threads


def warm(work):
    for _ in range(3):
        work()


def test_a_repeated_operation_opens_no_call(pool, monkeypatch):
    a = pool.asarray(np.arange(6.0))

    def work():
        b = a * 2.0 + a
        b[1:] = a[:-1]
        b += a
        return float(b.sum())

    warm(work)
    monkeypatch.setattr(dispatch, "Call", None)
    assert work() == 25


def test_a_stale_operand_is_refused_after_the_path_is_warm(pool):
    a, b = pool.zeros(4, "f4"), pool.zeros(4, "f4")
    warm(lambda: (a + b, a.__iadd__(b), b.__iadd__(a)))
    b.release()
    for use in (lambda: a + b, lambda: a.__iadd__(b), lambda: b.__iadd__(a)):
        with pytest.raises(StaleArrayError):
            use()


def test_python_integers_are_checked_each_time(pool):
    small, wide, floats = (pool.asarray([1, 2], dtype) for dtype in ("uint8", "uint64", "float32"))
    warm(lambda: (small + 1, small < 1, wide + 1, floats * 2))
    for number in (256, -1, 2**70):
        with pytest.raises(OverflowError):
            small + number
    assert [(small < number).get().all() for number in (256, -1, 2**63, 2**70, -(2**70))] == [1, 0, 1, 1, 0]
    assert_matches(wide + 2**63, np.array([1, 2], "uint64") + 2**63)
    assert_matches(floats * 2**70, np.array([1, 2], "float32") * 2**70)


def test_overlap_is_seen_after_the_same_layouts_ran_apart(pool):
    a, b, expected = pool.asarray(np.arange(9000.0)), pool.asarray(np.arange(9000.0)), np.arange(9000.0)
    warm(lambda: b[2:].__iadd__(a[:-2]))
    a[2:] += a[:-2]
    expected[2:] += expected[:-2]
    assert_matches(a, expected, 0)


def test_results_join_scopes_and_traces(pool):
    a = pool.zeros(4, "f4")
    warm(lambda: a + 1)
    with pool.scope():
        lost = a + 1
    with pool.trace() as trace:
        a + 1
    assert ("released" in repr(lost), "1 takes" in repr(trace)) == (True, True)


def test_a_full_arena_says_so(backend):
    with Arena(2 * KIB) as pool:
        a = pool.zeros(KIB, "uint8")
        warm(lambda: a + 1)
        _kept = a + 1
        with pytest.raises(ArenaExhausted):
            a + 1


def test_a_block_is_not_reused_under_an_operation_on_it(pool):
    """One thread adds to arrays while another releases them and takes their blocks."""
    shared, done = [pool.zeros(64, "int32")], threading.Event()

    def work(role):
        while role and not done.is_set():
            try:
                shared[0].__iadd__(1)
            except StaleArrayError:
                continue
        try:
            for _ in range(0 if role else 1500):
                old, shared[0] = shared[0], pool.array(64, "int32")
                old.release()
                assert not pool.zeros(64, "int32").get().any()
        finally:
            done.set()

    on_threads(work, 3)
