"""What is compiled."""

from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parents[2]
HEADERS = Path(__file__).parent / "cu"


class Source(NamedTuple):
    """A file, by its path within the package, with the macros and the code that come before it.

    It may include the headers beside it, and those in HEADERS.
    """

    file: str
    defines: tuple[tuple[str, object], ...] = ()
    preamble: str = ""
    contracts: bool = True  # whether a product and a sum may be rounded as one

    def text(self) -> str:
        values = ((name, int(value) if isinstance(value, bool) else value) for name, value in self.defines)
        macros = "".join(f"#define {name} {value}\n" for name, value in values)
        return f'{macros}{self.preamble}#include "{Path(self.file).name}"\n'

    @property
    def folders(self) -> tuple[Path, Path]:
        return (PACKAGE / self.file).parent, HEADERS
