"""`arena.fft` against `numpy.fft`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena import Arena, fft
from arena.backends.protocol import PlanKey
from arena.fft.sizes import fast_length
from arena.runtime.allocator import MOST_PLANS
from arena.runtime.call import Call
from tests.support import assert_matches, on_threads, random_array

NAMES = ["fftn", "ifftn", "rfftn", "irfftn"]
ULPS = 40
sides = st.sampled_from([1, 2, 3, 4, 7, 12, 16, 31])


def oracle(name, data, **options):
    """NumPy's answer from double precision, in the precision of `data`."""
    result = getattr(np.fft, name)(data.astype(np.result_type(data, "float64")), **options)
    single = np.result_type(data, "float32").char in "fF"
    return result.astype(result.dtype.char.replace("d", "f").replace("D", "F")) if single else result


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=25)
@given(
    data=st.data(),
    batch=st.lists(st.integers(1, 3), max_size=2),
    shape=st.lists(sides, min_size=1, max_size=3),
)
def test_any_shape_size_and_norm(pool, name, data, batch, shape):
    dtype = data.draw(st.sampled_from("fd" if name == "rfftn" else "fdFD"))
    options = {
        "s": data.draw(st.just(shape) | st.lists(sides, min_size=len(shape), max_size=len(shape))),
        "axes": range(-len(shape), 0),
        "norm": data.draw(st.sampled_from([None, "backward", "ortho", "forward"])),
    }
    signal = random_array((*batch, *shape), dtype)
    expected, array = oracle(name, signal, **options), pool.asarray(signal)
    assert_matches(getattr(fft, name)(array, **options), expected, ULPS)
    assert_matches(array, signal, 0)
    result = getattr(fft, name)(signal, **options, arena=pool)
    assert type(result) is np.ndarray
    assert_matches(result, expected, ULPS)


@pytest.mark.parametrize("shape", [(1,), (13,), (5, 1), (3, 8, 6), (2, 5, 6, 7), (251, 509)])
@pytest.mark.parametrize("dtype", "fdFD")
def test_in_place_there_and_back(pool, shape, dtype):
    signal, axes = random_array(shape, dtype), range(-min(len(shape), 3), 0)
    forward, inverse = ("rfftn", "irfftn") if dtype in "fd" else ("fftn", "ifftn")
    array = (pool.padded if dtype in "fd" else pool.array)(shape, dtype)
    array.set(signal)
    spectrum = getattr(fft, forward)(array, axes=axes, inplace=True)
    assert_matches(spectrum, oracle(forward, signal, axes=axes), ULPS)
    back = getattr(fft, inverse)(spectrum, shape[-3:], axes, inplace=True)
    assert (back.ptr, back.strides) == (array.ptr, array.strides)
    assert_matches(back, signal, ULPS)
    getattr(fft, forward)(back, axes=axes, inplace=True).release()
    assert pool.stats().in_use == 0


def test_one_frame_of_a_padded_stack_transforms_in_place(pool):
    signal, stack = random_array((3, 4, 6), "float32"), pool.padded((3, 4, 6), "float32")
    stack.set(signal)
    assert_matches(fft.rfftn(stack[1], inplace=True), oracle("rfftn", signal[1]), ULPS)
    assert_matches(stack[::2], signal[::2], 0)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("?", "F"), ("uint16", "F"), ("float16", "F"), (">f4", "F"), ("int32", "D"), ("uint64", "D")],
)
def test_the_precision_follows_the_input(pool, dtype, result):
    signal = random_array((4, 6), dtype)
    assert_matches(fft.rfftn(signal, arena=pool), np.fft.rfftn(signal.astype("float64")).astype(result), ULPS)


def test_views_as_input_and_as_out(pool):
    signal = random_array((9, 17), "float32")
    array = pool.asarray(signal)
    for view in (np.s_[::-1, 1::2], np.s_[1], np.s_[1:]):  # the last two start off a complex boundary
        assert_matches(fft.rfftn(array[view]), oracle("rfftn", signal[view]), ULPS)
    spectrum = oracle("rfftn", signal[1:])
    for out in (array[1:], pool.array((17, 8), "float32").T, np.empty((8, 17), "float32", order="F")):
        assert fft.irfftn(spectrum, (8, 17), out=out, arena=pool) is out
        assert_matches(out, signal[1:], ULPS)


