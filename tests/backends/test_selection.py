"""Which back end runs, and what people are told when it is not the GPU."""

import sys
import warnings

import pytest

from arena import Arena, BackendUnavailable
from arena.backends import probe, selection


@pytest.fixture
def driver(monkeypatch):
    """Stands in for the NVIDIA driver: call it with cuInit's status and the CUDA version, or None."""

    def forget():
        probe.cuda_problem.cache_clear()
        selection._best.cache_clear()

    monkeypatch.delenv("ARENA_BACKEND", raising=False)
    forget()
    yield lambda found: monkeypatch.setattr(probe, "_driver", lambda: found)
    forget()


@pytest.mark.parametrize("found", [None, (100, 13000)])
def test_without_a_gpu_auto_is_silent_and_cuda_raises(driver, found):
    driver(found)
    with warnings.catch_warnings(action="error"):
        assert Arena(1024).backend == "host"
    with pytest.raises(BackendUnavailable, match="driver"):
        Arena(1024, backend="cuda")
    assert "driver" in selection.describe()["GPU"]


def test_an_unusable_gpu_warns_once_with_the_fix(driver, monkeypatch):
    driver((0, 12080))
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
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
