"""Whether the GPU works here and, if not, what would fix it."""

from __future__ import annotations

import ctypes
import functools
import sys

_NO_DEVICE = 100
_STUB_LIBRARY = 34


@functools.cache
def _driver() -> tuple[int, int] | None:
    """cuInit's status and the CUDA version of the driver, if one is installed."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return library.cuInit(0), version.value


def gpu_present() -> bool:
    driver = _driver()
    return driver is not None and driver[0] not in (_NO_DEVICE, _STUB_LIBRARY)


@functools.cache
def cuda_problem() -> str | None:
    """Why the GPU cannot be used, with the fix."""
    driver = _driver()
    if driver is None or driver[0] == _STUB_LIBRARY:
        return (
            "no NVIDIA driver was found. With a GPU, install its driver and the CUDA toolkit, then "
            "pip install 'pycuda-arena[cu13]' (or [cu12] for CUDA 12)"
        )
    status, version = driver
    if status == _NO_DEVICE:
        return "the NVIDIA driver sees no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if status:
        return (
            f"the NVIDIA driver failed to start, with CUDA error {status}. Check nvidia-smi; in a forked "
            "process, start workers with 'spawn' instead"
        )
    major = version // 1000
    if major < 12:
        return f"the NVIDIA driver supports only CUDA {major}. Update it to one for CUDA 12 or later"
    install = f"pip install 'pycuda-arena[cu{min(major, 13)}]', which needs the CUDA toolkit to build PyCUDA"
    try:
        from arena.backends.cuda.libraries import versions

        compiler_major = int(versions()["NVRTC"].split(".")[0])
    except Exception as error:  # each library has its own error for a missing shared object
        return f"{' '.join(str(error).split()).rstrip('.')}. Run {install}"
    if compiler_major > major:
        return f"NVRTC is for CUDA {compiler_major} and the driver for {major}. Update it, or run {install}"
    return None
