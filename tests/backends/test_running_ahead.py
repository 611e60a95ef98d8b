"""Values that workers compute before they are asked for."""

import os
import threading

import pytest

from arena.backends import workers
from arena.backends.workers import Ahead, run_ahead
from tests.support import run_silently

PATIENCE_S = 20


def test_they_run_side_by_side_while_the_caller_goes_on_and_are_computed_once(monkeypatch):
    monkeypatch.setattr(workers, "thread_count", lambda: 3)
    together, threads = threading.Barrier(4, timeout=PATIENCE_S), []

    def compute():
        threads.append(threading.get_ident())
        together.wait()
        return threading.get_ident()

    values = [Ahead(compute) for _ in range(3)]
    run_ahead(values)
    together.wait()
    assert sorted(value.result() for value in values) == sorted(threads)
    assert len({*threads, threading.get_ident()}) == 4


def test_an_error_spares_the_other_values_and_comes_when_its_own_is_asked_for(monkeypatch):
    monkeypatch.setattr(workers, "thread_count", lambda: 1)
    failing, reached = Ahead(lambda: 1 / 0), threading.Event()
    run_ahead([failing, Ahead(reached.set)])
    assert reached.wait(PATIENCE_S)
    with pytest.raises(ZeroDivisionError):
        failing.result()


def test_the_caller_computes_what_no_worker_has_reached(monkeypatch):
    monkeypatch.setattr(workers, "thread_count", lambda: 1)
    free, waiting = threading.Event(), Ahead(threading.get_ident)
    run_ahead([Ahead(lambda: free.wait(PATIENCE_S)), waiting])
    try:
        assert waiting.result() == threading.get_ident()
    finally:
        free.set()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_an_exit_finishes_what_has_begun_and_drops_the_rest_and_a_child_waits_for_neither():
    program = """
        import os, signal, sys, threading, time, warnings
        from arena.backends import shutdown, workers

        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        workers.thread_count, shutdown.PATIENCE_S = lambda: 1, 0
        begun = threading.Event()

        def outlast_the_program():
            begun.set()
            while workers._ahead.tasks:
                time.sleep(0.01)
            time.sleep(0.2)
            print("finished")

        workers.run_ahead([workers.Ahead(outlast_the_program), workers.Ahead(lambda: print("not dropped"))])
        begun.wait()
        if not os.fork():
            signal.alarm(10)
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_silently(program).split() == ["3", "finished"]
