"""`arena register`: one pass over the frames that measures, aligns and writes them."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.cli.arguments import Job
from arena.cli.cluster import connect
from arena.cli.console import Console
from arena.cli.images import good_pixels, open_image, reference_index
from arena.cli.memory import make_arena
from arena.cli.outputs import Outputs, check_formats
from arena.cli.overwriting import check_targets
from arena.cli.table import counted, empty_offsets, invalid_frames
from arena.io.chunks import runs
from arena.io.errors import dimensions
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.registration.api import Registration
from arena.registration.offsets import Offsets
from arena.registration.reference import build_reference


def register_files(job: Job, console: Console) -> None:
    started = time.monotonic()
    check_formats(job, console)
    with ExitStack() as resources:
        run = _Run(job, console, resources)
        offsets = run.process()
    seconds = time.monotonic() - started
    console.show_notes()
    if job.reference != "mean" and offsets.valid.mean() < 0.5:
        console.say("most frames do not match the reference; if it is blank or noisy, try --reference mean")
    frames = f"{counted(len(run.stack), 'frame')} of {dimensions(run.stack.shape[1:])}"
    console.say(f"{frames} in {seconds:.1f} s on {run.place}, {invalid_frames(offsets)}")


class _Run:
    """Making one checks all that can be checked without going through the frames."""

    def __init__(self, job: Job, console: Console, resources: ExitStack) -> None:
        self._console, self._keep = console, resources.enter_context
        self.stack = stack = self._keep(Stack(job.inputs, job.dataset, job.channel, job.axes))
        self._make_arena = partial(make_arena, job, stack.shape[1:], stack.dtype)
        self._cluster = self._keep(connect(job.scheduler, console)) if job.scheduler else None
        works_here = not job.scheduler or job.aligned or job.plot or job.reference == "mean"
        self._pool: Arena | None = self._keep(self._make_arena()) if works_here else None
        self.place = job.scheduler or f"the {self._pool and self._pool.backend} back end"

        self._index = reference_index(job, stack)
        from_file = self._index is None and job.reference != "mean"
        self._image = self._keep(open_image("--reference", job.reference, job, stack)) if from_file else None
        mask = self._keep(open_image("--mask", job.mask, job, stack)) if job.mask else None
        check_targets(job, filter(None, (stack, self._image, mask)))
        self._options: dict[str, Any] = {
            "method": job.method,
            "max_shift": job.max_shift,
            "mask": good_pixels(mask, console) if mask else None,
            "despike": job.despike,
        }
        self._outputs = Outputs(job, stack, resources)
        doubts = [
            doubt for opened in (stack, self._image, mask) if opened for doubt in opened._remarks.doubts
        ]
        for note in doubts + stack._remarks.notes:
            console.note(note)

    def process(self) -> Offsets:
        reference = self._reference()
        if self._cluster and not self._outputs.wants_frames:
            registration = None
        else:
            registration = self._keep(Registration(reference, arena=self._pool, **self._options))
        self._console.show_notes(only_to_a_terminal=True)
        offsets = empty_offsets(len(self.stack))
        if self._cluster:
            parts = self._cluster.measure(self.stack, reference, self._options, self._make_arena)
            self._gather(parts, offsets)
        if registration:
            self._go_through_frames(registration, offsets)
        self._outputs.complete(offsets)
        return offsets

    def _reference(self) -> Pixels:
        if self._index is not None:
            return self.stack[self._index]
        if self._image is not None:
            return self._image[0]
        with self._console.progress("averaging", None) as advance:
            mean: Pixels = build_reference(_Watched(self.stack, advance), arena=self._pool, **self._options)
        return mean

    def _gather(self, parts: Iterator[Offsets], offsets: Offsets) -> None:
        done = 0
        with self._console.progress("measuring", len(self.stack)) as advance:
            for part in parts:
                _store(part, offsets, done)
                done += len(part.valid)
                advance(len(part.valid))

    def _go_through_frames(self, registration: Registration, offsets: Offsets) -> None:
        stack = self.stack
        with self._console.progress("aligning" if self._cluster else "measuring", len(stack)) as advance:
            for chunk in runs(range(len(stack)), stack._chunk_length):
                frames = stack[chunk]
                if not self._cluster:
                    _store(registration.measure(frames), offsets, chunk.start)
                if self._outputs.wants_frames:
                    part = Offsets(*(getattr(offsets, field.name)[chunk] for field in fields(Offsets)))
                    aligned = np.empty(frames.shape, self._outputs.dtype)
                    registration.align(frames, part, out=aligned)
                    self._outputs.add(frames, aligned, part)
                advance(len(frames))


def _store(part: Offsets, offsets: Offsets, start: int) -> None:
    for field in fields(Offsets):
        getattr(offsets, field.name)[start : start + len(part.valid)] = getattr(part, field.name)


class _Watched:
    """A stack that reports how many frames are read from it."""

    def __init__(self, stack: Stack, advance: Callable[[int], object]) -> None:
        self._stack, self._advance = stack, advance
        self.shape, self.dtype, self.ndim = stack.shape, stack.dtype, stack.ndim

    def __len__(self) -> int:
        return len(self._stack)

    def __getitem__(self, index: Any) -> Pixels:
        frames = self._stack[index]
        self._advance(len(frames) if frames.ndim == self.ndim else 1)
        return frames
