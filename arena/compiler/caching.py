"""Which arrays should pass through the card's cache without displacing others.

A spectrum that one kernel hands to the next can stay in the cache, but only if the rest of the loop's
arrays, which will not be needed until the next round, do not push it out.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

from arena.graph.schedule import Kernel, Schedule, Storage


def mark_streams(schedule: Schedule, successors: Mapping[Storage, Storage], cache: int) -> None:
    """`successors` gives the input that a value becomes. The smallest arrays get the room that is left."""
    kernels = [step for step in schedule.steps if isinstance(step, Kernel) and step.transforms]
    if not cache or not kernels:
        return
    versions: dict[Storage, list[Storage]] = defaultdict(list)
    for storage in dict.fromkeys(each for step in kernels for each in (*step.reads, *step.writes)):
        versions[successors.get(storage, storage)].append(storage)
    reused, handed_on = _read_repeatedly(kernels), [0]
    for step, following in zip(kernels, [*kernels[1:], kernels[0]], strict=True):
        passing = {successors.get(each, each) for each in step.writes}.intersection(following.reads)
        reused |= passing
        handed_on.append(sum(each.nbytes for each in passing))
    room = cache - max(handed_on)
    for storage in sorted((each for each in versions if each not in reused), key=lambda each: each.nbytes):
        room -= storage.nbytes
        for each in versions[storage]:
            each.streams = room < 0


def _read_repeatedly(kernels: list[Kernel]) -> set[Storage]:
    """By one kernel: broadcast, gathered, or as a stencil."""
    found = set()
    for kernel in kernels:
        visits: dict[Storage, int] = defaultdict(int)
        for loop, load in kernel.loads:
            visits[load.attributes[0]] += math.prod(loop.shape) * (2 if load.inputs else 1)
        found |= {storage for storage, count in visits.items() if count >= 2 * storage.layout.size}
    return found
