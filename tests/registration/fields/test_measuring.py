"""`register_field`. Each shape and set of options is traced anew, so the tests share a few."""

import numpy as np
import pytest

from arena import Arena, register_field
from benchmarks import flows
from tests.registration.scenes import Lazy

SHAPE, SMALL = (128, 160), (40, 48)
BENDING = flows.vortices(6, 384)
PATCH = slice(40, 100), slice(50, 110)


def drawn(scene):
    """A pair from a function of the rows and columns."""
    pixels = np.indices(SHAPE)
    images = scene(*(pixels - np.moveaxis(BENDING(*pixels), -1, 0))), scene(*pixels)
    return flows.Pair(*np.float32(images + np.random.default_rng(0).normal(0, 0.01, (2, *SHAPE))), BENDING)


def scenes():
    spots, texture = flows.particles(SHAPE, BENDING), flows.texture(SHAPE, BENDING)
    other = flows.texture(SHAPE, BENDING, seed=1).frame
    patched, holed = texture.frame.copy(), spots.frame.copy()
    patched[PATCH] = other[PATCH]
    holed[np.random.default_rng(0).random(SHAPE) < 0.1], holed[PATCH] = np.inf, np.nan
    ramp = np.float32(0.2 * texture.reference.std()) * np.arange(SHAPE[1], dtype=np.float32)
    beads = [flows.particles(SHAPE, BENDING, seed=seed, density=0.002).frame for seed in (0, 1)]
    return {
        "particles": spots,
        "texture": texture,
        "beyond half a window": flows.particles(SHAPE, flows.vortices(3, 384, drift=(-21, 25))),
        "other light": texture._replace(
            reference=1e-20 * (texture.reference + ramp), frame=1e20 * (texture.frame + ramp + 100)
        ),
        "patch": texture._replace(frame=patched),
        "holes": spots._replace(frame=holed),
        "edge": drawn(lambda y, x: np.tanh((np.hypot(y + 20, x - 10) - 120) / 1.5)),
        "blank reference": texture._replace(reference=0 * texture.reference + 3),
        "unrelated": texture._replace(frame=other),
        "unrelated beads": flows.Pair(*beads, BENDING),
    }


class Measured:
    def __init__(self, backend):
        pairs = scenes()
        self.names = list(pairs)
        with Arena("256 MiB", backend=backend) as pool:
            stacks = (np.array([pair[k] for pair in pairs.values()]) for k in (0, 1))
            self.field = register_field(*stacks, window=32, arena=pool)
        self.errors = [
            pair.errors(self.field.centres, shift)
            for pair, shift in zip(pairs.values(), self.field.shift, strict=True)
        ]

    def __getitem__(self, name):
        place = self.names.index(name)
        return self.errors[place], self.field.valid[place], self.field.sigma[place]


