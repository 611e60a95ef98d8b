"""Which back end runs, and what people are told when it is not the GPU."""

import sys
import warnings
from types import SimpleNamespace

import pytest

from arena import Arena, BackendUnavailable
from arena.backends import probe, selection
from tests.support import run_silently

K80, GTX_980, V100, T4, H100 = ("K80", 37), ("GTX 980", 52), ("V100", 70), ("T4", 75), ("H100", 90)
NVRTC_12 = probe._Compiler((12, 9), (50, 52, 60, 70, 75, 80, 90, 100, 101, 120))
NVRTC_13 = probe._Compiler((13, 2), (75, 80, 90, 100, 110, 120))
CACHES = (probe._driver, probe._compiler, probe.cuda_problem, probe.card_problem, selection._warn_once)


def fake_library(status, version, cards):
    """The NVIDIA driver's C functions. A card of None fails every question."""

    def answer(reference, value):
        reference._obj.value = value
        return 0

    def name(buffer, _, handle):
        if cards[handle.value] is None:
            return 999
        buffer.value = cards[handle.value][0].encode()
        return 0

    return SimpleNamespace(
        cuInit=lambda _: status,
        cuDriverGetVersion=lambda out: answer(out, version),
        cuDeviceGetCount=lambda out: answer(out, len(cards)),
        cuDeviceGet=answer,
        cuDeviceGetName=name,
        cuDeviceGetAttribute=lambda out, which, handle: answer(
            out, dict(zip((75, 76), divmod(cards[handle.value][1], 10), strict=True))[which]
        ),
    )


@pytest.fixture
def driver(monkeypatch):
    """Stands in for the machine: call it with cuInit's status and the CUDA version, or None."""

    def forget():
        for cached in CACHES:
            cached.cache_clear()

    def install(found, *cards, nvrtc=None):
        def library():
            if found is None:
                raise OSError
            return fake_library(*found, cards)

        monkeypatch.setattr(probe, "_library", library)
        if nvrtc:
            monkeypatch.setattr(probe, "_compiler", lambda: nvrtc)
        else:
            monkeypatch.setitem(sys.modules, "pycuda.driver", None)

    monkeypatch.delenv("ARENA_BACKEND", raising=False)
    forget()
    yield install
    forget()


@pytest.mark.parametrize("found", [None, (100, 13000)])
def test_without_a_gpu_auto_is_silent_and_cuda_raises(driver, found):
    driver(found)
    with warnings.catch_warnings(action="error"):
        assert Arena(1024).backend == "host"
    with pytest.raises(BackendUnavailable, match="driver"):
        Arena(1024, backend="cuda")
    assert "driver" in selection.describe()["GPU"]


def test_an_unusable_gpu_warns_once_with_the_fix(driver):
    driver((0, 12080), H100)
    with pytest.warns(RuntimeWarning, match=r"pip install 'pycuda-arena\[cu12\]'") as caught:
        assert [Arena(1024).backend for _ in range(3)] == ["host"] * 3
    assert [warning.filename for warning in caught] == [__file__]


def test_the_environment_is_obeyed_and_never_falls_back(driver, monkeypatch):
    driver(None)
    monkeypatch.setenv("ARENA_BACKEND", "cuda")
    with pytest.raises(BackendUnavailable):
        Arena(1024)
    assert Arena(1024, backend="host").backend == "host"
    monkeypatch.setenv("ARENA_BACKEND", "gpu")
    with pytest.raises(ValueError, match=r"ARENA_BACKEND.*'gpu'"):
        Arena(1024)


@pytest.mark.parametrize(
    ("version", "cards", "extra"),
    [
        (13000, [V100], "cu12"),
        (13000, [GTX_980], "cu12"),
        (13000, [T4], "cu13"),
        (13000, [H100, V100], "cu12"),
        (13000, [K80, H100], "cu13"),
        (13000, [None], "cu13"),
        (14000, [H100], "cu13"),
    ],
)
def test_the_advised_extra_suits_the_driver_and_the_cards(driver, version, cards, extra):
    driver((0, version), *cards)
    assert f"pip install 'pycuda-arena[{extra}]'" in probe.cuda_problem()


