"""Random inputs, and tolerances that follow precision and size."""

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage

SIDES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 31])
SEEDS = st.integers(0, 2**16)
# Each dtype, and the one in which it is computed.
WORKING = {
    **dict.fromkeys(["bool", "uint8", "int16", "float16", "float32"], "float32"),
    **dict.fromkeys(["int32", "uint64", "float64"], "float64"),
    **{name: name for name in ["complex64", "complex128"]},
}


def shapes(ndim):
    return st.tuples(*[SIDES] * ndim)


def noise(shape, dtype="float32", seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(0, 2 if dtype.kind == "b" else 100, shape).astype(dtype)
    real, imag = rng.standard_normal((2, *shape))
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def texture(shape, blur, seed=0):
    """Blurred white noise of unit variance."""
    field = ndimage.gaussian_filter(noise(shape, "float64", seed), blur)
    return (field - field.mean()) / field.std()


def widened(data):
    return data.astype(np.result_type(data.dtype, np.float64))


def assert_fft_close(result, expected, a, b):
    """An FFT's error is relative to its inputs' norms, and grows with the logarithm of the size."""
    assert result.shape == expected.shape
    norms = np.linalg.norm(widened(a)) * np.linalg.norm(widened(b))
    bound = 2 * np.finfo(result.dtype).eps * np.log2(2 * (a.size + b.size)) * norms
    assert np.abs(result - expected).max() <= bound


def scrambled(data):
    """The same values in each awkward arrangement."""
    backwards = (slice(None, None, -1),) * data.ndim
    read_only = data.copy()
    read_only.flags.writeable = False
    return [
        data.astype(data.dtype.newbyteorder(">")),
        np.asfortranarray(data),
        data[backwards].copy()[backwards],
        np.repeat(data, 2, axis=-1)[..., ::2],
        read_only,
    ]
