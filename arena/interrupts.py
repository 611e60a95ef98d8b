"""Clean-up that Ctrl-C cannot skip. Private.

An interrupt can land on any line, also on the first of a `finally` block or an `__exit__`. So a clean-up is
named before the step that needs it, does no harm if it runs twice or before that step, and runs again if it
was interrupted itself. `finishing` does that for a function, and `Section` for a `with` block.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


def finishing(cleanup: Callable[[], object], function: Callable[..., R], *args: Any) -> R:
    """Call `function`, and then `cleanup` whatever happens."""
    try:
        result = function(*args)
        cleanup()
    except BaseException:
        cleanup()
        raise
    return result


class _WatchedExit:
    """An `__exit__` that only the `with` statement holds, so its death shows that the block has been left.

    A traceback keeps the variables of every frame, but not what a statement was holding.
    """

    def __get__(self, section: Section[Any] | None, kind: type[Section[Any]]) -> Any:
        if section is None:  # as `ExitStack` asks for it
            return kind._exit
        leave = functools.partial(section._exit)
        if not section._entered:  # else this is a debugger, or a call by hand
            section._watcher = weakref.ref(leave, section._end_again)
        return leave


class Section(Generic[T]):
    """A context manager. Entering calls `begin`, which may `defer` clean-ups, and gives its result."""

    failed = False  # whether the block or a clean-up has raised
    _entered = False
    _watcher: weakref.ref[Any] | None = None

    def __init__(self, begin: Callable[[Section[T]], T]) -> None:
        self._begin = begin
        self._cleanups: list[Callable[[], object]] = []

    def defer(self, cleanup: Callable[[], object]) -> None:
        """Have `cleanup` called at the end, before those deferred earlier."""
        self._cleanups.append(cleanup)

    def __enter__(self) -> T:
        self._entered = True
        return self._begin(self)

    def _exit(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self.failed = kind is not None
        self._end()
        self._watcher = None

    if TYPE_CHECKING:
        __exit__ = _exit
    else:
        __exit__ = _WatchedExit()

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """As a decorator, it surrounds each call."""

        @functools.wraps(function)
        def surrounded(*args: P.args, **kwargs: P.kwargs) -> R:
            with Section(self._begin):
                return function(*args, **kwargs)

        return surrounded

    def _end(self) -> None:
        cleanups = self._cleanups
        while cleanups:
            try:
                cleanups[-1]()
            except Exception:
                self.failed = True
                cleanups.pop()
                self._end()
                raise
            cleanups.pop()

    def _end_again(self, _: object) -> None:
        self._watcher, self.failed = None, True
        with contextlib.suppress(Exception):  # the interrupt is on its way up already
            self._end()
