"""Generated kernels on the GPU, and on the CPU where there is none. `ARENA_ALL_LENGTHS=1` tries every FFT."""

import functools
import os

import numpy as np
import pytest
import scipy.fft
import scipy.signal

import arena
import arena.numpy as xp
from tests.support import assert_matches, random_array

ALL_LENGTHS = [length for length in range(4, 8193) if not 210**13 % length]
LENGTHS = ALL_LENGTHS if os.environ.get("ARENA_ALL_LENGTHS") else [16, 35, 128, 243, 1000, 2160, 8192]
ON_A_GPU = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
on_the_host_too = pytest.mark.parametrize("kernels", ["in_short_strips", *ON_A_GPU], indirect=True)


@pytest.fixture(params=ON_A_GPU)
def kernels(request):
    if request.param != "cuda":
        yield request.getfixturevalue(request.param)
        return
    with arena.Arena("256 MiB", backend="cuda", debug=True) as pool:
        yield pool


def agree(pool, function, *arrays, ulps=16):
    found = arena.compile(functools.partial(function, xp))(*map(pool.asarray, arrays))
    for ours, expected in zip(found, function(np, *arrays), strict=True):
        assert_matches(ours, expected, ulps)


def there_and_back(fft, signals, axis, length):
    for signal in signals:
        prefix = "r" * (signal.dtype.kind == "f")
        spectrum = getattr(fft, f"{prefix}fft")(signal, axis=axis)
        yield from (spectrum, getattr(fft, f"i{prefix}fft")(spectrum, length, axis))


