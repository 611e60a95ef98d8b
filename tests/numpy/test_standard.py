"""The names and signatures of the array API standard, and the NumPy names that we promise besides."""

import inspect
import operator

import pytest

import arena.numpy as xp

strict = pytest.importorskip("array_api_strict")

NOT_THE_STANDARD = """
    Device ArrayAPIStrictFlags set_array_api_strict_flags get_array_api_strict_flags
    reset_array_api_strict_flags __version__
"""
AFTER_2024 = "broadcast_shapes isin"
WITHOUT_DECOMPOSITIONS = "cross diagonal matmul matrix_transpose outer tensordot trace vecdot vector_norm"
STANDARD = [
    *(name for name in strict.__all__ if name not in f"{NOT_THE_STANDARD} {AFTER_2024}".split()),
    *(f"fft.{name}" for name in strict.fft.__all__),
    *(f"linalg.{name}" for name in WITHOUT_DECOMPOSITIONS.split()),
]
PROMISED = """
    arctan2 power absolute angle sinc rint deg2rad rad2deg nan_to_num isclose allclose array_equal interp
    median percentile quantile ptp average cumsum cumprod nansum nanmean nanstd nanmin nanmax nanmedian
    concatenate hstack vstack split pad rot90 swapaxes transpose ravel copy ascontiguousarray gradient
    add.at bincount histogram unique unravel_index indices dot vdot outer linalg.norm linalg.vector_norm
    array asnumpy hanning hamming blackman bartlett kaiser fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2
"""
MEMBERS = [name for name in vars(type(strict.asarray(0))) if name.startswith("__") or name[0] != "_"]
NOT_MEMBERS = """
    __array__ __buffer__ __release_buffer__ __dict__ __firstlineno__ __annotations__ __annotate_func__
    __new__ __static_attributes__
"""


def assert_takes_the_same_calls(ours, theirs):
    """With all arguments by position where they may be, with all by name, and with the fewest."""
    signature, parameters = inspect.signature(ours), inspect.signature(theirs).parameters.values()
    for by_name in (False, True):
        for fewest in (False, True):
            args, options = [], {}
            for each in parameters:
                if fewest and each.default is not each.empty:
                    continue
                if each.kind is each.KEYWORD_ONLY or (by_name and each.kind is each.POSITIONAL_OR_KEYWORD):
                    options[each.name] = each.name
                else:
                    args.append(each.name)
            signature.bind(*args, **options)


@pytest.mark.parametrize("name", STANDARD)
def test_a_name_of_the_standard(name):
    ours, theirs = map(operator.attrgetter(name), (xp, strict))
    if isinstance(ours, xp.ufunc):
        assert ours.nin == len(inspect.signature(theirs).parameters)
    elif inspect.isfunction(theirs):
        assert_takes_the_same_calls(ours, theirs)
    elif isinstance(theirs, float):
        assert repr(ours) == repr(theirs)


def test_the_promised_names():
    assert all(callable(operator.attrgetter(name)(xp)) for name in PROMISED.split())
    assert xp.__array_api_version__ == "2024.12"


def test_the_members_of_an_array(pool):
    ours, theirs = pool.zeros((2, 2), "float32"), strict.zeros((2, 2))
    for name in sorted(set(MEMBERS) - set(NOT_MEMBERS.split())):
        member = getattr(ours, name)
        if inspect.ismethod(getattr(theirs, name)):
            assert_takes_the_same_calls(member, getattr(theirs, name))


@pytest.mark.parametrize("name", ["capabilities", "default_device", "default_dtypes", "devices", "dtypes"])
def test_the_inspection_api(name):
    assert_takes_the_same_calls(*(getattr(each.__array_namespace_info__(), name) for each in (xp, strict)))
