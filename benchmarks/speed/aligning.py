"""Tracking and aligning a stack that is on the GPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import arena
from benchmarks.speed.harness import Result, check, device_floor, finished, medians
from benchmarks.speed.scenes import drifting

SIDE, FRAMES = 1024, 256
PEER_BATCH = 8  # frames whose spectra stay in the cache


def tracking() -> Iterator[Result]:
    drift = drifting((SIDE, SIDE), FRAMES)
    with (
        arena.Arena("2 GiB", backend="cuda") as pool,
        arena.Registration(drift.reference, arena=pool) as plain,
    ):

        def track() -> arena.Offsets:
            with arena.Tracker(drift.reference, arena=pool) as tracker:
                return tracker.measure(drift.frames)

        found = track()
        check(found.valid.all() and drift.error(found.shift) < 0.1, "the tracked shifts")
        peer_time, our_time = medians(lambda: plain.measure(drift.frames), track, per=FRAMES)
    yield Result(f"`Tracker`, {SIDE}²", "our own `measure`", peer_time, our_time, round(1 / 3, 2))


def _cupy_shift(frames: Any, shifts: Any, out: Any) -> None:
    """It wraps around, and so has no margin to fill and no awkward length to transform."""
    import cupy

    along_y, along_x = (
        cupy.exp(-2j * np.pi * shifts[:, axis, None] * frequencies(SIDE)).astype("complex64")
        for axis, frequencies in enumerate((cupy.fft.fftfreq, cupy.fft.rfftfreq))
    )
    ramp = cupy.ElementwiseKernel("T y, T x", "T spectrum", "spectrum *= y * x", "ramp")
    for start in range(0, len(frames), PEER_BATCH):
        part = slice(start, start + PEER_BATCH)
        spectra = ramp(along_y[part, :, None], along_x[part, None], cupy.fft.rfft2(frames[part]))
        out[part] = cupy.fft.irfft2(spectra)


def aligning() -> Iterator[Result]:
    import cupy

    drift = drifting((SIDE, SIDE), FRAMES)
    ours, theirs = cupy.empty_like(drift.frames), cupy.empty_like(drift.frames)
    with (
        arena.Arena("2 GiB", backend="cuda") as pool,
        arena.Registration(drift.reference, arena=pool) as still,
    ):
        shifts = still.measure(drift.frames).shift
        on_device = cupy.asarray(shifts)
        peer_time, our_time = medians(
            finished(lambda: _cupy_shift(drift.frames, on_device, theirs)),
            finished(lambda: still.align(drift.frames, shifts, out=ours)),
            per=FRAMES,
        )
    middle = np.s_[:4, SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]
    check((ours[middle] - theirs[middle]).std() < 0.05 * theirs[middle].std(), "the aligned frames")
    floor = device_floor(2 * ours[0].nbytes)
    yield Result(f"`align`, {SIDE}²", "a batched Fourier shift in CuPy", peer_time, our_time, 1, floor)


ROWS = {"tracking": tracking, "align": aligning}
