"""The table and the picture, and the end of a job. No file appears until all of them are complete."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack

from arena.cli.arguments import Job
from arena.cli.console import Console
from arena.cli.means import Comparison
from arena.cli.overwriting import is_standard_output
from arena.cli.plot import draw, plot_format
from arena.cli.results import History, Result
from arena.cli.table import table_text
from arena.io.atomic import Output, writing
from arena.io.errors import InputError
from arena.io.formats import split_suffix
from arena.io.stack import Stack
from arena.io.writers import format_to_write

_TEXT_SUFFIXES = ("", ".csv", ".txt", ".dat", ".out", ".log")
_TABLE_BYTES_IN_MEMORY = 4 << 20


def check_formats(job: Job, console: Console) -> None:
    # `-o *.tif`, with the table's name forgotten, would put the table in place of the first frame.
    if job.output and (kind := split_suffix(job.output)[1]):
        raise InputError(
            f"-o writes a CSV table, but {job.output} is named as {kind.name}; --aligned writes frames"
        )
    if job.output and (suffix := os.path.splitext(job.output)[1]).lower() not in _TEXT_SUFFIXES:
        console.note(f"the table in {job.output} is plain CSV, though its name ends in {suffix}")
    if job.aligned:
        format_to_write(job.aligned)
    if job.plot:
        plot_format(job.plot)


def input_name(job: Job) -> str:
    return job.inputs[0] + f" and {len(job.inputs) - 1} more" * (len(job.inputs) > 1)


class Outputs:
    """Opens its files at once, so that one that cannot be written is refused before the work."""

    def __init__(self, job: Job, stack: Stack, resources: ExitStack) -> None:
        def create(path: str | None, *, streamable: bool = False) -> Output | None:
            return resources.enter_context(Output(path, streamable=streamable)) if path else None

        self._name = input_name(job)
        self._table = create(None if is_standard_output(job.output or "-") else job.output, streamable=True)
        self._plot = create(job.plot)
        # Rows for a pipe are held back, so that a run that fails has printed none.
        self._held = resources.enter_context(tempfile.SpooledTemporaryFile(_TABLE_BYTES_IN_MEMORY))  # noqa: SIM115
        self._table_file = self._table if self._table and self._table.temporary else None
        self.means = Comparison(stack.shape[-2:]) if self._plot else None
        self.history = History(len(stack))

    def add(self, frames: slice, result: Result) -> None:
        self.history.add(frames, result)
        file = self._table_file
        with writing(file.path if file else f"the table to {tempfile.gettempdir()}"):
            for piece in table_text(frames.start, result):
                (file.file if file else self._held).write(piece.encode())

    def complete(self, aligned: Output | None) -> None:
        if self._plot and self.means:
            parts = self._name, self.history.offsets, self.means, self.history.most_bent
            picture = draw(plot_format(self._plot.path), *parts)
            with writing(self._plot.path):
                self._plot.file.write(picture)
        files = [file for file in (aligned, self._plot, self._table_file) if file]
        for file in files:
            file.finish()
        for file in files:
            file.publish()
        # A pipe comes last: its reader may leave early, which must not cost the files.
        if not self._table_file:
            self._release_rows()

    def _release_rows(self) -> None:
        self._held.seek(0)
        if self._table:
            with writing(self._table.path):
                shutil.copyfileobj(self._held, self._table.file)
                self._table.file.flush()
        elif sys.stdout is not None:
            with writing("standard output"):
                sys.stdout.writelines(map(bytes.decode, self._held))
                sys.stdout.flush()
