"""Dtypes, shapes, constants and the inspection API."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena
import arena.numpy as xp
from tests.numpy.strategies import ALL, assert_like_numpy, examples, samples


@examples
@given(x=samples(awkward=False), dtype=st.sampled_from([each for each in ALL if "uint" not in each]))
def test_astype(pool, x, dtype):
    assert_like_numpy(pool, xp.astype, np.astype, x, dtype)


def test_astype_copies_unless_told_not_to(pool):
    x = pool.asarray([1.0])
    assert xp.astype(x, xp.float64).ptr != x.ptr
    assert xp.astype(x, xp.float64, copy=False) is x
    assert xp.astype(x, xp.int8, copy=False).dtype == xp.int8


@examples
@given(x=samples(), other=st.sampled_from(ALL), number=st.sampled_from([True, 1, 1.0, 1j]))
def test_questions_about_an_array(pool, x, other, number):
    def answers(module, a):
        sizes = module.shape(a), module.ndim(a), module.size(a), a.ndim and module.size(a, -1)
        types = (
            module.result_type(a, other),
            module.result_type(a, number),
            module.promote_types(a.dtype, other),
        )
        kinds = module.issubdtype(a.dtype, module.floating), module.isdtype(a.dtype, "integral")
        return sizes, types, kinds, module.can_cast(a, other), module.can_cast(a, other, "same_kind")

    assert answers(xp, x.on(pool)) == answers(np, x.numpy)


def test_limits_of_arrays_and_dtypes(pool):
    assert xp.finfo(pool.zeros(1, "complex64")).eps == xp.finfo(xp.float32).eps == 2**-23
    assert xp.iinfo(pool.zeros(1, "int8")).min == xp.iinfo("int8").min == -128
    with pytest.raises(ValueError, match="integer"):
        xp.iinfo(xp.float32)


def test_constants():
    assert (xp.ndarray, xp.bool, xp.newaxis, xp.pi, xp.dtype) == (arena.Array, np.bool, None, np.pi, np.dtype)


def test_a_missing_name_points_to_asnumpy():
    with pytest.raises(AttributeError, match="asnumpy"):
        _ = xp.polyfit
    with pytest.raises(AttributeError, match=r"no 'nonsense'$"):
        _ = xp.nonsense


def test_inspection(pool):
    info, theirs = xp.__array_namespace_info__(), np.__array_namespace_info__()
    with pool.scope():
        assert (info.default_device(), info.devices()) == (pool, [pool])
    assert info.default_dtypes(device=pool) == theirs.default_dtypes()
    for kind in (None, "bool", "integral", "numeric", ("real floating", "unsigned integer")):
        assert info.dtypes(kind=kind) == theirs.dtypes(kind=kind)
    assert xp.empty((1,) * info.capabilities()["max dimensions"], device=pool).size == 1
    with pytest.raises(ValueError, match="Arena"):
        info.dtypes(device="cpu")
