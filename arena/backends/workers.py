"""One pool of threads for the whole library's copies and host arithmetic."""

from __future__ import annotations

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable

from arena.backends import shutdown
from arena.interrupts import finishing

MOST_THREADS = 16

Task = Callable[[], object]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return min(core_count(), MOST_THREADS)


class _Job:
    """Tasks that the caller and any idle workers take in turn."""

    def __init__(self, tasks: Iterable[Task], workers: int) -> None:
        self.tasks = deque(tasks)
        self.errors: list[BaseException] = []
        self.seats = [threading.RLock() for _ in range(min(workers, len(self.tasks) - 1))]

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


_workers: list[_Worker] = []


def run_all(tasks: Iterable[Task], threads: int = MOST_THREADS) -> None:
    """Run `tasks` on this thread and idle workers. Even if it raises, none is running any more."""
    job = _Job(tasks, min(threads, thread_count()) - 1)

    def start_and_work() -> None:
        _start_workers(len(job.seats))
        for seat, worker in enumerate(sorted(_workers, key=_Worker.backlog)[: len(job.seats)]):
            worker.calls.put((job, seat))
        job.work()

    finishing(job.stop, start_and_work)  # the workers write to memory that the caller will free
    if job.errors:
        del job.errors[1:]
        raise job.errors.pop()


def _start_workers(count: int) -> None:
    while len(_workers) < count:
        worker = _Worker()
        thread = threading.Thread(target=worker.serve, name="arena-worker", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # no more threads, or the process is exiting: the caller does the work
            return
        _workers.append(worker)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)
