"""The fused kernels against the compiled estimator, and that on the GPU against itself on the host."""

import numpy as np
import pytest

from arena import Arena
from tests.registration.translation import rig
from tests.registration.translation.rig import SHIFTS, assert_alike, measure, scene, settings_for

METHODS = ["phase", "fast", "precise"]
SIDES = [64, 128, 256, 512, 1024, 2048, 4096]
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
PATHS = pytest.mark.parametrize("path", [rig.fused, rig.compiled], ids=["fused", "compiled"])


@pytest.fixture
def host_pool():
    with Arena("64 MiB", backend="host") as pool:
        yield pool


def compared(pool, settings, *data, pixels=1e-3, **options):
    ours = measure(pool, rig.fused, settings, *data, **options)
    with Arena("1 GiB", backend="host") as host:
        assert_alike(ours, measure(host, rig.compiled, settings, *data, **options), pixels=pixels, share=0.02)
    return ours


@pytest.mark.parametrize("method", METHODS)
def test_the_hosts_records_hold_the_shifts(host_pool, method):
    records = measure(host_pool, rig.compiled, settings_for((64, 128), method), *scene((64, 128)))
    np.testing.assert_allclose(records["shift"], SHIFTS, atol=0.03 if method == "precise" else 0.2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "shape", [*((64, side) for side in SIDES), *((side, 128) for side in SIDES)], ids=str
)
def test_every_side_matches_along_either_axis(gpu_pool, shape, method):
    records = compared(gpu_pool, settings_for(shape, method), *scene(shape))
    np.testing.assert_allclose(records["shift"], SHIFTS, atol=0.03 if method == "precise" else 0.2)


@pytest.mark.parametrize("method", METHODS)
def test_the_largest_frame_matches(gpu_pool, method):
    with Arena("1 GiB", backend="cuda") as pool:
        records = compared(pool, settings_for((4096, 4096), method), *scene((4096, 4096), SHIFTS[:1]))
    np.testing.assert_allclose(records["shift"], SHIFTS[:1], atol=0.1)


@pytest.mark.parametrize("method", ["fast", "precise"])
@pytest.mark.parametrize("shape", [(45, 45), (63, 127), (65, 100), (130, 250)], ids=str)
def test_padded_frames_match(gpu_pool, shape, method):
    records = compared(gpu_pool, settings_for(shape, method), *scene(shape))
    np.testing.assert_allclose(records["shift"], SHIFTS, atol=0.25)


