"""Taking, returning, growing and closing."""

import dataclasses
import itertools
import pickle
import unittest.mock

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import arena
from arena import Arena, ArenaClosed, ArenaExhausted, StaleArrayError
from arena.layout import Layout
from arena.runtime.call import Call
from tests.support import GIB, KIB, MIB, assert_matches, on_threads, random_array


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (1000, 1024),
        ("1 MiB", MIB),
        ("2MB", 2_000_128),
        ("1.5 kib", 1536),
        (np.int32(512), 512),
        (1e6, 1_000_192),
    ],
)
def test_sizes_are_read_and_rounded_up(backend, size, expected):
    with Arena(size) as pool:
        assert (pool.backend, pool.stats().capacity) == (backend, expected)


def test_a_percentage_is_of_free_memory(monkeypatch):
    monkeypatch.setattr("arena.backends.host.backend.HostBackend.free_memory", lambda _: 8 * MIB)
    assert Arena("25%", backend="host").stats().capacity == 2 * MIB


@pytest.mark.parametrize("size", [0, -1, 1.5, float("nan"), "", "lots", "1 XB", "-1 GiB", "101%", None, True])
def test_bad_sizes_are_refused(size):
    with pytest.raises((ValueError, TypeError), match="capacity"):
        Arena(size, backend="host")


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="less than capacity"):
        Arena("2 MiB", limit="1 MiB", backend="host")
    with pytest.raises(ValueError, match="'opencl'"):
        Arena("1 MiB", backend="opencl")
    with pytest.raises(ValueError, match="device="):
        Arena("1 MiB", backend="host", device=0)


def test_more_than_the_machine_has_is_exhaustion(backend):
    with pytest.raises(ArenaExhausted, match="cannot reserve"):
        Arena("100000 TiB")


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "cause"),
    [
        ((-1, 4), "float32", ValueError, "negative"),
        ((2.5, 4), "float32", TypeError, "2.5"),
        ((2.0, 4), "float32", TypeError, "2.0"),
        ("24", "float32", TypeError, "'24'"),
        (None, "float32", TypeError, "None"),
        ((2, 4), object, TypeError, "object"),
        ((2, 4), "U3", TypeError, "U3"),
        ((2, 4), ">f4", TypeError, "byte order"),
        ((2, 4), None, TypeError, "dtype"),
        ((1 << 20, 1 << 20), "float32", ArenaExhausted, "4 TiB"),
        ((1 << 62, 1 << 62), "float32", ArenaExhausted, "limit"),
        (np.array([1 << 16, 1 << 16], np.int32), "uint8", ArenaExhausted, "4 GiB"),
    ],
)
def test_a_bad_request_leaves_the_arena_usable(pool, shape, dtype, error, cause):
    pool.array((2, 4), "float32")
    with pytest.raises(error, match=cause):
        pool.array(shape, dtype)
    assert pool.array(256 * MIB, "uint8").nbytes == 256 * MIB


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), 5, [2, 3], (np.int16(300), np.int16(300))])
def test_arrays_are_aligned_and_in_c_order(pool, shape):
    kept, array, expected = (
        pool.array(3, "uint8"),
        pool.zeros(shape, "complex64"),
        np.zeros(shape, "complex64"),
    )
    assert array.ptr % 256 == 0 == kept.ptr % 256
    assert (array.size, array.nbytes, array.ndim) == (expected.size, expected.nbytes, expected.ndim)
    assert not expected.size or array.strides == expected.strides
    assert_matches(array, expected)


def test_a_loop_gets_the_same_addresses_whatever_the_order_of_release(pool):
    rounds = set()
    for order in itertools.permutations(range(4)):
        arrays = [pool.array(shape, "float32") for shape in (100, 100, 3000, 100)]
        rounds.add(tuple(array.ptr for array in arrays))
        for place in order:
            arrays[place].release()
    assert len(rounds) == 1
    assert (pool.stats().misses, pool.stats().hits) == (4, 92)


