"""Everything that a job writes. No file appears until all of them are complete."""

import os
import sys
from contextlib import ExitStack

import numpy as np

from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.means import Comparison
from arena.cli.overwriting import is_standard_output
from arena.cli.plot import draw, plot_format
from arena.cli.table import table_text
from arena.io.atomic import Output, writing
from arena.io.errors import InputError
from arena.io.formats import split_suffix
from arena.io.lazy_arrays import Pixels
from arena.io.stack import Stack
from arena.io.writers import StackWriter, layout_for
from arena.registration.offsets import Offsets

_TEXT_SUFFIXES = ("", ".csv", ".txt", ".dat", ".out", ".log")


def check_formats(job: Job, console: Console) -> None:
    # `-o *.tif`, with the table's name forgotten, would put the table in place of the first frame.
    if job.output and (kind := split_suffix(job.output)[1]):
        raise InputError(
            f"-o writes a CSV table, but {job.output} is named as {kind.name}; --aligned writes frames"
        )
    if job.output and (suffix := os.path.splitext(job.output)[1]).lower() not in _TEXT_SUFFIXES:
        console.note(f"the table in {job.output} is plain CSV, though its name ends in {suffix}")
    if job.aligned:
        layout_for(job.aligned)
    if job.plot:
        plot_format(job.plot)


class Outputs:
    """Opens every file at once, so that one that cannot be written is refused before the work."""

    def __init__(self, job: Job, stack: Stack, resources: ExitStack) -> None:
        def create(path: str | None, *, streamable: bool = False) -> Output | None:
            return resources.enter_context(Output(path, streamable=streamable)) if path else None

        self._name = job.inputs[0] + f" and {len(job.inputs) - 1} more" * (len(job.inputs) > 1)
        self._table = create(None if is_standard_output(job.output or "-") else job.output, streamable=True)
        self._plot, self._aligned = create(job.plot), create(job.aligned)
        # TIFF would pack bools into bits.
        self.dtype = np.dtype(np.uint8) if stack._stored_dtype.kind == "b" else stack._stored_dtype
        self._writer = self._aligned and StackWriter(self._aligned, stack.shape, self.dtype)
        self._means = Comparison(stack.shape[1:]) if self._plot else None
        self.wants_frames = bool(self._plot or self._aligned)

    def add(self, frames: Pixels, aligned: Pixels, offsets: Offsets) -> None:
        if self._writer:
            self._writer.append(aligned)
        if self._means:
            self._means.add(frames, aligned, offsets)

    def complete(self, offsets: Offsets) -> None:
        if self._plot and self._means:
            picture = draw(plot_format(self._plot.path), self._name, offsets, self._means)
            with writing(self._plot.path):
                self._plot.file.write(picture)
        # A pipe comes last: its reader may leave early, which must not cost the files.
        piped = self._table is None or self._table.temporary is None
        if not piped:
            self._write_table(offsets)
        files = [file for file in (self._aligned, self._plot, self._table) if file and file.temporary]
        for file in files:
            file.finish()
        for file in files:
            file.publish()
        if piped:
            self._write_table(offsets)

    def _write_table(self, offsets: Offsets) -> None:
        if self._table:
            with writing(self._table.path):
                self._table.file.writelines(piece.encode() for piece in table_text(offsets))
                self._table.file.flush()
        elif sys.stdout is not None:
            with writing("standard output"):
                sys.stdout.writelines(table_text(offsets))
                sys.stdout.flush()
