"""What each pass saves, as the plans of the GPU's schedules show it."""

import functools

import numpy as np
import pytest

import arena
import arena.numpy as xp
from arena.layout import Layout
from tests.support import MIB

IMAGE = Layout.of((512, 512), "float32")  # 1 MiB
WAVE = Layout.of((512, 512), "complex64")


@pytest.fixture
def plan(emulated, monkeypatch):
    def plan(function, *arguments, without=""):
        monkeypatch.setenv("ARENA_COMPILE_SKIP", without)
        return arena.compile(function).using(arena=emulated).plan(*arguments)

    return plan


def stencil(x):
    slope = xp.roll(x, 1, 0) - x
    flux = xp.zeros_like(x)
    flux[:, 1:] = slope[:, 1:] - slope[:, :-1]
    return x + 0.1 * flux


def retrieval(x, measured):
    spectrum = xp.fft.fftshift(xp.fft.fft2(x))
    return x - 0.9 * xp.fft.ifft2(xp.fft.ifftshift(spectrum * measured / abs(spectrum)))


def test_a_stencil_with_assignment_is_one_kernel(plan):
    assert plan(stencil, IMAGE).kernels == 1
    assert plan(stencil, IMAGE, without="fuse").kernels > 4


def test_a_repeated_expression_is_computed_once(plan):
    def twice(x):
        return xp.sort(x) + xp.sort(x)

    assert str(plan(twice, IMAGE)).count(". sort") == 1
    assert str(plan(twice, IMAGE, without="simplify")).count(". sort") == 2


def test_reductions_absorb_their_producer_and_share_a_kernel(plan):
    found = plan(lambda x: (xp.exp(x).sum(1), (x * x).max(1), x.min(1)), IMAGE)
    assert (found.kernels, found.peak_bytes) == (1, 3 * 512 * 4)


def test_what_no_round_changes_is_done_once(plan):
    def step(x, image):
        return x + xp.fft.fft2(image).real / image.max()

    assert plan(step, IMAGE, IMAGE).kernels == 1
    assert plan(step, IMAGE, IMAGE, without="hoist").kernels > 2


def test_a_round_of_phase_retrieval_is_two_kernels_on_one_temporary(plan):
    found = plan(retrieval, WAVE, IMAGE)
    assert (found.kernels, found.peak_bytes) == (2, 4 * MIB)
    assert plan(retrieval, WAVE, IMAGE, without="hoist").kernels == 3
    assert plan(retrieval, WAVE, IMAGE, without="fft").kernels == 4
    assert plan(retrieval, WAVE, IMAGE, without="scratch").peak_bytes > 4 * MIB


def test_small_frames_never_leave_their_kernel(plan):
    stack = Layout.of((200, 64, 64), "complex64")
    found = plan(lambda x, gain: xp.fft.ifft2(xp.fft.fft2(x) * gain), stack, stack)
    assert (found.kernels, found.peak_bytes) == (1, stack.nbytes)


def test_padding_is_not_stored_and_a_crop_needs_no_kernel(plan):
    def convolved(x, gain):
        return (xp.fft.irfft2(xp.fft.rfft2(x, (1024, 1024)) * gain)[7:519, 7:519], None)

    found = plan(convolved, IMAGE, Layout.of((1024, 513), "complex64"))
    assert found.kernels == 3
    assert "(512, 513) complex64" in str(found)  # the rows that are not padding


def test_a_gather_reads_a_reshaped_array_where_it_lies(plan):
    found = plan(lambda x, places: x.reshape(-1)[places % x.size], IMAGE, Layout.of((1024,), "int64"))
    assert found.peak_bytes < MIB / 8


def test_axes_moved_for_a_transform_and_back_need_no_copy(pool):
    @arena.compile
    def moved(x):
        return xp.fft.irfft(xp.moveaxis(xp.fft.ifftn(xp.moveaxis(x, 0, 1), axes=[0]), 1, 0)).argmax(-1)

    @arena.compile
    def plain(x):
        return xp.fft.irfft(xp.fft.ifft(x, axis=1)).argmax(-1)

    stack = Layout.of((4, 512, 257), "complex64")
    assert moved.using(arena=pool).plan(stack).kernels == plain.using(arena=pool).plan(stack).kernels


def test_a_patch_is_changed_in_place(plan):
    def paste(whole, patch):
        old = whole[8:24, 8:24] * patch
        whole[8:24, 8:24] += xp.sort(old)
        patch += old * whole[8:24, 8:24]

    assert plan(paste, IMAGE, Layout.of((16, 16), "float32")).peak_bytes < MIB // 100


def test_a_long_sum_holds_few_of_its_terms(plan):
    def total(x, count):
        return functools.reduce(xp.add, (xp.sort(x * number) for number in range(count)))

    assert plan(total, IMAGE, 40).peak_bytes == plan(total, IMAGE, 20).peak_bytes < 12 * MIB


def test_a_value_is_the_same_in_each_kernel_that_computes_it(pool):
    def below_the_top(x, y):
        return xp.sqrt((x * y).max() - x * y)

    x, y = np.random.default_rng(0).random((2, 50, 64, 64), "float32")
    fast = arena.compile(below_the_top).using(arena=pool)
    assert [fast(*pair).min() for pair in zip(x, y, strict=True)] == [0] * len(x)


def test_an_unknown_pass_is_refused(plan):
    with pytest.raises(ValueError, match=r"takes any of simplify, .* not 'fusion'"):
        plan(stencil, IMAGE, without="fusion")