@settings(max_examples=150)
@given(
    capacity=st.integers(4, 12),
    steps=st.lists(
        st.tuples(st.integers(1, 5), st.lists(st.integers(0, 3), max_size=2)), min_size=2, max_size=10
    ),
)
def test_a_loop_that_fits_once_repeats_itself_in_a_tight_arena(capacity, steps):
    def one_round():
        held, addresses = [], []
        for size, releases in steps:
            held.append(pool.array(size * KIB, "uint8"))
            addresses.append(held[-1].ptr)
            for place in releases:
                del held[place : place + 1]
        return addresses

    pool = Arena(capacity * KIB, backend="host")
    with unittest.mock.patch("arena.memory.waiting._collect_garbage"):
        try:
            first = one_round()
        except ArenaExhausted:
            reject()
        assert [one_round() for _ in range(3)] == [first] * 3


def test_a_cached_block_is_not_parted_from_the_free_range(backend):
    with Arena(64 * MIB) as pool:
        pool.array(30 * MIB, "uint8")
        kept = pool.array(10 * MIB, "uint8")
        assert pool.array(54 * MIB, "uint8").ptr != kept.ptr


def test_a_call_spreads_over_the_old_slabs_and_a_new_one(backend):
    with (
        Arena(8 * MIB, limit=13 * MIB) as pool,
        pool.scratch(MIB, "uint8"),
        Call(pool._allocator, None, "test") as call,
    ):
        assert len(call.scratch(*[Layout.of((4 * MIB,), "uint8")] * 2)) == 2


