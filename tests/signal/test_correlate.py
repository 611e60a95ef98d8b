from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import arena
from arena import Arena, ArenaExhausted, StaleArrayError, convolve, correlate
from tests.signal.cases import SEEDS, WORKING, assert_fft_close, noise, scrambled, shapes, widened

both = pytest.mark.parametrize("function", [correlate, convolve])


def oracle(function, a, b, mode):
    a, b = widened(a), widened(b)
    if mode != "circular":
        return getattr(signal, function.__name__)(
            a, b, mode, method="direct" if a.size * b.size < 1e6 else "fft"
        )
    other = np.fft.fftn(b)
    return np.fft.ifftn(np.fft.fftn(a) * (other.conj() if function is correlate else other))


@both
@pytest.mark.parametrize("mode", ["full", "same", "valid", "circular"])
@settings(max_examples=25)
@given(data=st.data(), ndim=st.integers(1, 3), seed=SEEDS)
def test_equals_scipy(pool, function, mode, data, ndim, seed):
    first, second = data.draw(shapes(ndim)), data.draw(shapes(ndim))
    if mode == "circular":
        second = first
    elif mode == "valid":
        first, second = data.draw(st.permutations([tuple(map(pick, first, second)) for pick in (max, min)]))
    kinds = [data.draw(st.sampled_from(list(WORKING))) for _ in range(2)]
    a, b = noise(first, kinds[0], seed), noise(second, kinds[1], seed + 1)
    result = function(a, b, mode, arena=pool)
    assert result.dtype == np.result_type(*(WORKING[kind] for kind in kinds))
    assert_fft_close(result, oracle(function, a, b, mode), a, b)
    assert pool.stats().in_use == 0


@both
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("kernel_shape", [(1, 1), (4, 7), (31, 31), (2, 90), (64, 33), (130, 5)])
def test_large_float32_frames_with_any_strides(pool, function, mode, kernel_shape):
    a, b = noise((190, 293)), noise(kernel_shape, seed=1)
    out = pool.array(oracle(function, a, b, mode).shape[::-1], "float32").fill(np.nan).T
    for frame, target in [(pool.asarray(a), None), (pool.asarray(a.T[::-1])[::-1].T, out)]:
        result = function(frame, b, mode, out=target)
        assert_fft_close(result.get(), oracle(function, a, b, mode), a, b)


def test_small_integers_do_not_wrap_around(pool):
    image = np.full((8, 8), 1000, "uint16")
    assert correlate(image, image, "valid", arena=pool).tolist() == [[64_000_000]]


def test_the_arrangement_of_an_input_does_not_matter(pool):
    a, b = noise((12, 9)), noise((5, 4), seed=1)
    expected = correlate(a, b, arena=pool)
    for first, second in zip(scrambled(a), scrambled(b), strict=True):
        np.testing.assert_array_equal(correlate(first, second, arena=pool), expected)


def test_lists_and_the_shared_arena(backend):
    np.testing.assert_allclose(convolve([1, 2, 3], [0, 1, 0.5]), [0, 1, 2.5, 4, 1.5], atol=1e-12)


def test_a_device_array_gives_an_arena_array_and_stays_as_it_was(pool):
    a, b = noise((9, 10)), noise((9, 10), seed=1)
    on_device = pool.asarray(b)
    result = correlate(a, on_device, "circular")
    assert type(result) is type(on_device)
    assert_fft_close(result.get(), oracle(correlate, a, b, "circular"), a, b)
    np.testing.assert_array_equal(on_device.get(), b)


@pytest.mark.parametrize("shape", [(9, 10), (150, 160)])
def test_out_may_be_either_kind_or_an_input(pool, shape):
    a, b = noise(shape), noise((3, 4), seed=1)
    expected = correlate(a, b, "same", arena=pool)
    wider, itself, on_device = np.empty(shape), a.copy(), pool.asarray(a)
    for frame, out in [(pool.asarray(a), wider), (itself, itself), (on_device, on_device)]:
        assert correlate(frame, b, "same", out=out, arena=pool) is out
        np.testing.assert_array_equal(out if isinstance(out, np.ndarray) else out.get(), expected)


def filled(pool, data):
    array = (pool.padded if data.dtype.kind == "f" else pool.array)(data.shape, data.dtype)
    array.set(data)
    return array


@both
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(17,), (12, 9), (7, 1), (3, 5, 8)])
def test_in_place(pool, function, dtype, shape):
    a, b = noise(shape, dtype), noise(shape, dtype, 1)
    first, second = filled(pool, a), filled(pool, b)
    result = function(first, second, "circular", inplace=True)
    assert result.ptr == first.ptr
    assert_fft_close(result.get(), oracle(function, a, b, "circular"), a, b)
    first.release()
    with pytest.raises(StaleArrayError):
        result.get()


