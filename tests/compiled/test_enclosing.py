"""Arrays and numbers that a function does not get as arguments."""

import functools
import types

import numpy as np
import pytest

import arena
from arena import StaleArrayError
from tests.compiled.helpers import counted, ramp

GAIN = None


def test_an_arena_array_is_read_and_written_at_each_call(pool):
    table = ramp(pool, 2, 2)
    total, gain = table[0], table[1]

    @counted
    def function(x):
        total[...] += x * gain

    for _ in range(3):
        function(ramp(pool, 2))
        gain += 1
    assert (total.tolist(), len(function.traces)) == ([0, 13], 1)


def test_an_arena_array_is_stale_once_released(pool):
    gain, x = ramp(pool, 2), ramp(pool, 2)
    function = arena.compile(lambda x: x * gain)
    function(x), function(x)
    gain.release()
    for call in (function, functools.partial(function.repeat, 2)):
        with pytest.raises(StaleArrayError):
            call(x)


def test_numpy_arrays_and_numbers_are_fixed_when_traced(pool):
    table, offset = np.ones(2, "f4"), 1.0
    function, x = arena.compile(lambda x: x * table + offset), ramp(pool, 2)
    assert function(x).tolist() == [1, 2]
    table[...], offset = 5, 7.0
    assert function(x).tolist() == [1, 2]


def global_gain(x):
    return x * GAIN


def in_a_variable(gain):
    def replace(new):
        nonlocal gain
        gain = new

    return lambda x: x * gain, replace


def in_a_helpers_global(gain):
    globals().update(GAIN=gain)
    return lambda x: global_gain(x), lambda new: globals().update(GAIN=new)


def in_another_compiled_function(gain):
    function, replace = in_a_variable(gain)
    inner = arena.compile(function)
    return lambda x: inner(x), replace


def in_a_list_in_a_dict(gain):
    table = {"gains": [gain]}
    return lambda x: x * table["gains"][0], lambda new: table.update(gains=[new])


def in_an_attribute_of_an_attribute(gain):
    class Model:
        def __call__(self, x):
            return x * self.optics.gain

    model = Model()
    model.optics = types.SimpleNamespace(gain=gain)
    return model, lambda new: setattr(model.optics, "gain", new)


def in_a_slot(gain):
    class Model:
        __slots__ = ("gain",)

        def apply(self, x):
            return x * self.gain

    model = Model()
    model.gain = gain
    return lambda x: model.apply(x), lambda new: setattr(model, "gain", new)


def in_a_module(gain):
    settings = types.ModuleType("settings")
    settings.gain = gain
    return lambda x: x * settings.gain, lambda new: setattr(settings, "gain", new)


PLACES = [value for name, value in dict(globals()).items() if name.startswith("in_")]


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place.__name__)
def test_an_array_that_is_replaced_is_not_read_again(pool, place):
    gains, x = ramp(pool, 3, 2), ramp(pool, 2)  # the old ones stay alive
    function, replace = place(gains[0])
    function = counted(function)
    assert [function(x).tolist() for _ in range(2)] == [[0, 1]] * 2
    replace(gains[2])
    assert [function(x).tolist() for _ in range(2)] == [[0, 5]] * 2
    assert len(function.traces) == 2
    replace(None)


def test_a_function_cannot_replace_an_array_itself(pool):
    first = total = ramp(pool, 2)

    @arena.compile
    def accumulate(x):
        nonlocal total
        total = total + x
        return total

    with pytest.raises(TypeError, match="cannot store a result in a variable"):
        accumulate(first)


def test_a_replaced_array_is_not_kept(pool):
    function, replace = in_a_list_in_a_dict(ramp(pool, 2))
    function = arena.compile(function)
    function(ramp(pool, 2))
    replace(None)
    assert pool.stats().in_use == 0


def test_an_array_of_a_static_keyword_argument_is_followed(pool):
    class Model:
        pass

    model, gains, x = Model(), ramp(pool, 2, 2), ramp(pool, 2)
    function = arena.compile(lambda x, model: x * model.gain)
    for model.gain in gains:
        assert float(function(x, model=model)[1]) == float(model.gain[1])


def test_changing_an_array_that_is_also_an_argument_is_refused(pool):
    total = ramp(pool, 2)
    function = arena.compile(lambda x: total.fill(0) + x)
    function(ramp(pool, 2)), function(ramp(pool, 2))
    with pytest.raises(ValueError, match="pass both as arguments"):
        function(total)
