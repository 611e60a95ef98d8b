"""Leases, exports and scopes."""

import asyncio
import contextlib
import contextvars
import copy
import gc
import itertools
import weakref

import numpy as np
import pytest

from arena import Arena, ArenaError, ArenaExhausted, Registration, StaleArrayError, correlate, fft
from tests.support import KIB, MIB, no_collector, on_threads, random_array


def test_releasing_a_view_ends_the_lease_for_all(pool):
    array = pool.zeros((4, 4), "complex64")
    address, view = array.ptr, array.T[1:].transpose()
    on_threads(lambda _: view.release(), 4)
    successor = pool.zeros((4, 4), "complex64")
    assert successor.ptr == address
    touches = [
        lambda a: a.get(),
        lambda a: a.set(np.ones(a.shape)),
        lambda a: a.fill(1),
        lambda a: a.ptr,
        lambda a: a[0],
        lambda a: a.T,
        lambda a: a.sum(),
        lambda a: a.real,
        lambda a: 1 + a,
        lambda a: successor[:, : a.shape[1]] * a,
        lambda a: a.__dlpack__(),
        lambda a: a.used_on(None),
        lambda a: fft.fftn(successor[:, : a.shape[1]], out=a),
        np.asarray,
        copy.copy,
        pool.asarray,
        fft.fftn,
    ]
    for stale in (array, view):
        for touch in touches:
            with pytest.raises(StaleArrayError, match="released"):
                touch(stale)
        stale.release()
    assert "released" in repr(array)
    assert (view.shape, complex(successor.sum()), pool.stats().in_use) == ((4, 3), 0, 256)


def test_the_last_view_holds_the_block_and_nothing_waits_for_the_collector(pool):
    with no_collector():
        view = pool.zeros(1000, "uint8")[10:].reshape(2, -1).T
        assert pool.stats().in_use == 1024
        del view
        assert pool.stats().in_use == 0


def test_no_library_object_is_in_a_cycle(backend):
    def work():
        pool, image = Arena("32 MiB"), random_array((64, 64), "float32")
        with pool.scope(), pool.trace(), pool.scratch((64, 64), "float32") as scratch:
            scratch.set(image)
            getattr(scratch, "gpudata", None)
            correlate(scratch + 1, fft.irfftn(fft.rfftn(scratch)), mode="circular").sum().get()
            Registration(image, arena=pool).measure(scratch)
        return weakref.ref(pool)

    work()  # imports make garbage of their own
    with no_collector():
        assert work()() is None
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        ours = [thing for thing in gc.garbage if type(thing).__module__.startswith("arena")]
        gc.garbage.clear()
    assert ours == []


def test_scratch_is_released_on_an_exception(pool):
    with pytest.raises(ZeroDivisionError), pool.scratch(100, "uint8") as scratch:
        raise ZeroDivisionError
    assert "released" in repr(scratch)
    assert pool.stats().in_use == 0


def test_a_smaller_retry_inside_the_handler_succeeds(backend):
    def attempt(size):
        with pool.scratch(size, "complex64") as first, pool.scratch(size, "complex64") as second:
            return fft.fftn(first.fill(1) + second.fill(1)).shape

    with Arena(MIB) as pool:
        try:
            outcome = attempt(60_000)
        except ArenaExhausted:
            outcome = attempt(8192), pool.array(MIB, "uint8").shape
    assert outcome == ((8192,), (MIB,))


def test_an_export_keeps_its_block_out_of_reuse(pool):
    array = pool.zeros(1000, "uint8")
    address, capsule = array.ptr, array.__dlpack__()
    array.release()
    assert (pool.stats().in_use, pool.stats().exported) == (0, 1024)
    assert pool.array(1000, "uint8").ptr != address
    assert "export" in pool.report()
    del capsule
    assert (pool.stats().exported, pool.array(1000, "uint8").ptr) == (0, address)


def test_a_host_export_outlives_its_arena():
    with Arena("64 MiB", backend="host") as pool:
        tail = np.asarray(pool.asarray(np.arange(5.0)))[3:]
    del pool
    np.testing.assert_array_equal(tail, [3, 4])


def test_a_finalizer_may_release_while_the_arena_is_busy(pool, monkeypatch):
    class Owner:
        def __init__(self):
            self.array = pool.array(KIB, "uint8")

        def __del__(self):
            self.array.release()
            with pytest.raises(ArenaError, match="only release"):
                pool.array(1, "uint8")

    owners, store = [Owner()], pool._allocator.pool._memory
    cut = store._cut
    monkeypatch.setattr(store, "_cut", lambda bucket: (owners.clear(), cut(bucket))[1])
    taken = pool.array(3 * KIB, "uint8")
    assert (owners, pool.stats().in_use) == ([], taken.nbytes)


