"""Programs that the random ones are too short, too small or too regular to reach."""

import struct
import time
import tracemalloc

import numpy as np
import pytest

import arena
import arena.numpy as xp
from arena.backends.cuda.codegen import fused
from arena.compiler import scratch
from arena.layout import Layout
from tests.support import MIB, assert_matches, random_array


@pytest.fixture(params=["host", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def anywhere(request):
    if request.param == "emulated":
        yield request.getfixturevalue("emulated")
        return
    with arena.Arena("256 MiB", backend=request.param) as pool:
        yield pool


@pytest.fixture
def launches(emulated, monkeypatch):
    """Gives the GPU's launches for a function."""
    made, generate = [], fused.generate

    def recording(*arguments):
        made.append(generate(*arguments))
        return made[-1]

    def launches(function, *arguments):
        arena.compile(function).using(arena=emulated).plan(*arguments)
        return [launch for each in made for launch in each.launches]

    monkeypatch.setattr(fused, "generate", recording)
    return launches


def test_a_reduction_along_no_axes_is_not_a_sibling_of_others(anywhere):
    def work(x):
        return x.sum(0), x.sum(axis=()), x.max(1), (x * 2).max(axis=())

    x = random_array((6, 8), "float32")
    for ours, expected in zip(arena.compile(work)(anywhere.asarray(x)), work(x), strict=True):
        assert_matches(ours, expected, 4)


def test_a_few_elements_of_a_value_with_billions(anywhere):
    def work(a, b):
        return (a[:, None] * b).reshape(-1)[::699_937], xp.arange(2**33)[:: 2**30], xp.arange(2**32)[-2:]

    a, b = np.random.default_rng(0).random((2, 100_000), "float32")
    products, steps, last = arena.compile(work)(anywhere.asarray(a), anywhere.asarray(b))
    rows, columns = np.divmod(np.arange(0, 10**10, 699_937), 100_000)
    assert_matches(products, a[rows] * b[columns], 0)
    assert steps.get().tolist() == list(range(0, 2**33, 2**30))
    assert last.get().tolist() == [2**32 - 2, 2**32 - 1]


def test_two_arguments_that_are_both_the_whole_of_one_array(anywhere):
    def work(square, flat, x):
        square[...] = 0
        flat[...] = xp.sort(x) - 2 * xp.sort(-x) + xp.sort(x * x)

    x = random_array((64,), "float32")
    target = anywhere.zeros(64, "float32")
    arena.compile(work)(target.reshape(8, 8), target, anywhere.asarray(x))
    assert_matches(target, np.sort(x) - 2 * np.sort(-x) + np.sort(x * x), 4)


def counts_above(x):
    return [(x > level).sum() for level in range(-14, 14)]


def test_many_reductions_in_one_kernel(anywhere):
    x = random_array((8, 8), "float32")
    assert [int(each) for each in arena.compile(counts_above)(anywhere.asarray(x))] == counts_above(x)


def test_many_reductions_fit_a_block_s_shared_memory(launches):
    pytest.importorskip("cuda.core")
    from arena.backends.cuda.nvrtc import compile_cubin

    for launch in launches(counts_above, Layout.of((64, 64), "float32")):
        assert compile_cubin(launch.source, "sm_90")


@pytest.mark.parametrize("each", [lambda x, _: x.max(), xp.full_like], ids=["folds", "constants"])
def test_a_kernel_s_parameters_fit_the_least_limit(launches, each):
    frames = [Layout.of((8, 8), "float32") for _ in range(600)]
    found = launches(lambda frames: {number: each(x, number) for number, x in enumerate(frames)}, frames)
    assert max(struct.calcsize(launch.signature) for launch in found) <= 4096


def test_a_roll_of_a_long_signal_takes_no_memory_outside_the_arena():
    with arena.Arena("64 MiB", backend="host") as pool:
        signal = np.random.default_rng(0).integers(0, 100, 16 * MIB, np.uint8)
        given = pool.asarray(signal)
        tracemalloc.start()
        try:
            found = arena.compile(lambda x: xp.roll(x, 70_001) + x)(given)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 16 * MIB
        assert np.array_equal(found.get(), np.roll(signal, 70_001) + signal)


def test_many_values_that_live_long_are_packed_quickly():
    chains = [scratch._Chain(4, first, 1000 + first) for first in range(1000)]
    start = time.process_time()
    assert scratch._pack(chains, {}, 0, True) == 1000 * 256
    assert time.process_time() - start < 4
