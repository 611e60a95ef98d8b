"""The registration kernels, compiled for the CPU and run on a host arena's memory."""

import functools
import re
import struct

from arena.backends.cuda.source import PACKAGE
from tests.compiler import emulator

# What the registration kernels need beyond the generated ones. A warp may run ahead of the others.
PRELUDE = (
    emulator.PRELUDE.replace("{ unsigned x; }", "{ unsigned x, y, z; }").replace('#include "lines.cuh"', "")
    + """
struct float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
static float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
#undef __shared__
#define __shared__ thread_local  // which, unlike static, may follow extern
thread_local float2 shared[1 << 14];
struct int2 { int x, y; };
static float2 make_float2(float x, float y) { return {x, y}; }
static int2 make_int2(int x, int y) { return {x, y}; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
#define __uint_as_float(bits) __builtin_bit_cast(float, unsigned(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __sincosf sincosf
#define __sinf sinf
#define __expf expf
#define __saturatef(x) fminf(fmaxf(x, 0), 1)
#define sincospi(x, s, c) sincos(M_PI * (x), s, c)
#define rsqrtf(x) (1 / sqrtf(x))
#define __fdividef(a, b) ((a) / (b))
#define __ffs __builtin_ffs
#define atomicAdd(address, value) (*(address) += (value))
static struct Barrier {
    int arrived, passed;
    void wait(const int& expected) {
        const int before = passed;
        for (++arrived; passed == before; __syncthreads())
            if (arrived >= expected) { arrived = 0, ++passed; break; }
    }
} of_block, of_warps[32];
#undef __syncwarp
#define __syncwarp() of_warps[threadIdx.x / 32].wait(32)
#define __syncthreads() of_block.wait(running)
template <class T> T __shfl_xor_sync(unsigned, T value, int distance) {
    static T of_thread[1024];
    of_thread[threadIdx.x] = value, __syncwarp();
    value = of_thread[threadIdx.x ^ distance], __syncwarp();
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
extern "C" int run_{name}(const char* given, int x, int y, int z, int threads) {{
    packed = given, gridDim.y = y, gridDim.z = z;
    for (blockIdx.z = 0; blockIdx.z < z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < y; ++blockIdx.y)
            launch([] {{ unpack({name}, true); }}, x, threads, {has_barriers:d});
    return unpack({name}, false);
}}
"""
WITHOUT_BARRIERS = {"halve_level", "fill_level", "fill_holes"}


@functools.cache
def _library(source):
    names = re.findall(r"__launch_bounds__\(.*?\)\s+(\w+)\(", (PACKAGE / source.file).read_text())
    entries = [ENTRY.format(name=name, has_barriers=name not in WITHOUT_BARRIERS) for name in names]
    return emulator.library_of(PRELUDE + source.text() + "".join(entries), source.folders)


class EmulatedReplayer:
    def __init__(self, kernels):
        pass

    def load(self, steps):
        pass

    def repeat(self, key, steps, frames, stream):
        self.run(steps, stream)

    def run(self, steps, stream):
        for kernel, grid, arguments, _ in steps:
            packed = struct.pack(kernel.signature, *arguments)
            entry = getattr(_library(kernel.source), f"run_{kernel.name}")
            assert entry(packed, *grid, kernel.block) == len(packed)
