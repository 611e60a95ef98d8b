"""Formulas, which the host runs on NumPy and the GPU traces into kernels."""

import numpy as np
import pytest

from arena.backends.protocol import identity
from arena.core.call import Call
from arena.layout import Layout
from tests.support import assert_matches, random_array

pytest.importorskip("cuda.bindings", reason="NVRTC is not published for this platform")

from arena.backends.cuda.compiler import Source, compile_cubin
from arena.backends.cuda.formula import C_TYPES, UFUNCS
from arena.backends.cuda.recipes import recipe

REAL_ONLY = {np.power, np.hypot, np.arctan2, np.fmin, np.fmax, np.sqrt, np.exp, np.log, np.sin, np.cos}
REAL_ONLY |= {np.floor, np.ceil, np.rint}


def everything(left, right):
    """Each ufunc that applies to the dtype, with its own weight, so that no two errors cancel."""
    total = np.where(left == right, 0.5j, left)
    for weight, ufunc in enumerate(UFUNCS, 1):
        operands = (left, right)[: ufunc.nin]
        if ufunc in REAL_ONLY:
            operands = tuple(abs(each.real.astype("float64")) / 100 + 0.5 for each in operands)
        try:
            total = total.astype("complex128") + ufunc(*operands).astype("complex128") * weight
        except TypeError:  # NumPy has no such loop
            continue
    return total


@pytest.mark.parametrize("dtype", C_TYPES)
def test_every_ufunc_and_fold_compiles_for_every_dtype(dtype):
    row, one = Layout.of((5,), dtype), Layout.of((), dtype)
    sources = [recipe(everything, None, row, row, row).source, recipe(identity, np.maximum, one, row).source]
    assert all(compile_cubin(source).startswith(b"\x7fELF") for source in sources)


@pytest.mark.parametrize("dtype", C_TYPES)
def test_every_ufunc_agrees_with_numpy(pool, dtype):
    left, right = random_array(300, dtype), random_array(300, dtype, 1)
    right[:20] = left[:20]
    right[right == 0] = 1
    with Call(pool, None, "test") as call:
        (out,) = call.scratch(Layout.of((300,), "complex128"))
        call.map(everything, out, *(call.span(pool.asarray(each)) for each in (left, right)))
        result = call.get(out)
    precision = np.result_type(dtype, "float16") if np.dtype(dtype).kind in "fc" else "float32"
    np.testing.assert_allclose(result, everything(left, right), rtol=100 * np.finfo(precision).eps)


@pytest.mark.parametrize("shape", [(3, 7), (2, 50_000), (2000, 3)])
def test_a_reduction_for_each_row(pool, shape):
    data = random_array(shape, "float64")
    with Call(pool, None, "test") as call:
        out, work = call.scratch(Layout.of(shape[:1], "float64"), call.backend.reduce_work(shape, shape[0]))
        call.reduce(np.add, np.square, out, call.span(pool.asarray(data))[:, ::-1], work=work)
        assert_matches(call.get(out), (data**2).sum(1), 20)


def test_the_disk_cache_is_used_and_repaired(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = Source("numeric.cuh")
    code = compile_cubin(source)
    (entry,) = (tmp_path / "pycuda-arena").iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert compile_cubin(source) == code
    monkeypatch.setattr("arena.backends.cuda.compiler._compile", None)
    assert compile_cubin(source) == code
