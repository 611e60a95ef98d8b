"""The examples, and the code in the README and the docs, run as written."""

import importlib.util
import re
import shutil

import pytest

import arena
from tests.support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
BLOCK = re.compile(r"(?:<!-- (not run|gpu) -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def run(script, folder):
    source = script.read_text(encoding="utf-8")
    for package in ("dask", "skcuda", "cupy", "torch"):
        if re.search(
            rf"^\s*(import|from) (arena\.)?{package}\b", source, re.MULTILINE
        ) and not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    if "SourceModule" in source and arena.Arena.current().backend == "cuda" and not shutil.which("nvcc"):
        pytest.skip("PyCUDA compiles a user's kernel with nvcc")
    finished = python(script, cwd=folder)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, backend, tmp_path):
    runnable = ("", "gpu") if backend == "cuda" else ("",)
    script = tmp_path / "page.py"
    script.write_text("\n".join(code for mark, code in blocks(page) if mark in runnable), encoding="utf-8")
    run(script, tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs(example, backend, tmp_path):
    if backend == "host" and "Needs a GPU" in example.read_text(encoding="utf-8"):
        pytest.skip("needs a GPU")
    printed = run(example, tmp_path)
    assert printed
    if example.name == "demo.py":
        assert f"Back end: {backend}" in printed
        assert float(re.search(r"worst (\S+) px", printed)[1]) < 0.05
        before, after = map(float, re.search(r"Noise: (\S+) photons before, (\S+) after", printed).groups())
        assert after < before / 2
    if example.name == "06_phase_retrieval.py":
        assert float(re.search(r"against the picture: (\S+)%", printed)[1]) < 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_links_to_headings_lead_to_one():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")
        ):
            assert anchor in anchors(page.parent / (target or page.name)), (page.name, target)
