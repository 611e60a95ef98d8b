"""`arena.compat.skcuda`, against NumPy and against the real scikit-cuda."""

import runpy

import numpy as np
import pytest

import arena.compat.skcuda as cu_fft
from tests.support import ROOT, assert_matches, random_array

# The plan's shape, its batch, the input's and output's dtypes, and the function.
CALLS = [
    (16, 1, "f", "F", "fft"),
    ((6, 9), 3, "d", "D", "fft"),
    ((4, 6, 8), 2, "F", "F", "fft"),
    ((7, 5), 1, "D", "D", "ifft"),
    ((6, 8), 2, "F", "f", "ifft"),
    (15, 4, "D", "d", "ifft"),
]


def case(shape, batch, given, result, function, scale):
    """An input, and what scikit-cuda makes of it."""
    shape = np.atleast_1d(shape).tolist()
    axes, size = range(1, len(shape) + 1), np.prod(shape)
    signal = random_array((batch, *shape), result if function == "ifft" else given)
    spectrum = (np.fft.rfftn if signal.dtype.kind == "f" else np.fft.fftn)(signal, axes=axes)
    if function == "fft":
        return signal, (spectrum / (size if scale else 1)).astype(result)
    return spectrum.astype(given), (signal * (1 if scale else size)).astype(result)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("call", CALLS)
def test_results_and_scaling(pool, call, scale):
    shape, batch, given, result, function = call
    data, expected = case(*call, scale)
    plan = cu_fft.Plan(shape, np.dtype(given).type, np.dtype(result).type, batch, arena=pool)
    for x, y in [
        (pool.asarray(data), pool.array(expected.shape, result)),
        (data.copy(), np.empty_like(expected)),
    ]:
        getattr(cu_fft, function)(x, y, plan, scale)
        assert_matches(y, expected, 40)
        assert_matches(x, data, 0)


def test_in_place_and_the_advanced_layout(pool):
    data = random_array((8, 5), "complex64")
    array, embed = pool.asarray(data), np.array([8], np.int32)
    columns = cu_fft.Plan(8, np.complex64, np.complex64, 5, None, 1, embed, 5, 1, embed, 5, 1)
    cu_fft.fft(array, array, columns)
    assert_matches(array, np.fft.fft(data, axis=0), 20)
    cu_fft.fft(array, array, cu_fft.Plan(5, np.complex64, np.complex64, 8))
    assert_matches(array, np.fft.fft2(data), 20)


def test_misuse_is_named(pool):
    real, half = pool.zeros(8, "float32"), pool.zeros(5, "complex64")
    forward = cu_fft.Plan(8, np.float32, np.complex64)
    mistakes = {
        "too small": lambda: cu_fft.fft(real, half[:4], forward),
        "inverse real": lambda: cu_fft.ifft(real, half, forward),
        "forward complex": lambda: cu_fft.fft(half, real, cu_fft.Plan(8, np.complex64, np.float32)),
        "in-place": lambda: cu_fft.fft(half.view("float32"), half, forward),
        "strides": lambda: cu_fft.fft(real[::-1], half, forward),
        "float32, not complex64": lambda: cu_fft.fft(half, half, forward),
        "combination": lambda: cu_fft.Plan(8, np.float32, np.complex128),
        "batch": lambda: cu_fft.Plan(8, np.float32, np.complex64, 0),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises((ValueError, TypeError), match=cause):
            mistake()


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("call", CALLS)
def test_call_for_call_with_the_real_scikit_cuda(gpu_pool, call, scale):
    from pycuda import gpuarray

    pytest.importorskip("skcuda")
    real_fft = runpy.run_path(ROOT / "examples" / "real_skcuda.py")["import_skcuda_fft"]()
    shape, batch, given, result, function = call
    data, expected = case(*call, scale)
    arguments = (shape, np.dtype(given).type, np.dtype(result).type, batch)
    with gpu_pool.activate():
        plan = real_fft.Plan(*arguments, auto_allocate=False)
        with gpu_pool.scratch(plan.worksize, "uint8") as work:
            plan.set_work_area(work)
            theirs = gpu_pool.array(expected.shape, result)
            getattr(real_fft, function)(gpu_pool.asarray(data), theirs, plan, scale)
        ours = gpuarray.empty(expected.shape, result)
        getattr(cu_fft, function)(gpuarray.to_gpu(data), ours, cu_fft.Plan(*arguments, arena=gpu_pool), scale)
        assert_matches(ours.get(), theirs.get(), 4)
        del plan, ours
