"""What happens when a request does not fit at once: wait, collect garbage, grow, or raise."""

from __future__ import annotations

import contextlib
import gc
import math
import queue
import threading
import time
import weakref
from collections.abc import Sequence

from arena.errors import ArenaExhausted
from arena.interrupts import finishing
from arena.memory.pool import Pool, Taken
from arena.memory.records import Bucket
from arena.memory.report import describe_exhaustion

MOST_COLLECTIONS = 16
COLLECTOR_PATIENCE_S = 2.0
# Waiters also look on their own, because an interrupt can lose the call that would wake them.
RECHECK_S = 0.05
# A call that runs the user's code may be waiting, through it, for a call in the line. After the first time
# those in line go by and grow the arena if they may; after the second they give up.
USER_CODE_PATIENCE_S = (0.2, 30.0)


def take_or_raise(pool: Pool, buckets: Sequence[Bucket], *, optional: bool = False) -> Taken:
    """Never waits for room. An `optional` request has a smaller one behind it, and so tries less hard."""
    size = sum(bucket.size for bucket in buckets)
    taken = pool.take_all(buckets)
    if taken is None and optional and not pool.could_grow(size):
        taken = pool.take_all(buckets, grow=True)
    elif taken is None and size <= pool.limit:
        taken = _take_after_collecting(pool, buckets)
        if taken is None and not optional and pool.reclaim():
            taken = pool.take_all(buckets, grow=True)
    if taken is None:
        pool.forget_places()
        raise ArenaExhausted(describe_exhaustion(buckets, pool.limit, *pool.snapshot()))
    return taken


def _take_after_collecting(pool: Pool, buckets: Sequence[Bucket]) -> Taken | None:
    for _ in range(MOST_COLLECTIONS):
        takes = pool.takes
        _collect_garbage()
        taken = pool.take_all(buckets, grow=True)
        if taken is not None or pool.takes == takes:  # else other threads may have made new garbage
            break
    return taken


class _Canary:
    """Garbage that only the collector can free."""

    def __init__(self) -> None:
        self.cycle = self


def _collect_garbage() -> None:
    """Run a full collection. `gc.collect()` alone does nothing while another one is under way."""
    deadline = time.monotonic() + COLLECTOR_PATIENCE_S  # that other one may be below us on this stack
    while time.monotonic() < deadline:
        canary = weakref.ref(_Canary())
        before = gc.get_stats()[-1]["collections"]
        gc.collect()
        if canary() is None and gc.get_stats()[-1]["collections"] > before:
            return
        time.sleep(0.001)


class Claim:
    """Says that a library call holds scratch, and will return it soon."""

    __slots__ = ("__weakref__", "in_user_code_since", "nbytes", "thread")

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.nbytes = 0
        self.in_user_code_since = math.inf  # when it began to run the user's code


class WaitQueue:
    """Lets library calls wait, first come first served, for the room that others hold.

    It takes no lock. A caller enters its claim before it looks at the line, and a waiter joins the line
    before it looks at the claims, so at least one of them sees the other.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._claims: set[weakref.ref[Claim]] = set()
        self._line: dict[
            queue.SimpleQueue[None], int
        ] = {}  # each waiter's wake-up queue and thread, in order

    def room(self) -> int:
        """The most that this thread could get by waiting."""
        me = threading.get_ident()
        claimed = sum(claim.nbytes for claim in self._current() if claim.thread != me)
        return min(self._pool.unheld() + claimed, self._pool.limit)

    def take(self, claim: Claim, buckets: Sequence[Bucket], optional: bool) -> Taken:
        entry = weakref.ref(claim)
        self._claims.add(entry)
        taken = None if self._line else self._pool.take_all(buckets)
        if taken is None:
            if not claim.nbytes:
                self._claims.discard(entry)
            taken = self._wait(claim, buckets, optional)
        claim.nbytes += sum(bucket.size for bucket in buckets)
        return taken

    def leave(self, claim: Claim) -> None:
        """Call after the scratch has been released."""
        self._claims.discard(weakref.ref(claim))
        self._wake_first()

    def after_fork(self) -> None:
        self._claims.clear()
        self._line.clear()

    def _wait(self, claim: Claim, buckets: Sequence[Bucket], optional: bool) -> Taken:
        if sum(bucket.size for bucket in buckets) > self._pool.limit:
            return take_or_raise(self._pool, buckets)
        waiter: queue.SimpleQueue[None] = queue.SimpleQueue()

        def wait_in_line() -> Taken:
            self._line[waiter] = claim.thread
            while (taken := self._try_turn(claim, buckets, optional, waiter)) is None:
                with contextlib.suppress(queue.Empty):
                    waiter.get(timeout=RECHECK_S)
            self._claims.add(weakref.ref(claim))
            return taken

        def leave_line() -> None:
            self._line.pop(waiter, None)
            self._wake_first()

        return finishing(leave_line, wait_in_line)

    def _try_turn(
        self, claim: Claim, buckets: Sequence[Bucket], optional: bool, waiter: queue.SimpleQueue[None]
    ) -> Taken | None:
        line = self._line.copy()
        holders = self._current()  # second, since a waiter enters its claim before it leaves the line
        nested = any(holder.thread == claim.thread for holder in holders)
        if nested:
            # Those ahead may be waiting for this very thread, so it neither queues nor waits for a waiter.
            holders = [holder for holder in holders if holder.thread not in line.values()]
        stalled = time.monotonic() - max((holder.in_user_code_since for holder in holders), default=math.inf)
        overtaking, desperate = (stalled > patience for patience in USER_CODE_PATIENCE_S)
        if not (nested or overtaking or next(iter(line)) is waiter):
            return None
        if desperate or not holders:
            return take_or_raise(self._pool, buckets, optional=optional)
        return self._pool.take_all(buckets, grow=overtaking)

    def _current(self) -> list[Claim]:
        claims = {entry: entry() for entry in self._claims.copy()}
        self._claims.difference_update([entry for entry, claim in claims.items() if claim is None])
        return [claim for claim in claims.values() if claim is not None]

    def _wake_first(self) -> None:
        if self._line and (first := next(iter(self._line.copy()), None)) is not None:
            first.put(None)