@pytest.mark.parametrize("subpixel", [False, True])
@pytest.mark.parametrize("method", METHODS)
@PATHS
def test_records_match_the_hosts(gpu_pool, host_pool, path, method, subpixel):
    settings, data = settings_for((64, 128), method, subpixel=subpixel), scene((64, 128))
    assert_alike(
        measure(gpu_pool, path, settings, *data),
        measure(host_pool, rig.compiled, settings, *data),
        share=0.02,
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(25, 75), (1, 90), (60, 2), (4, 48)], ids=str)
def test_odd_and_thin_frames_match_the_hosts(gpu_pool, host_pool, shape, method):
    free = np.array(shape) > 4
    settings = settings_for(shape, method, radius=tuple(int(side) // 2 for side in free * shape))
    data = scene(shape, SHIFTS * free)
    ours = measure(gpu_pool, rig.compiled, settings, *data)
    assert_alike(
        ours,
        measure(host_pool, rig.compiled, settings, *data),
        pixels=5e-3,
        share=0.05,
    )


@pytest.mark.parametrize("method", ["phase", "fast"])
@pytest.mark.parametrize("dtype", DTYPES)
@PATHS
def test_every_dtype_reads_as_its_values(gpu_pool, path, dtype, method):
    settings, (reference, frames) = settings_for((64, 64), method), scene((64, 64))
    counts = np.rint(20 * frames)
    # As far from 0 as the type holds these counts exactly.
    pedestal = {"u1": 128, "i1": 0, "u2": 65000, "i2": -32000, "f2": -1500, "f4": 2**23, "u4": 2**32 - 200}
    stored = (counts.astype(float) + pedestal.get(dtype, -(2**30) if dtype == "i4" else 2**50)).astype(dtype)
    expected = measure(gpu_pool, path, settings, reference, counts, scale=0.05)
    assert_alike(measure(gpu_pool, path, settings, reference, stored, scale=0.05), expected, share=1e-5)


@pytest.mark.parametrize("method", ["phase", "precise"])
@pytest.mark.parametrize(
    ("dtype", "hole"), [("f4", np.nan), ("f2", np.inf), ("i4", 2**31 - 1), ("u4", 2**32 - 1)]
)
@PATHS
def test_a_hole_shows_in_its_own_record_only(gpu_pool, path, dtype, hole, method):
    settings, (reference, frames) = settings_for((64, 64), method), scene((64, 64))
    frames = np.rint(20 * frames + 200).astype(dtype)
    whole = measure(gpu_pool, path, settings, reference, frames, scale=0.05)
    frames[1, -1, -2] = hole
    records = measure(gpu_pool, path, settings, reference, frames, scale=0.05)
    assert not np.isfinite(records["mass"][1])
    assert np.isfinite(records["shift"]).all()
    assert records[::2].tobytes() == whole[::2].tobytes()


@pytest.mark.parametrize("radius", [(0, 9), (3, 0), (15, 4), (16, 64), (31, 31), (32, 5), (127, 63)], ids=str)
@PATHS
def test_the_peak_is_the_highest_within_the_radius(gpu_pool, host_pool, path, radius):
    settings, (reference, _) = (
        settings_for((256, 128), "phase", subpixel=False, radius=radius),
        scene((256, 128)),
    )
    y, x = radius
    shifts = [(y, x), (-y, -min(x, 63)), (y + 1, 0), (-y - 1, 0), (0, min(x + 1, 64))]
    frames = np.array([np.roll(reference, np.negative(shift), (0, 1)) for shift in shifts])
    frames += scene((256, 128), SHIFTS[:1])[1][:, ::-1]  # so that the second highest point is well defined
    records = measure(gpu_pool, path, settings, reference, frames)
    np.testing.assert_array_equal(records["shift"][:2], shifts[:2])
    assert_alike(records, measure(host_pool, rig.compiled, settings, reference, frames))


@PATHS
def test_a_guess_confines_the_peak(gpu_pool, host_pool, path):
    settings, data = settings_for((64, 64), "fast", subpixel=False), scene((64, 64))
    guesses = [(4, -3), (20, -31), (-32, 32)]
    records = measure(gpu_pool, path, settings, *data, guesses=guesses, room=2)
    assert records["shift"][0].tolist() == [2, -5]
    assert np.abs(records["shift"] - guesses).max() <= 2
    assert_alike(records, measure(host_pool, rig.compiled, settings, *data, guesses=guesses))


@PATHS
def test_weights_move_with_the_windows(gpu_pool, host_pool, path):
    settings, data = settings_for((64, 128), "precise", weighted=True), scene((64, 128))
    weights = np.clip(np.hypot(*np.ogrid[-20:44, -50:78]) / 10 - 1, 0, 1).astype("f4")
    ours = measure(gpu_pool, path, settings, *data, weights=weights)
    assert_alike(ours, measure(host_pool, rig.compiled, settings, *data, weights=weights), share=0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("room", [1, 2, 4, 16])
@PATHS
def test_chunks_and_strides_change_nothing(gpu_pool, path, room, method):
    shifts = np.random.default_rng(0).uniform(-5, 5, (7, 2))
    settings, data = settings_for((64, 64), method), scene((64, 64), shifts)
    expected = measure(gpu_pool, path, settings, *data)
    batches = [slice(None), slice(None, None, -2)]
    records = measure(gpu_pool, path, settings, *data, room=room, batches=batches)
    assert_alike(records, np.concatenate([expected[batch] for batch in batches]), pixels=1e-5, share=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_loop_over_single_frames_replays_a_graph_with_the_same_results(gpu_pool, monkeypatch, method):
    from arena.backends.cuda.replay import Graph

    replayed, run = [], Graph.run
    monkeypatch.setattr(Graph, "run", lambda *arguments: (replayed.append(arguments[1]), run(*arguments)))
    settings, data = settings_for((64, 64), method), scene((64, 64))
    order = [0, 1, 2, 0, 2, 2, 1, 0]
    records = measure(gpu_pool, rig.fused, settings, *data, batches=[slice(i, i + 1) for i in order])
    assert len({arguments[0] for changes in replayed for _, arguments in changes}) == 3
    assert records.tobytes() == measure(gpu_pool, rig.fused, settings, *data)[order].tobytes()


@PATHS
def test_a_second_peak_lowers_the_check(gpu_pool, path):
    settings, (reference, _) = settings_for((128, 128), "fast", subpixel=False), scene((128, 128))
    first, second = (np.roll(reference, (0, by), (0, 1)) for by in (-10, 10))
    frames = np.array([first + share * np.roll(second, 12, 0) for share in (0, 0.5, 0.9)])
    alone, half, nearly_equal = measure(gpu_pool, path, settings, reference, frames)["check"]
    assert alone > 0.85
    assert half == pytest.approx(0.5, abs=0.1)
    assert nearly_equal < 0.25


@pytest.mark.parametrize("shape", [(64, 128), (45, 75), (2, 90)], ids=str)
def test_the_phase_check_matches_the_hosts(gpu_pool, host_pool, shape):
    shifts = np.array([(0.2, 5.4), (-6.0, 1.2), (0.0, 0.0), (3.0, 3.0)]) * (np.array(shape) > 2)
    settings, data = settings_for(shape, "phase"), scene(shape, shifts)
    ours = measure(gpu_pool, rig.solver_for, settings, *data)["check"]
    theirs = measure(host_pool, rig.compiled, settings, *data)["check"]
    assert ((ours[:3] > 0.8) & (ours[:3] < 1)).all()
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("blur", [0, 3, 10])
@pytest.mark.parametrize(
    ("shape", "radius"), [((64, 64), None), ((256, 64), (7, 7)), ((256, 256), (6, 0))], ids=str
)
def test_a_climb_on_a_few_rows_matches_one_on_the_whole_spectrum(gpu_pool, shape, radius, blur):
    shifts = [(6.4, 0.0), (-6.4, 0.3), (0.0, 0.0), (0.5, -0.5)]
    data = scene(shape, shifts, blur=blur, noise=1e-3)
    # The wider a peak is, the less sharply its top is placed.
    compared(gpu_pool, settings_for(shape, "fast", radius=radius), *data, pixels=1e-3 * max(blur / 2, 1))
