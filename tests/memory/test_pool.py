"""A state machine that drives the allocator with byte patterns."""

import itertools

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from arena import Arena, ArenaExhausted
from tests.support import KIB

LIMIT = 64 * KIB
sizes = st.sampled_from([0, 1, 256, 257, 4 * KIB, 10 * KIB]) | st.integers(1, LIMIT // 2)
places = st.integers(0, 1000)


def rounded(nbytes):
    return -(-nbytes // 256) * 256


class Allocator(RuleBasedStateMachine):
    def __init__(self, capacity):
        super().__init__()
        self.pool = Arena(capacity, limit=LIMIT)
        self.fixed = capacity == LIMIT
        self.live = []  # (array, pattern)
        self.exports = []  # (capsule, address, bytes)
        self.patterns = itertools.cycle(range(1, 256))

    @rule(nbytes=sizes)
    def take(self, nbytes):
        promised = rounded(nbytes) <= self.pool.stats().largest_free
        try:
            array = self.pool.array(nbytes, "uint8")
        except ArenaExhausted:
            assert not promised
            return
        assert promised or not self.fixed
        pattern = next(self.patterns)
        self.live.append((array.fill(pattern), pattern))

    @precondition(lambda self: self.live)
    @rule(place=places, how=st.sampled_from(["release", "drop", "export"]))
    def end(self, place, how):
        array, pattern = self.live.pop(place % len(self.live))
        assert (array.get() == pattern).all()
        if how == "export":
            self.exports.append((array.__dlpack__(), array.ptr, array.nbytes))
        if how != "drop":
            array[:1].release()

    @precondition(lambda self: self.exports)
    @rule(place=places)
    def end_export(self, place):
        del self.exports[place % len(self.exports)]

    @rule()
    def trim(self):
        self.pool.trim()

    @invariant()
    def blocks_are_apart_and_accounted_for(self):
        live = [(array.ptr, rounded(array.nbytes)) for array, _ in self.live if array.size]
        exported = [(address, rounded(nbytes)) for _, address, nbytes in self.exports if nbytes]
        assert all(a + size <= b for (a, size), (b, _) in itertools.pairwise(sorted(live + exported)))
        stats = self.pool.stats()
        assert (stats.in_use, stats.exported) == tuple(
            sum(size for _, size in each) for each in (live, exported)
        )
        free = sum(
            stop - start
            for slab in self.pool._allocator.pool._memory.slabs.values()
            for start, stop in slab.free
        )
        assert stats.in_use + stats.exported + stats.cached + free == stats.capacity <= LIMIT

    def teardown(self):
        assert all(np.all(array.get() == pattern) for array, pattern in self.live)
        self.live.clear()
        self.exports.clear()
        assert self.pool.array(LIMIT, "uint8").nbytes == LIMIT
        self.pool.close()


def test_a_fixed_arena(backend):
    run_state_machine_as_test(
        lambda: Allocator(LIMIT), settings=settings(max_examples=20, stateful_step_count=40)
    )


def test_a_growing_arena(backend):
    run_state_machine_as_test(
        lambda: Allocator(8 * KIB), settings=settings(max_examples=10, stateful_step_count=40)
    )
