"""Ctrl-C on any line, and at any moment, leaves an arena as it was."""

import contextlib
import os
import signal
import sys
import threading

import numpy as np
import pytest

import arena.numpy as xp
from arena import Arena, Correlator, Registration, convolve, fft
from arena import compile as compiled
from arena.interrupts import Section
from arena.layout import Layout
from arena.runtime.call import Call
from arena.runtime.scope import open_scopes
from tests.interrupts import Interrupt, at_every_line, at_random
from tests.support import KIB, MIB, on_threads, random_array

# ARENA_INTERRUPTS=20000 is the full run.
COUNT = int(os.environ.get("ARENA_INTERRUPTS", "300"))
TRACEBACKS = []
CAPACITY = 32 * MIB
IMAGE = random_array((64, 64), "float32")
FRAMES = np.stack([np.roll(IMAGE, step, 0) for step in range(3)])


@compiled
def flipped(x, step):
    return x[::-1] + step


class Work:
    """Things to interrupt. Each checks its own result, so running it again shows lasting damage."""

    def __init__(self, pool):
        self.pool, self.image, self.stream = pool, pool.asarray(IMAGE), None
        if pool.backend == "cuda":
            import pycuda.driver

            with pool.activate():
                self.stream = pycuda.driver.Stream()
        self.registration = Registration(IMAGE, method="fast", arena=pool)
        self.correlator = Correlator(IMAGE[:5, :5], IMAGE.shape, "valid", arena=pool)

    def take_and_drop(self):
        self.pool.array(300, "u1")

    def take_and_release(self):
        for array in [self.pool.array(size, "u1", stream=self.stream) for size in (300, 300, 7000)]:
            array.release()

    def empty_the_cache(self):
        self.pool.array(CAPACITY // 64, "u1")
        self.pool.array(CAPACITY // 32, "u1")
        self.pool._allocator.pool.trim()

    def blocks(self):
        pool = self.pool
        with pool.trace(), pool.scope() as scope, pool.activate(), pool.scratch(64, "f4") as scratch:
            scope.keep(pool.array(9, "u1"))
            pool.array(9, "u1"), scratch.__dlpack__()

    def arithmetic(self):
        np.testing.assert_array_equal((self.image + 1).get(), IMAGE + 1)

    def functions(self):
        spectrum = xp.fft.rfft2(xp.roll(self.image, 1, 0))
        assert abs(complex(spectrum[0, 0]) - float(self.image.sum(stream=self.stream))) < 0.01

    def transfers(self):
        data = np.arange(160_000, dtype="i4")
        assert np.array_equal(self.pool.asarray(data, stream=self.stream).get(stream=self.stream), data)

    def compiled_call(self):
        assert flipped(self.image, 0.0).get()[-1, 0] == IMAGE[0, 0]

    def compiled_repeat(self):
        assert flipped.using(stream=self.stream).repeat(1, self.image, 0.0).get()[-1, 0] == IMAGE[0, 0]

    def transform(self):
        spectrum = fft.rfftn(self.image, stream=self.stream).get()
        assert abs(spectrum[0, 0] - IMAGE.sum()) < 0.01

    def convolution(self):
        result = convolve(IMAGE, [[2.0]], arena=self.pool, stream=self.stream)
        assert abs(result - 2 * IMAGE).max() < 1e-4

    def correlation(self):
        assert abs(self.correlator(FRAMES)[0, 0, 0] - (IMAGE[:5, :5] ** 2).sum()) < 0.01

    def one_frame(self):
        assert self.registration.measure(FRAMES[1], stream=self.stream).shift.round().tolist() == [-1, 0]

    def stack(self):
        assert self.registration.measure(FRAMES, stream=self.stream).shift[:, 0].round().tolist() == [
            0,
            -1,
            -2,
        ]


KINDS = [name for name in vars(Work) if not name.startswith("_")]


def state(pool):
    stats, contexts = pool.stats(), None
    if pool.backend == "cuda":
        import pycuda.driver
        from cuda.bindings.driver import cuCtxGetCurrent

        contexts = pycuda.driver.Context.get_current() is None, int(cuCtxGetCurrent()[1])
    scopes = [scope for scope in open_scopes.get() if scope._allocator is not None]
    calls = len(pool._allocator.queue._current()), len(pool._allocator.timelines)
    return stats.in_use, stats.exported, stats.capacity, stats.largest_free, contexts, scopes, calls


@pytest.fixture(params=[False, True], ids=["plain", "debug"])
def work(request, backend):
    with Arena(CAPACITY, debug=request.param) as pool:
        work = Work(pool)
        yield work
        work.registration.close(), work.correlator.close(), work.image.release()
        # From another thread, which a lock that was left taken would stop.
        assert on_threads(lambda _: pool.array(CAPACITY - 512, "u1").nbytes) == [CAPACITY - 512]


@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupt_on_any_line(work, kind):
    action, before, count = getattr(work, kind), state(work.pool), 0
    for place in at_every_line(action):
        assert state(work.pool) == before, place
        assert not work.registration._comparison.search._measurer._single_batch._spare_user, place
        action()
        count += 1
    assert count > 20


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("kinds", [KINDS[:1], KINDS[1:6], KINDS[6:]], ids=["takes", "short", "long"])
def test_interrupts_at_random(work, kinds):
    before = state(work.pool)
    for kind in kinds:
        action = getattr(work, kind)
        for number in at_random(action, -(-COUNT // len(kinds))):
            if number % 7 == 0:  # else the next interrupt may land in the repair
                assert state(work.pool) == before, (kind, number)
        action()
    assert state(work.pool) == before


@contextlib.contextmanager
def interrupting(name):
    """Raise as a function of this name is entered, and keep the traceback as a notebook does."""

    def trace(frame, event, argument):
        if frame.f_code.co_name == name:
            raise Interrupt

    sys.settrace(trace)
    try:
        with pytest.raises(Interrupt) as raised:
            yield
    finally:
        sys.settrace(None)
    TRACEBACKS[:] = [raised.tb]


def test_a_call_whose_exit_was_skipped_holds_nothing(backend):
    with Arena(MIB) as pool:
        with interrupting("_exit"), Call(pool._allocator, None, "test") as call:
            call.scratch(Layout.of((MIB,), "uint8"))
        assert pool.stats().in_use == 0
        assert on_threads(lambda _: fft.irfftn([4, 4, 4], arena=pool)[0]) == [4]


def test_a_scope_whose_exit_was_skipped_takes_nothing_more(pool):
    with interrupting("_exit"), pool.scope():
        inside = pool.array(4, "int32")
    later = pool.zeros(4, "int32")
    TRACEBACKS.clear()
    assert ["released" in repr(array) for array in (inside, later)] == [True, False]


def test_an_interrupted_wait_leaves_the_line(backend):
    with Arena(MIB) as pool:
        holding, done = threading.Event(), threading.Event()

        def hold():
            with Call(pool._allocator, None, "test") as call:
                call.scratch(Layout.of((MIB,), "uint8"))
                holding.set()
                done.wait()

        holder = threading.Thread(target=hold)
        holder.start()
        holding.wait()
        with interrupting("_try_turn"):
            fft.irfftn([4, 4, 4], arena=pool)
        done.set()
        holder.join()
        assert on_threads(lambda _: fft.irfftn([4, 4, 4], arena=pool)[0]) == [4]


def test_blocks_still_serve_as_decorators_and_in_an_exit_stack(pool):
    taken = []
    fill = pool.scope()(lambda: taken.append(pool.array(KIB, "u1")))
    fill(), fill()
    with contextlib.ExitStack() as stack:
        taken.append(stack.enter_context(pool.scratch(KIB, "u1")))
        assert pool.stats().in_use == KIB
    assert (len(taken), pool.stats().in_use) == (3, 0)


def test_looking_at_a_section_does_not_end_it():
    ended = []
    section = Section(lambda section: section.defer(lambda: ended.append(True)))
    assert hasattr(section, "__exit__")
    with section:
        assert hasattr(section, "__exit__")
        assert not ended
    assert ended == [True]
