"""A kernel that holds a stream until the host lets go, so that stream order can be tested without timing."""

import contextlib
import time

import numpy as np

KERNELS = """
extern "C" __global__ void hold(volatile int* open) {
    // It gives up after some seconds, so that a broken test cannot hang the card.
    for (const long long start = clock64(); !*open && clock64() - start < 20000000000LL;) {}
}
extern "C" __global__ void write(int* data, int value) { data[threadIdx.x] = value; }
"""


class Latch:
    """Make it, and use it, inside `pool.activate()`."""

    def __init__(self, pool):
        import pycuda.driver
        from cuda.core import Program, ProgramOptions

        code = (
            Program(KERNELS, "c++", ProgramOptions(arch=pool._allocator.backend.kernels.limits.arch))
            .compile("cubin")
            .code
        )
        self._module = pycuda.driver.module_from_buffer(code)
        # Loading a kernel can wait for the whole device, so all are loaded before anything is held.
        self._hold, self.write = (self._module.get_function(name) for name in ("hold", "write"))
        self._open = pycuda.driver.pagelocked_zeros(
            1, "int32", mem_flags=pycuda.driver.host_alloc_flags.DEVICEMAP
        )

    @contextlib.contextmanager
    def holding(self, stream):
        import pycuda.driver

        self._open[0] = 0
        self._hold(np.uintp(self._open.ctypes.data), block=(1, 1, 1), stream=stream)
        try:
            yield
            time.sleep(0.05)  # work that is not ordered behind the latch overtakes it now
        finally:
            self._open[0] = 1
            pycuda.driver.Context.synchronize()
