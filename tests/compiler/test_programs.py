"""Random programs: compiled, eager and NumPy agree, with each pass off in turn."""

import pytest

from tests.compiler.programs import check


@pytest.mark.parametrize("first", range(0, 40, 4))
def test_on_each_back_end(pool, first):
    for seed in range(first, first + (4 if pool.backend == "host" else 1)):
        check(seed, pool)


@pytest.mark.parametrize("first", range(100, 140, 10))
def test_the_gpu_s_schedules_on_the_host(as_on_a_gpu, first):
    for seed in range(first, first + 10):
        check(seed, as_on_a_gpu, [""])


def test_in_many_tiles(in_short_strips):
    for seed in range(300, 330):
        check(seed, in_short_strips, [""])


@pytest.mark.parametrize("seed", range(200, 208))
def test_the_gpu_s_kernels_on_the_cpu(emulated, seed):
    check(seed, emulated, [""])
