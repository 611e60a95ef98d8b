"""Rotation and scale on the GPU, beside pystackreg on the CPU."""

from collections.abc import Iterator

import numpy as np

import arena
from benchmarks.speed.harness import Result, check, medians, timed
from benchmarks.turned_pairs import matrix_of, stackreg, worst_corner

SHAPE, FRAMES, PEER_FRAMES = (1024, 1024), 256, 3
LARGEST_ANGLE = 2.0  # in degrees, within the peer's reach
ALLOWED = 0.03  # pixels at the worst corner


def turning(count: int, scales: tuple[float, float]) -> tuple:
    """On the GPU, noisy views of white noise blurred by 1.5 px; and the matrices that undo them."""
    import cupy
    from cupyx.scipy import ndimage

    rng, random, margin = np.random.default_rng(0), cupy.random.default_rng(0), 64
    scene = ndimage.gaussian_filter(
        random.standard_normal([side + 2 * margin for side in SHAPE], "float32"), 1.5
    )
    scene = ndimage.spline_filter(scene / scene.std(), output="float32")
    matrices = [
        matrix_of(
            SHAPE, rng.uniform(-LARGEST_ANGLE, LARGEST_ANGLE), rng.uniform(*scales), rng.uniform(-8, 8, 2)
        )
        for _ in range(count)
    ]
    views = 0.1 * random.standard_normal((1 + count, *SHAPE), "float32")
    for view, back in zip(views, np.linalg.inv([np.eye(3), *matrices]), strict=True):
        back[:2, 2] += margin
        view += ndimage.affine_transform(scene, cupy.asarray(back[:2]), output_shape=SHAPE, prefilter=False)
    return views[0], views[1:], np.array(matrices)


def _row(motion: str, scales: tuple[float, float]) -> Iterator[Result]:
    import cupy

    reference, frames, matrices = turning(FRAMES, scales)

    def measure(stack: object) -> None:
        offsets = registration.measure(stack)
        error = worst_corner(offsets.matrix.reshape(-1, *matrices.shape), matrices, SHAPE).max()
        check(error < ALLOWED and offsets.valid.all(), f"{error} px off, {offsets.valid.mean():.1%} valid")

    with (
        arena.Arena("2 GiB", backend="cuda") as pool,
        arena.Registration(reference, motion=motion, arena=pool) as registration,
    ):
        measure(frames)
        (ours,) = medians(lambda: registration.measure(frames), repeats=5, per=FRAMES)
        peak, longer = pool.stats().peak, cupy.tile(frames, (10, 1, 1))
        tenfold = timed(lambda: measure(longer)) / len(longer) / ours
        check(pool.stats().peak < 1.05 * peak, f"memory grew from {peak} to {pool.stats().peak} bytes")
    fixed, some, found = reference.get(), frames[:PEER_FRAMES].get(), []
    theirs = timed(lambda: found.extend(stackreg(fixed, frame, motion) for frame in some)) / PEER_FRAMES
    error = worst_corner(np.array(found), matrices[:PEER_FRAMES], SHAPE).max()
    check(error < ALLOWED, f"pystackreg is {error} px off")
    yield Result(
        f'`motion="{motion}"`, 1024² stack', "pystackreg, on the CPU", theirs, ours, 1000, tenfold=tenfold
    )


ROWS = {"rigid": lambda: _row("rigid", (1, 1)), "similarity": lambda: _row("similarity", (0.98, 1.02))}
