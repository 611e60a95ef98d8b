"""Open files, each used by one reader at a time.

A reader takes a file out of the pool, and puts it back after a read that went well. So a file that an error
or an interrupt left in an unknown state is never read again, and no lock is held while reading.
"""

import bisect
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from arena.io.errors import InputError, reading
from arena.io.formats import read_file
from arena.io.lazy_arrays import Pixels
from arena.io.request import Choices, Request
from arena.io.series import Selection, Series

Result = TypeVar("Result")


def spans(starts: list[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each part that holds frames `start` to `stop`, with the range within that part."""
    for number in range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop)):
        yield number, max(start - starts[number], 0), min(stop, starts[number + 1]) - starts[number]


class OpenFile:
    """One file's series, numbered as one run of frames."""

    def __init__(self, path: str, choices: Choices) -> None:
        request = Request(path, *choices)
        self.path, self.process = path, os.getpid()
        self.remarks, self.close = request.remarks, request.resources.close
        try:
            self.contents = read_file(request)
        except BaseException:
            self.close()
            raise
        self._starts = [0, *itertools.accumulate(series.count for series in self.contents.series)]

    def read(
        self, start: int, stop: int, selection: Selection, out: Pixels | None = None
    ) -> Iterator[tuple[Series, int, Pixels]]:
        """Runs of frames, each with its series and its first frame's number there. They may lie in `out`."""
        for number, first, last in spans(self._starts, start, stop):
            series, before = self.contents.series[number], self._starts[number]
            place = None if out is None else out[before + first - start : before + last - start]
            try:
                with reading(self.path, before + first):
                    frames = series.read(first, last, selection, place)
            except InputError:
                # Go through them singly, to name the frame at fault.
                for frame in range(first, last):
                    with reading(self.path, before + frame):
                        series.read(frame, frame + 1, selection)
                raise
            yield series, first, frames


class OpenFiles:
    """Keeps as many files open as were ever read at once. Each change to the pool is one list operation."""

    def __init__(self, choices: Choices) -> None:
        self._idle: list[OpenFile] = []
        self._choices = choices
        self.closed = False

    def use(self, path: str, work: Callable[[OpenFile], Result], *, keep: bool = True) -> Result:
        file = self._take(path)
        try:
            result = work(file)
        except BaseException:
            file.close()
            raise
        if keep:
            self._idle.append(file)
        else:
            file.close()
        if self.closed:
            self.close()
        return result

    def _take(self, path: str) -> OpenFile:
        # After a fork, an open file shares its position with the parent's. Closing it moves nothing.
        for file in reversed(self._idle.copy()):
            if (file.path, file.process) == (path, os.getpid()):
                with suppress(ValueError):  # Another thread was quicker.
                    self._idle.remove(file)
                    return file
        self._close_oldest()
        return OpenFile(path, self._choices)

    def _close_oldest(self) -> bool:
        try:
            file = self._idle.pop(0)
        except IndexError:
            return False
        file.close()
        return True

    def close(self) -> None:
        """A file that is being read is closed when its reader is done."""
        self.closed = True
        while self._close_oldest():
            pass

    def __del__(self) -> None:
        if hasattr(self, "_idle"):
            self.close()