@pytest.mark.parametrize(
    ("version", "card", "nvrtc", "told"),
    [
        (13000, V100, NVRTC_13, r"\(V100\) has compute capability 7\.0.* starts at 7\.5.*\[cu12\]"),
        (12080, V100, NVRTC_13, r"starts at 7\.5\. Run .*\[cu12\]"),  # a newer driver would not help
        (12080, H100, NVRTC_13, r"NVRTC is for CUDA 13 and the driver for 12.*\[cu12\]"),
        (11040, K80, NVRTC_12, r"\(K80\) has compute capability 3\.7.* 5\.0 or later\. Use a newer card"),
        (11040, V100, NVRTC_12, r"only CUDA 11\. Update"),
        (13000, ("Skipped", 101), NVRTC_13, r"only PTX.*Update the driver to one for CUDA 13\.2"),
    ],
)
def test_a_card_that_cannot_run_the_kernels_is_refused_with_the_fix(driver, version, card, nvrtc, told):
    driver((0, version), card, nvrtc=nvrtc)
    with pytest.warns(RuntimeWarning, match=told):
        assert Arena(1024).backend == "host"
    with pytest.raises(BackendUnavailable, match=told):
        Arena(1024, backend="cuda")
    assert probe.cuda_problem() in selection.describe()["GPU"]


@pytest.mark.parametrize(
    ("version", "card", "nvrtc"),
    [
        (13000, V100, NVRTC_12),
        (12020, ("GTX 750", 50), NVRTC_12),
        (13000, T4, NVRTC_13),
        (13020, ("Skipped", 101), NVRTC_13),
        (14000, ("Newer", 130), NVRTC_12),
        (13000, None, NVRTC_13),
    ],
)
def test_a_card_that_can_run_them_is_accepted(driver, version, card, nvrtc):
    driver((0, version), card, nvrtc=nvrtc)
    assert (probe.cuda_problem(), probe.card_problem(0)) == (None, None)


def test_each_card_is_judged_by_itself(driver):
    driver((0, 13000), K80, V100, H100, nvrtc=NVRTC_13)
    assert (probe.cuda_problem(), probe.card_problem(2)) == (None, None)
    assert "newer card" in probe.card_problem(0)
    assert "[cu12]" in probe.card_problem(1)
    assert "Device 2 works" in probe.card_problem(1)


def test_the_card_that_is_judged_is_the_one_that_would_be_used():
    """In a process of its own, since the registry is imported with stand-ins for the GPU's libraries."""
    program = """
        import sys
        from unittest.mock import MagicMock

        import pytest

        from arena import BackendUnavailable
        from arena.backends import probe, selection
        from tests.backends.test_selection import H100, NVRTC_13, V100, fake_library

        probe._library = lambda: fake_library(0, 13000, [V100, H100])
        probe._compiler = lambda: NVRTC_13

        class Context:
            current = None
            get_current = classmethod(lambda cls: cls.current)

            def __init__(self, device):
                self.handle = device

        pycuda = sys.modules["pycuda"] = MagicMock()
        sys.modules["pycuda.driver"] = pycuda.driver
        pycuda.driver.Context = Context
        pycuda.driver.Device = type("Device", (), {"count": lambda: 2})
        for name in ("backend", "context", "driver"):
            sys.modules[f"arena.backends.cuda.{name}"] = MagicMock()
        from arena.backends.cuda import registry

        registry.run_raw = registry.check = lambda first, *_: first
        registry._primary_handle = int
        working = registry._primaries[1] = object()

        assert selection.select("auto", 1, None) is working
        assert selection.select("auto", None, Context(1)) is working
        for arguments in [("cuda", None, None), ("cuda", 0, None), ("auto", None, Context(0))]:
            with pytest.raises(BackendUnavailable, match="V100.*cu12.*Device 1 works"):
                selection.select(*arguments)
        with pytest.warns(RuntimeWarning, match="V100") as caught:
            assert selection.select("auto", None, None).name == "host"
            assert selection.select("auto", 0, None).name == "host"
        assert len(caught) == 1
        assert "V100" in selection.describe()["GPU"]
        Context.current = Context(1)
        assert selection.select("auto", None, None) is working
        Context.current = Context(0)
        registry._primary_handle = lambda device: None  # a context that the user made
        assert selection.select("auto", None, None).name == "host"
        print("judged")
    """
    assert run_silently(program, ARENA_BACKEND="auto") == "judged"


@pytest.mark.gpu
def test_the_probe_sees_the_cards_that_pycuda_sees():
    from pycuda.driver import Device

    devices = map(Device, range(Device.count()))
    seen = [(card.name, divmod(card.capability, 10)) for card in probe._driver().cards]
    assert seen == [(device.name(), device.compute_capability()) for device in devices]
