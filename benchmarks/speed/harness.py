"""What a benchmark row reports, and how it is timed.

A module of this package adds rows by defining ``ROWS``, a dict from a short name to a function that yields
`Result` records, or sentences to go under the table. It imports its peers inside those functions, so that a
missing one skips only its row.
"""

import functools
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from arena.backends.workers import core_count

Work = Callable[[], object]


@dataclass(frozen=True)
class Result:
    """One line of the table. Times are seconds for one unit of work: a frame, an array or a call."""

    work: str
    peer: str
    peer_time: float
    our_time: float
    target: float
    """The least acceptable `ratio`."""
    floor: float | None = None
    """The least bytes that the work must move, over the measured bandwidth."""
    first_call: float | None = None
    """The whole of our first call, with set-up, planning and compiling."""
    tenfold: float | None = None
    """Our time per unit with ten times as many, over `our_time`."""
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_time / self.our_time

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


def timed(work: Work) -> float:
    """Seconds that one call takes. Work on the GPU must end by waiting for it, as `finished` does."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works: Work, repeats: int = 11, per: int = 1) -> list[float]:
    """Each work's median time over `per`, after a warm-up. They take turns, so drift hits all alike."""
    for work in works:
        work()
    rounds = [[timed(work) for work in works] for _ in range(repeats)]
    return [statistics.median(times) / per for times in zip(*rounds, strict=True)]


def finished(work: Work) -> Work:
    """`work`, followed by a wait for everything queued on the GPU."""
    import cupy

    def run() -> None:
        work()
        cupy.cuda.runtime.deviceSynchronize()

    return run


def check(correct: object, what: str) -> None:
    """Refuse to report a time for a wrong answer."""
    if not correct:
        raise AssertionError(f"wrong result: {what}")


@functools.cache
def device_bandwidth() -> float:
    """Bytes read plus bytes written per second, by a device-to-device copy of 1 GiB of random data."""
    import cupy

    source = cupy.random.default_rng(0).random(2**28, dtype="float32")
    target = cupy.empty_like(source)
    copies = 4

    def copy() -> None:
        for _ in range(copies):
            target.data.copy_from_device_async(source.data, source.nbytes)

    (seconds,) = medians(finished(copy), per=copies)
    return 2 * source.nbytes / seconds


def device_floor(nbytes: float) -> float:
    """Seconds that the card needs to move `nbytes` through its memory."""
    return nbytes / device_bandwidth()


def hardware() -> str:
    """The card, if there is one, and the processor."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    model = next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.machine())
    processor = f"{core_count()} cores of {model}"
    try:
        import cupy

        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    except (ImportError, RuntimeError):
        return processor
    return f"{card} ({device_bandwidth() / 1e9:,.0f} GB/s measured), {processor}"
