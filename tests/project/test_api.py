"""The API page against the package, and what the released version has stored."""

import base64
import dataclasses
import importlib
import inspect
import pickle
import re

import numpy as np
import pytest

import arena
from arena.arrays.array import Array
from tests.support import ROOT, run_silently

PAGE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
PUBLIC_MODULES = ("fft", "io", "dask", "compat.cupy", "compat.skcuda", "compat.skimage")
CLASSES = [value for name in arena.__all__ if inspect.isclass(value := getattr(arena, name))]


def rows(heading):
    """The cells of each row in the first table with this header."""
    (table,) = re.findall(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    return [line.split("|")[1:-1] for line in table.splitlines()]


def named(*headings, column=0):
    """The names that begin a piece of code in a column."""
    cells = " ".join(row[column] for heading in headings for row in rows(heading))
    return {match[0] for code in cells.split("`")[1::2] if (match := re.match(r"[A-Za-z_][\w.]*", code))}


def public(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


def test_the_page_has_a_row_for_each_argument_and_member_of_an_arena():
    assert named("Argument") == set(inspect.signature(arena.Arena).parameters)
    assert {name.removeprefix("Arena.") for name in named("Member")} == public(arena.Arena)


def test_the_page_has_a_row_for_each_figure_of_the_accounts():
    stats = arena.Arena("1 MiB", backend="host").stats()
    assert named("Field") == {field.name for field in dataclasses.fields(stats)}


def test_the_page_names_each_member_of_an_array():
    pycudas_aliases = {"conjugate", "get_async", "set_async"}
    assert named("Kind", column=1) - {"gpudata", "float", "__dlpack__"} == public(Array) - pycudas_aliases
    operators = set(" ".join(row[1] for row in rows("Kind")).replace("`", " ").split())
    assert {*"+-*/", "+=", "-=", "*=", "/="} <= operators


def test_the_page_has_a_row_for_each_function_class_and_error():
    expected = set(arena.__all__) - {"Arena", "Array"} | {"ndimage", "numpy"}
    for module in PUBLIC_MODULES:
        expected |= {f"{module}.{name}" for name in importlib.import_module(f"arena.{module}").__all__}
    assert named("Name", "Other name", "Error") - {"MemoryError"} == expected


def test_the_numpy_page_lists_each_name():
    listed = (ROOT / "docs" / "numpy.md").read_text(encoding="utf-8").split("## Names")[1].split("\n- ", 1)[1]
    names = [*arena.numpy.__all__, *arena.numpy.fft.__all__, *arena.numpy.linalg.__all__]
    assert set(listed.replace("xp.", "").split("`")[1::2]) == set(names)


def test_the_page_has_a_row_for_each_environment_variable():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("arena/**/*.py"))
    assert named("Variable") == set(re.findall(r'environ\.get\("(\w+)"', source)) - {"HDF5_VDS_PREFIX"}


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_a_public_class_belongs_to_the_package(kind):
    assert kind.__module__ == "arena"
    assert pickle.loads(pickle.dumps(kind)) is kind


# Written by version 0.1.0.
OLD_OFFSETS = base64.b64decode(
    "gASVpwEAAAAAAACMJWFyZW5hLnBpcGVsaW5lcy5yZWdpc3RyYXRpb24uX29mZnNldHOUjAdPZmZzZXRzlJOUKYGUfZQojAVzaGlm"
    "dJSMFm51bXB5Ll9jb3JlLm11bHRpYXJyYXmUjAxfcmVjb25zdHJ1Y3SUk5SMBW51bXB5lIwHbmRhcnJheZSTlEsAhZRDAWKUh5RS"
    "lChLAUsCSwKGlGgJjAVkdHlwZZSTlIwCZjiUiYiHlFKUKEsDjAE8lE5OTkr/////Sv////9LAHSUYolDIAAAAAAAAPg/AAAAAAAA"
    "AMAAAAAAAAAAAAAAAAAAANA/lHSUYowFc2lnbWGUaAhoC0sAhZRoDYeUUpQoSwFLAoWUaBWJQxB7FK5H4XqEPwAAAAAAAPB/lHSU"
    "YowFc2NvcmWUaAhoC0sAhZRoDYeUUpQoSwFLAoWUaBWJQxDNzMzMzMzsPwAAAAAAAAAAlHSUYowFdmFsaWSUaAhoC0sAhZRoDYeU"
    "UpQoSwFLAoWUaBKMAmIxlImIh5RSlChLA4wBfJROTk5K/////0r/////SwB0lGKJQwIBAJR0lGJ1Yi4="
)


def test_offsets_pickled_by_the_first_release_load_in_a_new_process():
    printed = run_silently(f"""
        import pickle
        offsets = pickle.loads({OLD_OFFSETS!r})
        import arena
        print(type(offsets) is arena.Offsets, *(value.tolist() for value in vars(offsets).values()))
    """)
    assert printed == "True [[1.5, -2.0], [0.0, 0.25]] [0.01, inf] [0.9, 0.0] [True, False]"


def test_new_pickles_name_no_private_module():
    stored = pickle.dumps(arena.Offsets(np.ones(2), np.array(0.5), np.array(1.0), np.array(True)), 0)
    assert re.findall(rb"arena[\w.]*", stored) == [b"arena"]
    assert pickle.loads(stored).shift.tolist() == [1, 1]
