"""Compiling, which needs no GPU."""

import numpy as np
import pytest

pytest.importorskip("cuda.core", reason="NVRTC is not published for this platform")

from arena.backends.cuda import nvrtc
from arena.backends.cuda.codegen.elementwise import kernel_spec
from arena.backends.cuda.codegen.types import C_TYPES
from arena.backends.cuda.nvrtc import Source, compile_cubin
from arena.backends.protocol import identity
from arena.layout import Layout
from tests.backends.test_formulas import one_ufunc_a_row


@pytest.mark.parametrize("dtype", C_TYPES)
def test_every_ufunc_and_fold_compiles_for_every_dtype(dtype):
    row, one = Layout.of((5,), dtype), Layout.of((), dtype)
    specs = (
        kernel_spec(one_ufunc_a_row, None, row, np.dtype("i4"), row, row),
        kernel_spec(identity, np.maximum, one, row),
    )
    assert all(compile_cubin(spec.source).startswith(b"\x7fELF") for spec in specs)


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
