"""One short run through every kernel, which `make sanitize` repeats under compute-sanitizer."""

import functools
import re

import numpy as np
import pytest
from scipy import signal

import arena
import arena.numpy as xp

pytest.importorskip("cuda.core")

from arena import Arena, correlate, match_template, register
from arena.backends.cuda.source import PACKAGE
from arena.compat.skimage import phase_cross_correlation
from tests.registration.scenes import METHODS, assert_found, crop, noise, pair, texture

KERNEL_NAME = re.compile(r"__global__ void(?:\s+__launch_bounds__\(.*?\))?\s+(\w+)\(", re.DOTALL)
KERNELS = {name for path in PACKAGE.rglob("*.cu") for name in KERNEL_NAME.findall(path.read_text())}
SIDES = (64, 128, 256, 512, 1024, 2048, 4096)
SHAPES = [*((64, side) for side in SIDES), *((side, 128) for side in SIDES), (101, 75), (65, 66)]


def sweep(pool):
    for shape in SHAPES:
        reference, frame = np.array(pair(0.6, (1, -3), shape), "float32")
        for method in ("phase", "precise"):
            assert_found(register(reference, [frame] * 3, method=method, arena=pool), (1, -3))
    counts = (1000 + 100 * np.array(pair(0.6, (1, -3)))).astype("uint16")
    for method in METHODS:
        options = {"mask": noise((128, 128)) < 2.5, "despike": True, "max_shift": 9}
        assert_found(register(*counts, method=method, arena=pool, **options), (1, -3), 0.1)
    # Odd sides, and spikes in the corners, take the filling kernels to the ends of their buffers.
    spotted = (1000 + 100 * np.array(pair(0.6, (1, -3), (101, 75)))).astype("uint32")
    spotted[:, ::25, ::37], spotted[1, 40:49, 60:] = 60000, 2**32 - 1
    assert_found(register(*spotted, despike=True, arena=pool), (1, -3), 0.1)

    image = crop(texture(1, (500, 470))).astype("float32")
    for side in (5, 61):
        patch = image[40 : 40 + side, 70 : 70 + side]
        expected = signal.correlate(image, patch, method="fft")
        np.testing.assert_allclose(correlate(image, patch, arena=pool), expected, atol=1e-5 * expected.max())
        assert match_template(image, patch, arena=pool)[40, 70] > 0.9999
    shift, _, _ = phase_cross_correlation(image, np.roll(image, 3, 0), upsample_factor=20, arena=pool)
    np.testing.assert_allclose(shift, (-3, 0))

    labels = (image * 20).astype("int32") % 50
    with pool.scope():
        for data in (image, image[:99, :77], image.T[::-1]):
            for axis in (None, 0, 1):
                for name in ("sum", "argmax", "cumsum", "sort", "argsort"):
                    options = {"stable": True} if "sort" in name else {}
                    result = getattr(xp, name)(data, axis=axis, **options).get()
                    np.testing.assert_allclose(
                        result, getattr(np, name)(data, axis=axis, **options), atol=0.1
                    )
        np.testing.assert_array_equal(xp.sort(image[:200], None).get(), np.sort(image[:200], None))
        np.testing.assert_array_equal(xp.bincount(labels.ravel()).get(), np.bincount(labels.ravel()))
        np.testing.assert_array_equal(xp.asarray(image)[xp.asarray(labels) > 40].get(), image[labels > 40])


def compiled_step(xp, state, frames, gain):
    """It has a generated kernel of each kind."""
    waves = xp.fft.ifft2(xp.fft.fft2(frames[:, :16, :16]) * gain[:16, :16])
    blurred = xp.fft.irfft2(xp.fft.rfft2(state, (48, 70)) * gain)[3:43, 5:55]
    odd = xp.fft.irfft(xp.fft.rfft(state[:, :35]) * gain[:40, :18], 35)
    others = (
        abs(waves).max() + frames.sum(0) + frames.mean(2).T[:, :1] + odd.mean() + (frames * frames).mean()
    )
    return (blurred + xp.roll(state, 1, 1) + others + frames[0, (state > 0) * 1, -1]) / 64


def sweep_compiled(pool):
    arrays = [noise(shape).astype("float32") for shape in ((40, 50), (30, 40, 50), (48, 36))]
    expected = compiled_step(np, compiled_step(np, *arrays), *arrays[1:])
    found = arena.compile(functools.partial(compiled_step, xp)).using(arena=pool).repeat(2, *arrays)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.gpu
def test_generated_kernels_run_inside_their_buffers():
    with Arena("16 MiB", backend="cuda", debug=True) as pool:
        sweep_compiled(pool)


@pytest.mark.gpu
def test_every_kernel_runs_inside_its_buffers(monkeypatch):
    loaded = set()
    # The sanitizer sees a slab as one allocation, so the guards watch the blocks within it.
    with Arena("256 MiB", backend="cuda", debug=True) as pool:
        kernels = pool._allocator.open_backend().kernels
        get = kernels.get

        def noting(source, name, signature):
            loaded.add(name)
            return get(source, name, signature)

        monkeypatch.setattr(kernels, "get", noting)
        sweep(pool)
    assert loaded == KERNELS
