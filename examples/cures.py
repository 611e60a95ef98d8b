"""Five ways in which PyCUDA programs lose GPU memory, and the cure for each."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from arena import Arena, ArenaExhausted, correlate

first, second = np.random.default_rng(0).random((2, 500, 250))


def dropped_on_another_thread():
    """Any thread may drop any array."""
    with Arena("80 MiB") as pool, ThreadPoolExecutor(1) as other:
        arrays = [pool.zeros((1024, 1024), "float32") for _ in range(20)]
        other.submit(arrays.clear).result()
        return f"{pool.stats().in_use} bytes in use"


def held_in_reference_cycles():
    """The arena runs the collector when it is full, so garbage never takes more than the limit."""
    with Arena("16 MiB") as pool:
        for _ in range(20):
            frame = {"image": pool.array((1024, 1024), "float32")}
            frame["self"] = frame
        return f"80 MiB of frames peaked at {pool.stats().peak >> 20} MiB"


def a_context_for_each_request():
    """Make an arena for each request instead: arenas share one context, and give back all they took."""
    for _ in range(5):
        with Arena("32 MiB") as pool:
            correlate(first, second, mode="circular", arena=pool)
    return repr(pool)


def many_short_lived_threads():
    """Calls wait their turn for room: no semaphore, no push and pop, no table of plans."""
    with Arena("16 MiB") as pool, ThreadPoolExecutor(50) as threads:
        peaks = threads.map(lambda _: correlate(first, second, mode="circular", arena=pool).max(), range(50))
        return f"{len(list(peaks))} correlations from {pool.stats().reservations} allocation"


def one_large_array_after_another():
    """`scratch` or `release` ends an array at a known line, and the error names what is in the way."""
    with Arena("64 MiB") as pool:
        with pool.scratch((3000, 4000), "float32"):
            try:
                pool.array((3000, 2000), "float64")
            except ArenaExhausted as error:
                holder = str(error).splitlines()[-1].strip()
        return f"{pool.array((3000, 2000), 'float64')} fits once this is gone: {holder}"


for cure in (
    dropped_on_another_thread,
    held_in_reference_cycles,
    a_context_for_each_request,
    many_short_lived_threads,
    one_large_array_after_another,
):
    print(f"{cure.__name__.replace('_', ' ')}: {cure()}")
