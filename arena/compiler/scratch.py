"""A place for each storage, by lifetime.

A value first tries to take over the memory of one that dies as it is made. Such chains are then packed,
largest first, into results that are not made yet and into one block of scratch.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arena.graph.schedule import Kernel, Place, Schedule, Step, Storage, is_load_for
from arena.memory.sizes import aligned


@dataclass(eq=False)
class _Chain:
    """Storages that follow each other in the same memory, from step `first` to step `last`."""

    nbytes: int
    first: int
    last: int
    place: Place | None = None
    input: Storage | None = None  # which has that memory before them


def place(
    schedule: Schedule, replacing: Mapping[Storage, Storage], carried: Mapping[Storage, Storage], reuse: bool
) -> None:
    """`replacing` and `carried` give the input whose memory a value would like: as its new content, or for
    the next round. Without `reuse`, every storage has memory of its own.
    """
    steps, blocks = [*schedule.setup, *schedule.steps], [*schedule.inputs, *schedule.results]
    numbers, end = {storage: number for number, storage in enumerate(blocks)}, len(steps)
    # What the setup makes and each round replaces is like an input, that lies in the scratch.
    standing = [each for each in replacing.values() if each not in numbers]
    numbers |= {each: number for number, each in enumerate(standing, len(blocks) + 1)}
    born, last = _lifetimes(schedule, steps, {*schedule.inputs, *standing})

    def follows(old: Storage, new: Storage) -> bool:
        at = born.get(new, -1)
        return last[old] < at or (last[old] == at >= 0 and steps[at].may_overwrite(old, new))

    chains: dict[Storage, _Chain] = {}
    for new in [*(each for each in schedule.results if each not in born), *reversed(born)]:
        first, wanted = born.get(new, end), replacing.get(new) or carried.get(new)
        if reuse and wanted is not None and new in born and follows(wanted, new):
            chains[new] = _Chain(new.nbytes, first, end, Place(numbers[wanted]), wanted)
        elif new in numbers:
            chains[new] = _Chain(new.nbytes, first, end, Place(numbers[new]))
        chain = chains.setdefault(new, _Chain(new.nbytes, first, last[new]))
        chain.first = first
        for old in steps[first].reads if reuse and new in born else ():
            free = (
                old not in chains and old not in numbers and last[old] == first and old.nbytes == chain.nbytes
            )
            if free and follows(old, new) and (chain.input is None or follows(chain.input, old)):
                chains[old] = chain
                break
    for number, step in enumerate(steps):
        if step in schedule.work:
            chains[schedule.work[step]] = _Chain(schedule.work[step].nbytes, number, number)

    schedule.swaps = [
        (numbers[old], numbers[new])
        for new, old in carried.items()
        if chains[new].input is None and new.nbytes
    ]
    spare = [each for each in schedule.results if chains[each].input is None]
    rooms = {numbers[each]: each.nbytes for each in (*spare, *carried.values())} if reuse else {}
    held = [_Chain(each.nbytes, 0, last[each], Place(numbers[each])) for each in carried.values()]
    schedule.scratch = _pack([*held, *dict.fromkeys(chains.values())], rooms, len(blocks), reuse)
    places = {each: Place(numbers[each]) for each in (*schedule.inputs, *standing)}
    places |= {each: chain.place for each, chain in chains.items() if chain.place is not None}
    for each in standing:
        own, schedule.scratch = Place(len(blocks), schedule.scratch), schedule.scratch + aligned(each.nbytes)
        places |= {other: own for other, place in places.items() if place.block == numbers[each]}
    schedule.places = places
    for part in (schedule.setup, schedule.steps):
        part[:] = [step for step in part if not _copies_onto_itself(step, schedule.places)]


def _lifetimes(
    schedule: Schedule, steps: list[Step], inputs: set[Storage]
) -> tuple[dict[Storage, int], dict[Storage, int]]:
    """The step that first writes each value, in that order, and the last that needs each storage."""
    born: dict[Storage, int] = {}
    last = dict.fromkeys(inputs, -1)
    first_of_round = len(schedule.setup)
    for number, step in enumerate(steps):
        for storage in step.writes:
            if storage not in inputs:
                born.setdefault(storage, number)
                last[storage] = number
        for storage in step.reads:
            for_every_round = born.get(storage, number) < first_of_round <= number
            last[storage] = len(steps) if for_every_round else number
    last |= dict.fromkeys(schedule.results, len(steps))
    return born, defaultdict(lambda: -1, last)


def _pack(chains: list[_Chain], rooms: Mapping[int, int], scratch: int, reuse: bool) -> int:
    """Give each chain a place, and return the size of the scratch."""
    placed = np.empty((5, len(chains)), np.int64)
    total = 0
    for number, chain in enumerate(sorted(chains, key=lambda chain: (chain.place is None, -chain.nbytes))):
        if chain.place is None and reuse:
            first, last, blocks, starts, stops = placed[:, :number]
            meeting = (first <= chain.last) & (chain.first <= last)
            for block in (*(block for block, room in rooms.items() if room >= chain.nbytes), scratch):
                taken = meeting & (blocks == block)
                chain.place = Place(block, _first_gap(starts[taken], stops[taken], chain.nbytes))
                if block == scratch or chain.place.offset + chain.nbytes <= rooms[block]:
                    break
        chain.place = chain.place or Place(scratch, total)
        stop = aligned(chain.place.offset + chain.nbytes)
        total = max(total, stop) if chain.place.block == scratch else total
        placed[:, number] = chain.first, chain.last, *chain.place, stop
    return total


def _first_gap(starts: NDArray[np.int64], stops: NDArray[np.int64], nbytes: int) -> int:
    order = np.argsort(starts, kind="stable")
    offsets = np.maximum.accumulate(np.concatenate([[0], stops[order]]))
    return int(offsets[np.argmax(np.append(offsets[:-1] + nbytes <= starts[order], True))])


def _copies_onto_itself(step: Step, places: Mapping[Storage, Place]) -> bool:
    return (
        isinstance(step, Kernel)
        and len(step.nodes) == 1
        and all(
            is_load_for(store.value, store) and places[store.value.attributes[0]] == places[store.storage]
            for store in step.loop.stores
        )
    )
