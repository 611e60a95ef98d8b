"""Every function's docstring has an example, and the example runs."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import arena.numpy as xp

CHAPTERS = [importlib.import_module(f"arena.numpy.{each.name}") for each in pkgutil.iter_modules(xp.__path__)]
FUNCTIONS = {
    f"{chapter.__name__.rpartition('.')[2]}.{name}": value
    for chapter in CHAPTERS
    for name in getattr(chapter, "__all__", ())
    if callable(value := getattr(chapter, name)) and not isinstance(value, type)
}


@pytest.mark.parametrize("name", ["numpy", *FUNCTIONS])
def test_the_example_in_a_docstring(pool, name):
    text = FUNCTIONS.get(name, xp).__doc__ or ""
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "xp": xp}, name, None, None)
    assert any(step.want for step in example.examples), "it needs an example that shows a result"
    report = []
    with pool.scope():
        runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
        assert not runner.run(example, out=report.append).failed, "".join(report)