def test_out_may_be_the_input_or_overlap_it(pool):
    signal = random_array(33, "complex64")
    for source in (np.s_[:32], np.s_[1:]):
        for array in (pool.asarray(signal), signal.copy()):
            fft.fftn(array[source], out=array[:32], arena=pool)
            assert_matches(array[:32], oracle("fftn", signal[source]), ULPS)


def test_axes_in_any_order_and_an_empty_batch(pool):
    signal = random_array((2, 5, 6), "complex128")
    assert_matches(fft.fftn(signal, (4, -1), (2, 1), arena=pool), np.fft.fftn(signal, (4, -1), (2, 1)), ULPS)
    assert_matches(fft.irfftn(signal, arena=pool), np.fft.irfftn(signal), ULPS)
    assert fft.rfftn(pool.array((0, 6), "float32"), axes=[1]).shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda a: fft.fftn(a, axes=(0,)), ValueError, "last one to three"),
        (lambda a: fft.fftn(a[None, None]), ValueError, "last one to three"),
        (lambda a: fft.fftn(a[0, 0]), ValueError, "last one to three"),
        (lambda a: fft.rfftn(a, axes=(1, 0)), ValueError, "last one last"),
        (lambda a: fft.fftn(a, axes=(1, 1)), ValueError, "repeated"),
        (lambda a: fft.fftn(a, (4,), (0, 1)), ValueError, "different lengths"),
        (lambda a: fft.fftn(a, (4, 0)), ValueError, "at least one"),
        (lambda a: fft.fftn(a, (4, 2.5)), TypeError, "2.5"),
        (lambda a: fft.fftn(a, norm="none"), ValueError, "'none'"),
        (lambda a: fft.rfftn(a * 1j), TypeError, "real input"),
        (lambda a: fft.fftn(a, out=a), TypeError, "cannot hold"),
        (lambda a: fft.rfftn(a, out=a * 1j), ValueError, r"\(4, 4\)"),
        (lambda a: fft.fftn(a.get(), inplace=True), TypeError, "arena arrays"),
        (lambda a: fft.rfftn(a, inplace=True), ValueError, "padded"),
        (lambda a: fft.rfftn(a[:, :4], inplace=True), ValueError, "padded"),
        (lambda a: fft.fftn((a * 1j).T, inplace=True), ValueError, "C order"),
        (lambda a: fft.fftn(a * 1j, (4, 8), inplace=True), ValueError, "resize"),
        (lambda a: fft.fftn(a, arena="pool"), TypeError, "arena="),
        (lambda a: fft.fftn(a, stream=3), TypeError, "stream="),
    ],
)
def test_bad_arguments_name_the_cause(pool, call, error, cause):
    with pytest.raises(error, match=cause):
        call(pool.zeros((4, 6), "float32"))
    assert (pool.stats().in_use, pool.stats().exported) == (0, 0)


def test_200_shapes_keep_few_plans_and_need_only_the_largest_work_area(pool):
    lengths, work_areas = range(8200, 8400), []
    with pool.scratch(max(lengths), "complex64") as data:
        for length in lengths:
            assert complex(fft.fftn(data[:length].fill(1), inplace=True)[0]) == pytest.approx(
                length, rel=1e-4
            )
            with Call(pool._allocator, None, "test") as call:
                work_areas.append(call.plan(PlanKey((length,), data.dtype)).work.nbytes)
    assert len(pool._allocator.plans) == MOST_PLANS
    assert pool.stats().peak <= data.nbytes + max(work_areas) + 512
    pool.trim()
    assert len(pool._allocator.plans) == 0


def test_threads_share_one_plan(pool):
    def error(seed):
        signal = random_array((127, 131), "complex128", seed)
        return max(np.abs(fft.fftn(signal, arena=pool) - np.fft.fftn(signal)).max() for _ in range(5))

    assert max(on_threads(error, 8)) < 1e-9
    assert len(pool._allocator.plans) == 1


def test_transforms_stay_within_their_guards(backend):
    with Arena("8 MiB", debug=True) as pool:
        signal = random_array((3, 11, 13), "float32")
        assert_matches(fft.irfftn(fft.rfftn(pool.asarray(signal)), signal.shape), signal, ULPS)


def test_fast_lengths_are_the_next_smooth_numbers():
    smooth = [n for n in range(1, 1300) if 210**11 % n == 0]
    for length in range(1, 1100):
        assert fast_length(length) == min(n for n in smooth if n >= length)
        assert fast_length(length, even=True) == min(n for n in smooth if n >= length and n % 2 == 0)
