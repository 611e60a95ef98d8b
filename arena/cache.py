"""The bounded cache, for values that an object owns. Pure functions use `functools.lru_cache`. Private."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class BoundedCache:
    """Holds up to `size` values, and drops the least recently used. A hit takes no lock."""

    def __init__(self, size: int) -> None:
        self.entries: dict[Any, list[Any]] = {}  # [value, when it was last used]
        self._size = size
        self._clock = itertools.count()
        self._closed = False
        self.after_fork()

    def __len__(self) -> int:
        return len(self.entries)

    def get(self, key: Any, make: Callable[[], T]) -> T:
        entry = self.entries.get(key) or self._make(key, make)
        entry[1] = next(self._clock)
        value: T = entry[0]
        return value

    def peek(self, key: Any) -> Any:
        """The value, or None if it is not there."""
        entry = self.entries.get(key)
        if entry is None:
            return None
        entry[1] = next(self._clock)
        return entry[0]

    def close(self) -> None:
        """Drop every value, also those that are still being made."""
        self._closed = True
        self.entries.clear()

    def after_fork(self) -> None:
        self._making = threading.RLock()

    def _make(self, key: Any, make: Callable[[], Any]) -> list[Any]:
        with self._making:  # so that fifty threads make one value, not fifty
            entry = self.entries[key] = self.entries.get(key) or [make(), next(self._clock)]
            if len(self.entries) > self._size:
                by_age = sorted(self.entries.copy().items(), key=lambda item: item[1][1])
                # A large cache drops several, so that it seldom sorts.
                for old_key, _ in by_age[: self._size // 64 - self._size]:
                    self.entries.pop(old_key, None)
            if self._closed:
                self.entries.clear()
            return entry
