"""Registration on the GPU: stacks that are there already, single frames, and stacks that must be uploaded."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np

import arena
from benchmarks.speed.harness import Result, Work, check, device_floor, finished, medians
from benchmarks.speed.report import duration
from benchmarks.speed.scenes import Drift, drifting, drifting_volumes

SQUARES = [(side, side) for side in (256, 512, 1024, 2048)]
STACK_PIXELS = 2**28  # 1 GiB of float32, twenty times the L2 cache of an H100
CAPACITY = "2 GiB"
# The worst error that a result may have, in pixels. True shifts lie up to half a pixel from a whole one.
WHOLE_PIXEL, SUB_PIXEL = 0.51, 0.05
SPIKED_SHARE = 1e-3  # of the pixels, in the row for `despike`
PEER_FRAMES = 32  # cuCIM takes one frame a call, so a part of the stack gives its time
CLEANED_TARGET = round(16 / 35, 2)  # the µs that a plain frame and a cleaned one may take on an H100


def _size(shape: tuple[int, int]) -> str:
    return f"{shape[0]}²" if shape[0] == shape[1] else f"{shape[0]} x {shape[1]}"


def _stack(shape: tuple[int, int]) -> Drift:
    return drifting(shape, STACK_PIXELS // math.prod(shape) // 4 * 4)


@contextmanager
def _checked(drift: Drift, reference: Any, frames: Any, **options: Any) -> Iterator[tuple[Any, Any]]:
    """An arena, and a registration that has measured `frames` rightly."""
    with (
        arena.Arena(CAPACITY, backend="cuda") as pool,
        arena.Registration(reference, arena=pool, **options) as registration,
    ):
        offsets = registration.measure(frames)
        error = drift.error(offsets.shift)
        allowed = SUB_PIXEL if options.get("subpixel", True) else WHOLE_PIXEL
        check(error < allowed and offsets.valid.all(), f"{error} px off, {offsets.valid.mean():.1%} valid")
        yield pool, registration


def _tenfold(pool: Any, registration: Any, drift: Drift, our_time: float) -> float:
    """The time a frame with ten times the frames, over `our_time`. Only the results may take more memory."""
    import cupy

    peak = pool.stats().peak
    frames = cupy.tile(drift.frames, (10, 1, 1))
    check(drift.error(registration.measure(frames).shift) < WHOLE_PIXEL, "ten times the frames")
    (seconds,) = medians(lambda: registration.measure(frames), repeats=5, per=len(frames))
    check(pool.stats().peak < 1.05 * peak, f"memory grew from {peak} to {pool.stats().peak} bytes")
    frames = None
    cupy.get_default_memory_pool().free_all_blocks()
    return seconds / our_time


def _against_baseline(shape: tuple[int, int], target: float, work: str, **options: Any) -> Result:
    from benchmarks.speed.baseline import Baseline

    drift = _stack(shape)
    frames = drift.frames
    baseline = Baseline(drift.reference, len(frames))
    with _checked(drift, drift.reference, frames, **options) as (pool, registration):
        works = finished(lambda: baseline.run(frames)), lambda: registration.measure(frames)
        peer_time, our_time = medians(*works, per=len(frames))
        check(drift.error(baseline.shifts()) < WHOLE_PIXEL, "the baseline's peaks")
        tenfold = _tenfold(pool, registration, drift, our_time)
    floor = device_floor(frames[0].nbytes)
    return Result(f"{work}, {_size(shape)}", "baseline", peer_time, our_time, target, floor, tenfold=tenfold)


def phase() -> Iterator[Result]:
    for shape in SQUARES:
        yield _against_baseline(shape, 2, '`"phase"`, whole pixel', method="phase", subpixel=False)


def fast() -> Iterator[Result]:
    for shape in SQUARES:
        yield _against_baseline(shape, 1.5, '`"fast"`', method="fast")
    yield _against_baseline((2001, 1001), 2.5, '`"fast"`', method="fast")


def _cucim(reference: Any, frames: Any) -> list[Any]:
    from cucim.skimage.registration import phase_cross_correlation

    return [phase_cross_correlation(reference, frame, upsample_factor=100)[0] for frame in frames]


def _check_cucim(drift: Drift) -> None:
    shifts = [
        [float(part) for part in shift] for shift in _cucim(drift.reference, drift.frames[:PEER_FRAMES])
    ]
    check(np.abs(shifts - drift.shifts[:PEER_FRAMES]).max() < WHOLE_PIXEL, "cuCIM's shifts")


def precise() -> Iterator[Result]:
    drift = _stack((1024, 1024))
    frames = drift.frames
    _check_cucim(drift)
    with _checked(drift, drift.reference, frames) as (pool, registration):
        peer = finished(lambda: _cucim(drift.reference, frames[:PEER_FRAMES]))
        peer_time, our_time = medians(peer, lambda: registration.measure(frames), repeats=7)
        times = peer_time / PEER_FRAMES, our_time / len(frames)
        tenfold = _tenfold(pool, registration, drift, times[1])
    floor = device_floor(frames[0].nbytes)
    yield Result('`"precise"`, 1024²', "cuCIM", *times, 50, floor, tenfold=tenfold)


def volumes() -> Iterator[Result]:
    drift = drifting_volumes(256, 16)
    frames, some = drift.frames, drift._replace(frames=drift.frames[:4], shifts=drift.shifts[:4])
    _check_cucim(some)
    peer = finished(lambda: _cucim(drift.reference, some.frames))
    for method in ("fast", "precise"):
        with _checked(drift, drift.reference, frames, method=method) as (_, registration):
            peer_time, our_time = medians(peer, functools.partial(registration.measure, frames), repeats=5)
        times = peer_time / len(some.frames), our_time / len(frames)
        yield Result(f'`"{method}"`, 256³', "cuCIM", *times, 10, device_floor(frames[0].nbytes))


def still() -> Iterator[Result]:
    """Telling still structure from a scene that stands still must cost little."""
    shape = (1024, 1024)
    moving = _stack(shape)
    standing = drifting(shape, len(moving.frames), still=True)
    for method in ("fast", "precise"):
        with _checked(moving, moving.reference, moving.frames, method=method) as (_, registration):
            check(standing.error(registration.measure(standing.frames).shift) < SUB_PIXEL, "the still stack")
            works = (functools.partial(registration.measure, each.frames) for each in (moving, standing))
            times = medians(*works, per=len(moving.frames))
        work, floor = f'`"{method}"`, {_size(shape)}, still', device_floor(moving.frames[0].nbytes)
        yield Result(work, "ours, drifting", *times, round(1 / 1.3, 2), floor)


def _detector_mask(shape: tuple[int, int]) -> np.ndarray:
    """Modules with gaps between them, a beam stop, and one dead pixel in 10,000."""
    y, x = np.indices(shape)
    modules = (y % 212 < 195) & (x % 494 < 487)
    alive = np.random.default_rng(0).random(shape) > 1e-4
    return modules & alive & (np.hypot(y - shape[0] / 2, x - shape[1] / 2) > 30)


def cleaned() -> Iterator[Result]:
    """Filling holes and removing spikes must cost about as little as measuring does."""
    import cupy

    shape = (1024, 1024)
    drift, mask = _stack(shape), _detector_mask(shape)
    good, random = cupy.asarray(mask), cupy.random.default_rng(1)

    def with_gaps(images: Any) -> Any:
        return cupy.where(good, images, np.float32(-100))

    def with_spikes(images: Any) -> Any:
        return images + np.float32(100) * (random.random(images.shape, dtype="float32") < SPIKED_SHARE)

    cases = ("a mask", with_gaps, {"mask": mask}), ("`despike`", with_spikes, {"despike": True})
    with _checked(drift, drift.reference, drift.frames) as (_, plain):
        for name, damaged, options in cases:
            frames = damaged(drift.frames)
            with _checked(drift, damaged(drift.reference), frames, **options) as (_, registration):
                works = (
                    functools.partial(plain.measure, drift.frames),
                    functools.partial(registration.measure, frames),
                )
                times = medians(*works, per=len(frames))
            work = f'`"precise"`, {_size(shape)}, with {name}'
            yield Result(work, "ours, without", *times, CLEANED_TARGET, device_floor(frames[0].nbytes))


def _one_by_one(drift: Drift, registration: Any, frames: Any) -> Work:
    singles = [frames[index] for index in range(len(frames))]

    def loop() -> np.ndarray:
        return np.array([registration.measure(frame).shift for frame in singles])

    check(drift.error(loop()) < SUB_PIXEL, "one frame at a time")
    return loop


def single() -> Iterator[Result]:
    """Each library is given its own kind of device array."""
    drift = drifting((512, 512), 128)
    count, views = len(drift.frames), list(drift.frames)
    _check_cucim(drift)
    with _checked(drift, drift.reference, drift.frames) as (pool, registration):
        ours = [
            _one_by_one(drift, registration, frames) for frames in (pool.asarray(drift.frames), drift.frames)
        ]
        peer = finished(lambda: _cucim(drift.reference, views))
        peer_time, our_time, from_cupy = medians(peer, *ours, repeats=5, per=count)
    with (
        mock.patch("arena.registration.translation.fused.replay.RUNS_BEFORE_GRAPH", math.inf),
        _checked(drift, drift.reference, drift.frames) as (pool, registration),
    ):
        (plain,) = medians(_one_by_one(drift, registration, pool.asarray(drift.frames)), repeats=5, per=count)
    note = f"{duration(from_cupy)} from a CuPy array; {duration(plain)} without the graph"
    floor = device_floor(views[0].nbytes)
    yield Result('`"precise"`, one 512² frame a call', "cuCIM", peer_time, our_time, 10, floor, note=note)


def upload() -> Iterator[Result]:
    import torch

    drift = drifting((1024, 1024), 512)
    reference, frames = ((2000 * image + 30000).astype("uint16").get() for image in drift[:2])
    landing = torch.empty(frames.shape, dtype=torch.uint16, device="cuda")
    with _checked(drift, reference, frames, method="fast") as (pool, registration):
        pinned = pool.pinned(frames.shape, frames.dtype)
        pinned[...] = frames
        check(drift.error(registration.measure(pinned).shift) < SUB_PIXEL, "frames in pinned memory")
        sources = torch.from_numpy(frames), torch.from_numpy(frames).pin_memory()
        copies = [finished(functools.partial(landing.copy_, source, non_blocking=True)) for source in sources]
        ours = [functools.partial(registration.measure, stack) for stack in (frames, pinned)]
        plain_copy, pinned_copy, from_plain, from_pinned = medians(*copies, *ours, repeats=5, per=len(frames))

    def rates(*times: float) -> str:
        return " against ".join(f"{frames[0].nbytes / time / 1e9:.1f}" for time in times) + " GB/s"

    work = '`"fast"`, 1024² uint16 in {} memory'
    note = rates(from_plain, plain_copy)
    yield Result(work.format("host"), "PyTorch's upload", plain_copy, from_plain, 2, pinned_copy, note=note)
    note = rates(from_pinned, pinned_copy)
    yield Result(
        work.format("pinned"), "a pinned copy", pinned_copy, from_pinned, 0.8, pinned_copy, note=note
    )


ROWS = {
    "phase": phase,
    "fast": fast,
    "precise": precise,
    "volumes": volumes,
    "still": still,
    "cleaned": cleaned,
    "single": single,
    "upload": upload,
}
