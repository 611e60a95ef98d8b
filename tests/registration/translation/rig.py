"""Frames with known shifts, and a way to run any solver on them without the pipeline."""

import numpy as np
from scipy import ndimage

from arena.layout import Layout
from arena.registration.translation.compiled.solver import CompiledSolver
from arena.registration.translation.records import Record, records_layout
from arena.registration.translation.settings import Settings
from arena.registration.translation.solver import solver_for
from arena.runtime.call import Call

MARGIN = 8
SHIFTS = np.array([(2.3, -4.6), (-5.2, 0.4), (0.8, 3.1)])


def settings_for(shape, method, *, subpixel=True, radius=None, weighted=False):
    return Settings(shape, method, subpixel, radius or tuple(side // 2 for side in shape), weighted)


def scene(shape, shifts=SHIFTS, *, blur=0.8, noise=0.05):
    """A reference of deviation 1, and noisy frames that `shifts` put on it."""
    random = np.random.default_rng(shape)
    size, axes = tuple(side + 2 * MARGIN for side in shape), range(-len(shape), 0)
    texture = ndimage.fourier_gaussian(np.fft.rfftn(random.standard_normal(size)), blur, size[-1])
    moved = [ndimage.fourier_shift(texture, np.negative(shift), size[-1]) for shift in [0, *shifts]]
    images = np.fft.irfftn(moved, size, axes)[:, *[slice(MARGIN, -MARGIN)] * len(shape)]
    images = images / images.std() + noise * random.standard_normal(images.shape)
    return images[0].astype("f4"), images[1:].astype("f4")


def fused(call, settings):
    solver = solver_for(call, settings)
    assert not isinstance(solver, CompiledSolver)
    return solver


compiled = CompiledSolver


def measure(
    pool, make, settings, reference, frames, *, scale=1.0, guesses=None, weights=None, batches=None, room=None
):
    """The records of `frames`, from scratch for `room` frames that starts out poisoned.

    Each of `batches`, a slice, is one call of the solver, and the records are those of all in turn.
    """
    with Call(pool._allocator, None, "test") as call:
        solver = make(call, settings)
        inputs = [reference, weights, frames, None if guesses is None else np.asarray(guesses, "i4")]
        kept, scratch = solver.reference_layouts(), solver.batch_layouts(room or len(frames), bool(guesses))
        layouts = [None if data is None else Layout.of(data.shape, data.dtype) for data in inputs]
        records, *spans = call.scratch(records_layout(len(frames), reference.ndim), *kept, *scratch, *layouts)
        kept, scratch, loaded = spans[: len(kept)], spans[len(kept) : -len(inputs)], spans[-len(inputs) :]
        for span in filter(lambda span: span is not None, (records, *kept, *scratch)):
            call.map(np.positive, span.as_layout(Layout.of((span.nbytes,), "u1")), np.uint8(255))
        for span, data in zip(loaded, inputs, strict=True):
            if span is not None:
                call.load(span, data)

        reference, weights, frames, guesses = loaded
        solver.set_reference(reference, weights, kept, scratch, call.stream)
        results = []
        for batch in batches or [slice(None)]:
            near, rows = None if guesses is None else guesses[batch], records[: len(frames[batch])]
            solver.measure(frames[batch], scale, near, kept, scratch, rows, call.stream)
            results.append(call.get(rows))
        return as_fields(np.concatenate(results), len(settings.shape))


def as_fields(rows, axes):
    """A structured array with a field for each of `Record`'s."""
    fields = Record.of(list(rows.T), axes)._asdict().items()
    return rows.view(
        [(name, "f4", () if isinstance(value, np.ndarray) else len(value)) for name, value in fields]
    )[:, 0]


def assert_alike(ours, theirs, *, pixels=1e-3, share=2e-3):
    """Shifts and steps agree within `pixels`, and other fields within a `share` of their largest element."""
    for name in Record._fields:
        allowed = pixels if name in ("shift", "step") else share * np.abs(theirs[name]).max()
        np.testing.assert_allclose(
            ours[name], theirs[name], rtol=0, atol=allowed, equal_nan=False, err_msg=name
        )
