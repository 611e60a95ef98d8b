"""What the first registration of a process costs, with and without compiled kernels on disk."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

import arena
from benchmarks.speed.harness import check, timed
from benchmarks.speed.report import duration

SIDE, SHIFT = 1024, (3, -2)


def first_calls() -> list[float]:
    """Seconds for a new arena, for the first `register` in it, and for the second."""
    reference = np.random.default_rng(0).integers(0, 4096, (SIDE, SIDE), np.uint16)
    frame, pools = np.roll(reference, np.negative(SHIFT), (0, 1)), []

    def register() -> None:
        check(
            np.allclose(arena.register(reference, frame, arena=pools[0]).shift, SHIFT, atol=0.01), "the shift"
        )

    return [
        timed(lambda: pools.append(arena.Arena("256 MiB", backend="cuda"))),
        timed(register),
        timed(register),
    ]


def startup() -> Iterator[str]:
    arena.Arena("1 MiB", backend="cuda").close()  # without a GPU, this skips the row
    with tempfile.TemporaryDirectory() as cache:

        def in_a_new_process() -> list[str]:
            environment = os.environ | {"XDG_CACHE_HOME": cache, "CUDA_CACHE_DISABLE": "1"}
            printed = subprocess.check_output([sys.executable, "-m", __name__], env=environment)
            return [duration(float(seconds)) for seconds in printed.split()]

        (_, compiling, _), (context, first, second) = in_a_new_process(), in_a_new_process()
    yield (
        f"First call: in a new process, the first `Arena` takes {context}, with CUDA's start. The first "
        f"`register` of two {SIDE}² uint16 NumPy images then takes {compiling} if it has to compile its "
        f"kernels and {first} if it finds them on disk. The second takes {second}."
    )


ROWS = {"startup": startup}

if __name__ == "__main__":
    print(*first_calls())
