"""Fixtures that run a test on both back ends, and the rules for skipping."""

import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from arena import Arena
from arena.backends.probe import cuda_problem

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, the tests that need a GPU")
    parser.addoption("--require-no-gil", action="store_true", help="fail if the GIL is ever on")
    parser.addoption(
        "--require-minimums", action="store_true", help="fail unless the declared minimums are installed"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := cuda_problem()):
        if item.config.getoption("--require-gpu"):
            pytest.fail(f"--require-gpu: {problem}", pytrace=False)
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _gil_stays_off(pytestconfig):
    """Importing an extension that needs the GIL turns it on for good, so a look at the end is enough."""
    yield
    if pytestconfig.getoption("--require-no-gil") and getattr(sys, "_is_gil_enabled", lambda: True)():
        pytest.fail(
            "--require-no-gil: the GIL is on. Use a free-threaded Python, and look among the warnings for "
            "a module that enabled it",
            pytrace=False,
        )


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request, monkeypatch):
    """The name of each back end, which "auto" also takes meanwhile."""
    monkeypatch.setenv("ARENA_BACKEND", request.param)
    return request.param


@pytest.fixture
def pool(backend):
    with Arena("256 MiB", backend=backend) as arena:
        yield arena


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu_pool(monkeypatch):
    monkeypatch.setenv("ARENA_BACKEND", "cuda")
    with Arena("256 MiB", backend="cuda") as arena:
        yield arena


@pytest.fixture(autouse=True)
def _quick_collections():
    """An arena collects garbage before it grows, which need not go through all that earlier tests keep."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def samples():
    folder = os.environ.get("ARENA_SAMPLES")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ARENA_SAMPLES does not name the folder of real samples")
    return Path(folder).resolve()
