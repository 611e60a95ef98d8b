"""Arena arrays with the rest of PyCUDA."""

import shutil
import types

import numpy as np
import pytest

from arena import Arena, BufferOverrun, StaleArrayError, fft
from tests.backends.cuda.latch import Latch
from tests.support import GIB, MIB, assert_matches, random_array

pytestmark = pytest.mark.gpu
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="PyCUDA compiles a user's kernel with nvcc")


@pytest.fixture
def pool(gpu_pool):
    with gpu_pool.activate():
        yield gpu_pool


def test_arrays_and_their_views_are_gpuarrays(pool):
    from pycuda.gpuarray import GPUArray

    array = pool.zeros((4, 6), "float32")
    assert all(isinstance(each, GPUArray) for each in (array, array.T, array[1], array + 1, array.sum()))
    assert (array.flags.c_contiguous, array.T.flags.f_contiguous, array[:, :2].flags.forc) == (
        True,
        True,
        False,
    )
    assert int(pool.array(0, "int8").gpudata) != 0
    with pytest.raises(TypeError, match=r"get\(\)"):
        np.asarray(array)
    with pytest.raises(TypeError, match="asnumpy"):
        np.linalg.svd(array)
    assert_matches(np.cos(array), np.ones((4, 6), "float32"))


def test_gpudata(pool):
    import pycuda.driver

    array, copy, data = pool.array(8, "int32"), pool.array(8, "int32"), np.arange(8, dtype="int32")
    pointer = array.gpudata
    pycuda.driver.memcpy_htod(pointer, data)
    pycuda.driver.memcpy_dtod(copy.gpudata, pointer, 32)
    assert_matches(copy, data)
    assert pointer is array.gpudata
    assert pointer == array[:2].gpudata == int(pointer) == array.ptr != array[1:].gpudata
    pointer.free()
    for use in (
        array.get,
        lambda: array.gpudata,
        lambda: int(pointer),
        lambda: pycuda.driver.memcpy_htod(pointer, data),
    ):
        with pytest.raises(StaleArrayError):
            use()


@pytest.mark.parametrize("spelling", [lambda array: array, lambda array: array.gpudata])
def test_a_launch_is_not_an_export(pool, spelling):
    write, array = Latch(pool).write, pool.array(64, "int32")
    argument = spelling(array)
    write(argument, np.int32(7), block=(64, 1, 1))
    assert set(array.get()) == {7}
    array.release()
    assert (pool.stats().in_use, pool.stats().exported) == (0, 0)
    with pytest.raises(StaleArrayError):
        write(argument, np.int32(7), block=(64, 1, 1))


def test_debug_mode_catches_a_kernel_that_overruns(pool):
    with Arena(MIB, debug=True) as guarded:
        array = guarded.array(60, "int32")
        Latch(pool).write(array, np.int32(0), block=(64, 1, 1))
        with pytest.raises(BufferOverrun, match="16 bytes"):
            array.release()


def test_empty_like_of_a_strided_view_has_room(pool):
    from pycuda import gpuarray

    view = pool.padded((100, 2), "float32")
    before = pool.stats().in_use
    twin = gpuarray.empty_like(view)
    assert pool.stats().in_use - before >= twin.strides[0] * 99 + 8


def test_plain_gpuarrays_are_operands_and_outputs(pool):
    from pycuda import gpuarray

    data = random_array((6, 8), "complex64")
    plain, out = gpuarray.to_gpu(data), gpuarray.empty(data.shape, "complex64")
    assert_matches(fft.fftn(plain.T, arena=pool), np.fft.fftn(data.T), 20)
    assert fft.fftn(data, out=out, arena=pool) is out
    assert_matches(out.get(), np.fft.fftn(data), 20)
    assert_matches(plain - pool.asarray(data), 0 * data)


@needs_nvcc
def test_pycuda_s_compiled_tools(pool):
    from pycuda import cumath, gpuarray
    from pycuda.compiler import SourceModule
    from pycuda.elementwise import ElementwiseKernel

    data = random_array((20, 30), "float32")
    array = pool.asarray(data)
    twice = SourceModule("__global__ void twice(float* x) { x[threadIdx.x] *= 2; }").get_function("twice")
    twice(array, block=(600, 1, 1))
    twice.prepare("P").prepared_call((1, 1), (600, 1, 1), array.gpudata)
    ElementwiseKernel("float* x", "x[i] /= 4")(array)
    assert_matches(array, data, 0)
    assert_matches(cumath.fabs(array.T), np.abs(data.T), 0)
    assert float(gpuarray.max(array).get()) == data.max()
    array.release()
    assert (pool.stats().in_use, pool.stats().exported) == (0, 0)


@needs_nvcc
def test_pycuda_s_operations_get_views_right_or_refuse_them(pool):
    from pycuda import gpuarray

    data = np.abs(random_array((4, 4), "float32")) / 4
    array, plain = pool.asarray(data), gpuarray.to_gpu(data[:, :2].copy())
    assert_matches(2 ** array[:, ::-2], 2 ** data[:, ::-2])
    assert_matches(array**array.T, data**data.T)
    assert_matches(array.mul_add(1, array.T, 2), data + 2 * data.T)
    for misuse in (plain.__imul__, lambda view: gpuarray.maximum(view, plain)):
        with pytest.raises((ValueError, RuntimeError), match=r"strides|contiguous"):
            misuse(array[:, ::2])


def test_a_read_only_device_array_is_no_output(pool):
    array = pool.zeros(4, "complex64")
    frozen = types.SimpleNamespace(
        __cuda_array_interface__=array.__cuda_array_interface__ | {"data": (array.ptr, True)}
    )
    with pytest.raises(ValueError, match="read-only"):
        fft.fftn(array, out=frozen)


def test_kernels_reach_elements_beyond_four_gib(gpu_pool):
    with Arena(9 * GIB) as pool:
        large = pool.array(4 * GIB + 5, "uint8").fill(1)
        large[-1] = 7
        assert int((large + large).sum()) == 2 * (large.size + 6)
