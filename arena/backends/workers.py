"""One pool of threads for the whole library's copies, host arithmetic and compiling."""

from __future__ import annotations

import atexit
import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from arena.backends import shutdown
from arena.interrupts import finishing

MOST_THREADS = 16

T = TypeVar("T")
Task = Callable[[], object]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return min(core_count(), MOST_THREADS)


class _Job:
    """Tasks that the caller and any idle workers take in turn."""

    def __init__(self, tasks: Iterable[Task], seats: int) -> None:
        self.tasks = deque(tasks)
        self.errors: list[BaseException] = []
        self.seats = [threading.RLock() for _ in range(seats)]

    def work(self) -> None:
        while True:
            shutdown.checkpoint()
            try:
                task = self.tasks.popleft()
            except IndexError:
                return
            task()

    def help(self, seat: int) -> None:
        with self.seats[seat]:
            try:
                self.work()
            except BaseException as error:
                self.tasks.clear()
                self.errors.append(error)

    @shutdown.idle
    def stop(self) -> None:
        self.tasks.clear()
        for seat in self.seats:
            with seat:
                pass


class _Worker:
    """It has a queue of its own: threads that sleep on a shared one can only wake one after the other."""

    def __init__(self) -> None:
        self.calls: queue.SimpleQueue[tuple[_Job, int]] = queue.SimpleQueue()
        self.busy = False

    def backlog(self) -> int:
        return self.busy + self.calls.qsize()

    @shutdown.idle
    def serve(self) -> None:
        while True:
            job, seat = self.calls.get()
            self.busy = True
            job.help(seat)
            del job
            self.busy = False


class Ahead(Generic[T]):
    """A value that a worker may compute before it is asked for. Whoever comes first does the work."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._computing = threading.RLock()
        self._values: list[T] = []  # at most one

    def result(self) -> T:
        with self._computing:
            if not self._values:
                self._values.append(self._compute())
        return self._values[0]

    def attempt(self) -> None:
        with contextlib.suppress(Exception):  # `result` meets it again, where someone can handle it
            self.result()


_workers: list[_Worker] = []
_ahead = _Job((), MOST_THREADS)  # it has a seat for each worker


def run_all(tasks: Iterable[Task], threads: int = MOST_THREADS) -> None:
    """Run `tasks` on this thread and idle workers. Even if it raises, none is running any more."""
    tasks = list(tasks)
    job = _Job(tasks, min(threads, thread_count(), len(tasks)) - 1)

    def start_and_work() -> None:
        _start_workers(len(job.seats))
        for seat, worker in enumerate(sorted(_workers, key=_Worker.backlog)[: len(job.seats)]):
            worker.calls.put((job, seat))
        job.work()

    finishing(job.stop, start_and_work)  # the workers write to memory that the caller will free
    if job.errors:
        del job.errors[1:]
        raise job.errors.pop()


def run_ahead(values: Sequence[Ahead[Any]]) -> None:
    """Have workers start on `values`, in order, and do not wait. They must need no memory of the caller's."""
    count = min(len(values), thread_count())
    _start_workers(count)
    seats = sorted(enumerate(_workers[:MOST_THREADS]), key=lambda seat: seat[1].backlog())[:count]
    if seats:
        _ahead.tasks.extend(value.attempt for value in values)
    for seat, worker in seats:
        worker.calls.put((_ahead, seat))


def _start_workers(count: int) -> None:
    while len(_workers) < count:
        worker = _Worker()
        thread = threading.Thread(target=worker.serve, name="arena-worker", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # no more threads, or the process is exiting: the caller does the work
            return
        _workers.append(worker)


@atexit.register
def _stop_ahead() -> None:
    """Drop what has not begun, and wait for the rest: an exit would pull NVRTC from under a compilation."""
    _ahead.stop()


def _after_fork() -> None:
    global _ahead
    _workers.clear()
    _ahead = _Job((), MOST_THREADS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
