import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arena.io import lazy_arrays, open_stack
from tests.io.samples import assert_reads, cut, frames, refusal


@pytest.fixture
def saved(tmp_path):
    def save(array):
        np.save(tmp_path / "stack.npy", array)
        return tmp_path / "stack.npy"

    return save


@pytest.mark.parametrize("dtype", ["bool", "int8", ">u2", "int64", "float16", ">f4", "float64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_types_and_orders(saved, dtype, order, monkeypatch):
    monkeypatch.setattr(lazy_arrays, "_WINDOW_BYTES", 30_000)
    stack = np.asarray(frames(dtype=dtype), order=order)
    assert_reads(saved(stack), stack)


def test_one_image_is_one_frame(saved):
    assert_reads(saved(frames()[0]), frames(1))
    assert_reads(saved(np.stack([frames()[0]] * 3, axis=-1)), frames(1))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_fourth_axis(saved, axis):
    assert_reads(saved(np.expand_dims(frames(), axis)), frames())
    path = saved(np.stack([frames(seed=1), frames()], axis=axis))
    assert "--channel 0 or --channel 1" in refusal(path)
    assert_reads(path, frames(), channel=1)


def test_grey_with_an_opaque_alpha(saved):
    assert_reads(saved(np.stack([frames()] * 3 + [np.full_like(frames(), 255)], axis=-1)), frames())


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), "two axes"),
        (np.zeros((0, 8, 8)), "no frames"),
        (np.zeros((2, 8, 8), "complex64"), "complex64"),
        (np.zeros((2, 8, 8), "U3"), "real numbers"),
    ],
)
def test_arrays_that_are_not_frames(saved, array, cause):
    assert cause in refusal(saved(array))


class _Witness:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_loaded(saved, tmp_path):
    assert "object" in refusal(saved(np.full((2, 2), _Witness(tmp_path / "loaded"))))
    assert not (tmp_path / "loaded").exists()


def test_other_files(tmp_path):
    np.savez(tmp_path / "stack.npz", frames())
    (tmp_path / "stack.npz").rename(tmp_path / "stack.zip")
    (tmp_path / "notes.txt").write_text("frames")
    (tmp_path / "text.npy").write_text("frames")
    assert "unpack the archive" in refusal(tmp_path / "stack.zip")
    assert "TIFF, HDF5" in refusal(tmp_path / "notes.txt")
    assert "text.npy is truncated or corrupt" in refusal(tmp_path / "text.npy")


@pytest.mark.parametrize(("lost", "frame"), [(1, 5), (frames()[0].nbytes, 5), (frames()[0].nbytes + 1, 4)])
def test_truncated(saved, lost, frame):
    path = saved(frames())
    cut(path, -lost)
    assert f"stack.npy is truncated at frame {frame}" in refusal(path)


def test_truncated_after_opening(saved):
    path = saved(frames())
    with open_stack(path) as stack:
        cut(path, -1)
        with pytest.raises(ValueError, match="at frame 5"):
            stack[:]


@pytest.mark.parametrize(("shape", "cause"), [((1, 10**6, 10**6), "GiB each"), ((10**15, 8, 8), "truncated")])
def test_absurd_headers(tmp_path, shape, cause):
    with open(tmp_path / "huge.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    assert cause in refusal(tmp_path / "huge.npy")


@pytest.mark.parametrize(
    "index",
    [
        np.int64(2),
        np.s_[::-2],
        np.s_[4:2],
        np.s_[3:99],
        np.s_[1, 5:9, ::2],
        np.s_[1:3, 4],
        np.s_[..., 3],
        (),
        [4, 0, -1],
        np.arange(6) % 2 == 0,
        [],
        ([0, 4], [2, 3]),
        np.s_[[0, 4], :, [2, 3]],
        [[0, 1], [4, 2]],
    ],
    ids=str,
)
def test_indexing_is_numpys(saved, index):
    with open_stack(saved(frames())) as stack:
        np.testing.assert_array_equal(stack[index], frames()[index], strict=True)


@pytest.mark.parametrize("index", [None, True, [True, False]], ids=str)
def test_an_index_that_names_no_frames(saved, index):
    with open_stack(saved(frames())) as stack, pytest.raises(IndexError):
        stack[index]


@pytest.mark.skipif(np.dtype("longdouble").itemsize == 8, reason="long double is float64 here")
def test_long_doubles_are_refused(saved):
    assert "up to 64 bits" in refusal(saved(frames(dtype="longdouble")))


def test_a_stack_behaves_like_a_sequence(saved):
    with open_stack(saved(frames())) as stack:
        np.testing.assert_array_equal(list(stack), frames())
        np.testing.assert_array_equal(np.asarray(stack), frames())
        with pickle.loads(pickle.dumps(stack)) as copy:
            np.testing.assert_array_equal(copy[:], frames())
        with pytest.raises(IndexError, match="no frame 6"):
            stack[6]
    with pytest.raises(ValueError, match="closed"):
        stack[0]


def test_a_stack_that_the_first_release_pickled(saved):
    movie = frames()
    state = {"_options": (None, None, True), "_notes": [], "_lock": None, "_ahead": None, "_current": None}
    state |= {"_closed": False, "_stored_dtype": movie.dtype, "_blend": False, "_paths": [str(saved(movie))]}
    state |= {"_linked": set(), "_starts": [0, 6], "shape": movie.shape, "dtype": movie.dtype}
    # The opcodes that name the class and make an instance, then the state, and then those that set it.
    stored = b"\x80\x02carena.io._stack\nStack\n)\x81" + pickle.dumps(state | {"_chunk_length": 4}, 2)[2:-1]
    with pickle.loads(stored + b"b.") as stack:
        np.testing.assert_array_equal(stack[:], movie)


def test_threads_can_share_a_stack_of_many_files(tmp_path):
    for number, frame in enumerate(frames(20)):
        np.save(tmp_path / f"{number}.npy", frame)
    with open_stack(tmp_path) as stack, ThreadPoolExecutor(8) as threads:
        np.testing.assert_array_equal(list(threads.map(stack.__getitem__, range(20))), frames(20))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("window", [1000, 30_000])
def test_npz(tmp_path, save, order, window, monkeypatch):
    monkeypatch.setattr(lazy_arrays, "_WINDOW_BYTES", window)
    path, movie = tmp_path / "a.npz", np.asarray(frames(), order=order)
    save(path, times=np.arange(6), dark=frames(seed=1), movie=movie, preview=movie[0], title="scan")
    assert_reads(path, frames())
    assert_reads(path, frames(seed=1), dataset="dark")
    save(path, left=frames(5), right=np.stack([frames(seed=1), movie]))
    assert "left (5x72x96), right (2x6x72x96)" in refusal(path)
    assert_reads(path, frames(), dataset="right", channel=1)
    cut(path, -500)
    assert "a.npz is truncated" in refusal(path)


def test_a_pickle_in_an_npz_is_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", np.full((2, 2), _Witness(tmp_path / "loaded")))
    assert "object" in refusal(tmp_path / "a.npz")
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_not_loaded_whole(tmp_path, save):
    movie = np.zeros((300, 256, 256), "uint8")
    save(tmp_path / "a.npz", movie)
    tracemalloc.start()
    try:
        with open_stack(tmp_path / "a.npz") as stack:
            assert sum(frame.size for frame in stack) == movie.size
        assert tracemalloc.get_traced_memory()[1] < movie.nbytes / 10
    finally:
        tracemalloc.stop()
