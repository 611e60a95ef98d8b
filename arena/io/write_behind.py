"""Writing a stack, and getting it onto the disk, while the next frames are made."""

import os
from collections.abc import Callable
from functools import partial
from typing import IO

from arena.io.atomic import writing
from arena.io.lazy_arrays import Pixels
from arena.io.threads import Attempt
from arena.io.writers import StackWriter

_FLUSHED_AT_ONCE = 128 << 20


class _Lane:
    """Runs one task at a time on a thread. A task's fault is raised by the next call."""

    def __init__(self) -> None:
        self._pending: tuple[Callable[[], list[Exception]], Attempt[list[Exception]]] | None = None

    def start(self, task: Callable[[], object]) -> None:
        def faults() -> list[Exception]:
            # Trying again would not do: a failed fsync is reported only once.
            try:
                task()
            except Exception as error:
                return [error]
            return []

        self.finish()
        self._pending = faults, Attempt(faults)

    def finish(self) -> None:
        if self._pending is not None:
            task, attempt = self._pending
            found = attempt.settle()
            self._pending = None
            for error in task() if found is None else found:
                raise error

    def abandon(self) -> None:
        if self._pending is not None:
            self._pending[1].settle()
        self._pending = None


class WriteBehind:
    """`finish` waits for all frames, and leaves the last flush to the caller. `close` it before `file`."""

    def __init__(self, writer: StackWriter, file: IO[bytes]) -> None:
        self._writer, self._file = writer, file
        self._writing, self._flushing, self._unflushed = _Lane(), _Lane(), 0

    def write(self, first: int, frames: Pixels) -> None:
        """Leave `frames` as they are. They are held until the next call returns."""
        self._writing.start(partial(self._write, first, frames))

    def _write(self, first: int, frames: Pixels) -> None:
        self._writer.write(self._file, first, frames)
        self._unflushed += frames.nbytes
        if self._unflushed >= _FLUSHED_AT_ONCE:
            self._unflushed = 0
            self._flushing.start(self._flush)

    def _flush(self) -> None:
        with writing(self._writer.path):
            os.fsync(self._file.fileno())

    def finish(self) -> None:
        self._writing.finish()
        self._flushing.finish()

    def close(self) -> None:
        self._writing.abandon()
        self._flushing.abandon()
