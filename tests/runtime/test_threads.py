"""Many threads, the collector and interrupts, all at once."""

import collections
import contextlib
import gc
import os
import random
import sys
import threading
import time

import numpy as np
import pytest

from arena import Arena, ArenaClosed, ArenaExhausted, StaleArrayError, correlate, fft, register
from arena.layout import Layout
from arena.runtime.call import Call
from tests.support import MIB, on_threads, random_array, run_silently

# ARENA_STRESS=1000000 is the full run.
TAKES = int(os.environ.get("ARENA_STRESS", "16000"))


@contextlib.contextmanager
def hostile_scheduling():
    threshold, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.freeze()  # or each collection would walk all that the test session has imported
    gc.set_threshold(1)
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*threshold)
        gc.unfreeze()


class Parcel:
    """An array in a reference cycle, released by a finalizer."""

    def __init__(self, array):
        self.array, self.cycle = array, self

    def __del__(self):
        self.array.release()


def test_32_threads_hand_arrays_to_each_other(backend):
    passed = collections.deque()
    marked_every = 1 if backend == "host" else max(TAKES // 8000, 1)  # each GPU copy hands the GIL over

    def work(index):
        rng = random.Random(index)
        for serial in range(TAKES // 32):
            array, pattern = pool.array(rng.choice([1, 64, 65, 700]), "uint32"), None
            if serial % marked_every == 0:
                array.set(pattern := np.full(array.shape, index << 24 | serial, "uint32"))
            passed.append((array, pattern))
            if len(passed) > 64:
                array, pattern = passed.popleft()
                assert pattern is None or array.get().tobytes() == pattern.tobytes()
                rng.choice([Parcel, type(array).release, id])(array)

    with Arena(MIB) as pool, hostile_scheduling():
        on_threads(work, 32)
        passed.clear()
        assert pool.array(MIB, "uint8").nbytes == MIB
        assert pool.stats().hits + pool.stats().misses == TAKES // 32 * 32 + 1


def test_a_call_waits_for_other_calls_but_array_does_not(backend):
    everything = Layout.of((MIB,), "uint8")
    with Arena(MIB) as pool:
        with Call(pool._allocator, None, "test") as call:
            call.scratch(everything)
            with pytest.raises(ArenaExhausted, match="scratch of test"):
                pool.array(1, "uint8")
            results = []
            waiter = threading.Thread(target=lambda: results.append(fft.irfftn([4, 4, 4], arena=pool)))
            waiter.start()
            waiter.join(0.2)
            assert results == []
        waiter.join()
        np.testing.assert_allclose(results, [[4, 0, 0, 0]])


@pytest.mark.parametrize("limit", [MIB, 4 * MIB])
def test_a_call_that_waits_for_the_user_s_thread_does_not_block_it_for_good(backend, limit, monkeypatch):
    monkeypatch.setattr("arena.memory.waiting.USER_CODE_PATIENCE_S", (0.01, 0.1))
    with Arena(MIB, limit=limit) as pool, Call(pool._allocator, None, "test") as call:
        call.scratch(Layout.of((MIB,), "uint8"))
        with call.user_code(), pytest.raises(ArenaExhausted) if limit == MIB else contextlib.nullcontext():
            assert on_threads(lambda _: fft.irfftn([4, 4, 4], arena=pool)[0]) == [4]


def test_lazy_frames_may_use_the_library_on_another_thread(backend):
    image = random_array((256, 256), "float32")

    class Lazy:
        shape, dtype = (2, *image.shape), image.dtype

        def __getitem__(self, index):
            largest = pool.stats().capacity // 8
            on_threads(lambda _: fft.irfftn(np.ones(largest, "complex64"), arena=pool))
            return np.stack([image, image])[index]

    with Arena(MIB, limit=4096 * MIB) as pool:
        assert register(image, Lazy(), arena=pool).valid.all()


def test_a_call_does_not_wait_for_the_user_s_arrays(backend):
    with Arena(MIB) as pool, pool.scratch(MIB, "uint8"), pytest.raises(ArenaExhausted, match="1048576"):
        correlate(np.ones(64), np.ones(64), mode="circular", arena=pool)


def test_a_call_keeps_operands_that_are_released_meanwhile(pool):
    array = pool.asarray(np.arange(4))
    with Call(pool._allocator, None, "test") as call:
        span = call.span(array)
        array.release()
        assert pool.zeros(4, "int64").ptr != span.address
        pool.close()
        np.testing.assert_array_equal(call.get(span), np.arange(4))


def test_closing_under_busy_threads_gives_only_clear_errors(backend):
    pool, image = Arena(4 * MIB), random_array((64, 64), "float32")
    running = threading.Barrier(9)

    def work(index):
        correlate(image, image, mode="circular", arena=pool)
        running.wait()
        if index == 8:
            time.sleep(0.05)
            return pool.close()
        try:
            while True:
                correlate(pool.asarray(image) + 1, image, mode="circular").get()
        except (ArenaClosed, StaleArrayError):
            return "stopped"

    assert on_threads(work, 9) == ["stopped"] * 8 + [None]


def test_exit_is_silent_with_globals_and_daemon_threads(backend):
    program = """
        import threading, time
        import numpy as np
        from arena import Arena, correlate

        pool, image = Arena("256 MiB"), np.ones((600, 600))
        array, pinned = pool.asarray(image), pool.pinned(9, "int8")
        exported = pool.zeros(4, "int8").__dlpack__()
        started = threading.Barrier(5)

        def compute():
            correlate(image, image, mode="circular")
            started.wait()
            while True:
                correlate(image, array, mode="circular").get()

        def stay_active():
            with pool.activate():
                started.wait()
                while True:
                    time.sleep(0.001)

        for work in (compute, compute, compute, stay_active):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        time.sleep(0.1)
        print("done")
    """
    assert run_silently(program) == "done"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_use_the_host_and_is_told_about_cuda(backend):
    program = """
        import multiprocessing, warnings
        from arena import Arena, ArenaError

        warnings.simplefilter("ignore", DeprecationWarning)
        pool = Arena("1 MiB")
        array = pool.asarray([1, 2])
        pool.array(4, "int8")

        def child():
            for use in (array.get, lambda: pool.array(4, "int8"), Arena.current, lambda: Arena("1 MiB")):
                try:
                    use()
                    print("works")
                except ArenaError as error:
                    print("spawn" if "spawn" in str(error) else error)
            array.release()
            pool.close()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        print(process.exitcode, int(array.sum()))
    """
    assert run_silently(program).split() == ["works" if backend == "host" else "spawn"] * 4 + ["0", "3"]


def test_a_job_goes_to_the_workers_that_are_idle(monkeypatch):
    from arena.backends import workers

    monkeypatch.setattr(workers, "thread_count", lambda: 8)
    workers.run_all([int] * 8)
    occupied, done = threading.Barrier(4, timeout=30), threading.Event()
    other = threading.Thread(target=workers.run_all, args=([lambda: (occupied.wait(), done.wait())] * 3,))
    other.start()
    try:
        occupied.wait()
        for _ in range(8):
            places, together = [], threading.Barrier(3, timeout=10)
            workers.run_all([lambda meet=together, note=places.append: note(meet.wait())] * 3)
            assert sorted(places) == [0, 1, 2]
    finally:
        done.set()
        other.join()