def test_changing_shapes_strands_nothing(backend):
    with Arena(MIB) as pool:
        for count in (4096, 1, 7, 64, 2):
            arrays = [pool.array(MIB // count // 256 * 256, "uint8") for _ in range(count)]
            assert pool.stats().in_use == sum(array.nbytes for array in arrays)
            arrays.clear()
        assert (pool.stats().largest_free, pool.stats().reservations) == (MIB, 1)


def test_the_accounts(pool):
    kept, dropped = pool.array(1000, "uint8"), pool.array(5000, "uint8")
    del dropped
    stats = pool.stats()
    assert (stats.in_use, stats.cached, stats.peak, stats.exported) == (1024, 5120, 6144, 0)
    assert stats.largest_free == stats.capacity - 1024
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.in_use = 0
    kept.release()
    pool.trim()
    assert (pool.stats().in_use, pool.stats().cached) == (0, 0)


def test_growth_stops_at_the_limit_and_trim_undoes_it(backend):
    with Arena(MIB, limit=4 * MIB) as pool:
        arrays = [pool.array(MIB, "uint8") for _ in range(4)]
        with pytest.raises(ArenaExhausted):
            pool.array(1, "uint8")
        assert pool.stats().capacity == 4 * MIB
        arrays.clear()
        pool.trim()
        assert pool.stats().capacity == MIB


def test_empty_slabs_are_replaced_by_a_larger_one(backend):
    with Arena(MIB, limit=4 * MIB) as pool:
        pool.array(2 * MIB, "uint8")
        assert pool.zeros(4 * MIB, "uint8").get().sum() == 0
        assert pool.stats().capacity == 4 * MIB


def test_offsets_and_sizes_above_four_gib(backend):
    with Arena(5 * GIB) as pool:
        large, beyond = pool.array(4 * GIB + KIB, "uint8"), pool.asarray(np.arange(5))
        assert beyond.ptr - large.ptr > 4 * GIB
        large[:: GIB // 2] = np.arange(9)
        assert_matches(large[:: GIB // 2], np.arange(9, dtype="uint8"))
        assert int((beyond + large[4 * GIB]).sum()) == 50


@pytest.mark.parametrize("size", [(6, 5), (200, 300), (700, 900)])
@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda a: a[::-1, ::-2],
        lambda a: a.astype(">f4"),
        lambda a: np.broadcast_to(a[0], a.shape),
    ],
)
def test_any_strides_and_byte_order_go_in_and_out(pool, size, arrange):
    data = arrange(random_array(size, "float32"))
    assert_matches(pool.asarray(data), data.astype("float32"), 0)
    assert_matches(pool.asarray(data, "complex128"), data.astype("complex128"), 0)
    view = pool.zeros(data.shape[::-1], "float32").T[::-1]
    view.set(data)
    assert_matches(view, data.astype("float32"), 0)
    out = np.asfortranarray(np.empty(data.shape, ">f8"))
    np.testing.assert_array_equal(view.get(out), data)


def test_a_transfer_larger_than_the_staging_area(pool):
    data = np.arange(110 * MIB // 4, dtype="int32").reshape(5, -1)
    assert np.array_equal(pool.asarray(data).get(), data)


def test_asarray_copies_lists_scalars_and_arena_arrays(pool):
    first = pool.asarray([[1, 2], [3, 4]])
    second = pool.asarray(first.T)
    first.fill(0)
    assert_matches(second, np.array([[1, 3], [2, 4]]))
    assert_matches(pool.asarray(2.5), np.array(2.5))
    with pytest.raises(OverflowError):
        pool.asarray([300], "uint8")
    for bad in ("text", [None], {"a": 1}, np.ma.masked_less([1, 2], 2)):
        with pytest.raises(TypeError):
            pool.asarray(bad)


def test_padded_rows(pool):
    assert pool.padded((3, 6), "float32").strides == (32, 4)
    assert pool.padded((3, 7), "float64").strides == (64, 8)
    with pytest.raises(TypeError, match="complex64"):
        pool.padded((3, 6), "complex64")


def test_pinned_memory_is_outside_the_arena_and_outlives_it(backend):
    with Arena(MIB) as pool:
        frames = [pool.pinned((8, 512, 512), "uint16")]
        frames[0][:] = 7
        uploaded = pool.asarray(frames[0][3])
        frames[0][:] = 9
        assert int(uploaded.max()) == 7
    assert type(frames[0]) is np.ndarray
    assert on_threads(lambda _: frames.pop().min()) == [9]


def test_a_closed_arena_refuses_everything(backend):
    pool = Arena(MIB)
    array = pool.zeros(4, "float32")
    pool.array(4, "float32")
    pool.close()
    pool.close()
    array.release()
    with pytest.raises(StaleArrayError, match="closed"):
        array.get()
    takers = (pool.array, pool.zeros, pool.padded, pool.pinned, lambda *args: pool.scratch(*args).__enter__())
    for take in takers:
        with pytest.raises(ArenaClosed):
            take(4, "float32")
    for method in (pool.stats, pool.report, pool.trim, pool.scope, pool.activate, lambda: pool.asarray([1])):
        with pytest.raises(ArenaClosed):
            method()
    assert "closed" in repr(pool)


def test_the_shared_arena_grows_up_to_its_limit_and_starts_again(backend, monkeypatch):
    Arena.current().close()
    monkeypatch.setenv("ARENA_LIMIT", "100 MiB")
    with Arena.current() as shared:
        assert on_threads(lambda _: Arena.current(), 4) == [shared] * 4
        assert shared.stats().capacity < 100 * MIB == shared.array(100 * MIB, "uint8").nbytes
        with pytest.raises(ArenaExhausted):
            shared.array(101 * MIB, "uint8")
    with Arena.current() as fresh:
        assert fresh is not shared


def test_nothing_is_pickled_silently(pool):
    for thing in (pool, pool.array(1, "uint8")):
        with pytest.raises(TypeError, match="pickle"):
            pickle.dumps(thing)


def test_the_errors_share_a_base():
    errors = [
        arena.ArenaExhausted,
        StaleArrayError,
        ArenaClosed,
        arena.BackendUnavailable,
        arena.BufferOverrun,
    ]
    assert all(issubclass(error, arena.ArenaError) for error in errors)
    assert issubclass(ArenaExhausted, MemoryError)
