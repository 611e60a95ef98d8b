"""Simplified index arithmetic against the same arithmetic on integers."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from arena.graph.indices import Index, counters, in_c_order, ravel, unravel, variable

SHAPES = st.lists(st.sampled_from([1, 2, 3, 4, 6, 8]), min_size=1, max_size=3).map(tuple)
STEPS = st.tuples(st.sampled_from("+*/%cv"), st.integers(-12, 12), st.integers(0, 2))


@settings(max_examples=400)
@given(SHAPES, st.lists(STEPS, max_size=8))
def test_an_index_has_the_values_of_its_formula(shape, steps):
    grids = list(np.indices(shape))
    index, values = in_c_order(shape), np.arange(math.prod(shape)).reshape(shape)
    for kind, number, axis in steps:
        axis, positive = axis % len(shape), abs(number) + 1
        index, values = {
            "+": (index + number, values + number),
            "*": (index * number, values * number),
            "/": (index // positive, values // positive),
            "%": (index % positive, values % positive),
            "c": (index.clamped(positive), values.clip(0, positive)),
            "v": (index + counters(shape)[axis] * number, values + grids[axis] * number),
        }[kind]
    np.testing.assert_array_equal(np.broadcast_to(index.at(grids), shape), values)
    assert index.low <= values.min()
    assert values.max() <= index.high


@given(st.integers(1, 4), st.integers(-12, 12), st.integers(0, 24))
def test_a_loose_clamp_stays_in_range_and_keeps_what_is_inside(width, shift, most):
    grids = list(np.indices((6, width)))
    values = grids[0] * width + grids[1] + shift
    found = np.broadcast_to((in_c_order((6, width)) + shift).clamped(most, loose=True).at(grids), (6, width))
    assert ((found >= 0) & (found <= most)).all()
    np.testing.assert_array_equal(found == values, (values >= 0) & (values <= most))


@given(SHAPES)
def test_coordinates_join_up_again(shape):
    place = variable(0, math.prod(shape))
    assert ravel(unravel(place, shape), shape) == place
    assert list(unravel(in_c_order(shape), shape)) == counters(shape)


def test_a_roll_and_its_reverse_cancel():
    place = variable(0, 10)
    assert ((place + 3) % 10 - 3) % 10 == place
    assert (place * 4 + 1) % 4 == Index(None, 1)
