"""What a Dask worker does with its share of the frames."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from arena.cli.aligned import AlignedStack, Aligning
from arena.cli.arguments import Job
from arena.cli.flats import Correction
from arena.cli.means import Comparison
from arena.cli.results import Result, unmoved
from arena.cli.source import Source
from arena.dask import _joined, _Measurer
from arena.io.atomic import joining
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
        parts = []
        warnings: list[str] = []
        with ExitStack() as resources:
            keep = resources.enter_context
            writer = self.aligned.writer if self.aligned else None
            file = keep(joining(writer.path, writer.temporary)) if writer else None
            source = keep(closing(Source(self.stack, self.measurer.arena, numbers)))
            aligning = keep(closing(Aligning(self.job, source)))
            if self.aligned and file:
                aligning.write_to(self.aligned, file, warnings.append)
            if means:
                aligning.sum_in(means, self.correction)
            for run in source.feed.runs():
                parts.append(unmoved(self.measurer.measure(source[run].data), self.left_out[run]))
                aligning.add(run, parts[-1])
            aligning.finish()
        return Report(_joined(parts), file is not None, warnings), means
