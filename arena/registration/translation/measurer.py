"""Measuring frames against one reference, each with the estimator and the checks that it calls for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.errors import ArenaExhausted
from arena.layout import DType, Layout, Span, working_dtype
from arena.registration.bad_pixels import gap_value, marked
from arena.registration.frames import Reader, Stack, batches
from arena.registration.options import Options
from arena.registration.still.edges import find_edges
from arena.registration.still.structure import Look, StillStructure
from arena.registration.translation.estimator import Estimator
from arena.registration.translation.holes import find_holes
from arena.registration.translation.single_batch import SingleBatch
from arena.registration.translation.solver import solver_for
from arena.registration.translation.stack_passes import LABEL, Prepared, measure, prepare
from arena.registration.translation.validity import SIGMA, VALID, Estimates, estimates_layout
from arena.runtime.allocator import Allocator
from arena.runtime.call import Call
from arena.runtime.reductions import Reductions

KEPT_SHARE = 1 / 8  # of the arena's room
SURE = 0.1  # a sigma, in pixels


def estimator_for(allocator: Allocator, stream: Any, stack: Stack, options: Options) -> Estimator:
    """The estimator for these options and the holes that a frame from each third of the stack shares.

    Its kernels compile from now on, for frames like these, beside the small ones that come before them.
    """
    shared = None
    dtype: DType = np.dtype(np.float32)
    for start, stop in batches([(0, stack.count)], math.ceil(stack.count / 3)):
        for index in range(start, stop):
            with Call(allocator, stream, LABEL) as call:
                reader = Reader(call, stack)
                holes, dtype = find_holes(call, reader, index), reader.dtype
            if holes is None or not holes.all():  # a dropped frame says nothing of the others
                break
        shared = holes if holes is None or shared is None else holes & shared
        if shared is None or not shared.any():
            shared = None
            break
    with Call(allocator, stream, LABEL) as call:
        estimator = Estimator(call, options, shared)
        # A `Filler` hands frames on in their working dtype.
        solver_for(call, estimator.settings).expect(working_dtype(dtype) if estimator.cleans_all else dtype)
        return estimator


def masking(allocator: Allocator, stream: Any, estimator: Estimator, still: NDArray[np.bool_]) -> Estimator:
    """The estimator that also masks `still`."""
    options = estimator.options.masking(still, guessing=estimator.guess_mask is not None)
    with Call(allocator, stream, LABEL) as call:
        return Estimator(call, options, estimator.holes)


def structure_in(
    allocator: Allocator, stream: Any, image: Stack, mask: NDArray[np.bool_] | None, *, has_holes: bool = True
) -> StillStructure | None:
    """What may be still in an image. A volume's is the instrument's, and so alike in all planes."""
    good = None if mask is None else Stack(mask, None).middle_planes().data
    with Call(allocator, stream, LABEL) as call:
        edges = find_edges(call, Reader(call, image.middle_planes()), 0, good, has_holes=has_holes)
    return None if edges is None else StillStructure(edges)


class Measurer:
    """It holds nothing of a back end's, and is safe to share among threads."""

    def __init__(self, allocator: Allocator, stream: Any, image: Stack, options: Options) -> None:
        self._allocator, self._image = allocator, image
        self.estimator = estimator = estimator_for(allocator, stream, image, options)
        self._still = structure_in(allocator, stream, image, options.mask, has_holes=estimator.has_holes)
        self._masking: Estimator | None = None
        self._masked: dict[str, Prepared] = {}  # at most one
        self._closed = False
        self._prepared: Prepared | None = None
        self._single_batch: SingleBatch | None = None

    def keep(self, call: Call, prepared: Prepared, spare: Span | None) -> None:
        """Use this prepared reference from now on, and no longer the caller's image, which may change."""
        self._prepared, estimator = prepared, self.estimator
        self._single_batch = None if estimator.cleans_all else SingleBatch(estimator, prepared, spare)
        if self._still is not None and self._image.axes == 2:
            self._image = Stack(self._still.image)
        elif self._still is not None or estimator.wraps is not None:
            source = call.source(self._image.data)
            self._image = Stack(call.get(source) if isinstance(source, Span) else source.copy(), None)
        else:
            del self._image

    def estimates(self, stream: Any, stack: Stack) -> Estimates:
        if self._still is None or not stack.count:
            return self._plain(stream, stack)
        if stack.lazy:  # so that it is read once
            with Call(self._allocator, stream, LABEL) as call:
                size = Reader(call, stack).batch_limit
            parts = (self._read(stream, stack, *batch) for batch in batches([(0, stack.count)], size))
            return np.concatenate([self.estimates(stream, part) for part in parts])
        if (planes := stack.middle_planes()).axes > 2:
            return self._plain(stream, stack)
        with Call(self._allocator, stream, LABEL) as call:
            look = self._still.look(call, planes)
        return self._with_structure(stream, stack, look) if look.shown.any() else self._plain(stream, stack)

    def close(self) -> None:
        """Give the masked reference back. The plain one is the caller's."""
        self._closed = True
        if (masked := self._masked.pop("reference", None)) is not None:
            masked.kept.release()

    def _with_structure(self, stream: Any, stack: Stack, look: Look) -> Estimates:
        still, estimates = self._still, np.zeros(estimates_layout(stack.count, stack.axes).shape)
        assert still is not None
        if (estimator := self._masking) is None:
            self._masking = estimator = masking(self._allocator, stream, self.estimator, still.pixels)
        reference = self._masked_reference(
            stream, estimator, Stack(still.image) if stack.axes == 2 else self._image
        )
        estimates[look.shown] = self._measure(stream, estimator, reference, stack, look.shown)

        def moved(rows: Estimates, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
            chosen = chosen & (rows[:, VALID] == 1)
            if chosen.any():
                chosen[chosen] = still.moved_by(look.changes[chosen], rows[chosen, SIGMA - 2 : SIGMA])
            return np.asarray(chosen)

        # If the edges have moved, the mask may have hidden the scene, unless it led to the same conclusion.
        doubted = look.stirring & ~moved(estimates, look.stirring & (estimates[:, SIGMA] < SURE))
        unmasked, lost = ~look.shown, look.shown & (estimates[:, VALID] == 0)
        if lost.any() and still.soft:  # with nothing else to go by, a saturated bead at rest is the scene
            unmasked |= lost
        if (again := unmasked | doubted).any():
            plain = np.zeros_like(estimates)
            plain[again] = self._measure(stream, self.estimator, self._prepared or self._image, stack, again)
            unmasked |= moved(plain, doubted & ~unmasked)
            estimates[unmasked] = plain[unmasked]
        return estimates

    def _masked_reference(self, stream: Any, estimator: Estimator, image: Stack) -> Prepared | Stack:
        """It is kept beside a kept reference, if it is small enough not to be missed."""
        if (masked := self._masked.get("reference")) is not None:
            return masked
        if self._prepared is None or estimator.kept.layout.nbytes > KEPT_SHARE * self._allocator.queue.room():
            return image
        try:
            with Call(self._allocator, stream, LABEL) as call:
                own, _ = prepare(call, estimator, image, optional=True)
        except ArenaExhausted:
            return image
        if (masked := self._masked.setdefault("reference", own)) is not own:  # another thread was first
            own.kept.release()
        if self._closed:
            self.close()
        return masked

    def _read(self, stream: Any, stack: Stack, start: int, stop: int) -> Stack:
        with Call(self._allocator, stream, LABEL) as call:
            return Stack(Reader(call, stack).data(start, stop), stack.axes)

    def _plain(self, stream: Any, stack: Stack) -> Estimates:
        quick = self._single_batch
        first = None if quick is None else quick.measure(self._allocator, stream, stack)
        return self._measure(stream, self.estimator, self._prepared or self._image, stack, None, first)

    def _measure(
        self,
        stream: Any,
        estimator: Estimator,
        reference: Prepared | Stack,
        stack: Stack,
        chosen: NDArray[np.bool_] | None,
        first: Estimates | None = None,
    ) -> Estimates:
        indices = np.arange(stack.count) if chosen is None else np.flatnonzero(chosen)
        estimates = measure(self._allocator, stream, estimator, reference, stack, indices, first)
        if estimator.wraps is None or not estimator.wraps.suspects(estimates):
            return estimates
        with Call(self._allocator, stream, LABEL) as call:
            image, frames = Reader(call, self._image), Reader(call, stack)
            mask, gap = estimator.options.mask, gap_value(image.dtype)
            loaded, buffer, good, fixed, work = call.scratch(
                image.buffer_layout(1),
                frames.buffer_layout(1),
                None if mask is None else Layout.of(mask.shape, bool),
                Layout.of(image.shape, gap.dtype),
                Reductions(call).layout,
            )
            if mask is not None:
                call.load(good, mask)
            call.map(marked, fixed, image.read(0, 1, loaded)[0], gap, np.True_ if good is None else good)

            def frame_of(row: int) -> Span:
                return frames.read(int(indices[row]), int(indices[row]) + 1, buffer)[0]

            estimator.wraps.check(call, work, fixed, frame_of, estimates)
        return estimates
