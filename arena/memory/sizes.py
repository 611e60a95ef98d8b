"""Byte counts: rounding, reading and writing them."""

from __future__ import annotations

import math
import numbers
import operator
import re
from collections.abc import Callable
from fractions import Fraction

ALIGNMENT = 256

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(%|b|bytes?|[kmgt]i?b?|)", re.ASCII)
_PREFIXES = "kmgt"


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def parse_size(size: object, name: str, free_memory: Callable[[], int]) -> int:
    """Bytes, rounded up, from a number or text such as "512 MiB", "2GB" or "50%"."""
    advice = 'give bytes, or text such as "512 MiB", "2GB" or "50%"'
    if isinstance(size, str):
        match = _SIZE.fullmatch(size.strip().lower())
        if match is None:
            raise ValueError(f"cannot read {name} {size!r}: {advice}")
        amount, unit = Fraction(match[1]), match[2]
        if unit == "%":
            if amount > 100:
                raise ValueError(f"{name} {size!r} is more than all free memory: give 100% or less")
            amount *= Fraction(free_memory(), 100)
        elif unit and unit[0] in _PREFIXES:
            amount *= (1024 if "i" in unit else 1000) ** (_PREFIXES.index(unit[0]) + 1)
        nbytes = math.ceil(amount)
    elif isinstance(size, bool) or not isinstance(size, numbers.Real):
        raise TypeError(f"{name} cannot be {size!r}: {advice}")
    elif size % 1 != 0:
        raise ValueError(f"{name} {size!r} is not a whole number of bytes: {advice}")
    else:
        nbytes = operator.index(math.floor(size))
    if nbytes <= 0:
        raise ValueError(f"{name} must be positive, not {size!r}: {advice}")
    return aligned(nbytes)


def format_size(nbytes: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >> power:
            hundredths = (100 * nbytes + (1 << power - 1)) >> power
            return f"{hundredths // 100}.{hundredths % 100:02}".rstrip("0").rstrip(".") + f" {unit}"
    return f"{nbytes} B"
