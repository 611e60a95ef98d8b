"""`make test-minimum` tests the versions that pyproject.toml declares, and not later ones."""

import importlib.metadata
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def requirements(lines):
    for requirement in map(Requirement, lines):
        if requirement.name == PROJECT["name"]:
            for extra in requirement.extras:
                yield from requirements(PROJECT["optional-dependencies"][extra])
        elif not requirement.marker or requirement.marker.evaluate():
            yield requirement


def test_the_declared_minimums_are_installed(pytestconfig):
    """A resolver takes a later version in silence if the minimum is withdrawn or conflicts with another."""
    if not pytestconfig.getoption("--require-minimums"):
        pytest.skip("only for `make test-minimum`")
    assert PROJECT["requires-python"] == f">={sys.version_info.major}.{sys.version_info.minor}"
    later = {}
    for requirement in requirements([*PROJECT["dependencies"], f"{PROJECT['name']}[dev]"]):
        (minimum,) = (Version(bound.version) for bound in requirement.specifier if bound.operator == ">=")
        installed = Version(importlib.metadata.version(requirement.name))
        if installed.release[:3] != (*minimum.release, 0, 0)[: min(len(installed.release), 3)]:
            later[str(requirement)] = str(installed)
    assert later == {}
