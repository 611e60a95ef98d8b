"""`arena.numpy`, one operation a call, beside CuPy and PyTorch; and on the host beside NumPy."""

import statistics
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

import arena.numpy
from arena import Arena
from benchmarks.speed.harness import Result, check, finished, medians
from benchmarks.speed.report import duration

# `xp` is a namespace, and `x` holds the operands.
OPERATIONS = {
    "a + b": lambda xp, x: x.a + x.b,
    "a * 2.0": lambda xp, x: x.a * 2.0,
    "a += b": lambda xp, x: x.c.__iadd__(x.b),
    "z * z": lambda xp, x: x.z * x.z,
    "abs(z)": lambda xp, x: xp.abs(x.z),
    "exp(a)": lambda xp, x: xp.exp(x.a),
    "where(m, a, b)": lambda xp, x: xp.where(x.m, x.a, x.b),
    "a[1:, 1:] - a[:-1, :-1]": lambda xp, x: x.a[1:, 1:] - x.a[:-1, :-1],
    "a + b.T": lambda xp, x: x.a + x.b.T,
    "roll(a, 1, 1)": lambda xp, x: xp.roll(x.a, 1, 1),
    "a.sum()": lambda xp, x: x.a.sum(),
    "a.sum(0)": lambda xp, x: x.a.sum(0),
    "a.sum(1)": lambda xp, x: x.a.sum(1),
    "a.mean()": lambda xp, x: x.a.mean(),
    "argmax(a)": lambda xp, x: xp.argmax(x.a),
    "float(a.sum())": lambda xp, x: float(x.a.sum()),
    "fft2(z)": lambda xp, x: xp.fft.fft2(x.z),
    "irfft2(rfft2(a))": lambda xp, x: xp.fft.irfft2(xp.fft.rfft2(x.a)),
    "fft(z) along axis 0": lambda xp, x: xp.fft.fft(x.z, None, 0),
}
HEAVY = {
    "median(a)": lambda xp, x: xp.median(x.a),
    "sort(a)": lambda xp, x: xp.sort(x.a),
    "sort(a.ravel())": lambda xp, x: xp.sort(x.a.ravel()),
    "cumsum(a.ravel())": lambda xp, x: xp.cumsum(x.a.ravel(), 0),
    "cumsum(a, 0)": lambda xp, x: xp.cumsum(x.a, 0),
    "bincount(labels)": lambda xp, x: xp.bincount(x.labels),
    "a.ravel()[places]": lambda xp, x: x.a.ravel()[x.places],
}
# By side: the calls between two waits for the GPU, and the targets for each row and for their geometric mean.
SIZES = {256: (200, 0.75, 1.0), 4096: (20, 0.9, 1.1)}


def operands(side: int, convert: Callable[[Any], Any]) -> SimpleNamespace:
    rng = np.random.default_rng(0)
    a, b = rng.random((2, side, side), "float32")
    arrays = {"a": a, "b": b, "c": a.copy(), "z": a + 1j * b, "m": a > b}
    arrays |= {
        "labels": rng.integers(256, size=a.size, dtype="int32"),
        "places": rng.integers(a.size, size=a.size),
    }
    return SimpleNamespace(**{name: convert(array) for name, array in arrays.items()})


def agree(ours: Any, theirs: Any, name: str) -> None:
    ours, theirs = arena.numpy.asnumpy(ours), arena.numpy.asnumpy(theirs)
    # NumPy's own running sum of 16 million float32 values loses its digits.
    allowed = (0.1 if "cumsum" in name else 1e-3) * np.abs(theirs).max()
    check(ours.shape == theirs.shape and np.abs(ours - theirs).max() <= allowed, name)


def repeated(operation: Any, xp: Any, x: Any, calls: int) -> Callable[[], None]:
    def run() -> None:
        for _ in range(calls):
            operation(xp, x)

    return run


def on_the_gpu(side: int, operations: dict[str, Any], calls: int, target: float) -> Iterator[Result]:
    import cupy
    import torch

    with Arena("4 GiB", backend="cuda") as pool:
        converters = {
            arena.numpy: pool.asarray,
            cupy: cupy.asarray,
            torch: lambda array: torch.as_tensor(array, device="cuda"),
        }
        libraries = [(xp, operands(side, convert)) for xp, convert in converters.items()]
        for name, operation in operations.items():
            agree(*(operation(xp, x) for xp, x in libraries[:2]), name)
            works = [finished(repeated(operation, xp, x, calls)) for xp, x in libraries]
            ours, theirs, other = medians(*works, repeats=7, per=calls)
            yield Result(
                f"`{name}`, {side}²", "CuPy", theirs, ours, target, note=f"PyTorch {duration(other)}"
            )


def eager() -> Iterator[Result | str]:
    for side, (calls, each, overall) in SIZES.items():
        results = list(on_the_gpu(side, OPERATIONS, calls, each))
        yield from results
        times = (
            statistics.geometric_mean(getattr(row, name) for row in results)
            for name in ("peer_time", "our_time")
        )
        yield Result(f"Geometric mean of those {len(results)}, {side}²", "CuPy", *times, overall)
    yield from on_the_gpu(4096, HEAVY, 2, 0.5)


def eager_host() -> Iterator[Result]:
    """A row for the operation that does worst, for any other that misses, and for all of them together."""
    results = []
    with Arena("2 GiB", backend="host") as pool:
        libraries = [(arena.numpy, operands(2048, pool.asarray)), (np, operands(2048, np.asarray))]
        for name, operation in (OPERATIONS | HEAVY).items():
            agree(*(operation(xp, x) for xp, x in libraries), name)
            ours, theirs = medians(*(repeated(operation, xp, x, 1) for xp, x in libraries), repeats=5)
            results.append(Result(f"Host, `{name}`, 2048²", "NumPy", theirs, ours, round(1 / 1.2, 2)))
    ranked = sorted(results, key=lambda row: row.ratio)
    yield from (row for row in ranked if row is ranked[0] or not row.met)
    times = (
        statistics.geometric_mean(getattr(row, name) for row in results) for name in ("peer_time", "our_time")
    )
    yield Result(f"Host, geometric mean of all {len(results)}, 2048²", "NumPy", *times, ranked[0].target)


ROWS = {"eager": eager, "eager-host": eager_host}
