"""The bounded cache of an arena's plans."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

MOST_PLANS = 32


class PlanCache:
    """Drops the least recently used. A plan that a call still holds is destroyed when that call ends."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[Any]] = {}  # [plan, when it was last used]
        self._clock = itertools.count()
        self._closed = False
        self.after_fork()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        entry = self._entries.get(key) or self._make(key, make)
        entry[1] = next(self._clock)
        plan: T = entry[0]
        return plan

    def clear(self) -> None:
        self._entries.clear()

    def close(self) -> None:
        self._closed = True
        self.clear()

    def after_fork(self) -> None:
        self._making = threading.RLock()

    def _make(self, key: Hashable, make: Callable[[], Any]) -> list[Any]:
        with self._making:  # so that fifty threads make one plan, not fifty
            entry = self._entries.get(key) or [make(), next(self._clock)]
            self._entries[key] = entry
            by_age = sorted(self._entries.copy().items(), key=lambda item: item[1][1])
            for old_key, _ in by_age[:-MOST_PLANS]:
                self._entries.pop(old_key, None)
            if self._closed:
                self.clear()
            return entry
