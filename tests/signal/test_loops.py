"""What every pipeline owes a loop: steady memory, any stream, and nothing left for the garbage collector."""

import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arena import Arena, Correlator, convolve, correlate, match_template, richardson_lucy
from arena.compat.skimage import phase_cross_correlation
from tests.signal.cases import noise

PIPELINES = {
    "correlate": lambda image, **where: correlate(image, image, "circular", **where),
    "convolve": lambda image, **where: convolve(image, image[:5, :5], **where),
    "Correlator": lambda image, arena, stream=None: Correlator(
        image[:5, :5], image.shape, arena=arena, stream=stream
    )(image[None], stream=stream),
    "match_template": lambda image, **where: match_template(image, image[:9, :9], **where),
    "richardson_lucy": lambda image, **where: richardson_lucy(image, image[:5, :5], 2, **where),
    "upsampled": lambda image, **where: phase_cross_correlation(
        image, image[::-1], upsample_factor=4, **where
    )[0],
    "masked": lambda image, **where: phase_cross_correlation(
        image, image[::-1], reference_mask=image, **where
    )[0],
}
each_pipeline = pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)
IMAGE = np.abs(noise((130, 140)))


@each_pipeline
def test_later_calls_reserve_nothing_and_keep_nothing(backend, pipeline):
    with Arena("64 KiB", limit="64 MiB", backend=backend) as pool:
        image = pool.asarray(IMAGE)
        held = pool.stats().in_use
        pipeline(image, arena=pool)
        reservations = pool.stats().reservations
        gc.disable()
        try:
            for _ in range(3):
                pipeline(image, arena=pool)
            stats = pool.stats()
        finally:
            gc.enable()
        assert (stats.reservations, stats.in_use, stats.exported) == (reservations, held, 0)


@pytest.mark.parametrize("name", ["match_template", "richardson_lucy", "masked"])
def test_threads_take_turns_in_room_for_one(backend, name):
    with Arena("64 MiB", backend=backend) as roomy:
        expected, room = PIPELINES[name](IMAGE, arena=roomy), roomy.stats().peak
    with Arena(room, backend=backend) as pool, ThreadPoolExecutor(4) as threads:
        for result in threads.map(lambda _: PIPELINES[name](IMAGE, arena=pool), range(8)):
            np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("name", "images"), [("match_template", 4.5), ("richardson_lucy", 5.5)])
def test_the_host_needs_room_for_few_images(name, images):
    image = np.abs(noise((1000, 1000))).astype("float32")
    with Arena("64 MiB", backend="host") as pool:
        PIPELINES[name](image, arena=pool)
        assert pool.stats().peak < images * image.nbytes


def test_many_shapes_give_no_warning(pool):
    with warnings.catch_warnings(action="error"):
        assert [len(convolve(np.ones(n), [1.0], arena=pool)) for n in range(1, 13)] == [*range(1, 13)]


@each_pipeline
def test_guards_and_poison_change_nothing(pool, pipeline):
    with Arena("64 MiB", backend=pool.backend, debug=True) as guarded:
        np.testing.assert_array_equal(pipeline(IMAGE, arena=guarded), pipeline(IMAGE, arena=pool))
        assert guarded.stats().in_use == 0


@each_pipeline
def test_another_stream_gives_the_same_result(gpu_pool, pipeline):
    from pycuda import driver

    expected = pipeline(IMAGE, arena=gpu_pool)
    with gpu_pool.activate():
        stream = driver.Stream(flags=1)  # not ordered with the default stream
        result = pipeline(gpu_pool.asarray(IMAGE), arena=gpu_pool, stream=stream)
        np.testing.assert_array_equal(result if isinstance(result, np.ndarray) else result.get(), expected)
        del result, stream
