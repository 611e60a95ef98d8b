"""Kernel sources to cubins, through NVRTC and a cache on disk. It needs neither a GPU nor PyCUDA.

The cache is not `cuda.core`'s, because importing that package would slow every start that compiles nothing.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
import threading
from pathlib import Path

from cuda.bindings import nvrtc

from arena.backends.cuda.driver import CudaError
from arena.backends.cuda.libraries import architectures
from arena.backends.cuda.source import Source

STANDARD = "c++17"

# `cuda.core` swaps its own module while it loads, so a second thread would find it half made.
_importing = threading.RLock()


@functools.cache
def _digest(folder: Path) -> str:
    """It changes with any file that could be included."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.cu*")))).hexdigest()


def compile_cubin(source: Source, arch: str = "sm_90") -> bytes:
    """Code that a device of `arch` loads: PTX, if NVRTC does not know the device."""
    inputs = (
        source.text(),
        *map(_digest, source.folders),
        arch,
        source.contracts,
        STANDARD,
        nvrtc.nvrtcVersion()[1:],
    )
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    name = f"{Path(source.file).stem}-{key[:32]}"
    code = _read(name)
    if code is None:
        code = _compile(source, arch)
        _write(name, code)
    return code


def _compile(source: Source, arch: str) -> bytes:
    with _importing:
        from cuda.core import Program, ProgramOptions

    capability = int(arch.removeprefix("sm_"))
    nearest = max((known for known in architectures() if known <= capability), default=capability)
    target = "cubin"
    if nearest != capability:  # the driver compiles PTX for any later card
        target, arch = "ptx", f"compute_{nearest}"
    options = ProgramOptions(
        arch=arch, std=STANDARD, fma=source.contracts, include_path=list(map(str, source.folders))
    )
    try:
        return bytes(Program(source.text(), "c++", options).compile(target).code)
    except Exception as error:  # cuda.core exports no class for it
        raise CudaError(f"NVRTC could not compile {source.file} for {arch}: {error}") from None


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
