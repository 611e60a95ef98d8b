"""The filling kernels against the general route on the host: on a GPU, and compiled for the CPU."""

import numpy as np
import pytest

from arena import Arena, Registration, register
from arena.backends.host.backend import HostBackend
from arena.layout import Layout
from arena.registration.bad_pixels import sentinel
from arena.registration.preprocessing import Preprocessor
from arena.registration.translation.fused import filler
from arena.registration.translation.fused.filler import TILE_COLUMNS, TILE_ROWS, Filler
from arena.runtime.call import Call
from tests.compiler.emulator import skip_without_compiler
from tests.registration.scenes import METHODS, assert_alike, assert_found, drifting, in_turn, noise, texture
from tests.registration.translation.fused.emulator import EmulatedReplayer

DTYPES = ["f4", "u2", "u4", "f2", "f8", "u1", "i1", "i2", "i4", "u8", "i8"]
SHAPES = [(69, 133), (64, 128), (33, 65), (5, 3), (1, 70), (41, 2)]
OPTIONS = [(True, True), (True, False), (False, True), (False, False)]


@pytest.fixture
def host():
    with Arena("256 MiB", backend="host") as pool:
        yield pool


@pytest.fixture
def emulated(host, monkeypatch):
    """A host arena that can run a `Filler`."""
    skip_without_compiler()
    monkeypatch.setattr(filler, "Replayer", EmulatedReplayer)
    monkeypatch.setattr(HostBackend, "kernels", None, raising=False)
    return host


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "emulated":
        yield request.getfixturevalue("emulated")
        return
    with Arena("256 MiB", backend="cuda", debug=True) as pool:
        yield pool


def filled(pool, kind, frames, mask=None, *, despike=False, step=1):
    """Every `step`th frame, from scratch that starts out poisoned and has room for more."""
    with Call(pool._allocator, None, "test") as call:
        cleaner = kind(call, frames.shape[1:], frames.dtype, len(frames) + 1)
        inputs = [None if data is None else Layout.of(data.shape, data.dtype) for data in (frames, mask)]
        block, stack, good = call.scratch(cleaner.layout, *inputs)
        call.map(np.positive, block, np.uint8(0x55))
        call.load(stack, frames)
        if mask is not None:
            call.load(good, mask)
        return call.get(cleaner.fill(block, stack[::step], good, despike=despike))


def assert_same_filling(device, host, frames, mask=None, **options):
    ours, theirs = (
        filled(pool, kind, frames, mask, **options) for pool, kind in ((device, Filler), (host, Preprocessor))
    )
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4, equal_nan=False)
    return ours


def detector_mask(shape):
    """Gaps between modules, a wide beam stop, a dead corner and dead pixels."""
    y, x = np.indices(shape)
    modules = (y % 60 < 57) & (x % 90 < 88) & (y + x < 0.9 * sum(shape))
    return modules & (np.hypot(y / shape[0] - 0.4, x / shape[1] - 0.3) > 0.2) & (noise(shape, 5) < 2.5)


def damaged(shape, dtype, count=2):
    """Frames around 40, with spikes of every kind, and with holes if the dtype can mark them."""
    scenes = [texture(1.5, shape, seed)[: shape[0], : shape[1]] for seed in range(count)]
    frames = 40 + 3 * np.array(scenes) + noise((count, *shape))
    chance = noise(frames.shape, 1)
    # Some stand out by much, and some by about as much as it takes.
    frames += np.where(abs(chance) > 2.2, np.clip(20 * noise(frames.shape, 2), -25, 70), 0)
    frames[:, :: max(shape[0] - 1, 1), :: shape[1] - 1] = 120
    frames[:, 10:12, 20:22] = frames[0, 50:51] = frames[0, :, 100:101] = 110
    frames, holes = frames.astype(dtype), noise(frames.shape, 3) > 2
    holes[-1, 20:45, 70:120] = True
    if frames.dtype.kind == "f":
        frames[holes] = np.resize([np.nan, np.inf, -np.inf], holes.sum())
    elif (gap := sentinel(frames.dtype)) is not None:
        frames[holes] = gap
    return frames


def check(device, host, shape, dtype, masked, despike):
    mask = detector_mask(shape) if masked else None
    assert_same_filling(device, host, damaged(shape, dtype), mask, despike=despike)


@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_is_filled_as_by_the_general_route(device, host, shape):
    check(device, host, shape, "f4", masked=False, despike=True)


