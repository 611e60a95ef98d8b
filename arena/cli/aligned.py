"""What becomes of frames whose motion is known: they are moved, written, and summed for the picture."""

from collections.abc import Callable
from typing import IO

from arena.arrays.arena import Arena
from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.flats import Correction, Flats
from arena.cli.means import Comparison
from arena.cli.moving import Mover, written_dtype
from arena.cli.results import Result, taken
from arena.io.atomic import Output
from arena.io.chunks import runs
from arena.io.hyperstacks import hyperstack_of
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.io.writers import StackWriter
from arena.layout import working_dtype


class AlignedStack:
    """Lays out `--aligned` for the frames of `stack`. Planes and volumes go out with their metadata.

    It can be pickled, for another process to fill the file.
    """

    def __init__(self, job: Job, stack: Stack, flats: Flats, output: Output, console: Console) -> None:
        self.stack, self.dtype, shape = stack, written_dtype(job, stack), stack.shape
        if stack.ndim == 4:
            shape = (*shape[:2], 1, *shape[2:])
        self.writer = StackWriter(output, shape, self.dtype, hyperstack_of(stack) if stack.ndim > 3 else None)
        for note in self.writer.notes:
            console.note(note)
        channels = range(shape[2]) if stack._all_planes else [None]
        self.corrections = [flats.correction(channel) for channel in channels]


class Aligning:
    """Takes runs of the frames of `stack`, for whichever of the outputs it has been given."""

    def __init__(self, job: Job, stack: Stack, pool: Arena) -> None:
        self._job, self._stack, self._pool = job, stack, pool
        self._aligned: AlignedStack | None = None
        self._means: Comparison | None = None

    def write_to(self, aligned: AlignedStack, file: IO[bytes], warn: Callable[[str], None]) -> None:
        self._aligned, self._file = aligned, file
        self._written = Mover(self._job, self._pool, aligned.dtype, aligned.corrections, warn)

    def sum_in(self, means: Comparison, correction: Correction) -> None:
        """The picture shows what was measured, which need not be what is written."""
        self._means, self._correction = means, correction
        self._shown = Mover(self._job, self._pool, working_dtype(self._stack.dtype), [correction], None)

    def add(self, run: slice, motion: Result, frames: Pixels | None = None) -> None:
        """`frames` that were read for measuring are not read again, nor moved twice."""
        aligned, means = self._aligned, self._means
        same = aligned is not None and aligned.stack is self._stack
        if aligned and not same:
            for part in runs(range(run.start, run.stop), aligned.stack._chunk_length):
                own = taken(motion, slice(part.start - run.start, part.stop - run.start))
                aligned.writer.write(self._file, part.start, self._written.move(aligned.stack[part], own))
        if not same and not means:
            return
        frames = self._stack[run] if frames is None else frames
        if aligned and same:
            aligned.writer.write(self._file, run.start, moved := self._written.move(frames, motion))
        if means:
            moved = moved if same and not self._job.dtype else self._shown.move(frames, motion)
            means.add(self._correction.applied(frames), moved, motion)
