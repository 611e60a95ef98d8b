"""A formula as straight-line Python on floats, which judges one frame sooner than a kernel can start.

Its loops over axes and its calls are gone, and they cost several times its arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "and": "&", "or": "|"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_METHODS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in (_OPERATORS | _COMPARISONS).items()},
    **{f"r{name}": f"{{1}} {sign} {{0}}" for name, sign in _OPERATORS.items()},
    **{"neg": "-{0}", "abs": "abs({0})"},
}
_FUNCTIONS = {"sqrt": "sqrt({0})", "where": "{1} if {0} else {2}", "clip": "min(max({0}, {1}), {2})"}


class _Value:
    """Stands for a float. `names` has the variable for each expression so far."""

    def __init__(self, name: str, names: dict[str, str]) -> None:
        self.name, self.names = name, names

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its values: use where")


def _step(template: str) -> Callable[..., _Value]:
    def step(*operands: Any) -> _Value:
        names = next(each.names for each in operands if isinstance(each, _Value))
        expression = template.format(*(f"({each})" for each in operands))
        return _Value(names.setdefault(expression, f"v{len(names)}"), names)

    return step


for _name, _template in _METHODS.items():
    setattr(_Value, f"__{_name}__", _step(_template))


def unrolled(formula: Callable[..., Sequence[Any]], count: int) -> Callable[..., Sequence[Any]]:
    """`formula(ops, *floats)` as a function of the `count` floats. `ops` has `sqrt`, `where` and `clip`."""
    names, parameters = dict[str, str](), [f"p{number}" for number in range(count)]
    ops = SimpleNamespace(**{name: _step(template) for name, template in _FUNCTIONS.items()})
    results = ", ".join(map(str, formula(ops, *(_Value(name, names) for name in parameters))))
    lines = [f"{name} = {expression}" for expression, name in names.items()]
    scope: dict[str, Any] = {"sqrt": math.sqrt, "nan": math.nan, "inf": math.inf}
    exec("\n    ".join([f"def formula({', '.join(parameters)}):", *lines, f"return {results}"]), scope)
    function: Callable[..., Sequence[Any]] = scope.pop("formula")
    return function