@pytest.fixture(scope="module", params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def measured(request):
    return Measured(request.param)


@pytest.mark.parametrize("name", ["particles", "texture", "other light"])
def test_a_smooth_field_is_found(measured, name):
    errors, valid, sigma = measured[name]
    assert valid.all()
    assert np.sqrt(np.mean(errors**2)) < 0.05
    assert np.mean(errors < 2 * sigma) > 0.85
    assert np.median(sigma) < 3 * np.median(errors)


def test_a_shift_may_exceed_half_a_window(measured):
    errors, valid, _ = measured["beyond half a window"]
    assert valid[:-2, 2:].all()
    assert errors[:-2, 2:].max() < 0.1
    assert errors.max() < 1.5  # also where the window has left the frame


@pytest.mark.parametrize("name", ["patch", "holes"])
def test_windows_that_match_nothing_are_invalid_and_filled(measured, name):
    errors, valid, _ = measured[name]
    assert not valid[3:5, 4].any()
    assert valid.mean() > 0.6
    assert errors[valid].max() < 0.5
    assert errors.max() < 2


@pytest.mark.parametrize("name", ["unrelated", "unrelated beads"])
def test_an_unrelated_frame_has_no_valid_window(measured, name):
    errors, valid, _ = measured[name]
    assert not valid.any()
    assert np.isfinite(errors).all()


def test_a_shift_along_an_edge_is_not_trusted(measured):
    errors, valid, sigma = measured["edge"]
    assert errors[np.isfinite(sigma)].max() > 1
    assert (errors[valid] < 1).all()


def test_nothing_moves_against_a_blank_reference(measured):
    assert not measured["blank reference"][1].any()
    assert not measured.field.shift[measured.names.index("blank reference")].any()


@pytest.mark.parametrize("kind", ["surround", "bar", "stuck pixels"])
def test_still_structure_is_masked_unasked(pool, kind):
    y, x = np.indices(SHAPE)
    where, value = {
        "surround": (np.hypot(y - 64, x - 80) > 62, 0),
        "bar": ((abs(y - 100) < 3) & (abs(x - 50) < 30), 255),
        "stuck pixels": (np.random.default_rng(0).random(SHAPE) < 0.002, 20_000),
    }[kind]
    plain = 110 + 70 * np.array(flows.texture(SHAPE, flows.vortices(0, drift=(3, -2.4)))[:2])
    first, second = np.where(where, value, plain)
    references, frames = np.array([[first, second, plain[0]], [second, first, plain[1]]])
    field = register_field(Lazy(references), pool.asarray(frames), window=32, arena=pool)
    errors = np.linalg.norm(field.shift - np.array([1, -1, 1])[:, None, None, None] * (3, -2.4), axis=-1)
    assert errors[field.valid].max() < 0.8
    assert field.valid[:, 1:4, 3:6].all()
    assert field.valid[2].all()  # a pair without it is not masked
    again = register_field(*map(pool.asarray, (references, frames)), window=32, arena=pool)
    np.testing.assert_allclose(again.shift, field.shift, atol=1e-4)


def test_the_arrays_of_a_field(measured):
    field = measured.field
    assert field.centres.tolist() == [[[15.5 + 16 * y, 15.5 + 16 * x] for x in range(9)] for y in range(7)]
    assert (field.shift.shape, field.shift.dtype) == ((10, 7, 9, 2), np.float64)
    assert [(each.shape, each.dtype.char) for each in (field.sigma, field.score, field.valid)] == [
        ((10, 7, 9), kind) for kind in "dd?"
    ]
    assert (
        0 <= field.score.min() <= field.score[-2].max() < 0.9 < field.score[0].min() <= field.score.max() <= 1
    )


def moved(*shifts):
    pairs = [flows.texture(SMALL, flows.vortices(0, drift=each), 100, sigma=1) for each in shifts]
    return pairs[0].frame, np.array([each.reference for each in pairs]), -np.array(shifts)[:, None, None]


@pytest.fixture
def small_batches(backend, monkeypatch):
    monkeypatch.setattr("arena.registration.fields.measuring.BATCH_PIXELS", {backend: 2 * 40 * 48})
    monkeypatch.setattr("arena.registration.frames.BATCH_BYTES", 6 * 40 * 48 * 4)


def test_every_form_of_input_gives_the_same(pool, small_batches):
    reference, frames, shifts = moved((1.5, -2), (0, 0), (-3, 0.25), (2, 2), (0, 0))
    frames[4] = 7

    def measure(reference, frames):
        return register_field([reference] * 5, frames, window=32, arena=pool)

    field = measure(reference, frames)
    assert abs(field.shift - shifts).max() < 0.05
    assert (field.valid.all((1, 2)) == [True] * 4 + [False]).all()
    assert (field.shift[4] == 0).all()
    assert np.isinf(field.sigma[4]).all()
    odd = np.asfortranarray(frames.astype(">f4"))
    for each in (iter(frames), Lazy(frames), pool.asarray(frames), odd):
        np.testing.assert_allclose(measure(reference, each).shift, field.shift, atol=1e-4)
    assert register_field(reference, iter([]), window=32, arena=pool).shift.shape == (0, 1, 2, 2)


def test_pairs_stay_together_over_batches_and_memory_is_flat(backend, small_batches):
    _, frames, places = moved(*np.random.default_rng(0).uniform(-2, 2, (21, 2)))
    with Arena("16 MiB", backend=backend) as pool:
        register_field(frames[:2], frames[1:3], window=32, arena=pool)
        peak = pool.stats().peak
        field = register_field(frames[:-2], frames[1:-1], window=32, arena=pool)
        assert pool.stats().peak == peak
        assert abs(field.shift - np.diff(places[:-1], axis=0)).max() < 0.05
        uneven = [frames[:2].astype(">f4"), frames[2:6]]
        field = register_field(
            (each for part in uneven for each in part), iter(frames[1:7]), window=32, arena=pool
        )
        assert abs(field.shift - np.diff(places[:7], axis=0)).max() < 0.05
        with pytest.raises(ValueError, match="has 2 and there are more"):
            register_field(iter(frames[:2]), iter(frames[:4]), window=32, arena=pool)
        with pytest.raises(ValueError, match="has more and there are 2"):
            register_field(frames[:4], iter(frames[:2]), window=32, arena=pool)


def test_the_options_of_register_apply(pool):
    reference, frames, _ = moved((0, -1.6), (0, -2.2), (0, -2.6), (0.3, 1.0))
    rng, mask = np.random.default_rng(0), np.ones(SMALL, bool)
    gain, mask[:, 20:24] = rng.uniform(0.5, 1.5, SMALL), False
    images = np.float32((np.concatenate([reference[None], frames]) + 10) * gain + 3)
    images[:, :, 20:24], images[:, 3::9, 2::11] = 99 * rng.random((40, 4)), 500
    options = {"mask": mask, "despike": True, "flat": gain + 3, "dark": 3, "max_shift": (0, 2)}
    field = register_field(images[0], images[1:], window=(17, 40), step=(7, 5), arena=pool, **options)
    assert field.centres[[0, -1], [0, -1]].tolist() == [[9, 20.5], [30, 25.5]]
    assert (field.shift[..., 0] == 0).all()
    assert abs(field.shift[..., 1] - np.array([1.6, 2, 2, -1])[:, None, None]).max() < 0.15
    assert field.valid.mean((1, 2)).tolist() == [1, 1, 0, 1]
    assert (field.sigma[1] > 0.15).all()


@pytest.mark.parametrize(
    ("reference", "frames", "options", "error", "text"),
    [
        ((40, 48), (40, 48), {}, ValueError, r"64 x 64 px is larger than frames of shape \(40, 48\)"),
        ((40, 48), (40, 48), {"window": 8}, ValueError, "each 16 or more"),
        ((40, 48), (40, 48), {"window": 32.0}, TypeError, "whole number of pixels"),
        ((40, 48), (40, 48), {"window": 32, "step": (0, 4)}, ValueError, "step is one number"),
        ((40, 48), (40, 48), {"method": "fast"}, TypeError, "no option method; it has window"),
        ((40, 48), (48, 40), {"window": 32}, ValueError, "do not match"),
        ((3, 40, 48), (2, 40, 48), {"window": 32}, ValueError, "has 3 and there are 2"),
        ((3, 40, 48), (2, 3, 40, 48), {"window": 32}, ValueError, "do not match"),
        ((2, 3, 40, 48), (2, 3, 40, 48), {"window": 32}, ValueError, "2-D images"),
        ((40, 48, 3), (40, 48, 3), {"window": 32}, ValueError, "colour image"),
    ],
)
def test_bad_input_is_refused(reference, frames, options, error, text):
    with pytest.raises(error, match=text):
        register_field(np.zeros(reference), np.zeros(frames), **options)
