"""The installed package, from outside the checkout."""

import importlib.util
import io
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, random_array

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("hatchling"), reason="needs hatchling to build")


def call(*arguments, **options):
    finished = subprocess.run([*map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def pip(command, *arguments):
    call(sys.executable, "-m", "pip", command, "--no-deps", "--no-build-isolation", "--no-index", *arguments)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_the_main_job(route, tmp_path):
    site = tmp_path / "site"
    if route == "wheel":
        pip("wheel", "--wheel-dir", tmp_path, ROOT)
        pip("install", "--target", site, *tmp_path.glob("*.whl"))
        kernels = {path.relative_to(ROOT) for path in ROOT.glob("arena/**/*.cu*") if path.suffix != ".pyc"}
        assert {path for path in kernels if not (site / path).exists()} == set()
    elif (ROOT / ".git").exists():
        pip("install", "--target", site, f"git+{ROOT.as_uri()}")
    else:
        pytest.skip("not a git checkout")
    assert (site / "arena" / "py.typed").exists()
    assert (site / "arena" / "backends" / "cuda" / "cu" / "fft.cuh").exists()

    scene = random_array((80, 80), "float32")
    np.save(tmp_path / "stack.npy", [scene[8:72, 8:72], scene[5:69, 10:74]])
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "ARENA_BACKEND": "host"}}
    assert call(sys.executable, "-c", "import arena; print(arena.__file__)", **outside).startswith(str(site))
    table = call(site / "bin" / "arena", "register", "stack.npy", **outside)
    np.testing.assert_allclose(
        np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1)[1, 1:3], (-3, 2), atol=0.02
    )
