"""Kernel sources to cubins, through NVRTC and a cache on disk. It needs neither a GPU nor PyCUDA.

The cache is not `cuda.core`'s, because importing that package would slow every start that compiles nothing.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from cuda.bindings import nvrtc

from arena.backends.cuda.driver import CudaError
from arena.backends.cuda.libraries import architectures
from arena.backends.cuda.source import Source
from arena.backends.workers import Ahead, run_ahead

STANDARD = "c++17"
# From this version on, NVRTC can skip the declarations of textures and of the runtime, which no kernel uses.
FIRST_WITH_MINIMAL = (12, 4)

# `cuda.core` swaps its own module while it loads, so a second thread would find it half made.
_importing = threading.RLock()


@functools.cache
def _digest(folder: Path) -> str:
    """It changes with any file that could be included."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.cu*")))).hexdigest()


class Cubins:
    """Code for one kind of card, which workers compile ahead if they are told what will be asked for."""

    def __init__(self, arch: str) -> None:
        self._arch = arch
        self._expected: dict[Source, Ahead[bytes]] = {}

    def expect(self, sources: Iterable[Source]) -> None:
        """Start on those that are not on disk, and do not wait. One that does not compile fails in `take`."""
        new = {
            source: Ahead(functools.partial(compile_cubin, source, self._arch))
            for source in sources
            if source not in self._expected and _read(_name(source, self._arch)) is None
        }
        if new:
            _cuda_core()  # here, because the caller's own imports would not wait for a worker's
            run_ahead([own for source, own in new.items() if self._expected.setdefault(source, own) is own])

    def take(self, source: Source) -> bytes:
        """As `compile_cubin`, but it joins a compilation that is under way."""
        ahead = self._expected.get(source)
        code = compile_cubin(source, self._arch) if ahead is None else ahead.result()
        self._expected.pop(source, None)
        return code


def compile_cubin(source: Source, arch: str = "sm_90") -> bytes:
    """Code that a device of `arch` loads: PTX, if NVRTC does not know the device."""
    name = _name(source, arch)
    code = _read(name)
    if code is None:
        code = _compile(source, arch)
        _write(name, code)
    return code


def _name(source: Source, arch: str) -> str:
    inputs = (
        source.text(),
        *map(_digest, source.folders),
        arch,
        source.contracts,
        STANDARD,
        nvrtc.nvrtcVersion()[1:],
    )
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    return f"{Path(source.file).stem}-{key[:32]}"


def _cuda_core() -> ModuleType:
    with _importing:
        return importlib.import_module("cuda.core")


def _compile(source: Source, arch: str) -> bytes:
    core, capability = _cuda_core(), int(arch.removeprefix("sm_"))
    nearest = max((known for known in architectures() if known <= capability), default=capability)
    target = "cubin"
    if nearest != capability:  # the driver compiles PTX for any later card
        target, arch = "ptx", f"compute_{nearest}"
    options = core.ProgramOptions(
        arch=arch,
        std=STANDARD,
        fma=source.contracts,
        device_as_default_execution_space=True,  # older NVRTCs take a generic lambda for host code
        include_path=list(map(str, source.folders)),
        minimal=nvrtc.nvrtcVersion()[1:] >= FIRST_WITH_MINIMAL,
    )
    try:
        return bytes(core.Program(source.text(), "c++", options).compile(target).code)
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