@pytest.mark.parametrize("length", LENGTHS)
def test_a_transform_is_within_twice_the_error_of_the_back_end_s_own(kernels, length):
    axis = int(length > 2048 or ALL_LENGTHS.index(length) % 2 == 0)
    shape = (length, 20_000 // length + 3)[:: -1 if axis else 1]
    rng = np.random.default_rng(length)
    noise = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    signals = [(noise if code in "FD" else noise.real).astype(code) for code in "fFdD"]
    given = list(map(kernels.asarray, signals))
    fused = arena.compile(lambda *each: list(there_and_back(xp.fft, each, axis, length)))(*given)
    exact = there_and_back(
        scipy.fft, [each.astype(np.result_type(each, "g")) for each in signals], axis, length
    )
    for ours, eager, right in zip(fused, there_and_back(xp.fft, given, axis, length), exact, strict=True):
        ours_off, eager_off = (float(np.linalg.norm(each.get() - right)) for each in (ours, eager))
        assert ours_off <= 2 * eager_off, (ours.dtype, ours_off / eager_off)


@on_the_host_too
def test_work_around_transforms(kernels):
    def work(xp, frames, gain, waves):
        padded = xp.fft.irfft2(xp.fft.rfft2(frames, (64, 96)) * gain)
        spectra = xp.fft.fft2(waves)
        return (
            padded[:, 5:45, 7:57] + frames,
            abs(xp.fft.fftshift(xp.fft.fft2(frames), (1, 2))),
            xp.fft.ifft2(spectra * waves) + waves,
            abs(spectra).max(),
            (abs(xp.fft.fftn(frames)[1:, 3:9]) ** 2).sum(),
            xp.fft.irfft(waves, 33, axis=1),
        )

    shapes = [((3, 40, 50), "float32"), ((64, 49), "complex64"), ((3, 32, 16), "complex64")]
    agree(kernels, work, *(random_array(*each) for each in shapes))


@on_the_host_too
def test_transforms_between_reshapes(kernels):
    def work(xp, x, gain):
        rows = xp.fft.fft(x.reshape(-1, 12)).reshape(x.shape) * gain
        return xp.fft.ifft(rows.reshape(-1, 12)), abs(xp.fft.rfft(x.real, 40, 0).reshape(-1, 7) - 1).sum()

    agree(kernels, work, random_array((18, 20), "complex64"), random_array((20,), "float32"))


def test_the_host_joins_transforms_and_rounds_too(in_short_strips):
    def step(xp, x, gain):
        return x - 0.5 * xp.fft.ifft2(xp.fft.fft2(x) * gain)

    x, gain = random_array((3, 22, 26), "complex64"), random_array((22, 26), "float32")
    fast = arena.compile(functools.partial(step, xp)).using(arena=in_short_strips)
    assert fast.plan(x, gain).kernels == 2
    assert_matches(in_short_strips.asarray(fast.repeat(2, x, gain)), step(np, step(np, x, gain), gain), 16)


def test_small_real_frames_stay_in_one_kernel(kernels):
    def work(xp, square, wide):
        return xp.fft.irfft2(xp.fft.rfft2(square) ** 2) + square, abs(xp.fft.rfft2(wide)).sum()

    arrays = random_array((5, 32, 32), "float32"), random_array((3, 16, 64), "float64")
    agree(kernels, work, *arrays)
    plan = arena.compile(functools.partial(work, xp)).using(arena=kernels).plan(*arrays)
    assert plan.kernels <= 3  # the sum may end in one of its own


def test_a_small_kernel_filters_a_frame_in_tiles_and_without_scratch(kernels):
    frame, kernel = random_array((200, 250), "float32"), random_array((5, 8), "float32", 1)
    given = kernels.asarray(frame)
    with arena.Correlator(kernel, frame.shape, "same", check_finite=False, arena=kernels) as correlator:
        found = correlator(given)
        stats = kernels.stats()
    assert_matches(found, scipy.signal.correlate(frame, kernel, "same", "direct"), 16)
    assert stats.peak - stats.in_use < frame.nbytes


def test_deconvolution_in_tiles_follows_its_formula(kernels):
    image, psf = (1 + abs(random_array(shape, "float32")) for shape in ((230, 220), (5, 4)))
    whole = np.ones(np.add(image.shape, psf.shape) - 1) * image.mean()
    spread = functools.partial(scipy.signal.correlate, in2=psf / psf.sum(dtype=float))
    for _ in range(3):
        whole *= spread(image / scipy.signal.convolve(whole, psf / psf.sum(), "valid")) / spread(
            image * 0 + 1
        )
    np.testing.assert_allclose(arena.richardson_lucy(image, psf, 3, arena=kernels), whole[2:-2, 2:-1], 1e-5)


def test_a_loop_on_spectra_with_gaps_between_their_rows(kernels):
    def step(xp, x, gain):
        return xp.fft.irfft2(xp.fft.rfft2(x) * gain) + x

    x, gain = random_array((3, 20, 140), "float32"), random_array((20, 71), "float32")
    found = arena.compile(functools.partial(step, xp)).using(arena=kernels).repeat(2, x, gain)
    assert_matches(kernels.asarray(found), step(np, step(np, x, gain), gain), 16)


@pytest.mark.parametrize("shape", [(3, 101, 67), (260, 256)])
def test_reductions_along_each_axis(kernels, shape):
    def work(xp, x, counts):
        return (
            *((x * x).sum(axis) for axis in (None, 0, -1, (0, -1))),
            *(counts.max(axis) for axis in (None, -2)),
            xp.where(counts > 8, xp.nan, x).min(-1),
            xp.nanmax(xp.where(counts > 0, xp.nan, x)),
            (counts > 8).any(0),
        )

    agree(kernels, work, random_array(shape, "float32"), random_array(shape, "int16", 1))


def test_views_of_every_kind(kernels):
    def work(xp, x, small):
        return (
            x + x.T,
            xp.roll(x, (1, -1), (0, 1)) - xp.roll(x, 2, 1),
            xp.pad(small, 2)[::-1, 1::2] * small[0, 0],
            x[small % 100, ::-3].astype("float16"),
        )

    agree(kernels, work, random_array((160, 160), "float32"), random_array((9, 7), "int8"))
