"""The host back end against scikit-image and OpenCV, with one thread over frames for each core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from arena import Arena, Registration
from arena.backends.workers import thread_count
from benchmarks.speed.harness import Result, check, medians, timed

SIDE = 1024
FRAMES_A_THREAD = 4


def host_rows() -> Iterator[Result]:
    import cv2
    from scipy import fft
    from skimage.registration import phase_cross_correlation

    rng, count = np.random.default_rng(0), FRAMES_A_THREAD * thread_count()
    reference = rng.standard_normal((SIDE, SIDE), np.float32)
    spectrum = fft.fft2(reference)  # once, as ours is
    shifts = rng.integers(-20, 21, (count, 2))
    frames = np.stack([np.roll(reference, -shift, (0, 1)) for shift in shifts])

    def scikit_image(frame: np.ndarray) -> object:
        return phase_cross_correlation(spectrum, fft.fft2(frame), upsample_factor=100, space="fourier")[0]

    def opencv(frame: np.ndarray) -> object:
        return cv2.phaseCorrelate(frame, reference)[0][::-1]

    def checked(measure: Callable[[], object]) -> Callable[[], None]:
        return lambda: check(np.allclose(measure(), shifts, atol=0.05), "the shifts")

    def first_call() -> None:
        with Registration(reference, method="fast", arena=pool) as fresh:
            fresh.measure(frames[0])

    with Arena("512 MiB", backend="host") as pool, ThreadPoolExecutor(thread_count()) as threads:
        first = timed(first_call)
        with Registration(reference, method="fast", arena=pool) as registration:
            ours = checked(lambda: registration.measure(frames).shift)
            for name, peer, target in (
                ("scikit-image, 1/100 px", scikit_image, 4),
                ("OpenCV `phaseCorrelate`", opencv, 1.5),
            ):
                theirs = checked(lambda peer=peer: list(threads.map(peer, frames)))
                our_time, peer_time = medians(ours, theirs, repeats=5, per=count)
                (alone,) = medians(lambda peer=peer: peer(frames[0]), repeats=5)
                note = f"{thread_count()} threads each; the peer in a plain loop takes {1e3 * alone:.3g} ms"
                work = f'Host, `"fast"`, {SIDE}² stack'
                yield Result(work, name, peer_time, our_time, target, first_call=first, note=note)


ROWS = {"host": host_rows}
