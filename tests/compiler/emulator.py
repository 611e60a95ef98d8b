"""Generated CUDA kernels, compiled for the CPU, so that a wrong one shows without a GPU."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from arena.backends.cuda.codegen import fused
from arena.backends.cuda.codegen.generated import NAME
from arena.backends.cuda.codegen.kernels import work_area
from arena.backends.cuda.source import HEADERS
from arena.backends.host.kernels import HostExecutable
from arena.graph.schedule import Kernel, Place

# Each thread of a block is a coroutine, and a barrier passes the turn on. Misaligned access traps.
PRELUDE = """
#include <math.h>
#include <string.h>
#include <ucontext.h>
#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static double __longlong_as_double(long long bits) { double x; memcpy(&x, &bits, 8); return x; }
static ucontext_t scheduler, threads[1024];
static char stacks[1024][1 << 16];
static void (*current)();
static int running;
static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
static int __syncthreads_or(int mine) {
    static int any;
    any = 0, __syncthreads(), any |= mine, __syncthreads(), mine = any, __syncthreads();
    return mine;
}
static void begin() { current(); --running; for (;;) __syncthreads(); }
static void launch(void (*kernel)(), int blocks, int size, bool has_barriers) {
    current = kernel, gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x) {
            if (!has_barriers) { kernel(); continue; }
            ucontext_t& thread = threads[threadIdx.x];
            getcontext(&thread);
            thread.uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
            makecontext(&thread, begin, 0);
        }
        for (running = has_barriers * size; running;)
            for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x)
                swapcontext(&scheduler, &threads[threadIdx.x]);
    }
}
static char (*words)[16];
template <class T> static T word(int place) { T x; memcpy(&x, words[place], sizeof x); return x; }
template <class... T> static void call(void (*kernel)(T...)) {
    int place = 0;
    struct Ordered { Ordered(void (*kernel)(T...), T... given) { kernel(given...); } };
    Ordered{kernel, word<T>(place++)...};
}
#define __syncwarp __syncthreads
#define __ldcs(address) *(address)
#define __stcs(address, word) *(address) = (word)
#define __builtin_assume(fact)
static uint4 dynamic_words[1 << 14];
#include "lines.cuh"
"""
ENTRY = """
namespace kernel{number} {{ {source} }}
extern "C" void run{number}(char (*given)[16]) {{
    words = given;
    launch([] {{ call(kernel{number}::{name}); }}, {launch.blocks}, {launch.threads}, {has_barriers:d});
}}
"""
MOST_SHARED = 227 << 10
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-w", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]


def skip_without_compiler():
    if not shutil.which("g++"):
        pytest.skip("needs g++")


def library_of(text, folders=(HEADERS,)):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        command = ["g++", *FLAGS, *(f"-I{each}" for each in folders), "-xc++", "-", "-o", path]
        subprocess.run(command, input=text, text=True, check=True)
        return ctypes.CDLL(path)


class EmulatedExecutable(HostExecutable):
    def __init__(self, backend):
        super().__init__(backend)
        self.generated = {}

    def _kernel_work(self, kernel):
        self.generated[kernel] = fused.generate(kernel, MOST_SHARED, len(self.generated))
        return work_area(self.generated[kernel].work)

    def link(self, schedule):
        kernels = [step for step in (*schedule.setup, *schedule.steps) if isinstance(step, Kernel)]
        launches = [launch for kernel in kernels for launch in self.generated[kernel].launches]
        entries = [
            ENTRY.format(
                number=number,
                name=NAME,
                launch=launch,
                source="\n" + launch.source.preamble.replace('extern "C"', ""),
                has_barriers="Tiling" in launch.source.preamble or launch.shared > 0,
            )
            for number, launch in enumerate(launches)
        ]
        library = library_of(PRELUDE + "".join(entries))
        self.entries = iter(getattr(library, f"run{number}") for number in range(len(launches)))
        super().link(schedule)

    def _linked(self, step):
        if not isinstance(step, Kernel):
            return super()._linked(step)
        (block, start), generated = self._work_place(step), self.generated[step]
        places = self.schedule.places | {
            each: Place(block, start + at) for each, at in generated.partials.items()
        }
        entries = [(next(self.entries), launch) for launch in generated.launches]

        def run(frame):
            blocks, numbers = frame.blocks, frame.numbers
            for entry, launch in entries:
                values = [blocks[places[each].block] + places[each].offset for each in launch.arrays]
                given = zip([*values, *launch.scalars(numbers)], launch.signature, strict=True)
                entry(b"".join(np.array(value, code).tobytes().ljust(16, b"\0") for value, code in given))

        return run
