"""Sharing memory with CuPy, PyTorch and Numba."""

import numpy as np
import pytest

import arena.compat.cupy
from arena import Arena, ArenaExhausted, StaleArrayError, fft
from tests.support import MIB, assert_matches, no_collector, random_array

pytestmark = pytest.mark.gpu

SLOW_CYCLES = 100_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(
    params=[
        "cupy.asarray",
        "cupy.from_dlpack",
        "torch.as_tensor",
        "torch.from_dlpack",
        "numba.cuda.as_cuda_array",
    ]
)
def consume(request):
    module, name = request.param.rsplit(".", 1)
    function = getattr(pytest.importorskip(module), name)
    return (lambda array: function(array, device="cuda")) if name == "as_tensor" else function


def test_an_export_is_zero_copy_and_holds_its_block(gpu_pool, consume):
    data = random_array((8, 6), "float32")
    array = gpu_pool.asarray(data)
    theirs = consume(array[1:, ::2])
    address = array[1:].ptr
    assert theirs.__cuda_array_interface__["data"][0] == address
    array.release()
    with pytest.raises(StaleArrayError):
        consume(array)
    assert gpu_pool.zeros((8, 6), "float32")[1:].ptr != address
    assert_matches(gpu_pool.asarray(theirs), data[1:, ::2], 0)
    assert gpu_pool.stats().exported == 256
    del theirs
    with no_collector():
        assert gpu_pool.stats().exported == 0


def test_an_export_outlives_its_arena(gpu_pool, consume):
    with Arena(64 * MIB) as pool:
        theirs = consume(pool.asarray(np.arange(5.0)))
    with Arena(64 * MIB) as successor:
        successor.zeros(64 * MIB, "uint8")
        assert_matches(successor.asarray(theirs), np.arange(5.0))


def test_their_arrays_are_operands_and_outputs(gpu_pool, consume):
    data = random_array((8, 6), "complex64")
    source, target = gpu_pool.asarray(data), gpu_pool.zeros((8, 6), "complex64")
    assert_matches(fft.fftn(consume(source), arena=gpu_pool), np.fft.fftn(data), 20)
    fft.fftn(source, out=consume(target))
    assert_matches(target, np.fft.fftn(data), 20)


def test_a_torch_stream_s_pending_work_is_waited_for(gpu_pool, torch):
    tensor, stream = torch.zeros(1000, device="cuda"), torch.cuda.Stream()
    gpu_pool.asarray(tensor.add_(0))
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SLOW_CYCLES)
        copy = gpu_pool.asarray(tensor.add_(3))
    assert set(copy.get()) == {3}


def test_a_numba_stream_s_pending_work_is_waited_for(gpu_pool, torch):
    numba_cuda = pytest.importorskip("numba.cuda")
    slow = torch.cuda.Stream()
    stream = numba_cuda.external_stream(slow.cuda_stream)
    theirs, threes = numba_cuda.to_device(np.zeros(1000), stream), numba_cuda.to_device(np.full(1000, 3.0))
    with torch.cuda.stream(slow):
        torch.cuda._sleep(SLOW_CYCLES)
    theirs.copy_to_device(threes, stream)
    assert set(gpu_pool.asarray(theirs).get()) == {3}


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_a_block_is_reused_only_behind_a_consumer_s_own_stream(gpu_pool, torch, protocol):
    array = gpu_pool.array(1000, "float32").fill(1)
    torch.ones(1000, device="cuda").fill_(2)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = (
            torch.as_tensor(array, device="cuda") if protocol == "interface" else torch.from_dlpack(array)
        )
        torch.cuda._sleep(SLOW_CYCLES)
        tensor.fill_(2)
        assert set(array.get()) == {2}
        torch.cuda._sleep(SLOW_CYCLES)
        tensor.fill_(3)
    address = array.ptr
    del array, tensor
    successor = gpu_pool.array(1000, "float32").fill(4)
    torch.cuda.synchronize()
    assert (successor.ptr, set(successor.get())) == (address, {4})


@pytest.mark.parametrize("protocol", ["asarray", "from_dlpack"])
def test_a_consumer_s_stream_sees_our_pending_work(gpu_pool, cupy, torch, protocol):
    ours, array = cupy.cuda.Stream(non_blocking=True), gpu_pool.array(1000, "float32").fill(1)
    cupy.ones(1000, "float32").copy()
    with torch.cuda.stream(torch.cuda.ExternalStream(ours.ptr)):
        torch.cuda._sleep(SLOW_CYCLES)
    array.fill(5, stream=ours)
    with cupy.cuda.Stream(non_blocking=True):
        assert set(getattr(cupy, protocol)(array).copy().get()) == {5}


def test_cupy_allocates_within_the_arena_s_budget(cupy):
    with Arena(8 * MIB, backend="cuda") as pool:
        with pool.scope(), arena.compat.cupy.use(pool), cupy.cuda.Stream(non_blocking=True) as stream:
            theirs = cupy.arange(MIB, dtype="float32")
            assert (pool.stats().in_use, "CuPy" in pool.report()) == (4 * MIB, True)
            with pytest.raises(ArenaExhausted):
                cupy.empty(5 * MIB, "uint8")
            assert cupy.empty(0).size == 0
            stream.synchronize()
        outside = cupy.empty(5 * MIB, "uint8")
        assert (pool.stats().in_use, outside.size) == (4 * MIB, 5 * MIB)
    assert float(theirs[-1]) == MIB - 1


def test_a_gpu_array_is_refused_by_a_host_arena(cupy):
    with pytest.raises(ValueError, match="on a GPU"):
        Arena(MIB, backend="host").asarray(cupy.zeros(3))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "complex128"])
@pytest.mark.parametrize("index", [np.s_[::-1, ::-2], np.s_[:, ::-1], np.s_[5:1:-3]], ids=str)
def test_a_reversed_cupy_array_is_read_and_written(gpu_pool, cupy, dtype, index):
    data = random_array((8, 6), dtype)
    assert_matches(gpu_pool.asarray(cupy.asarray(data)[index]), data[index], 0)
    out = cupy.zeros((8, 6), "complex128")[index]
    fft.fftn(data[index].astype("complex128"), out=out, arena=gpu_pool)
    assert_matches(out.get(), np.fft.fftn(data[index].astype("complex128")), 20)


@pytest.mark.parametrize(
    ("part", "remedy"), [(lambda t: t.imag, "resolve_neg"), (lambda t: t, "resolve_conj")]
)
def test_a_lazily_changed_tensor_is_refused(gpu_pool, torch, part, remedy):
    data = random_array(6, "complex64")
    lazy = part(torch.as_tensor(data, device="cuda").conj())
    with pytest.raises(ValueError, match=remedy):
        gpu_pool.asarray(lazy)
    assert_matches(gpu_pool.asarray(getattr(lazy, remedy)()), part(data.conj()), 0)
