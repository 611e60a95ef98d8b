"""What the functions compile to, and when."""

import warnings

import numpy as np
import pytest
import scipy.ndimage

import arena
import arena.numpy as xp
from arena import ndimage
from arena.compiled import variants
from arena.layout import Layout
from tests.ndimage.cases import agree, assert_close, noise

IMAGE, VOLUME = Layout.of((4096, 4096), np.float32), Layout.of((256, 256, 256), np.float32)
# One for each way in which a function can go.
SAMPLES = [
    ("gaussian_filter", noise((9, 12), "float32"), [(1.0, 4.0)], {"mode": ("reflect", "mirror")}),
    ("gaussian_filter", noise((3, 8), "float32"), [(0, 13.0)], {"mode": "wrap"}),
    ("convolve", noise((9, 12), "uint8"), [noise((6, 5), "int16") // 50], {"mode": "constant", "cval": 2.0}),
    ("median_filter", noise((9, 12), "uint8"), [(5, 6)], {}),
    ("binary_erosion", noise((9, 12), bool), [], {"border_value": 1}),
    ("map_coordinates", noise((15, 16), "float32"), [noise((2, 8), "float32") / 4], {"mode": "grid-wrap"}),
    ("shift", noise((3, 4, 5), "float32"), [0.3], {}),
    (
        "affine_transform",
        noise((9, 12), "uint8"),
        [[[1, 0.25], [0, 1]], -1.5],
        {"order": 1, "mode": "reflect"},
    ),
]


def each_of(samples):
    return pytest.mark.parametrize(("name", "x", "args", "options"), samples, ids=[s[0] for s in samples])


def plan_of(pool, name, *args):
    """By keyword, so that it is the plan of a call, with nothing hoisted for `repeat`."""
    return arena.compile(lambda given: getattr(ndimage, name)(*given)).using(arena=pool).plan(given=args)


@pytest.fixture
def traces(monkeypatch):
    made, traced = [], variants.traced
    monkeypatch.setattr(variants, "traced", lambda *args: made.append(None) or traced(*args))
    return made


@pytest.mark.parametrize(
    ("name", "args", "kernels", "copies"),
    [
        ("gaussian_filter", [IMAGE, 2.0], 2, 2),
        ("gaussian_filter", [VOLUME, 2.0], 3, 3),
        ("map_coordinates", [IMAGE, Layout.of((2, 4096, 4096), np.float32)], 3, 3),
        ("map_coordinates", [IMAGE, Layout.of((2, 4096, 4096), np.float32), None, 1], 1, 1),
        ("affine_transform", [VOLUME, Layout.of((3, 3), np.float64)], 5, 3),
        ("convolve", [IMAGE, Layout.of((31, 31), np.float32)], 2, 2),
        ("median_filter", [IMAGE, 5], 1, 1),
        ("median_filter", [IMAGE, 9], 36, 3),
    ],
)
def test_the_kernels_and_the_memory_on_a_gpu(as_on_a_gpu, name, args, kernels, copies):
    plan = plan_of(as_on_a_gpu, name, *args)
    assert plan.kernels <= kernels, plan
    assert plan.peak_bytes <= 1.1 * copies * IMAGE.nbytes, plan


def test_two_large_filters_of_one_array_store_no_windows(as_on_a_gpu):
    both = arena.compile(lambda x, w: ndimage.correlate(x * x, w) / ndimage.correlate(x * x, w + 1))
    assert both.using(arena=as_on_a_gpu).plan(IMAGE, np.ones((9, 9), "f")).peak_bytes < 10 * IMAGE.nbytes


def test_the_work_after_a_filter_joins_its_kernel(as_on_a_gpu):
    sharpen = arena.compile(lambda x, sigma: xp.clip(2 * x - ndimage.gaussian_filter(x, sigma), 0, 1))
    assert sharpen.using(arena=as_on_a_gpu).plan(IMAGE, 2.0).kernels == 2


@each_of([SAMPLES[0], SAMPLES[2], SAMPLES[5]])
def test_the_generated_kernels(emulated, name, x, args, options):
    agree(emulated, name, x, *args, **options)


@each_of(SAMPLES)
def test_without_compiling(pool, monkeypatch, name, x, args, options):
    monkeypatch.setenv("ARENA_COMPILE", "0")
    agree(pool, name, x, *args, **options)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda module, x, t: module.gaussian_filter(x, 1 + t / 10, mode="constant", cval=t),
        lambda module, x, t: module.shift(x, (t, -t), order=1, cval=t),
        lambda module, x, t: module.affine_transform(x, [[1, t], [-t, 1]], t, order=1),
        lambda module, x, t: module.correlate(x, t * np.ones((2, 2))),
        lambda module, x, t: module.fourier_shift(x, t, output=np.complex64),
    ],
)
def test_new_values_are_not_traced_again(pool, traces, call, inside):
    def function(x, t):
        return call(ndimage, x, t)

    x, function = noise((6, 7), "float32"), arena.compile(function) if inside else function
    function(pool.asarray(x), 0.25)
    traces.clear()
    assert_close(function(pool.asarray(x), 0.375), call(scipy.ndimage, x, 0.375))
    assert not traces


@pytest.mark.parametrize("backend", ["host"], indirect=True)
def test_many_widths_give_no_warning(pool, traces):
    x = pool.asarray(noise(21, "float32"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for size in range(2, 2 * variants.TRACES_BEFORE_WARNING):
            ndimage.uniform_filter(x, size)
    assert len(traces) > variants.TRACES_BEFORE_WARNING


def test_a_loop_that_centres_a_spot(pool):
    def step(module, x):
        return module.shift(x, [4 - each for each in module.center_of_mass(x)], order=1)

    x = np.zeros((9, 9))
    x[2:4, 5:8] = np.abs(noise((2, 3), "float64"))
    found = arena.compile(lambda x: step(ndimage, x)).repeat(2, pool.asarray(x))
    assert_close(found, step(scipy.ndimage, step(scipy.ndimage, x)))
