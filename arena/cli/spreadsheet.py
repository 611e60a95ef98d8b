"""The numbers in a table of shifts, however a spreadsheet or an editor saved it."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from arena.io.errors import InputError

_COLUMNS = ("frame", "y", "x", "dz", "dy", "dx", "angle", "scale", "valid")
# How spreadsheets start "false" and "no", in many languages.
_UNTRUE = ("f", "n", "on")
_SEPARATORS = (",", ";", "\t", " ")
# No table's line is this long, and another kind of file need have no line ends.
_LONGEST_LINE = 1 << 16
_MOST_TITLE_LINES = 1000
# A degree sign in a legacy code page arrives as the replacement character.
_UNIT = re.compile(r"[ _/]*(\bin )?[(\[]?(px|pixels?|deg|degrees?|[°\ufffd])[)\]]?$")
_LOOKALIKE = re.compile(r"(dz|angle|scale|frame)(s$|[^a-z])")
_NUMBER = re.compile(r"[+-]?(?:([0-9]+)(?:([.,])([0-9]*))?|([.,])[0-9]+)(?:[eE][+-]?[0-9]{1,2})?")
_VALUE = re.compile(f"{_NUMBER.pattern}|true|false|inf", re.IGNORECASE)


class Sheet:
    """`names` are the columns that matter, and iterating gives their numbers, row by row."""

    def __init__(self, path: str, file: io.BufferedReader) -> None:
        self._path = path
        if file.peek(4).startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path} is a workbook or an archive; save the table as CSV")
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
        self._lines = iter(partial(text.readline, _LONGEST_LINE), "")
        self._header_line, self._separator, header = self._find_header()
        self._width = len(header)
        self.names = [name for name in _COLUMNS if name in header]
        if twice := [name for name in self.names if header.count(name) > 1]:
            raise InputError(f"{path} is ambiguous: it has more than one column named {twice[0]}")
        # To pass over such a column would be to move the frames wrongly.
        for match in map(_LOOKALIKE.match, header):
            if match and match[1] not in self.names:
                raise InputError(
                    f"{path} is ambiguous: its column {match.string[:40]!r} may be part of the motion; "
                    f"name it {match[1]} if it is, and something else if not"
                )
        self._places = [header.index(name) for name in self.names]
        # Where each decimal mark was first seen, and how many shifts have so many digits on each side of it.
        self._marks: dict[str, str] = {}
        self._digits: Counter[tuple[int, int]] = Counter()
        self._padded = False

    def _find_header(self) -> tuple[int, str, list[str]]:
        for number, line in enumerate(itertools.islice(self._lines, _MOST_TITLE_LINES), 1):
            for separator in _SEPARATORS:
                plain = line.strip("# \n") if separator == " " else line
                cells = next(csv.reader([plain], delimiter=separator, skipinitialspace=True))
                names = [_name(cell) for cell in cells]
                # A title may speak of dy and dx too.
                if {"dy", "dx"} <= set(names) and (
                    separator != " " or {*names} <= {*_COLUMNS, "sigma", "score"}
                ):
                    return number, separator, names
        raise InputError(
            f"{self._path} has no row that names the columns dy and dx, in pixels; "
            "give the table that arena register wrote, before the stack"
        )

    def __iter__(self) -> Iterator[list[float]]:
        lines = map(str.strip, self._lines) if self._separator == " " else self._lines
        rows = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        try:
            for cells in rows:
                if numbers := self._numbers(cells, self._header_line + rows.line_num):
                    yield numbers
        except csv.Error as error:
            raise InputError(f"{self._path} has a quotation mark that is never closed") from error
        self._check_thousands()

    def _numbers(self, cells: list[str], line: int) -> list[float]:
        """Empty for a comment, and for a row that has nothing but units in the table's columns."""
        wanted = [cells[place].strip() if place < len(cells) else "" for place in self._places]
        if not any(_name(cell).strip("-") for cell in wanted) or cells[0].startswith("#"):
            return []
        # R and pandas can put a row's name first, without a name above it.
        if any(_VALUE.fullmatch(cell.strip()) for cell in cells[self._width :]):
            commas = "if its commas are also decimal marks, save it with semicolons, and else "
            raise InputError(
                f"{self._path} is ambiguous: line {line} has {len(cells)} cells under {self._width} names; "
                f"{commas * (self._separator == ',')}give every column a name"
            )
        return [self._number(name, cell, line) for name, cell in zip(self.names, wanted, strict=True)]

    def _number(self, name: str, cell: str, line: int) -> float:
        match = _NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))
        if name == "valid":
            return float(match[0].replace(",", ".")) if match else not cell.lower().startswith(_UNTRUE)
        if not match:
            found = f"is {cell[:40]!r}, which is not a number" if cell else "is missing"
            cause = "a second header starts" if _name(cell) == name else f"{name} {found}"
            raise InputError(f"{self._path}: {cause} in line {line}")
        if mark := match[2] or match[4]:
            self._marks.setdefault(mark, f"{cell} in line {line}")
            if len(self._marks) > 1:
                raise InputError(
                    f"{self._path} is ambiguous: it has both {' and '.join(self._marks.values())}, "
                    "so one of those marks may separate thousands"
                )
        if name.startswith("d"):
            self._digits[len((match[1] or "").lstrip("0")), len(match[3] or "")] += 1
            self._padded |= cell.endswith(".0000")
        return float(match[0].replace(",", "."))

    def _check_thousands(self) -> None:
        """A spreadsheet that expects decimal commas takes 1.2345 for 12.345, and leaves 0.1234 as text."""
        large = {digits: count for digits, count in self._digits.items() if digits[0]}
        # A spreadsheet that took the shifts for numbers would have dropped the zeros at their ends.
        regrouped = set(large) <= {(2, 3), (3, 3)} and sum(large.values()) >= (1 if self._padded else 3)
        if regrouped and self._digits[0, 4] and "." in self._marks:
            raise InputError(
                f"{self._path} is ambiguous: its shifts of a pixel or more have three decimals and the "
                "others four, as when a spreadsheet takes points for thousands; "
                "import it with the point as decimal mark"
            )


def _name(cell: str) -> str:
    return _UNIT.sub("", cell.lower().strip("#'\"\ufeff \t\xa0"))