@pytest.mark.parametrize(("dtype", "despike"), [("u4", True), ("f2", False)])
def test_masks_and_marked_pixels_are_holes(device, host, dtype, despike):
    check(device, host, SHAPES[0], dtype, masked=True, despike=despike)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "shape", "options"), in_turn(DTYPES, [(1030, 1065), (512, 1024), *SHAPES[:3]], OPTIONS)
)
def test_every_dtype_is_filled_as_by_the_general_route(gpu_pool, host, dtype, shape, options):
    check(gpu_pool, host, shape, dtype, *options)


def test_lines_that_cross_at_the_corners_of_tiles_vanish(device, host):
    frames = noise((4, 2 * TILE_ROWS, 2 * TILE_COLUMNS)).astype("f4")
    for frame, (up, left) in zip(frames, np.ndindex(2, 2), strict=True):
        frame[TILE_ROWS - up] = frame[:, TILE_COLUMNS - left] = 100
    assert assert_same_filling(device, host, frames, despike=True).max() < 10


@pytest.mark.parametrize("step", [2, -1])
def test_frames_may_lie_apart(device, host, step):
    assert_same_filling(device, host, damaged((33, 40), "f4", 3), despike=True, step=step)


def test_blank_frames_stay_exactly_blank(device):
    frames = np.full((3, 40, 70), 1234.567, "f4")
    frames[0, ~detector_mask((40, 70))] = frames[1:] = np.nan
    frames[2, -1, -1] = 7
    ours = filled(device, Filler, frames, despike=True)
    assert (ours == np.array([1234.567, 0, 7], "f4")[:, None, None]).all()


@pytest.mark.parametrize("shape", [*SHAPES, (1, 5000), (5000, 1), (1024, 1024)])
def test_it_needs_no_more_room_than_the_general_route(host, shape):
    """`bytes_needed` counts only that one."""
    with Call(host._allocator, None, "test") as call:
        ours, theirs = (kind(call, shape, np.dtype("f4"), 1).layout.nbytes for kind in (Filler, Preprocessor))
    assert ours <= theirs


def spiked_stack(count, shape, dtype="float32"):
    reference, frames, shifts = drifting(count, shape, dtype=dtype)
    frames[noise(frames.shape, 7) > 3] = 30000
    return reference, frames, shifts


def test_only_frames_of_another_scale_take_the_general_route(emulated, monkeypatch):
    reference, frames, shifts = spiked_stack(4, (64, 64))
    frames[1] *= 1e25
    frames[3] *= 1e-25
    counts, standardise = [], Preprocessor.standardise

    def counting(self, block, frames):
        counts.append(len(frames))
        return standardise(self, block, frames)

    with Registration(reference, despike=True, arena=emulated) as registration:
        expected = registration.measure(frames)
        monkeypatch.setattr(Filler, "serves", lambda backend, shape: True)
        monkeypatch.setattr(Preprocessor, "standardise", counting)
        found = registration.measure(frames)
    assert sum(counts) == 2
    assert_found(found, shifts)
    assert_alike(found, expected)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "method", "shape", "dtype"),
    in_turn(OPTIONS * 2, METHODS, [(260, 129), (201, 275), (256, 256), (512, 512), (128, 128)], DTYPES[:3]),
)
def test_shifts_are_those_of_the_general_route(gpu_pool, monkeypatch, options, method, shape, dtype):
    (masked, despike), make = options, spiked_stack if options[1] else drifting
    reference, frames, _ = make(5, shape, dtype=dtype)
    if dtype != "u2":
        frames[1:3, 30:50, 40:90] = np.nan if dtype == "f4" else 2**32 - 1
    if dtype == "f4":
        frames[2:4] *= 1e20
    settings = {"method": method, "mask": detector_mask(shape) if masked else None, "despike": despike}
    found = register(reference, frames, arena=gpu_pool, **settings)
    monkeypatch.setattr(Filler, "serves", lambda backend, shape: False)
    assert_alike(found, register(reference, frames, arena=gpu_pool, **settings), tolerance=2e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("capacity", ["8 MiB", "256 MiB"])
def test_strided_stacks_in_any_arena_give_the_shifts_of_the_host(gpu_pool, host, capacity):
    reference, frames, shifts = spiked_stack(40, (200, 250), "uint16")
    options = {"mask": detector_mask(reference.shape), "despike": True}
    expected = register(reference, frames, arena=host, **options)
    assert_found(expected, shifts)
    stack, doubled = gpu_pool.asarray(frames), gpu_pool.asarray(frames.repeat(2, axis=2))
    cases = [(frames, ...), (stack[::-3], slice(None, None, -3)), (doubled[:, :, ::2], ...), (stack[7], 7)]
    with Arena(capacity, backend="cuda") as pool, Registration(reference, arena=pool, **options) as ours:
        for given, index in cases * 2:  # batches that keep coming are replayed as graphs
            assert_alike(expected, ours.measure(given), index, tolerance=5e-3)
