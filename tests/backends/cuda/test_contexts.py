"""Arenas in every kind of context. Most run in a process of their own, which must also exit silently."""

import textwrap

import pytest

from arena import Arena
from tests.support import MIB, on_threads, run_silently

pytestmark = pytest.mark.gpu

PRELUDE = """
import threading, time
import numpy as np
import pycuda.driver as cuda
import pytest
from arena import Arena, Registration, correlate, fft
from tests.support import MIB, driver_free, on_threads

cuda.init()
image = np.random.default_rng(0).random((256, 256), "float32")

def works(pool):
    array = pool.asarray(image)
    assert np.allclose(fft.irfftn(fft.rfftn(array + array)).get(), 2 * image, atol=1e-4)
    return True

def new_context():
    context = cuda.Device(0).make_context()
    context.pop()
    return context
"""


def run(program):
    return run_silently(PRELUDE + textwrap.dedent(program), ARENA_BACKEND="cuda")


def test_a_bare_thread_needs_no_context_and_is_left_without_one(gpu_pool):
    import pycuda.driver

    def work(_):
        total = int((gpu_pool.zeros(10, "int32")[1:] + 2).sum())
        with gpu_pool.activate(), gpu_pool.activate():
            assert pycuda.driver.Context.get_current() is not None
        with pytest.raises(KeyboardInterrupt), gpu_pool.activate():
            raise KeyboardInterrupt
        return total, pycuda.driver.Context.get_current()

    assert on_threads(work, 4) == [(18, None)] * 4


def test_bad_devices_and_contexts_are_named():
    with pytest.raises(ValueError, match="no device 99"):
        Arena(MIB, backend="cuda", device=99)
    with pytest.raises(TypeError, match="context="):
        Arena(MIB, context="primary")


@pytest.mark.parametrize("module", ["autoinit", "autoprimaryctx"])
def test_under_pycuda_s_own_start_up(module):
    program = f"""
        import pycuda.{module} as start
        from pycuda import gpuarray
        pool, plain = Arena("16 MiB"), gpuarray.to_gpu(image)
        kept = pool.asarray(plain)
        assert all(on_threads(lambda _: works(pool) and works(Arena.current()), 3))
        assert on_threads(lambda _: Arena.current()) == [Arena.current()]
        assert float((kept - plain).abs().max()) == 0
        print(cuda.Context.get_current() == start.context)
    """
    assert run(program) == "True"


def test_two_contexts_at_once_never_mix():
    program = """
        contexts = [new_context(), new_context()]
        first, second = (Arena("16 MiB", context=context) for context in contexts)
        primary = Arena("16 MiB", device=0)
        assert all(on_threads(lambda index: works([first, second, primary][index % 3]), 6))
        with first.activate():
            assert works(second) and cuda.Context.get_current() == contexts[0]
            stream = cuda.Stream()
            with pytest.raises(ValueError, match="arena="):
                correlate(image, image)
            with pytest.raises(ValueError, match="another CUDA context"):
                second.zeros(4, "int8", stream=stream)
        for mix in (lambda a: a + second.zeros(1, "f"), second.asarray, lambda a: fft.fftn(a, arena=primary)):
            with pytest.raises(ValueError, match="another CUDA context"):
                mix(first.asarray(image))
        print(first.stats().in_use, second.stats().in_use, cuda.Context.get_current())
    """
    assert run(program) == "0 0 None"


@pytest.mark.alone
@pytest.mark.parametrize("closer", ["this thread", "another thread"])
def test_close_lets_a_user_s_context_die(closer):
    program = f"""
        gauge, leftovers = Arena(MIB, device=0), []
        start = driver_free(gauge)
        for _ in range(3):
            cuda.Device(0).make_context()
            pool = Arena("64 MiB")
            leftovers.append(pool.zeros(9, "int8", stream=cuda.Stream()))
            leftovers[-1].release()
            cuda.Context.pop()
            registration = Registration(image, arena=pool)
            assert works(pool) and registration.measure(image).valid
            leftovers += [pool, registration, pool.asarray(image), pool.pinned(1000, "int8")]
            pool.close() if {closer!r} == "this thread" else on_threads(lambda _: pool.close())
        time.sleep(0.1)
        leftovers[-1][:] = 1
        print((start - driver_free(gauge)) // (16 * MIB))
        leftovers.clear()
    """
    assert run(program) == "0"


def test_a_context_that_is_detached_too_early_is_a_clear_error():
    program = """
        context = cuda.Device(0).make_context()
        pool = Arena("16 MiB")
        array = pool.asarray(image) + 1
        context.detach()
        with pytest.raises(ValueError, match="was destroyed"):
            array.get()
        pool.close()
        print(works(Arena("16 MiB", context=new_context())))
    """
    assert run(program) == "True"
