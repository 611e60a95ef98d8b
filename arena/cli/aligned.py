"""What becomes of frames whose motion is known: they are moved, written, and summed for the picture."""

from collections.abc import Callable
from typing import IO, Any

from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.flats import Correction, Flats
from arena.cli.means import Comparison
from arena.cli.moving import Mover, written_dtype
from arena.cli.results import Result, taken
from arena.cli.source import Frames, Source
from arena.io.atomic import Output
from arena.io.buffers import Buffers
from arena.io.chunks import Feed
from arena.io.hyperstacks import hyperstack_of
from arena.io.stack import Stack
from arena.io.write_behind import WriteBehind
from arena.io.writers import StackWriter
from arena.layout import working_dtype
from arena.runtime.buffer import on_device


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
        self.buffers = Buffers()
        channels = range(shape[2]) if stack._all_planes else [None]
        self.corrections = [flats.correction(channel) for channel in channels]


class Aligning:
    """Takes runs of the frames of `source`, for whichever of the outputs it has been given.

    They are complete after `finish`. It must be closed before its file is.
    """

    def __init__(self, job: Job, source: Source) -> None:
        self._job, self._source = job, source
        self._behind: WriteBehind | None = None
        self._planes: Feed | None = None
        self._means: Comparison | None = None

    def write_to(self, aligned: AlignedStack, file: IO[bytes], warn: Callable[[str], None]) -> None:
        source, self._buffers = self._source, aligned.buffers
        self._written = Mover(self._job, source.pool, aligned.dtype, aligned.corrections, warn)
        self._behind = WriteBehind(aligned.writer, file)
        if aligned.stack is not source.stack:
            self._planes = aligned.stack._arena_feed(source.allocate, source.work.on_gpu, source.numbers)

    def sum_in(self, means: Comparison, correction: Correction) -> None:
        """The picture shows what was measured, which need not be what is written."""
        self._means, source = means, self._source
        self._shown = Mover(self._job, source.pool, working_dtype(source.stack.dtype), [correction], None)

    def add(self, run: slice, motion: Result) -> None:
        """Frames that were read for measuring are not read again, nor moved twice."""
        moved = None
        if self._planes:
            for part, planes in self._planes.parts(run):
                own = taken(motion, slice(part.start - run.start, part.stop - run.start))
                self._write(part.start, Frames(planes, planes), own, shown=False)
        elif self._behind:
            shown = self._means is not None and not self._job.dtype
            moved = self._write(run.start, self._source[run], motion, shown=shown)
        if self._means:
            frames = self._source[run]
            if moved is None:
                moved = self._source.empty_beside(frames, self._shown.dtype)
                self._shown.move(frames, motion, moved)
            self._means.add(self._shown.corrected(frames), moved, motion)

    def _write(self, first: int, frames: Frames, motion: Result, *, shown: bool) -> Any:
        """Gives the moved frames if they are `shown`, in the arena if they can stay there."""
        assert self._behind is not None
        source, dtype = self._source, self._written.dtype
        host = self._buffers.empty(frames.host.shape, dtype, source.allocate)
        moved: Any = kept if shown and on_device(kept := source.empty_beside(frames, dtype)) else host
        self._written.move(frames, motion, moved)
        if moved is not host:
            moved.get(host)
        self._behind.write(first, host)  # Every download is complete on return.
        return moved if shown else None

    def finish(self) -> None:
        if self._means:
            self._means.gather()
        if self._behind:
            self._behind.finish()

    def close(self) -> None:
        for stage in (self._behind, self._planes):
            if stage:
                stage.close()
