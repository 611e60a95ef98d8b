"""The table of operations against NumPy.

Its C++ is also compiled for the CPU, so a wrong expression shows without a GPU.
"""

import ctypes
import shutil
import subprocess
import warnings

import numpy as np
import pytest

from arena.backends.cuda.codegen import expressions
from arena.backends.cuda.codegen.types import C_TYPES, c_type
from arena.backends.cuda.source import HEADERS
from arena.graph.node import in_order
from arena.graph.operations import PARAMETER, UFUNCS
from arena.graph.tracer import from_parts, trace
from arena.layout import Layout
from arena.runtime.call import Call
from arena.runtime.dispatch import evaluate
from tests.support import assert_matches, random_array

CPU_PROGRAM = """
#include <math.h>
#include <string.h>
#define __device__
static double __longlong_as_double(long long bits) {{ double x; memcpy(&x, &bits, 8); return x; }}
#include "elementary.cuh"
{functions}
extern "C" void run(int count, const {element}* left, const {element}* right, char** rows) {{
    for (int i = 0; i < count; ++i) {{ {stores} }}
}}
"""
# The parts of their results for numbers that are not finite are left to each C library.
LOOSE_WHEN_COMPLEX = {
    "arcsin",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "arctanh",
    "power",
    "float_power",
    "sign",
}
LOOSE_WHEN_COMPLEX |= {"exp2", "expm1", "tan", "tanh", "reciprocal"}


def ufuncs_for(dtype):
    def applies(ufunc):
        try:
            ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
        except TypeError:
            return False
        return True

    return list(filter(applies, UFUNCS))


def one_ufunc_a_row(row, left, right):
    """Integers come in two halves, which complex128 holds exactly."""
    result = left.astype("complex128")
    for place, ufunc in enumerate(ufuncs_for(left.dtype)):
        value = ufunc(*(left, right)[: ufunc.nin])
        if value.dtype.kind in "iu" and value.dtype.itemsize == 8:
            value = from_parts((value >> 32).astype("f8"), (value & 0xFFFFFFFF).astype("f8"))
        result = np.where(row == place, value.astype("complex128"), result)
    return result


def operands(dtype):
    """Every pair of some ordinary values and the awkward ones."""
    dtype, awkward = np.dtype(dtype), [0, 1]
    if dtype.kind in "iu":
        awkward += [np.iinfo(dtype).min, np.iinfo(dtype).max, 63, 64, *[-1] * (dtype.kind == "i")]
    elif dtype.kind == "f":
        awkward += [
            np.nan,
            np.inf,
            -np.inf,
            -0.0,
            -1,
            -0.3,
            0.5,
            2.5,
            np.finfo(dtype).max / 2,
            np.finfo(dtype).tiny,
        ]
    elif dtype.kind == "c":
        awkward += [
            -1,
            -4,
            2,
            0.3 - 0.2j,
            1j,
            1 + 1j,
            complex(np.nan, 1),
            complex(1, np.nan),
            complex(np.inf, 1),
        ]
    values = np.concatenate([random_array(8, dtype), np.array(awkward, dtype)])
    return np.repeat(values, len(values)), np.tile(values, len(values))


def assert_is_numpys(result, ufunc, left, right):
    inputs = (left, right)[: ufunc.nin]
    usable = np.ones(len(left), bool)
    if left.dtype.kind in "iu" and ufunc in (np.power, np.reciprocal):  # an error, and undefined
        usable = right >= 0 if ufunc is np.power else left != 0
    elif left.dtype.kind == "c" and ufunc.__name__ in LOOSE_WHEN_COMPLEX:
        usable = np.isfinite(inputs).all(0)
    with np.errstate(all="ignore"):
        result, expected = result[usable], ufunc(*(each[usable] for each in inputs))
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(result, expected, ufunc.__name__)
        return
    limits = np.finfo(expected.dtype)
    ulps = 8 if left.dtype.kind != "c" else 200 if ufunc.__name__.endswith("power") else 16
    if expected.dtype.kind == "c":
        result, expected = (np.where(np.isfinite(each), each, np.nan) for each in (result, expected))
    result, expected = (each.astype("complex128") for each in (result, expected))
    np.testing.assert_allclose(
        result, expected, ulps * float(limits.eps), float(limits.tiny), err_msg=ufunc.__name__
    )


