"""`arena.compile`: loops beside their peers, its overheads, and the host beside NumPy."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import arena
import arena.numpy
from arena import Arena
from benchmarks import loops, other_loops
from benchmarks.loops import Case
from benchmarks.peers import PEERS, Runner, in_python
from benchmarks.speed.harness import Result, check, device_floor, finished, medians, timed
from benchmarks.speed.report import duration

CHECKED_ROUNDS = 3
# The targets for each loop and for the geometric mean: of all, and of those with FFTs.
EACH, OVERALL, EACH_WITH_FFTS, OVERALL_WITH_FFTS = 1.0, 1.3, 1.6, 2.5

FIRST_CALL = """
import functools, time, arena, arena.numpy as xp
from benchmarks import loops
step, state, constants = loops.cg(1024, 1024)
pool = arena.Arena("1 GiB")
arguments = [pool.asarray(each) for each in (*state, *constants)]
start = time.perf_counter()
arena.compile(functools.partial(step, xp))(*arguments)[-1].get()
print(time.perf_counter() - start)
"""


def ours(case: Case, pool: Arena) -> Runner:
    fast = arena.compile(partial(case.step, arena.numpy))
    if case.state:
        arguments = [pool.asarray(each) for each in (*case.state, *case.constants)]
        run: Any = lambda rounds: fast.repeat(rounds, *arguments)  # noqa: E731
    else:
        run = in_python(fast, case, pool.asarray)

    def peak(work: Callable[[], object]) -> int:
        work()
        stats = pool.stats()
        return stats.peak - stats.in_use

    return Runner(run, peak, arena.numpy.asnumpy)


def agree(runner: Runner, expected: Any, what: str) -> None:
    for found, wanted in zip(runner.run(CHECKED_ROUNDS), expected, strict=True):
        difference = np.linalg.norm(runner.to_numpy(found).ravel() - wanted.ravel())
        check(difference <= 2e-3 * np.linalg.norm(wanted.ravel()), what)


def mebibytes(nbytes: int) -> str:
    return f"{nbytes / 2**20:.1f}" if nbytes < 100 << 20 else f"{nbytes / 2**20:.0f}"


def one_loop(name: str, case: Case, target: float) -> Result:
    moved = sum(each.nbytes for each in (*case.state, *case.state, *case.constants))
    rounds = 4 if not case.state else 100 if moved > 100 << 20 else 1000
    with Arena("4 GiB", backend="cuda") as pool:
        runners = {"ours": ours(case, pool)}
        first = timed(finished(lambda: runners["ours"].run(1)))
        for peer in PEERS:
            runners |= peer(case)
        expected = list(map(runners["CuPy"].to_numpy, runners["CuPy"].run(CHECKED_ROUNDS)))
        moved += 0 if case.state else expected[0].nbytes
        works = {who: finished(partial(runner.run, rounds)) for who, runner in runners.items()}
        for who, runner in runners.items():
            agree(runner, expected, f"{name}, by {who}")
        times = dict(zip(works, medians(*works.values(), repeats=3, per=rounds), strict=True))
        peaks = {who: runner.peak(works[who]) for who, runner in runners.items()}
    our_time = times.pop("ours")
    best = min(times, key=times.__getitem__)
    peers = "; ".join(f"{who} {duration(times[who])}, {mebibytes(peaks[who])}" for who in times)
    note = f"{mebibytes(peaks['ours'])} MiB. {peers}"
    return Result(
        f"Compiled {name}", best, times[best], our_time, target, device_floor(moved), first, note=note
    )


def together(work: str, peer: str, results: list[Result], target: float) -> Result:
    times = (
        statistics.geometric_mean(getattr(row, name) for row in results) for name in ("peer_time", "our_time")
    )
    return Result(work, peer, *times, target)


def compiled_loops() -> Iterator[Result]:
    results = []
    for name, make in loops.CASES.items():
        results.append(one_loop(name, make(), EACH if name.startswith("tv") else EACH_WITH_FFTS))
        yield results[-1]
    with_ffts = [row for row in results if row.target == EACH_WITH_FFTS]
    yield together(f"Geometric mean of those {len(results)}", "the best for each", results, OVERALL)
    yield together(
        f"Geometric mean of the {len(with_ffts)} with FFTs", "the best for each", with_ffts, OVERALL_WITH_FFTS
    )


def other_compiled_loops() -> Iterator[Result]:
    yield from (
        one_loop(name, make(), EACH) for name, make in (other_loops.CASES | loops.OTHER_CASES).items()
    )


def long_step(operations: int) -> Callable[[Any, Any], Any]:
    def step(x: Any, y: Any) -> Any:
        for number in range(operations // 10):
            z = arena.numpy.sqrt(x * x + 1) - arena.numpy.roll(y, 1, number % 2)
            x, y = 0.5 * z + y, x / (z.max() + 2)
        return x, y

    return step


def overheads() -> Iterator[Result | str]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    def relax(x: Any, target: Any, rate: float) -> Any:
        return x + rate * (target - x)

    def calls(function: Any, *arrays: Any) -> Any:
        x, target = arrays
        for _ in range(500):
            x = function(x, target, 0.5)
        return x

    with Arena("64 MiB", backend="cuda") as pool:
        data = loops.noise((2, 64, 64), 0)
        own = finished(partial(calls, arena.compile(relax), *map(pool.asarray, data)))
        other = partial(calls, jax.jit(relax), *map(jax.numpy.asarray, data))
        our_time, peer_time = medians(own, lambda: other().block_until_ready(), per=500)
        yield Result("A call of a small compiled function", "`jax.jit`", peer_time, our_time, 1.0)
        x = pool.asarray(loops.noise((512, 512), 0))
        short, long = (
            timed(partial(arena.compile(long_step(count)).plan, x, x.copy())) for count in (1000, 10000)
        )
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-c", FIRST_CALL], os.environ | {"XDG_CACHE_HOME": cache}
        root = Path(__file__).parents[2]
        cold, warm = (float(subprocess.check_output(command, env=environment, cwd=root)) for _ in range(2))
    yield (
        f"Compiling: in a new process, the first call of the `cg` step takes {duration(cold)}, or "
        f"{duration(warm)} if its kernels are on disk. `plan` takes {duration(short)} for a step of 1,000 "
        f"operations, and {duration(long)} for 10,000."
    )


def on_the_host() -> Iterator[Result]:
    """On two cores, whatever the machine has."""
    cores, side, results = os.sched_getaffinity(0), (2048, 2048), []
    makers = [loops.hio, loops.fista, loops.cg, loops.tv, partial(loops.paganin, 2), loops.perona_malik]
    os.sched_setaffinity(0, sorted(cores)[:2])  # of this thread, by which the library counts its workers
    try:
        for make in makers:
            case, name = make(*side), getattr(make, "func", make).__name__
            with Arena("1 GiB", backend="host") as pool:
                own, numpy = ours(case, pool), in_python(partial(case.step, np), case, np.asarray)
                agree(own, numpy(CHECKED_ROUNDS), name)
                our_time, peer_time = medians(partial(own.run, 4), partial(numpy, 4), repeats=3, per=4)
            results.append(Result(f"Host, compiled {name} 2048², 2 cores", "NumPy", peer_time, our_time, 1.0))
            yield results[-1]
    finally:
        os.sched_setaffinity(0, cores)
    yield together(f"Host, geometric mean of those {len(results)}", "NumPy", results, 1.5)


ROWS = {
    "compiled": compiled_loops,
    "compiled-others": other_compiled_loops,
    "compiled-overheads": overheads,
    "compiled-host": on_the_host,
}
