"""Ownership rule 7, on real streams."""

import threading
import weakref

import numpy as np
import pytest

from arena import Arena, correlate, fft
from arena.backends.protocol import identity
from arena.layout import Layout
from arena.runtime import stream_order
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions
from tests.backends.cuda.latch import Latch
from tests.support import MIB, assert_matches, driver_free, on_threads, random_array

pytestmark = pytest.mark.gpu

NON_BLOCKING = 1
ONE_BLOCK = (64, 1, 1)


class Wrapped:
    """Another library's stream."""

    def __init__(self, stream):
        self._stream = stream

    def __cuda_stream__(self):
        return 0, self._stream.handle


@pytest.fixture
def cuda(gpu_pool):
    import pycuda.driver

    with gpu_pool.activate():
        gpu_pool.array(64, "int32").fill(1)
        yield pycuda.driver


def late_write_then_reuse(pool, cuda, declare, flags=NON_BLOCKING, reuse=64):
    """Stream A writes 1 behind a latch; the block is released; stream B takes it and writes 2."""
    latch, first, second = Latch(pool), cuda.Stream(flags), cuda.Stream(flags)
    array = pool.array(64, "int32", stream=first if declare == "stream=" else None)
    address = array.ptr
    with latch.holding(first):
        argument = {"launch": array, "gpudata": array.gpudata}.get(declare, np.uintp(address))
        if declare == "fill":
            array.fill(1, stream=Wrapped(first))
        else:
            latch.write(argument, np.int32(1), block=ONE_BLOCK, stream=first)
        if declare == "used_on":
            array.used_on(first)
        array.release()
        if reuse != 64:
            pool._allocator.pool.trim()
        successor = pool.array(reuse, "int32", stream=second).fill(2, stream=second)
    assert successor.ptr == address
    return set(successor.get())


@pytest.mark.parametrize("declare", ["stream=", "used_on", "fill", "launch", "gpudata"])
@pytest.mark.parametrize(("flags", "reuse"), [(0, 64), (NON_BLOCKING, 64), (NON_BLOCKING, 4096)])
def test_a_block_reaches_another_stream_behind_its_work(gpu_pool, cuda, declare, flags, reuse):
    assert late_write_then_reuse(gpu_pool, cuda, declare, flags, reuse) == {2}


def test_without_the_wait_the_data_are_overwritten(gpu_pool, cuda, monkeypatch):
    monkeypatch.setattr(stream_order, "final_fences", lambda backend, details: ())
    assert late_write_then_reuse(gpu_pool, cuda, "stream=") == {1}


@pytest.mark.parametrize(("writer", "reader"), [(0, 1), (0, None), (None, 1)])
def test_an_operation_waits_for_its_operands(gpu_pool, cuda, writer, reader):
    streams = {0: cuda.Stream(NON_BLOCKING), 1: cuda.Stream(NON_BLOCKING), None: None}
    latch, array = Latch(gpu_pool), gpu_pool.zeros(64, "int32")
    with latch.holding(streams[writer] or cuda.Stream()):  # the default stream waits for a blocking one
        array.fill(5, stream=streams[writer])
        copy = array.copy(stream=streams[reader])
    assert set(copy.get()) == {5}


def test_scratch_follows_default_stream_work_queued_since_the_call_began(gpu_pool, cuda):
    latch, stream = Latch(gpu_pool), cuda.Stream(NON_BLOCKING)
    with Call(gpu_pool._allocator, stream, "test") as call:
        with latch.holding(cuda.Stream()):
            address = gpu_pool.array(64, "int32").fill(1).ptr
            (scratch,) = call.scratch(Layout.of((64,), "int32"))
            call.map(identity, scratch, np.int32(2))
        assert (scratch.address, set(call.get(scratch))) == (address, {2})


