"""Frames with known shifts, and a way to run any solver on them without the pipeline."""

import numpy as np
from scipy import ndimage

from arena.layout import Layout
from arena.registration.translation.fused.cufft_path import CufftPath
from arena.registration.translation.fused.fused_path import FusedPath
from arena.registration.translation.fused.solver import CudaSolver
from arena.registration.translation.fused.tiles import fused_grid
from arena.registration.translation.settings import RECORD, RECORD_FLOATS, Settings
from arena.registration.translation.solver import make_solver
from arena.runtime.call import Call

MARGIN = 8
SHIFTS = np.array([(2.3, -4.6), (-5.2, 0.4), (0.8, 3.1)])


def settings_for(shape, method, *, subpixel=True, radius=None, weighted=False):
    return Settings(shape, method, subpixel, radius or (shape[0] // 2, shape[1] // 2), weighted)


def scene(shape, shifts=SHIFTS, *, blur=0.8, noise=0.05):
    """A reference of deviation 1, and noisy frames that `shifts` put on it."""
    random = np.random.default_rng(shape)
    texture = np.fft.rfft2(random.standard_normal(size := tuple(side + 2 * MARGIN for side in shape)))
    texture = ndimage.fourier_gaussian(texture, blur, size[1])
    moved = [ndimage.fourier_shift(texture, -np.asarray(shift), size[1]) for shift in [(0, 0), *shifts]]
    images = np.fft.irfft2(moved, size)[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    images = images / images.std() + noise * random.standard_normal(images.shape)
    return images[0].astype("f4"), images[1:].astype("f4")


def fused(backend, settings):
    return CudaSolver(backend, settings, FusedPath(settings, fused_grid(settings, backend.kernels.limits)))


def cufft_at_fused_size(backend, settings):
    size = tuple(tile.side for tile in fused_grid(settings, backend.kernels.limits)[:2])
    return CudaSolver(backend, settings, CufftPath(backend.make_plan, settings, size))


def general(backend, settings):
    return CudaSolver(backend, settings, CufftPath(backend.make_plan, settings))


def chosen(backend, settings):
    return make_solver(backend, settings)


def measure(
    pool, make, settings, reference, frames, *, scale=1.0, guesses=None, weights=None, batches=None, room=None
):
    """The records of `frames`, from scratch for `room` frames that starts out poisoned.

    Each of `batches`, a slice, is one call of the solver, and the records are those of all in turn.
    """
    with Call(pool._allocator, None, "test") as call:
        solver = make(call.backend, settings)
        inputs = [reference, weights, frames, None if guesses is None else np.asarray(guesses, "i4")]
        kept, scratch = solver.reference_layouts(), solver.batch_layouts(room or len(frames))
        layouts = [None if data is None else Layout.of(data.shape, data.dtype) for data in inputs]
        records, *spans = call.scratch(
            Layout.of((len(frames), RECORD_FLOATS), "f4"), *kept, *scratch, *layouts
        )
        kept, scratch, loaded = spans[: len(kept)], spans[len(kept) : -len(inputs)], spans[-len(inputs) :]
        for span in (records, *kept, *scratch):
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
        return np.concatenate(results).view(RECORD)[:, 0]


def assert_alike(ours, theirs, *, pixels=1e-3, share=2e-3):
    """Shifts and steps agree within `pixels`, and other fields within a `share` of their largest element."""
    for name in RECORD.names:
        allowed = pixels if name in ("shift", "step") else share * np.abs(theirs[name]).max()
        np.testing.assert_allclose(
            ours[name], theirs[name], rtol=0, atol=allowed, equal_nan=False, err_msg=name
        )
