"""The aligned stack: reading, moving and writing a few frames at a time."""

from contextlib import ExitStack

from arena.arrays.arena import Arena
from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.flats import Flats
from arena.cli.moving import Mover, written_dtype
from arena.cli.results import Result, taken
from arena.io.atomic import Output
from arena.io.chunks import runs
from arena.io.hyperstacks import hyperstack_of
from arena.io.stack import Stack
from arena.io.writers import StackWriter


class AlignedStack:
    """The file `--aligned`, for the frames of `stack`. Planes and volumes go out with their metadata."""

    def __init__(
        self, job: Job, stack: Stack, flats: Flats, pool: Arena, resources: ExitStack, console: Console
    ) -> None:
        assert job.aligned is not None
        self.stack, self.file = stack, resources.enter_context(Output(job.aligned))
        dtype, shape = written_dtype(job, stack), stack.shape
        if stack.ndim == 4:
            shape = (*shape[:2], 1, *shape[2:])
        self.writer = StackWriter(self.file, shape, dtype, hyperstack_of(stack) if stack.ndim > 3 else None)
        for note in self.writer.notes:
            console.note(note)
        channels = range(shape[2]) if stack._all_planes else [None]
        self.mover = Mover(job, pool, dtype, [flats.correction(channel) for channel in channels], console)

    def add(self, frames: slice, motion: Result) -> None:
        for run in runs(range(frames.start, frames.stop), self.stack._chunk_length):
            own = taken(motion, slice(run.start - frames.start, run.stop - frames.start))
            self.writer.append(self.mover.move(self.stack[run], own))
