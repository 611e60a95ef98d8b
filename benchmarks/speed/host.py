"""The host back end against scikit-image and OpenCV, with one thread over frames for each core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from arena import Arena, Registration
from arena.backends.workers import thread_count
from benchmarks.speed.harness import Result, check, medians, timed

SIDE = 1024
FRAMES_A_THREAD = 2
PEERS = (
    ("scikit-image at 1/100 px, in a loop", 4),
    ("scikit-image at 1/100 px, in as many threads", 4),
    ("OpenCV `phaseCorrelate`, in a loop", 1.5),
    ("OpenCV `phaseCorrelate`, in as many threads", 1.5),
)


def host_rows() -> Iterator[Result]:
    import cv2
    from scipy import fft
    from skimage.registration import phase_cross_correlation

    rng, cores = np.random.default_rng(0), thread_count()
    reference = rng.standard_normal((SIDE, SIDE), np.float32)
    spectrum = fft.fft2(reference)  # once, as ours is
    shifts = rng.integers(-20, 21, (max(FRAMES_A_THREAD * cores, 8), 2))
    frames = np.stack([np.roll(reference, -shift, (0, 1)) for shift in shifts])

    def scikit_image(frame: np.ndarray) -> object:
        return phase_cross_correlation(spectrum, fft.fft2(frame), upsample_factor=100, space="fourier")[0]

    def opencv(frame: np.ndarray) -> object:
        return cv2.phaseCorrelate(frame, reference)[0][::-1]

    def checked(measure: Callable[[np.ndarray], object], count: int) -> Callable[[], None]:
        return lambda: check(np.allclose(measure(frames[:count]), shifts[:count], atol=0.05), "the shifts")

    def first_call() -> None:
        with Registration(reference, method="fast", arena=pool) as fresh:
            fresh.measure(frames[0])

    # Matrix products in scikit-image would start threads of their own inside each of these.
    with (
        Arena("512 MiB", backend="host") as pool,
        ThreadPoolExecutor(cores) as threads,
        threadpool_limits(1, "blas"),
    ):
        first = timed(first_call)
        with Registration(reference, method="fast", arena=pool) as registration:
            cases = (
                (lambda stack: registration.measure(stack).shift, len(frames)),
                (lambda stack: list(map(scikit_image, stack)), 2),
                (lambda stack: list(threads.map(scikit_image, stack)), cores),
                (lambda stack: list(map(opencv, stack)), 4),
                (lambda stack: list(threads.map(opencv, stack)), len(frames)),
            )
            times = medians(*(checked(*case) for case in cases), repeats=3)
    ours, *theirs = (seconds / count for seconds, (_, count) in zip(times, cases, strict=True))
    work = f'Host, `"fast"`, {SIDE}² stack, {cores} threads'
    for (peer, target), seconds in zip(PEERS, theirs, strict=True):
        yield Result(work, peer, seconds, ours, target, first_call=first)


ROWS = {"host": host_rows}