def run_on_the_cpu(formulas, left, right, folder):
    """The result of each formula, from its generated C++."""
    functions, stores, results, element = [], [], [], c_type(left.dtype)
    for place, formula in enumerate(formulas):
        root = trace(formula, [left.dtype] * getattr(formula, "nin", 1))
        given = {node: "ab"[node.attributes[0]] for node in in_order(root) if node.operation is PARAMETER}
        functions.append(expressions.function(f"auto f{place}({element} a, {element} b)", root, given))
        stores.append(f"(({c_type(root.dtype)}*)rows[{place}])[i] = f{place}(left[i], right[i]);")
        results.append(np.empty(len(left), root.dtype))
    program = CPU_PROGRAM.format(element=element, functions="".join(functions), stores="".join(stores))
    flags = ["-std=c++17", "-fwrapv", "-w", "-shared", "-fPIC", "-I", HEADERS]
    subprocess.run(
        ["g++", *flags, "-o", folder / "table.so", "-xc++", "-"], input=program.encode(), check=True
    )
    rows = np.array([result.ctypes.data for result in results], np.uintp)
    ctypes.CDLL(folder / "table.so").run(len(left), left.ctypes, right.ctypes, rows.ctypes)
    return results


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("dtype", C_TYPES)
def test_the_table_s_cpp_agrees_with_numpy_on_the_cpu(dtype, tmp_path):
    left, right = operands(dtype)
    ufuncs, casts = ufuncs_for(left.dtype), [lambda x, to=to: x.astype(to) for to in C_TYPES]
    others = [
        lambda x: x.imag,
        lambda x: np.where(x == 1, x, 2),
        lambda x: (x > 2**64) if x.dtype.kind in "iu" else x,
    ]
    results = run_on_the_cpu([*ufuncs, *casts, *others], left, right, tmp_path)
    for ufunc, result in zip(ufuncs, results, strict=False):
        assert result.dtype == ufunc.resolve_dtypes((left.dtype,) * ufunc.nin + (None,))[-1]
        assert_is_numpys(result, ufunc, left, right)
    with warnings.catch_warnings(action="ignore"):
        for formula, result in zip([*casts, *others], results[len(ufuncs) :], strict=True):
            # A float that an integer type cannot hold has no defined cast.
            defined = (abs(left) < 100) | (left.dtype.kind in "biu") | (result.dtype.kind not in "iu")
            np.testing.assert_array_equal(result[defined], formula(left)[defined], strict=True)


@pytest.mark.parametrize("dtype", C_TYPES)
def test_the_table_agrees_with_numpy_on_the_gpu(gpu_pool, dtype):
    left, right = operands(dtype)
    ufuncs = ufuncs_for(left.dtype)
    arrays = [gpu_pool.asarray(each) for each in (np.arange(len(ufuncs), dtype="i4")[:, None], left, right)]
    for ufunc, row in zip(ufuncs, evaluate(one_ufunc_a_row, *arrays).get(), strict=True):
        kind = ufunc.resolve_dtypes((left.dtype,) * ufunc.nin + (None,))[-1]
        if kind.kind in "iu" and kind.itemsize == 8:
            row = row.real.astype(kind) << 32 | row.imag.astype(kind)
        assert_is_numpys((row if kind.kind == "c" else row.real).astype(kind), ufunc, left, right)


@pytest.mark.parametrize("shape", [(3, 7), (2, 50_000), (2000, 3)])
def test_a_reduction_for_each_row(pool, shape):
    data = random_array(shape, "float64")
    with Call(pool._allocator, None, "test") as call:
        out, work = call.scratch(Layout.of(shape[:1], "float64"), call.backend.reduce_work)
        call.reduce(np.add, np.square, out, call.span(pool.asarray(data))[:, ::-1], work=work)
        assert_matches(call.get(out), (data**2).sum(1), 20)
