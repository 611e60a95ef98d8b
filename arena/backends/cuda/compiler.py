"""Kernel sources to cubins, through NVRTC and a cache on disk. It needs neither a GPU nor PyCUDA."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from cuda.bindings import nvrtc

from arena.backends.cuda.driver import CudaError

SOURCES = Path(__file__).parent / "cu"
STANDARD = "c++17"

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]+"([^"]+)".*$', re.MULTILINE)
_ONCE = re.compile(r"^#pragma once.*$", re.MULTILINE)


class Source(NamedTuple):
    """A file under `cu/`, with the macros that specialise it."""

    file: str
    defines: tuple[tuple[str, object], ...] = ()

    def text(self) -> str:
        """One translation unit, so that the cache sees a change in any included file."""
        values = ((name, int(value) if isinstance(value, bool) else value) for name, value in self.defines)
        return "".join(f"#define {name} {value}\n" for name, value in values) + _unit(self.file)


@functools.cache
def _unit(file: str) -> str:
    return _inlined(SOURCES / file, set())


def _inlined(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)

    def include(match: re.Match[str]) -> str:
        beside = path.parent / match[1]
        return _inlined((beside if beside.exists() else SOURCES / match[1]).resolve(), seen)

    return _INCLUDE.sub(include, _ONCE.sub("", path.read_text(encoding="utf-8")))


def compile_cubin(source: Source, arch: str = "sm_90") -> bytes:
    """Code that a device of `arch` loads: PTX, if the device is newer than NVRTC."""
    text = source.text()
    key = hashlib.sha256(repr((text, arch, STANDARD, nvrtc.nvrtcVersion()[1:])).encode()).hexdigest()
    name = f"{Path(source.file).stem}-{key[:32]}"
    code = _read(name)
    if code is None:
        code = _compile(text, source.file, arch)
        _write(name, code)
    return code


def _compile(text: str, file: str, arch: str) -> bytes:
    from cuda.core import Program, ProgramOptions

    newest = max(nvrtc.nvrtcGetSupportedArchs()[1])
    target = "cubin"
    if int(arch.removeprefix("sm_")) > newest:
        target, arch = "ptx", f"compute_{newest}"
    try:
        return bytes(Program(text, "c++", ProgramOptions(arch=arch, std=STANDARD)).compile(target).code)
    except Exception as error:  # cuda.core exports no class for it
        raise CudaError(f"NVRTC could not compile {file} for {arch}: {error}") from None


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pycuda-arena"


def _read(name: str) -> bytes | None:
    """An entry is a SHA-256 and the code that it covers. A damaged one is compiled again."""
    try:
        entry = (_folder() / name).read_bytes()
    except (OSError, RuntimeError):
        return None
    digest, code = entry[:32], entry[32:]
    return code if hashlib.sha256(code).digest() == digest else None


def _write(name: str, code: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):  # without a writable home, each process compiles
        folder = _folder()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            written = Path(scratch, name)
            written.write_bytes(hashlib.sha256(code).digest() + code)
            written.replace(folder / name)
