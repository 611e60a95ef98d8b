"""Loading everything that the back end needs, so that a missing piece shows before any work."""

from __future__ import annotations

import importlib.util

from cuda.bindings import driver, nvrtc


def architectures() -> tuple[int, ...]:
    """The compute capabilities that NVRTC compiles for: 75 is 7.5."""
    return tuple(nvrtc.nvrtcGetSupportedArchs()[1])


def versions() -> dict[str, str]:
    import pycuda.driver
    from nvmath.bindings import cufft

    if importlib.util.find_spec("cuda.core") is None:  # slow to import, and idle while kernels are cached
        raise ModuleNotFoundError("No module named 'cuda.core'")
    pycuda.driver.init()
    supported, fft = driver.cuDriverGetVersion()[1], cufft.get_version()
    return {
        "driver's CUDA": f"{supported // 1000}.{supported % 1000 // 10}",
        "NVRTC": ".".join(map(str, nvrtc.nvrtcVersion()[1:])),
        "cuFFT": f"{fft // 1000}.{fft % 1000 // 100}",
    }
