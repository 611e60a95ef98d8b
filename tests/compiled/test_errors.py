"""What cannot be traced, and what only a run can find."""

import numpy as np
import pytest

import arena
import arena.numpy as xp
from arena import ArenaClosed, StaleArrayError
from tests.compiled.helpers import line_below, ramp

READING = {
    "if": lambda x: x if x.sum() > 0 else -x,
    "float": lambda x: x * float(x[0]),
    "item": lambda x: x.sum().item(),
    "get": lambda x: x.get(),
    "asnumpy": lambda x: xp.asnumpy(x),
    "asarray": lambda x: np.asarray(x),
    "mask": lambda x: x[x > 0],
    "nonzero": lambda x: xp.nonzero(x),
    "unique": lambda x: xp.unique(x),
    "slice": lambda x: x[: x.argmax()],
    "format": lambda x: f"{x.sum():.1f}",
}


@pytest.mark.parametrize("name", READING)
def test_reading_values_is_refused_with_the_line_and_the_way_out(pool, name):
    line = READING[name].__code__.co_firstlineno
    with pytest.raises(TypeError, match=rf"test_errors.py:{line}: .*xp.where\(\).*repeat\(\) in stretches"):
        arena.compile(READING[name])(ramp(pool, 3))
    assert (ramp(pool, 3) + 1).tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["ptr", "gpudata", "__cuda_array_interface__"])
def test_a_kernel_of_ones_own_is_refused(pool, name):
    with pytest.raises(TypeError, match=line_below(1) + ".*a kernel of your own"):
        arena.compile(lambda x: getattr(x, name))(ramp(pool, 3))


def test_a_pipeline_is_refused(pool):
    with pytest.raises(TypeError, match=line_below(1) + " richardson_lucy cannot be part"):
        arena.compile(lambda x: arena.richardson_lucy(x, x, 1))(ramp(pool, 3))
    with pytest.raises(TypeError, match=line_below(1) + ".* convolve needs check_finite=False"):
        arena.compile(lambda x: arena.convolve(x, x))(ramp(pool, 3))


def test_a_scalar_can_be_assigned_through_a_mask(pool):
    @arena.compile
    def function(x, level):
        x[x > level] = level

    x = ramp(pool, 4)
    function(x, 1.5)
    assert x.tolist() == [0, 1, 1.5, 1.5]


def test_a_traced_array_that_was_stored_has_no_values(pool):
    stored = []
    arena.compile(lambda x: stored.append(x + 1))(ramp(pool, 2))
    with pytest.raises(TypeError, match="return it from the function"):
        stored[0] + 1


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x, 1)], ids=["alone", "in a tuple"])
def test_setting_an_attribute_is_refused_and_undone(pool, wrap):
    class Model:
        @arena.compile
        def step(self, x):
            self.state = wrap(x + 1)

    model = Model()
    model.state = "old"
    with pytest.raises(TypeError, match="cannot set the attribute 'state'"):
        model.step(ramp(pool, 2))
    assert model.state == "old"


def test_changing_a_dict_is_refused(pool):
    with pytest.raises(TypeError, match="cannot change a list or dict"):
        arena.compile(lambda state: state.update(x=state["x"] + 1))({"x": ramp(pool, 2)})


def test_a_result_that_is_no_tree_of_arrays_is_refused(pool):
    with pytest.raises(TypeError, match="not a generator"):
        arena.compile(lambda x: (each for each in x))(ramp(pool, 2))


def test_an_index_out_of_range_is_raised_by_the_call_and_touches_nothing(pool):
    where = line_below(4)

    @arena.compile
    def function(x, index):
        x[index] = -1

    whole = ramp(pool, 12)
    for wrong in (4, -5, 1 << 40):
        with pytest.raises(IndexError, match=f"{where} .*axis 0 with size 4"):
            function(whole[4:8], pool.asarray([1, wrong]))
    assert whole[:4].tolist() + whole[8:].tolist() == [0, 1, 2, 3, 8, 9, 10, 11]
    function(whole[4:8], pool.asarray([1, 2]))
    assert whole[5:7].tolist() == [-1, -1]


@pytest.mark.parametrize("dtype", ["i1", "u1", "u8"])
def test_indices_of_any_dtype_are_checked(pool, dtype):
    function = arena.compile(lambda x, index: xp.add.at(x, index, x[index] + 1))
    x, wrong = pool.zeros(200, "f4"), pool.asarray(np.array([3, np.iinfo(dtype).max], dtype))
    function(x, pool.asarray([3, 3, 127], dtype))
    assert (float(x[3]), float(x[127]), float(x.sum())) == (2, 1, 3)
    with pytest.raises(IndexError, match="with size 100"):
        function(x[:100], wrong)
    assert float(x[100:].sum()) == 1


def test_an_index_out_of_range_ends_a_repeat_early(pool):
    function = arena.compile(lambda total, k, x: (total + x[k], k + 1))
    with pytest.raises(IndexError, match="out of bounds"):
        function.repeat(10**9, pool.zeros((), "f4"), pool.zeros((), "i8"), ramp(pool, 5))


def test_a_released_argument_and_a_closed_arena(pool):
    function, x = arena.compile(lambda x: x + 1), ramp(pool, 2)
    function(x), function(x)
    x.release()
    with pytest.raises(StaleArrayError):
        function(x)
    pool.close()
    with pytest.raises(ArenaClosed):
        function.using(arena=pool)(np.ones(2))


def test_a_pass_that_does_not_exist_cannot_be_skipped(pool, monkeypatch):
    monkeypatch.setenv("ARENA_COMPILE_SKIP", "fuse,fusion")
    with pytest.raises(ValueError, match="not 'fusion'"):
        arena.compile(lambda x: x + 1)(ramp(pool, 2))
