"""What a Dask worker does with its share of the frames."""

from contextlib import ExitStack
from dataclasses import dataclass

from arena.cli.aligned import AlignedStack, Aligning
from arena.cli.arguments import Job
from arena.cli.flats import Correction
from arena.cli.means import Comparison
from arena.cli.results import Result, unmoved
from arena.dask import _joined, _Measurer
from arena.io.atomic import joining
from arena.io.chunks import runs
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack


@dataclass(frozen=True)
class Report:
    motion: Result
    # Whether the worker has put these frames of `--aligned` on the disk.
    written: bool
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Work:
    """Every worker gets one copy."""

    job: Job
    stack: Stack
    measurer: _Measurer
    left_out: Pixels
    correction: Correction
    aligned: AlignedStack | None

    def share(self, numbers: range) -> tuple[Report, Comparison | None]:
        """It may be done twice, since it writes the same bytes to the same place."""
        means = Comparison(self.stack.shape[-2:]) if self.job.plot else None
        aligning, parts, written = Aligning(self.job, self.stack, self.measurer.arena), [], False
        warnings: list[str] = []
        with ExitStack() as resources:
            if self.aligned:
                writer = self.aligned.writer
                if file := resources.enter_context(joining(writer.path, writer.temporary)):
                    aligning.write_to(self.aligned, file, warnings.append)
                    written = True
            if means:
                aligning.sum_in(means, self.correction)
            for run in runs(numbers, self.stack._chunk_length):
                frames = self.stack[run]
                parts.append(unmoved(self.measurer.measure(frames), self.left_out[run]))
                aligning.add(run, parts[-1], frames)
        return Report(_joined(parts), written, warnings), means
