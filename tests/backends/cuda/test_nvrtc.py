"""Compiling, which needs no GPU."""

import threading
from unittest.mock import MagicMock

import numpy as np
import pytest

from arena.layout import Span

pytest.importorskip("cuda.core", reason="NVRTC is not published for this platform")

from arena.backends import probe
from arena.backends.cuda import libraries, nvrtc
from arena.backends.cuda.driver import CudaError
from arena.backends.cuda.nvrtc import Cubins, compile_cubin
from arena.backends.cuda.source import Source
from arena.layout import Layout
from tests.backends.cuda.sources import primitive_sources, source_for
from tests.graph.test_operations import one_ufunc_a_row
from tests.support import run_silently


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "float16", "float64", "complex64"])
def test_every_operation_compiles_for_each_kind_of_dtype(dtype):
    """Every dtype is also compiled for the CPU, and run on a GPU."""
    row = Span(0, Layout.of((40,), dtype))
    sources = [source_for(one_ufunc_a_row, np.dtype("i4"), row[:1], row[:1]), *primitive_sources(dtype)]
    assert all(compile_cubin(source).startswith(b"\x7fELF") for source in sources)


def test_a_changed_header_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (folder := tmp_path / "a folder é").mkdir()
    (folder / "kernel.cu").write_text('#include "name.cuh"\nextern "C" __global__ void NAME() {}')
    for name in ("first_kernel", "second_kernel"):
        (folder / "name.cuh").write_text(f"#define NAME {name}")
        nvrtc._digest.cache_clear()
        assert name.encode() in compile_cubin(Source(str(folder / "kernel.cu")))


def test_the_disk_cache_is_used_and_repaired(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = Source("backends/cuda/cu/numeric.cuh")
    code = compile_cubin(source)
    (entry,) = (tmp_path / "pycuda-arena").iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert compile_cubin(source) == code
    monkeypatch.setattr("arena.backends.cuda.nvrtc._compile", None)
    assert compile_cubin(source) == code


def test_a_request_joins_the_compilation_that_was_expected(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))  # so that nothing comes by way of the disk
    begun, threads, compile_one = threading.Event(), [], nvrtc._compile

    def noting(source, arch):
        threads.append(threading.current_thread().name)
        begun.set()
        return compile_one(source, arch)

    monkeypatch.setattr(nvrtc, "_compile", noting)
    cubins, source = Cubins("sm_90"), Source("backends/cuda/cu/numeric.cuh")
    cubins.expect([source, source])
    assert begun.wait(20)
    cubins.expect([source])
    assert cubins.take(source).startswith(b"\x7fELF")
    assert threads == ["arena-worker"]


def test_expecting_what_is_on_disk_loads_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cubins, source = Cubins("sm_90"), Source("backends/cuda/cu/numeric.cuh")
    code = compile_cubin(source)
    monkeypatch.setattr(nvrtc, "_cuda_core", None)
    cubins.expect([source])
    assert cubins.take(source) == code


def test_an_expected_source_fails_when_it_is_taken():
    cubins, source = Cubins("sm_90"), Source("backends/cuda/cu/numeric.cuh", preamble="#error no good\n")
    cubins.expect([source])
    with pytest.raises(CudaError, match="no good"):
        cubins.take(source)


@pytest.mark.parametrize(
    ("card", "arch", "target"),
    [("sm_100", "sm_100", "cubin"), ("sm_101", "compute_100", "ptx"), ("sm_130", "compute_120", "ptx")],
)
def test_a_card_that_nvrtc_does_not_list_gets_ptx_of_the_nearest_older(monkeypatch, card, arch, target):
    program = MagicMock()  # cuda.core makes PTX only where there is a driver
    monkeypatch.setattr("cuda.core.Program", program)
    monkeypatch.setattr(nvrtc, "architectures", lambda: (75, 90, 100, 110, 120))
    nvrtc._compile(Source("backends/cuda/cu/numeric.cuh"), card)
    assert program.call_args.args[2].arch == arch
    program.return_value.compile.assert_called_once_with(target)


def test_the_advice_knows_where_this_nvrtc_starts():
    assert probe.OLDEST_FOR_CUDA[nvrtc.nvrtc.nvrtcVersion()[1]] == min(libraries.architectures())


@pytest.mark.gpu
def test_a_kernel_loaded_from_ptx_runs(gpu_pool, tmp_path, monkeypatch):
    from arena.backends.cuda.launch import Kernels

    if probe._compiler().cuda > probe._driver().cuda:
        pytest.skip("the driver cannot load PTX from an NVRTC newer than itself")
    kernels = Kernels(gpu_pool._allocator.open_backend().context)
    others = [known for known in libraries.architectures() if f"sm_{known}" != kernels.limits.arch]
    if min(others) > int(kernels.limits.arch.removeprefix("sm_")):
        pytest.skip("NVRTC knows no older card")
    monkeypatch.setattr(nvrtc, "architectures", lambda: others)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (file := tmp_path / "squares.cu").write_text(
        'extern "C" __global__ void squares(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }'
    )
    source, out = Source(str(file)), gpu_pool.zeros(32, "int32")
    assert b".target sm_" in compile_cubin(source, kernels.limits.arch)[:1000]
    kernels.get(source, "squares", "P")(1, 32, None, out.ptr)
    np.testing.assert_array_equal(out.get(), np.arange(32) ** 2)


def test_many_threads_can_be_the_first_to_compile(tmp_path):
    program = """
        from arena.backends.cuda.nvrtc import compile_cubin
        from arena.backends.cuda.source import Source
        from tests.support import on_threads

        sources = [Source("backends/cuda/cu/numeric.cuh", (("NUMBER", number),)) for number in range(8)]
        print(sum(on_threads(lambda number: compile_cubin(sources[number]).startswith(b"\\x7fELF"), 8)))
    """
    assert run_silently(program, XDG_CACHE_HOME=str(tmp_path)) == "8"
