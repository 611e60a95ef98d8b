"""Standard error: notes, warnings and the progress bar."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from arena.io.optional import require

_MOST_NOTES = 10
# Control characters, line separators, bytes of a file name that were not text, and what XML forbids.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` on one line, and unable to steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _on_a_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


class Console(logging.Handler):
    """Holds notes and libraries' warnings back until `show_notes`, so that a refusal is a single line."""

    def __init__(self, check_signals: Callable[[], None] = lambda: None) -> None:
        super().__init__(logging.WARNING)
        self._check_signals = check_signals
        self._notes: list[str] = []
        self._shown = 0
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self._undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: self.warn(str(message))
        logging.root.addHandler(self)
        self._undo.callback(logging.root.removeHandler, self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def emit(self, record: logging.LogRecord) -> None:
        self.warn(record.getMessage())

    def warn(self, text: str) -> None:
        self.note(f"warning: {' '.join(text.split())}")

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.append(text)

    def show_notes(self, *, only_to_a_terminal: bool = False) -> None:
        if only_to_a_terminal and not _on_a_terminal():
            return
        for text in self._notes[self._shown :]:
            self.say(text)
            self._shown += 1

    def say(self, text: str) -> None:
        # Losing the terminal is no reason to lose the work.
        if sys.stderr is not None:
            with suppress(OSError):
                print(f"arena: {printable(text)}", file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Callable[[int], object]]:
        """Yields a function that counts frames as done. A bar shows them on a terminal only.

        It also acts on a signal that came inside a finalizer, where Python drops the exception.
        """
        if not _on_a_terminal():
            yield lambda frames: self._check_signals()
            return
        tqdm = require("tqdm", "the progress bar").tqdm
        with tqdm(desc=label, total=total, unit=" frames", leave=False, dynamic_ncols=True) as bar:
            yield lambda frames: (self._check_signals(), bar.update(frames))
