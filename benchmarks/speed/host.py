"""The host back end against scikit-image and OpenCV, each with all the cores that it can use."""

from collections.abc import Iterator

import numpy as np

from arena import Arena, Registration
from benchmarks.speed.harness import Result, check, medians, timed

SIDE = 1024
FRAMES = 64
# The peers take one frame at a time, so fewer frames give the same time for each.
PEER_FRAMES = 8


def host_rows() -> Iterator[Result]:
    import cv2
    from scipy import fft
    from skimage.registration import phase_cross_correlation

    rng = np.random.default_rng(0)
    reference = rng.standard_normal((SIDE, SIDE), np.float32)
    shifts = rng.integers(-20, 21, (FRAMES, 2))
    frames = np.stack([np.roll(reference, -shift, (0, 1)) for shift in shifts])

    def checked(found: object, tolerance: float, who: str) -> None:
        check(np.allclose(found, shifts[: len(found)], atol=tolerance), f"{who}'s shifts")

    def scikit_image() -> None:
        # As here, the reference is transformed once.
        with fft.set_workers(-1):
            found = [
                phase_cross_correlation(spectrum, fft.fft2(frame), upsample_factor=100, space="fourier")[0]
                for frame in frames[:PEER_FRAMES]
            ]
        checked(found, 0.05, "scikit-image")

    def opencv() -> None:
        checked(
            [cv2.phaseCorrelate(frame, reference)[0][::-1] for frame in frames[:PEER_FRAMES]], 0.5, "OpenCV"
        )

    def first_call() -> None:
        with Registration(reference, method="fast", arena=pool) as fresh:
            fresh.measure(frames[0])

    spectrum = fft.fft2(reference)
    with Arena("512 MiB", backend="host") as pool:
        first = timed(first_call)
        with Registration(reference, method="fast", arena=pool) as registration:
            ours, *peers = medians(
                lambda: checked(registration.measure(frames).shift, 0.05, "the library"),
                scikit_image,
                opencv,
                repeats=5,
            )
    names, targets = ("scikit-image, 1/100 px", "OpenCV `phaseCorrelate`"), (4, 1.5)
    for name, seconds, target in zip(names, peers, targets, strict=True):
        yield Result(
            f'Host, `"fast"`, {SIDE}² stack',
            name,
            seconds / PEER_FRAMES,
            ours / FRAMES,
            target,
            first_call=first,
        )


ROWS = {"host": host_rows}
