"""`arena.ndimage`, one function a call, beside `cupyx.scipy.ndimage`."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import arena.ndimage
import arena.numpy
from arena import Arena
from benchmarks.speed.eager import repeated
from benchmarks.speed.harness import Result, check, device_floor, finished, medians, timed

SIDE = 4096


class Case(NamedTuple):
    work: Callable[[Any, SimpleNamespace], Any]  # of a namespace and the operands
    target: float
    moved: int = 8  # the least bytes for each pixel
    calls: int = 10  # between two waits for the GPU


CASES = {
    "gaussian_filter(a, 2)": Case(lambda nd, x: nd.gaussian_filter(x.a, 2.0), 1.0),
    "gaussian_filter(a, 8)": Case(lambda nd, x: nd.gaussian_filter(x.a, 8.0), 1.0),
    "map_coordinates(a, at, order=1)": Case(lambda nd, x: nd.map_coordinates(x.a, x.at, order=1), 1.0, 16),
    "map_coordinates(a, at)": Case(lambda nd, x: nd.map_coordinates(x.a, x.at), 1.0, 16),
    "shift(a, (2.3, -1.6))": Case(lambda nd, x: nd.shift(x.a, (2.3, -1.6)), 0.5),
    "affine_transform(a, turn, order=1)": Case(
        lambda nd, x: nd.affine_transform(x.a, x.turn, order=1, mode="nearest"), 0.5
    ),
    "uniform_filter(a, 9)": Case(lambda nd, x: nd.uniform_filter(x.a, 9), 0.5),
    "sobel(a)": Case(lambda nd, x: nd.sobel(x.a), 0.5),
    "convolve(a, 5 by 5)": Case(lambda nd, x: nd.convolve(x.a, x.small), 0.5),
    "convolve(a, 31 by 31)": Case(lambda nd, x: nd.convolve(x.a, x.large), 0.5, calls=1),
    "maximum_filter(a, 7)": Case(lambda nd, x: nd.maximum_filter(x.a, 7), 0.5),
    "median_filter(a, 3)": Case(lambda nd, x: nd.median_filter(x.a, 3), 0.5),
    "median_filter(a, 9)": Case(lambda nd, x: nd.median_filter(x.a, 9), 0.5, calls=1),
    "binary_dilation(m)": Case(lambda nd, x: nd.binary_dilation(x.m), 0.5, 2),
}


def operands(side: int, convert: Callable[[Any], Any]) -> SimpleNamespace:
    rng = np.random.default_rng(0)
    a, grid = rng.random((side, side), "float32"), np.indices((side, side), "float32")
    arrays = {
        "a": a,
        "m": a > 0.9,
        "at": grid + 3 * np.sin(grid[::-1] / 50),  # a smooth warp
        # Its products with an index are exact in float32, which CuPy may work in.
        "turn": np.array([[63, -8], [8, 63]]) / 64,
        "small": rng.random((5, 5), "float32"),
        "large": rng.random((31, 31), "float32"),
    }
    return SimpleNamespace(**{name: convert(array) for name, array in arrays.items()})


def agree(ours: Any, theirs: Any, name: str) -> None:
    ours, theirs = (arena.numpy.asnumpy(each).astype("float64") for each in (ours, theirs))
    check(ours.shape == theirs.shape and np.abs(ours - theirs).max() <= 2e-3 * np.abs(theirs).max(), name)


def ndimage() -> Iterator[Result]:
    import cupy
    import cupyx.scipy.ndimage

    with Arena("2 GiB", backend="cuda") as pool:
        libraries = [
            (arena.ndimage, operands(SIDE, pool.asarray)),
            (cupyx.scipy.ndimage, operands(SIDE, cupy.asarray)),
        ]
        for name, (work, target, moved, calls) in CASES.items():
            first = timed(finished(repeated(work, *libraries[0], 1)))
            agree(*(work(nd, x) for nd, x in libraries), name)
            works = [finished(repeated(work, nd, x, calls)) for nd, x in libraries]
            ours, theirs = medians(*works, repeats=7, per=calls)
            floor = device_floor(moved * SIDE**2)
            yield Result(f"`{name}`, {SIDE}²", "CuPy", theirs, ours, target, floor, first)


ROWS = {"ndimage": ndimage}