def test_in_place_with_itself(pool):
    a = noise((12, 9))
    array = filled(pool, a)
    result = correlate(array, array, "circular", inplace=True)
    assert_fft_close(result.get(), oracle(correlate, a, a, "circular"), a, a)


def test_in_place_fits_a_host_arena_that_the_two_arrays_fill():
    a = noise((16, 16), "complex128")
    with Arena(2 * a.nbytes, backend="host") as pool:
        result = correlate(filled(pool, a), filled(pool, a), "circular", inplace=True)
        assert result.get()[0, 0] == pytest.approx(np.vdot(a, a))


def test_in_place_refuses_what_it_cannot_overwrite(pool):
    data = noise((8, 8), "complex64")
    a, b = filled(pool, data), filled(pool, data)
    for first, second, options, cause in [
        (data, b, {}, "arena array"),
        (pool.asarray(data.real), pool.asarray(data.real), {}, "padded"),
        (a, filled(pool, data.astype("complex128")), {}, "one dtype"),
        (a[:4], a[2:6], {}, "overlap"),
        (a, b, {"mode": "full"}, "circular"),
        (a, b, {"out": a}, "out="),
        (a, filled(pool, data * np.nan), {}, "b has 64 non-finite"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            correlate(first, second, **{"mode": "circular", "inplace": True, **options})
    np.testing.assert_array_equal(a.get(), data)


def test_real_inputs_take_half_the_room_of_complex_ones(backend):
    def peak(dtype):
        with Arena("64 MiB", backend=backend) as pool:
            correlate(noise((256, 256), dtype), noise((256, 256), dtype), "same", arena=pool)
            return pool.stats().peak

    assert peak("float64") < 0.8 * peak("complex128")


def test_fifty_threads_share_room_for_one(backend):
    a = noise((64, 96), "float64")
    with Arena("16 MiB", backend=backend) as roomy:
        correlate(a, a, "circular", arena=roomy)
        room = roomy.stats().peak

    def found_shift(shift):
        return correlate(np.roll(a, shift, axis=1), a, "circular", arena=pool).argmax()

    with Arena(room, backend=backend) as pool, ThreadPoolExecutor(50) as threads:
        assert list(threads.map(found_shift, [*range(50)] * 3)) == [*range(50)] * 3
        assert (pool.stats().in_use, pool.stats().reservations) == (0, 1)


def test_too_little_room_leaves_the_arena_usable(backend):
    with Arena("128 KiB", backend=backend) as pool:
        with pytest.raises(ArenaExhausted):
            correlate(noise((300, 300)), noise((300, 300)), arena=pool)
        assert correlate([2.0], [3.0], arena=pool) == pytest.approx([6])


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
def test_non_finite_values_are_counted_before_anything_is_written(pool, on_device, dtype):
    good, bad, out = noise((9, 9), dtype), noise((9, 9), dtype), np.ones((17, 17), "complex128")
    bad[1, 2], bad[3, 4], bad[8, 8] = np.nan, np.inf, -np.inf
    bad = pool.asarray(bad) if on_device else bad
    for name, operands in [("a", (bad, good)), ("b", (good, bad))]:
        with pytest.raises(ValueError, match=f"{name} has 3 non-finite values.*among 81.*check_finite=False"):
            correlate(*operands, out=out, arena=pool)
    assert (out == 1).all()
    assert np.isnan(correlate(bad, good, out=out, check_finite=False, arena=pool)).any()


@pytest.mark.parametrize(
    ("first", "second", "mode", "cause"),
    [
        ((4, 4), (4,), "full", "same number of axes"),
        ((), (), "full", "1 to 3 axes"),
        ((2, 2, 2, 2), (2, 2, 2, 2), "full", "1 to 3 axes"),
        ((4, 0), (4, 4), "full", "empty"),
        ((4, 4), (4, 3), "circular", r"equal shapes, not \(4, 4\) and \(4, 3\)"),
        ((4, 2), (2, 4), "valid", "at least as large"),
        ((4,), (4,), "wrap", "not 'wrap'"),
    ],
)
def test_bad_shapes_and_modes(pool, first, second, mode, cause):
    with pytest.raises(ValueError, match=cause):
        correlate(np.ones(first), np.ones(second), mode, arena=pool)


@both
def test_inside_a_compiled_function(pool, function):
    a, b = noise((12, 9)), noise((3, 4), seed=1)
    doubled = arena.compile(lambda a, b, check: 2 * function(a, b, "same", check_finite=check))
    assert_fft_close(doubled(pool.asarray(a), b, False).get() / 2, oracle(function, a, b, "same"), a, b)
    with pytest.raises(TypeError, match="needs check_finite=False"):
        doubled(pool.asarray(a), b, True)
