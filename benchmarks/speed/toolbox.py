"""Correlation, deconvolution and template matching, with default options and so with the finite check on."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import arena
from benchmarks.speed.harness import Result, Work, check, device_floor, finished, medians, timed

CAPACITY = "1 GiB"
MIB = 2**20


def _random(shape: tuple[int, ...], seed: int, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(seed).random(shape, dtype)


def _check_close(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> None:
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    check(ours.shape == theirs.shape and error < tolerance, f"{error:.1e} from the peer's")


def _cupy_peak(work: Work) -> int:
    """The most bytes that `work` holds at once, with its result and its FFT work areas."""
    import cupy

    memory, held = cupy.cuda.MemoryPool(), [0]

    def allocate(nbytes: int) -> Any:
        pointer = memory.malloc(nbytes)
        held.append(memory.used_bytes())
        return pointer

    cupy.fft.config.get_plan_cache().clear()
    with cupy.cuda.using_allocator(allocate):
        work()
    cupy.fft.config.get_plan_cache().clear()
    return max(held)


def _on_device(
    inputs: list[np.ndarray],
    prepare: Callable[..., Callable[[], Any]],
    peer_function: Callable[..., Any],
    *,
    tolerance: float,
    inside: Any = ...,
    per: int = 1,
    passes: int = 1,
    **labels: Any,
) -> Result:
    """Both start from device arrays and make a new result. The floor is `passes` over the two."""
    import cupy

    theirs = functools.partial(peer_function, *map(cupy.asarray, inputs))
    their_peak = _cupy_peak(theirs)
    with arena.Arena(CAPACITY, backend="cuda") as pool:
        operands = [pool.asarray(each) for each in inputs]
        before = pool.stats().in_use
        first_call = timed(finished(lambda: prepare(*operands)()))
        ours = prepare(*operands)
        result = ours().get()
        _check_close(result[inside], theirs().get()[inside], tolerance)
        peer_time, our_time = medians(finished(theirs), finished(ours), repeats=31, per=per)
        our_peak = pool.stats().peak - before
    return Result(
        peer_time=peer_time,
        our_time=our_time,
        floor=device_floor(passes * (inputs[0].nbytes + result.nbytes) / per),
        first_call=first_call,
        note=f"peak memory {our_peak / MIB:.0f} MiB, the peer's {their_peak / MIB:.0f}",
        **labels,
    )


def correlator() -> Iterator[Result]:
    from cupyx.scipy.signal import fftconvolve

    frames, template = _random((64, 1024, 1024), 0), _random((31, 31), 1) - 0.5
    yield _on_device(
        [frames, template],
        lambda stack, kernel: functools.partial(arena.Correlator(kernel, stack.shape[1:]), stack),
        lambda stack, kernel: fftconvolve(stack, kernel[None, ::-1, ::-1], axes=(1, 2)),
        tolerance=1e-5,
        per=len(frames),
        work="`Correlator`, 64 frames of 1024², 31 x 31 template",
        peer="CuPy `fftconvolve`",
        target=2,
    )


def deconvolution() -> Iterator[Result]:
    from cucim.skimage.restoration import richardson_lucy

    rounds, margin = 50, 256  # the peer takes the image to be dark outside, which spoils its edges
    psf = np.exp(-np.square(np.indices((31, 31)) - 15).sum(0) / 32).astype("float32")
    yield _on_device(
        [_random((2048, 2048), 0) + 1, psf / psf.sum()],
        lambda image, kernel: functools.partial(arena.richardson_lucy, image, kernel, rounds),
        lambda image, kernel: richardson_lucy(image, kernel, rounds, clip=False),
        tolerance=1e-3,
        inside=np.s_[margin:-margin, margin:-margin],
        passes=2 * rounds,
        work="`richardson_lucy`, 50 rounds at 2048², 31 x 31 PSF",
        peer="cuCIM",
        target=8,
    )


def matching() -> Iterator[Result]:
    from cucim.skimage.feature import match_template

    image = _random((2048, 2048), 0) - 0.5  # without a pedestal, on which the peer goes wrong
    yield _on_device(
        [image, image[700:764, 900:964].copy()],
        lambda *operands: functools.partial(arena.match_template, *operands),
        match_template,
        tolerance=1e-3,
        work="`match_template`, 2048², 64 x 64 template",
        peer="cuCIM",
        target=5,
    )


def circular() -> Iterator[Result]:
    import torch

    a, b = (_random((2001, 1001), seed, "float64") - 0.5 for seed in range(2))

    def theirs() -> np.ndarray:
        first, second = (torch.fft.rfft2(torch.from_numpy(each).cuda()) for each in (a, b))
        return torch.fft.irfft2(first.mul_(second.conj()), s=a.shape).cpu().numpy()

    with arena.Arena(CAPACITY, backend="cuda") as pool:
        ours = functools.partial(arena.correlate, a, b, "circular", arena=pool)
        first_call = timed(ours)
        _check_close(ours(), theirs(), 1e-12)
        peer_time, our_time = medians(theirs, ours, repeats=31)
    work = "Circular `correlate`, 2001 x 1001 float64, NumPy in and out"
    yield Result(work, "PyTorch", peer_time, our_time, target=1.5, first_call=first_call)


ROWS = {"correlator": correlator, "deconvolution": deconvolution, "matching": matching, "circular": circular}