def test_scopes_nest_and_keep_passes_outward(pool):
    before = pool.zeros(4, "float32")
    with pool.scope() as outer:
        with pool.scope() as inner:
            lost, passed = before + 1, inner.keep((before + 2)[1:])
            survivor = outer.keep(before + 3)
            assert inner.keep(before) is before
        assert ["released" in repr(array) for array in (lost, passed)] == [True, False]
    assert ["released" in repr(array) for array in (passed, survivor, before)] == [True, False, False]
    assert pool.stats().in_use == 512


def test_a_scope_keeps_nothing_alive_and_does_not_grow(pool):
    with pool.scope() as scope:
        for _ in range(5000):
            pool.array(MIB, "uint8")
        assert (pool.stats().peak, pool.stats().in_use) == (MIB, 0)
        assert len(scope._tickets) < 100


def test_a_scope_leaves_other_threads_arenas_and_pipelines_alone(pool):
    image = random_array((32, 32), "float32")
    with Arena(MIB) as other:
        with pool.scope():
            context = contextvars.copy_context()
            (theirs,) = on_threads(lambda _: context.run(pool.zeros, 4, "int32"))
            elsewhere, registration = other.zeros(4, "int32"), Registration(image, arena=pool)
        assert int((theirs + elsewhere).sum()) == 0
    np.testing.assert_allclose(registration.measure(image).shift, 0, atol=0.01)


def test_each_task_has_its_own_scopes(pool):
    async def take():
        return pool.zeros(4, "int32")

    async def job(pauses):
        with pool.scope():
            own, childs = await take(), await asyncio.create_task(take())
            for _ in range(pauses):
                await asyncio.sleep(0)
                own.get()
        return "released" in repr(own), "released" in repr(childs)

    async def main():
        return await asyncio.gather(job(1), job(5))

    assert asyncio.run(main()) == [(True, False)] * 2


def test_generators_may_leave_their_scopes_in_any_order(pool):
    def holding():
        with pool.scope():
            yield pool.zeros(4, "int32")

    first, second = holding(), holding()
    arrays = [next(first), next(second)]
    first.close()
    assert ["released" in repr(array) for array in arrays] == [True, False]
    second.close()
    assert pool.stats().in_use == 0


def one_scope_a_frame(pool, value):
    for _ in range(3):
        with pool.scope() as scope:
            yield scope.keep(pool.asarray([value]))


def one_scope_for_all(pool, value):
    with pool.scope() as scope:
        base = pool.asarray([value])
        for _ in range(3):
            yield scope.keep(base + 0)


def late_start(pool, value):
    with pool.scope() as scope:
        yield scope.keep(pool.asarray([value]))
        base = pool.asarray([value])  # while the other generator's scope is the newer one
        for _ in range(4):
            yield scope.keep(base + 0)


GENERATORS = [one_scope_a_frame, one_scope_for_all, late_start]


@pytest.mark.parametrize("first", GENERATORS)
@pytest.mark.parametrize("second", GENERATORS)
def test_generators_side_by_side_do_not_enclose_each_other(pool, first, second):
    with pool.scope():
        pairs = list(itertools.zip_longest(first(pool, 1), second(pool, 2)))
        values = [
            {int(array) for array in column if array is not None} for column in zip(*pairs, strict=True)
        ]
        assert values == [{1}, {2}]
    assert pool.stats().in_use == 0


def test_a_consumer_s_kept_array_outlives_a_waiting_generator(pool):
    frames = one_scope_for_all(pool, 1)
    frame = next(frames)
    with pool.scope() as scope:
        kept = scope.keep(frame + 1)
    loose = frame + 2
    frames.close()
    assert (int(kept), "released" in repr(loose)) == (2, True)


def test_a_scope_inside_a_context_manager_encloses_its_block(pool):
    @contextlib.contextmanager
    def tidy():
        with pool.scope():
            yield

    with tidy(), pool.scope() as inner:
        passed = inner.keep(pool.zeros(4, "int32"))
    assert "released" in repr(passed)


def test_aligning_frames_that_a_generator_yields_inside_scopes(pool):
    image = random_array((32, 32), "float32")

    def frames():
        for step in range(3):
            with pool.scope():
                yield pool.asarray(np.roll(image, step, 1))

    with Registration(image, subpixel=False, arena=pool) as registration:
        aligned = registration.align(frames()).get()
    np.testing.assert_allclose(aligned[:, :, 4:-4], [image[:, 4:-4]] * 3, atol=1e-3)
