"""The order and kinship of numbered names."""

import re

_NUMBER = re.compile(r"([0-9]+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts im_2 before im_10, whatever the case."""
    parts = _NUMBER.split(name.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def family(name: str) -> str:
    """`name` with # for each number."""
    return _NUMBER.sub("#", name)
