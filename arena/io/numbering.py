"""The order and kinship of numbered names."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

_DIGITS = "[0-9]+"
_SIGN = r"(?<=[_=(\[])-"
_FRACTION = r"\.[0-9]+"
NUMBER = re.compile(f"((?:{_SIGN})?{_DIGITS}(?:{_FRACTION})?)")


def natural_order(names: Iterable[str]) -> list[str]:
    """im_2 before im_10, t_0.25 before t_0.5 and tilt_-6 before tilt_-3 and tilt_0, whatever the case."""
    names = list(names)
    # A dash that every name has is a separator.
    signed = not all(re.search(f"{_SIGN}[0-9]", name) for name in names)
    # Decimals of varying width never end in 0, so im_1.10 counts on from im_1.9.
    fractions = {digits for name in names for digits in re.findall(r"[0-9]\.([0-9]+)", name)}
    decimal = not {"9", "10"} <= fractions
    number = re.compile(f"({f'(?:{_SIGN})?' * signed}{_DIGITS}{f'(?:{_FRACTION})?' * decimal})")

    def key(name: str) -> tuple[list[str | Decimal], str]:
        parts = number.split(name.casefold())
        return [Decimal(part) if position % 2 else part for position, part in enumerate(parts)], name

    return sorted(names, key=key)


def family(name: str) -> str:
    """`name` with # for each number."""
    return NUMBER.sub("#", name)


def crossed_series(names: Sequence[str]) -> list[list[str]]:
    """For names such as P1_T0, P1_T1, P2_T0, P2_T1, in which two numbers count independently: the series
    that each number makes from the first name, longest first. Empty for a plain series.
    """
    rows = [NUMBER.findall(name) for name in names]
    if len({len(row) for row in rows}) != 1:
        return []
    series = []
    for at in range(len(rows[0])):
        rest = rows[0][:at] + rows[0][at + 1 :]
        varied = [name for name, row in zip(names, rows, strict=True) if row[:at] + row[at + 1 :] == rest]
        if len({NUMBER.findall(name)[at] for name in varied}) > 1:
            series.append(varied)
    return sorted(series, key=len, reverse=True) if len(series) > 1 else []
