"""The real scikit-cuda on arena arrays, with its work area from the arena.

Needs a GPU, and pip install 'pycuda-arena[skcuda]'.
"""

import warnings

import numpy as np

from arena import Arena


def import_skcuda_fft():
    """scikit-cuda 0.5.3 needs three names that NumPy has removed."""
    np.float = float  # noqa: NPY001
    np.typeDict = {code: np.dtype(code).type for code in np.typecodes["All"]}
    np.sctypes = {"float": [np.float32, np.float64], "complex": [np.complex64, np.complex128]}  # noqa: NPY201
    with warnings.catch_warnings(action="ignore"):
        import skcuda.fft
    return skcuda.fft


def main():
    image = np.random.default_rng(0).random((2001, 1001), "float32")
    with Arena("256 MiB", backend="cuda") as pool, pool.activate():
        cu_fft = import_skcuda_fft()
        plan = cu_fft.Plan(image.shape, np.float32, np.complex64, auto_allocate=False)
        spectrum = pool.array((2001, 501), "complex64")
        # The plan keeps no reference to its work area, so it must not run outside this block.
        with pool.scratch(plan.worksize, "uint8") as work:
            plan.set_work_area(work)
            cu_fft.fft(pool.asarray(image), spectrum, plan)
        np.testing.assert_allclose(spectrum.get(), np.fft.rfft2(image), rtol=1e-4, atol=0.5)
        print(f"scikit-cuda ran with a work area of {plan.worksize} bytes from the arena")
        del plan


if __name__ == "__main__":
    main()
