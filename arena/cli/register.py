"""`arena register`: one pass over the frames that reads, measures, moves and writes them."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import chain, starmap
from typing import Any

import numpy as np

from arena.arrays.arena import Arena
from arena.cli.advice import Finished, cause_of_invalid, held_still, loose_track, not_one_shift
from arena.cli.aligned import AlignedStack, Aligning
from arena.cli.arguments import Job
from arena.cli.cluster import connect
from arena.cli.console import Console
from arena.cli.flats import Flats, left_out
from arena.cli.images import good_pixels, open_image, reference_index
from arena.cli.measuring import Measurer, blanked, measurer_for
from arena.cli.memory import make_arena
from arena.cli.outputs import Outputs, check_formats
from arena.cli.overwriting import check_targets
from arena.cli.results import History, Result, taken, unmoved
from arena.cli.shares import Work
from arena.cli.source import Source
from arena.cli.table import counted, invalid_frames
from arena.dask import _Measurer
from arena.io.atomic import Output
from arena.io.chunks import runs
from arena.io.errors import InputError, dimensions
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.registration.reference import build_reference

# Which frames, and their motion.
_Done = Iterator[tuple[slice, Result]]


def register_files(job: Job, console: Console) -> None:
    started = time.monotonic()
    check_formats(job, console)
    with ExitStack() as resources:
        run = _Run(job, console, resources)
        finished = run.process()
        bending = not_one_shift(finished)
        cause = cause_of_invalid(finished, bending)
        remark = bending or held_still(finished) or loose_track(finished)
    console.show_notes()
    if remark and remark != cause:
        console.say(remark)
    frames = f"{counted(len(finished.stack), 'frame')} of {dimensions(finished.stack.shape[1:])}"
    ending = invalid_frames(finished.offsets)
    if job.field:
        ending += f", {run.outputs.history.invalid_windows:.1%} of the windows filled in"
    seconds = time.monotonic() - started
    console.say(f"{frames} in {seconds:.1f} s on {run.place}, {ending}{f'; {cause}' if cause else ''}")


class _Run:
    """Making one checks all that can be checked without going through the frames."""

    def __init__(self, job: Job, console: Console, resources: ExitStack) -> None:
        self._job, self._console, self._keep = job, console, resources.enter_context
        opened = partial(Stack, job.inputs, job.dataset, job.channel, job.axes, job.depth)
        self._stack = stack = self._keep(opened())
        if job.field and np.any(np.greater(job.field, stack.shape[1:])):
            window = dimensions(np.broadcast_to(job.field, 2).tolist())
            raise InputError(
                f"--field: windows of {window} do not fit in frames of {dimensions(stack.shape[1:])}"
            )
        self._make_arena = partial(make_arena, job, stack.shape[1:], stack.dtype)
        self._cluster = self._keep(connect(job.scheduler, console)) if job.scheduler else None
        self._pool: Arena | None = None
        self.place = job.scheduler or f"the {self._own_pool().backend} back end"

        self._left_out = left_out(job, stack, console)
        self._index = reference_index(job, stack, int(self._left_out.argmin()))
        from_file = self._index is None and job.reference != "mean"
        self._image = self._keep(open_image("--reference", job.reference, job, stack)) if from_file else None
        mask = self._keep(open_image("--mask", job.mask, job, stack)) if job.mask else None
        flats = Flats(job, stack, resources, console)
        inputs = [each for each in (stack, self._image, mask, *flats.opened) if each]
        check_targets(job, inputs)
        for note in [doubt for each in inputs for doubt in each._remarks.doubts] + stack._remarks.notes:
            console.note(note)
        good = good_pixels(mask, stack.shape[1:], console) if mask else None

        self.outputs = Outputs(job, stack, resources)
        self._aligned: AlignedStack | None = None
        self._aligning: Aligning | None = None
        self._has_warned = False
        self._file = self._keep(Output(job.aligned)) if job.aligned else None
        if self._file:
            written = self._keep(opened(all_planes=True)) if job.all_planes else stack
            self._aligned = AlignedStack(job, written, flats, self._file, console)
            if not job.all_planes and (job.depth not in (None, "volume") or job.channel is not None):
                self._note_other_planes()
        self._correction = flats.correction()
        self._options: dict[str, Any] = self._correction.options | {
            "method": job.method,
            "max_shift": job.max_shift,
            "mask": good,
            "despike": job.despike,
        }

    def _own_pool(self) -> Arena:
        """With a cluster, this machine may need none, and may lack the workers' back end."""
        self._pool = self._pool or self._keep(self._make_arena())
        return self._pool

    def _note_other_planes(self) -> None:
        if (planes := np.prod(self._stack._planes)) > 1:
            self._console.note(
                f"--aligned has only what is measured; --all-planes writes all {planes} planes"
            )

    def process(self) -> Finished:
        reference = self._reference()
        done = self._done_there(reference) if self._cluster else self._done_here(reference)
        self._console.show_notes(only_to_a_terminal=True)
        with self._console.progress("measuring", len(self._stack)) as advance:
            for run, motion in done:
                self.outputs.add(run, motion)
                advance(run.stop - run.start)
        if self._aligning:
            self._aligning.finish()
        self.outputs.complete(self._file)
        offsets, wanted = self.outputs.history.offsets, ~self._left_out
        return Finished(
            self._job, self._stack, reference, self._index, offsets, wanted, self._options, self._pool
        )

    def _reference(self) -> Pixels:
        if self._index is not None:
            return self._stack[self._index]
        if self._image is not None:
            return self._image[0]
        with self._console.progress("averaging", None) as advance:
            frames, pool = _Watched(self._stack, np.flatnonzero(~self._left_out), advance), self._own_pool()
            mean: Pixels = build_reference(frames, arena=pool, motion=self._job.motion, **self._options)
        return mean

    def _start_here(self) -> tuple[Source, Aligning]:
        source = self._keep(closing(Source(self._stack, self._own_pool())))
        self._aligning = aligning = self._keep(closing(Aligning(self._job, source)))
        if self._aligned and self._file:
            aligning.write_to(self._aligned, self._file.file, self._warn_of_loss)
        return source, aligning

    def _warn_of_loss(self, text: str) -> None:
        """Each worker finds its own, and one is enough."""
        if not self._has_warned:
            self._console.warn(text)
        self._has_warned = True

    def _done_here(self, reference: Pixels) -> _Done:
        source, aligning = self._start_here()
        if self.outputs.means:
            aligning.sum_in(self.outputs.means, self._correction)

        def done(run: slice, motion: Result) -> tuple[slice, Result]:
            aligning.add(run, motion := unmoved(motion, self._left_out[run]))
            return run, motion

        return starmap(done, self._measured(reference, source))

    def _measured(self, reference: Pixels, source: Source) -> _Done:
        kind, options = measurer_for(self._job, self._options)
        make = partial(kind, reference, arena=self._pool, **options)
        # A track starts at the reference, so the frames before that are followed backwards.
        start = (self._index or 0) if self._job.track else 0
        earlier = self._tracked_back(make, start) if start else ()
        measurer = self._keep(closing(make()))

        def measured(run: slice) -> tuple[slice, Result]:
            frames, left_out = source[run], self._left_out[run]
            hides = self._job.track and left_out.any()
            return run, measurer.measure(blanked(frames.host, left_out) if hides else frames.data)

        return chain(earlier, map(measured, source.feed.runs(range(start, len(self._stack)))))

    def _tracked_back(self, make: Callable[[], Measurer], count: int) -> _Done:
        history, parts = History(count), list(runs(range(count), self._stack._chunk_length))
        with closing(make()) as tracker, self._console.progress("tracking back", count) as advance:
            for run in reversed(parts):
                frames = np.ascontiguousarray(blanked(self._stack[run], self._left_out[run])[::-1])
                history.add(run, taken(tracker.measure(frames), np.s_[::-1]))
                advance(len(frames))
        return ((run, taken(history.offsets, run)) for run in parts)

    def _done_there(self, reference: Pixels) -> _Done:
        assert self._cluster is not None
        kind, options = measurer_for(self._job, self._options)
        measurer = _Measurer(reference, options, self._make_arena, kind)
        work = Work(self._job, self._stack, measurer, self._left_out, self._correction, self._aligned)
        if self._file:
            self._file.finish()  # The layout must not reach the disk after a worker's frames.
        start, start_here = 0, cache(self._start_here)
        for report in self._cluster.run(work, self.outputs.means):
            for text in report.warnings:
                self._warn_of_loss(text)
            count = len(report.motion.shift)
            for part in runs(range(count), self._stack._chunk_length):
                run, motion = slice(start + part.start, start + part.stop), taken(report.motion, part)
                if self._file and not report.written:
                    self._console.note(
                        f"a worker cannot write beside {self._file.path}, so this machine aligned its frames"
                    )
                    start_here()[1].add(run, motion)
                yield run, motion
            start += count


class _Watched:
    """Some frames of a stack, which report how many are read."""

    def __init__(self, stack: Stack, numbers: Pixels, advance: Callable[[int], object]) -> None:
        self._stack, self._numbers, self._advance = stack, numbers, advance
        self.shape, self.dtype, self.ndim = (len(numbers), *stack.shape[1:]), stack.dtype, stack.ndim

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Pixels:
        frames = self._stack[index if len(self) == len(self._stack) else self._numbers[index]]
        self._advance(len(frames) if frames.ndim == self.ndim else 1)
        return frames