def test_fenced_reductions_wait_for_earlier_work_and_not_for_later(gpu_pool, cuda):
    latch, stream, array = Latch(gpu_pool), cuda.Stream(NON_BLOCKING), gpu_pool.zeros(64, "int32")
    with Call(gpu_pool._allocator, stream, "test") as call:
        sums, span = Reductions(call), call.span(array)
        sums.use(*call.scratch(sums.layout))

        def queue_a_sum(value):
            call.map(identity, span, np.int32(value))
            sums.sum(identity, span)
            sums.fence()

        queue_a_sum(2)
        with latch.holding(stream):
            assert (sums.read(), stream.is_done()) == ([128], False)
            queue_a_sum(3)
            reader = threading.Thread(target=lambda: read.extend(sums.read()))
            read = []
            reader.start()
        reader.join()
    assert read == [192]


def test_a_stream_may_be_closed_after_use(gpu_pool, cuda):
    from cuda.core import Device

    Device(0).set_current()
    stream = Device(0).create_stream()
    kept, dropped = (gpu_pool.array(64, "int32", stream=stream).fill(1, stream=stream) for _ in range(2))
    dropped.release()
    stream.close()
    assert (set(kept.get()), gpu_pool.stats().in_use) == ({1}, 256)


def test_unrelated_streams_do_not_wait_for_each_other(gpu_pool, cuda):
    latch, held, free = Latch(gpu_pool), cuda.Stream(NON_BLOCKING), cuda.Stream(NON_BLOCKING)
    with latch.holding(held):
        waiting = gpu_pool.zeros(64, "int32", stream=held)
        assert set(gpu_pool.array(64, "int32", stream=free).fill(3, stream=free).get(stream=free)) == {3}
        assert not held.is_done()
    assert not waiting.get().any()


def test_neighbours_freed_on_different_streams_coalesce(cuda):
    with Arena(MIB) as pool:
        parts = [pool.zeros(MIB // 8, "uint8", stream=cuda.Stream(NON_BLOCKING)) for _ in range(8)]
        parts.clear()
        assert pool.array(MIB, "uint8").nbytes == MIB


def test_a_source_may_be_refilled_once_the_call_returns(gpu_pool, cuda):
    stream, latch = cuda.Stream(NON_BLOCKING), Latch(gpu_pool)
    for source in (np.ones(100, "int32"), np.ones(MIB, "int32"), gpu_pool.pinned(MIB, "int32")):
        source[:] = 1
        array = gpu_pool.asarray(source).fill(0)
        with latch.holding(stream):
            opener = threading.Timer(0.05, latch._open.fill, [1])
            opener.start()
            array.set(source, stream=stream)
            source[:] = 2
            opener.join()
        assert set(np.unique(array.get())) == {1}


def test_threads_on_their_own_streams_share_plans_and_a_tight_arena(cuda):
    def error(seed):
        image = random_array((251, 257), "float64", seed)
        expected = np.fft.irfft2(np.abs(np.fft.rfft2(image)) ** 2, image.shape)
        with pool.activate():
            stream = cuda.Stream(NON_BLOCKING)
            for _ in range(10):
                array = pool.asarray(image, stream=stream)
                assert_matches(correlate(array, array, mode="circular", stream=stream), expected, 100)
            del stream
        return True

    with Arena(32 * MIB) as pool:
        assert all(on_threads(error, 8))


@pytest.mark.alone
def test_short_lived_streams_and_threads_leave_nothing_behind(gpu_pool, capfd):
    import pycuda.driver

    lasting, streams = gpu_pool.zeros(64, "complex64"), []

    def visit(_):
        with gpu_pool.activate():
            stream = pycuda.driver.Stream()
            streams.append(weakref.ref(stream))
            fft.fftn(lasting.used_on(stream), stream=stream)
            gpu_pool.zeros(64, "int32", stream=stream)
            del stream

    def level_after(visits):
        for _ in range(visits):
            on_threads(visit)
        gpu_pool.stats()
        return driver_free(gpu_pool)

    start = level_after(200)
    assert level_after(2000) >= start - 2 * MIB
    assert sum(stream() is not None for stream in streams) <= stream_order.MOST_STREAMS
    lasting.release()
    assert gpu_pool.stats().in_use == sum(stream() is not None for stream in streams) == 0
    assert len(weakref.finalize._registry) < 1000
    assert capfd.readouterr().err == ""
