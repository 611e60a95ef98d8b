"""Fields of shifts between pairs of particle images, against OpenPIV and one pass of PyTorch FFTs."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import arena
from arena.backends.workers import thread_count
from benchmarks import flows
from benchmarks.speed.harness import Result, check, medians, timed

SIDE, WINDOW = 2048, 32
PAIRS = 8
WORK = f"A field on {SIDE}² pairs, {WINDOW} px windows"
OPENPIV = "OpenPIV in four passes, on the CPU"
# The RMS errors that a result may have, in pixels.
OURS, OTHERS = 0.05, 0.3


@functools.cache
def _pair() -> flows.Pair:
    return flows.particles((SIDE, SIDE), flows.vortices())


def _check(centres: np.ndarray, shift: np.ndarray, allowed: float) -> None:
    error = np.sqrt(np.mean(_pair().errors(centres, shift) ** 2))
    check(error < allowed, f"the field is {error} px off")


@functools.cache
def _openpiv_time() -> float:
    flows.openpiv(flows.particles((256, 256), flows.vortices()))  # which imports it
    found = []
    seconds = timed(lambda: found.extend(flows.openpiv(_pair())))
    _check(*found, OTHERS)
    return seconds


def one_pass(references: Any, frames: Any) -> np.ndarray:
    """Each window's circular correlation, and a parabola through its peak, in PyTorch."""
    import torch

    a, b = (
        torch.fft.rfft2(each.unfold(1, WINDOW, WINDOW // 2).unfold(2, WINDOW, WINDOW // 2))
        for each in (references, frames)
    )
    a *= b.conj()
    a[..., 0, 0] = 0  # which subtracts the means
    surfaces = torch.fft.irfft2(a, (WINDOW, WINDOW), norm="forward").flatten(-2)
    peak, place = surfaces.max(-1, keepdim=True)
    y, x = place // WINDOW, place % WINDOW
    before, after = (
        surfaces.gather(-1, torch.cat([(y + k) % WINDOW * WINDOW + x, y * WINDOW + (x + k) % WINDOW], -1))
        for k in (-1, 1)
    )
    whole = (torch.cat([y, x], -1) + WINDOW // 2) % WINDOW - WINDOW // 2
    return (whole + (after - before) / (2 * (2 * peak - before - after))).cpu().numpy()


def gpu_rows() -> Iterator[Result]:
    import torch

    stacks = [torch.from_numpy(each).cuda().repeat(10 * PAIRS, 1, 1) for each in _pair()[:2]]
    few = [each[:PAIRS] for each in stacks]
    with arena.Arena("2 GiB", backend="cuda") as pool:
        measure = functools.partial(arena.register_field, window=WINDOW, arena=pool)
        first = timed(lambda: measure(*few))
        field = measure(*few)
        _check(field.centres, field.shift, OURS)
        _check(field.centres, one_pass(*few), OTHERS)
        ours, theirs = medians(lambda: measure(*few), lambda: one_pass(*few), per=PAIRS)
        peak = pool.stats().peak
        (tenfold,) = medians(lambda: measure(*stacks), repeats=5, per=10 * PAIRS)
        check(pool.stats().peak < 1.05 * peak, f"memory grew from {peak} to {pool.stats().peak} bytes")
    peer = "One pass of batched PyTorch FFTs, with a peak fit"
    yield Result(WORK, peer, theirs, ours, 0.5, first_call=first, tenfold=tenfold / ours)
    yield Result(WORK, OPENPIV, _openpiv_time(), ours, 1000)


def host_rows() -> Iterator[Result]:
    theirs = _openpiv_time()
    with arena.Arena("1 GiB", backend="host") as pool:
        measure = functools.partial(arena.register_field, *_pair()[:2], window=WINDOW, arena=pool)
        first = timed(measure)
        field = measure()
        ours = timed(measure)
    _check(field.centres, field.shift, OURS)
    yield Result(
        f"Host, {WORK[0].lower()}{WORK[1:]}, {thread_count()} threads",
        OPENPIV,
        theirs,
        ours,
        1,
        first_call=first,
    )


ROWS = {"fields": gpu_rows, "host-fields": host_rows}
