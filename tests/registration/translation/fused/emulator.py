"""The filling kernels, compiled for the CPU and run on a host arena's memory."""

import ctypes
import functools
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from arena.backends.cuda.source import PACKAGE
from tests.compiler import emulator

# What the registration kernels need beyond the generated ones. All threads of a block shuffle together.
PRELUDE = (
    emulator.PRELUDE.replace("{ unsigned x; }", "{ unsigned x, y; }").replace('#include "lines.cuh"', "")
    + """
struct float2 { float x, y; };
struct int2 { int x, y; };
static float2 make_float2(float x, float y) { return {x, y}; }
static int2 make_int2(int x, int y) { return {x, y}; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
#define __uint_as_float(bits) __builtin_bit_cast(float, unsigned(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __sincosf sincosf
#define rsqrtf(x) (1 / sqrtf(x))
#define __fdividef(a, b) ((a) / (b))
#define __ffs __builtin_ffs
#define atomicAdd(address, value) (*(address) += (value))
template <class T> T __shfl_xor_sync(unsigned, T value, int distance) {
    static T of_thread[1024];
    of_thread[threadIdx.x] = value, __syncthreads();
    value = of_thread[threadIdx.x ^ distance], __syncthreads();
    return value;
}
static const char* packed;
template <class T> static T next(size_t& at) {
    T x;
    at = (at + alignof(T) - 1) / alignof(T) * alignof(T), memcpy(&x, packed + at, sizeof x), at += sizeof x;
    return x;
}
template <class... T> static size_t unpack(void (*kernel)(T...), bool run) {
    size_t at = 0;
    struct Ordered { Ordered(void (*kernel)(T...), bool run, T... given) { if (run) kernel(given...); } };
    Ordered{kernel, run, next<T>(at)...};
    return at;
}
"""
)
ENTRY = """
extern "C" int run_{name}(const char* given, int blocks, int frames, int threads) {{
    packed = given;
    for (blockIdx.y = 0; blockIdx.y < frames; ++blockIdx.y)
        launch([] {{ unpack({name}, true); }}, blocks, threads, {has_barriers:d});
    return unpack({name}, false);
}}
"""
WITHOUT_BARRIERS = {"halve_level", "fill_level", "fill_holes"}


@functools.cache
def _library(source):
    names = re.findall(r"__launch_bounds__\(.*?\)\s+(\w+)\(", (PACKAGE / source.file).read_text())
    entries = [ENTRY.format(name=name, has_barriers=name not in WITHOUT_BARRIERS) for name in names]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        includes = [f"-I{each}" for each in source.folders]
        command = ["g++", *emulator.FLAGS, *includes, "-xc++", "-", "-o", path]
        subprocess.run(command, input=PRELUDE + source.text() + "".join(entries), text=True, check=True)
        return ctypes.CDLL(path)


class EmulatedReplayer:
    def __init__(self, kernels):
        pass

    def run(self, steps, stream):
        for kernel, (blocks, frames, _), arguments, _ in steps:
            packed = struct.pack(kernel.signature, *arguments)
            entry = getattr(_library(kernel.source), f"run_{kernel.name}")
            assert entry(packed, blocks, frames, kernel.block) == len(packed)
