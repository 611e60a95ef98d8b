"""Formulas, which the host runs on NumPy and the GPU traces into kernels.

The traced C++ is also compiled for the CPU, so a wrong expression shows without a GPU.
"""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from arena.backends.cuda.codegen.formula import UFUNCS, trace
from arena.backends.cuda.codegen.types import C_TYPES, c_type
from arena.layout import Layout
from arena.runtime.call import Call
from tests.support import ROOT, assert_matches, random_array

FLOATS_ONLY = {np.power, np.hypot, np.arctan2, np.fmin, np.fmax, np.sqrt, np.exp, np.log, np.sin, np.cos}
FLOATS_ONLY |= {np.floor, np.ceil, np.rint}

CPU_PROGRAM = """
#include <math.h>
#include <string.h>
#define __device__
static double __longlong_as_double(long long bits) {{ double x; memcpy(&x, &bits, 8); return x; }}
#include "numeric.cuh"
static auto evaluate(int row, {element} left, {element} right) {{ {body} }}
extern "C" void run(int rows, int count, {element}* left, {element}* right, Complex<double>* out) {{
    for (int row = 0; row < rows; ++row)
        for (int i = 0; i < count; ++i) *out++ = evaluate(row, left[i], right[i]);
}}
"""


def ufuncs_for(dtype):
    def applies(ufunc):
        try:
            ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
        except TypeError:
            return False
        return dtype.kind == "f" or ufunc not in FLOATS_ONLY

    return list(filter(applies, UFUNCS))


def one_ufunc_a_row(row, left, right):
    result = left.astype("complex128")
    for place, ufunc in enumerate(ufuncs_for(left.dtype)):
        result = np.where(row == place, ufunc(*(left, right)[: ufunc.nin]).astype("complex128"), result)
    return result


def operands(dtype):
    """Every pair of some ordinary values and the awkward ones."""
    dtype, awkward = np.dtype(dtype), [0, 1]
    if dtype.kind in "iu":
        awkward += [np.iinfo(dtype).min, np.iinfo(dtype).max]
    elif dtype.kind == "f":
        awkward += [np.nan, np.inf, -np.inf, -0.0, 0.5, 2.5, np.finfo(dtype).max / 2, np.finfo(dtype).tiny]
    elif dtype.kind == "c":
        awkward += [1j, 1 + 1j, complex(np.nan, 1), complex(1, np.nan), complex(np.inf, 1)]
    values = np.concatenate([random_array(8, dtype), np.array(awkward, dtype)])
    return np.repeat(values, len(values)), np.tile(values, len(values))


def assert_rows_are_numpys(rows, left, right):
    for ufunc, row in zip(ufuncs_for(left.dtype), rows, strict=True):
        with np.errstate(all="ignore"):
            expected = ufunc(*(left, right)[: ufunc.nin])
        rounding = 8 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(row, expected.astype("complex128"), rounding, err_msg=ufunc.__name__)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("dtype", C_TYPES)
def test_the_traced_cpp_agrees_with_numpy_on_the_cpu(dtype, tmp_path):
    left, right = operands(dtype)
    body, _ = trace(one_ufunc_a_row, [(np.dtype("i4"), "row"), (left.dtype, "left"), (left.dtype, "right")])
    library, headers = tmp_path / "formula.so", ROOT / "arena/backends/cuda/cu"
    subprocess.run(
        [
            "g++",
            "-std=c++17",
            "-fwrapv",
            "-w",
            "-shared",
            "-fPIC",
            "-I",
            headers,
            "-o",
            library,
            "-xc++",
            "-",
        ],
        input=CPU_PROGRAM.format(element=c_type(dtype), body=body).encode(),
        check=True,
    )
    rows = np.empty((len(ufuncs_for(left.dtype)), len(left)), "complex128")
    ctypes.CDLL(library).run(*rows.shape, left.ctypes, right.ctypes, rows.ctypes)
    assert_rows_are_numpys(rows, left, right)


@pytest.mark.parametrize("dtype", C_TYPES)
def test_every_ufunc_agrees_with_numpy_on_the_gpu(gpu_pool, dtype):
    left, right = operands(dtype)
    row = np.arange(len(ufuncs_for(left.dtype)), dtype="i4")[:, None]
    with Call(gpu_pool._allocator, None, "test") as call:
        (out,) = call.scratch(Layout.of((len(row), len(left)), "complex128"))
        call.map(one_ufunc_a_row, out, *(call.span(gpu_pool.asarray(each)) for each in (row, left, right)))
        assert_rows_are_numpys(call.get(out), left, right)


@pytest.mark.parametrize("dtype", C_TYPES)
def test_each_traced_result_has_numpys_dtype(dtype):
    one = np.ones((), dtype)
    for ufunc in ufuncs_for(one.dtype):
        assert trace(ufunc, [(one.dtype, "x")] * ufunc.nin)[1] == ufunc(*[one] * ufunc.nin).dtype, ufunc


@pytest.mark.parametrize("shape", [(3, 7), (2, 50_000), (2000, 3)])
def test_a_reduction_for_each_row(pool, shape):
    data = random_array(shape, "float64")
    with Call(pool._allocator, None, "test") as call:
        out, work = call.scratch(Layout.of(shape[:1], "float64"), call.backend.reduce_work)
        call.reduce(np.add, np.square, out, call.span(pool.asarray(data))[:, ::-1], work=work)
        assert_matches(call.get(out), (data**2).sum(1), 20)
