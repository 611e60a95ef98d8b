"""Whether the GPU works here and, if not, what would fix it."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import NamedTuple

from arena.errors import BackendUnavailable

_NO_DEVICE = 100
_STUB_LIBRARY = 34
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute

# The oldest compute capability that each CUDA compiles for, to advise on one that is not installed.
OLDEST_FOR_CUDA = {12: 50, 13: 75}


class UnusableCard(BackendUnavailable):
    """The chosen card cannot run the kernels, though another one here can. Private."""


class _Card(NamedTuple):
    device: int
    name: str
    capability: int  # as NVRTC counts: 75 is 7.5

    def __str__(self) -> str:
        return f"device {self.device} ({self.name}) has compute capability {self.capability / 10}"


class _Driver(NamedTuple):
    status: int  # of cuInit
    cuda: tuple[int, int]
    cards: tuple[_Card, ...]


class _Compiler(NamedTuple):
    cuda: tuple[int, int]
    architectures: tuple[int, ...]


def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def _driver() -> _Driver | None:
    """What the driver says, if one is installed. It is asked directly, as the bindings may be missing."""
    try:
        library = _library()
    except OSError:
        return None
    version, count = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    cards = filter(None, (_card(library, device) for device in range(count.value)))
    return _Driver(status, (version.value // 1000, version.value % 1000 // 10), tuple(cards))


def _card(library: ctypes.CDLL, device: int) -> _Card | None:
    """None for a card that does not answer: making its context gives the better error."""
    handle, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    if (
        library.cuDeviceGet(ctypes.byref(handle), device)
        or library.cuDeviceGetName(name, len(name), handle)
        or library.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, handle)
        or library.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, handle)
    ):
        return None
    return _Card(device, name.value.decode(errors="replace"), 10 * major.value + minor.value)


@functools.cache
def _compiler() -> _Compiler:
    """Loads every library, and raises if one is missing."""
    from arena.backends.cuda.libraries import architectures, versions

    major, minor = map(int, versions()["NVRTC"].split("."))
    return _Compiler((major, minor), architectures())


def gpu_present() -> bool:
    driver = _driver()
    return driver is not None and driver.status not in (_NO_DEVICE, _STUB_LIBRARY)


@functools.cache
def cuda_problem() -> str | None:
    """Why no GPU here can be used, with the fix."""
    driver = _driver()
    if driver is None or driver.status == _STUB_LIBRARY:
        return (
            "no NVIDIA driver was found. With a GPU, install its driver and the CUDA toolkit, then "
            "pip install 'pycuda-arena[cu13]' (or [cu12] for CUDA 12, or a card older than Turing)"
        )
    if driver.status == _NO_DEVICE:
        return "the NVIDIA driver sees no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if driver.status:
        return (
            f"the NVIDIA driver failed to start, with CUDA error {driver.status}. Check nvidia-smi; in a "
            "forked process, start workers with 'spawn' instead"
        )
    # No driver or package helps such cards, so this comes before any advice to install one.
    if driver.cards and all(map(_too_old, driver.cards)):
        return _too_old(driver.cards[0])
    major = driver.cuda[0]
    if major < 12:
        return f"the NVIDIA driver supports only CUDA {major}. Update it to one for CUDA 12 or later"
    try:
        compiler = _compiler()
    except Exception as error:  # each library has its own error for a missing shared object
        return f"{' '.join(str(error).split()).rstrip('.')}. Run {_install(driver)}"
    problems = [_mismatch(card, driver, compiler) for card in driver.cards if not _too_old(card)]
    if problems and all(problems):
        return problems[0]
    if compiler.cuda[0] > major:
        return (
            f"NVRTC is for CUDA {compiler.cuda[0]} and the driver for {major}. Update it, or run "
            f"{_install(driver)}"
        )
    return None


@functools.cache
def card_problem(device: int) -> str | None:
    """Why this one card cannot be used, with the fix."""
    driver = _driver()
    if (problem := cuda_problem()) or driver is None:
        return problem
    problems = {card.device: _too_old(card) or _mismatch(card, driver, _compiler()) for card in driver.cards}
    if not (problem := problems.get(device)):
        return None
    working = next(other for other in problems if not problems[other])
    return f"{problem}. Device {working} works as it is: choose it with device= or CUDA_VISIBLE_DEVICES"


def _too_old(card: _Card) -> str | None:
    oldest = min(OLDEST_FOR_CUDA.values())
    if card.capability >= oldest:
        return None
    return f"{card}, and arena needs {oldest / 10} or later. Use a newer card, or backend='host'"


def _mismatch(card: _Card, driver: _Driver, compiler: _Compiler) -> str | None:
    """Why this compiler makes nothing that the card loads."""
    oldest = min(compiler.architectures)
    if card.capability < oldest:
        return f"{card}, and NVRTC {compiler.cuda[0]} starts at {oldest / 10}. Run {_install(driver)}"
    if card.capability not in compiler.architectures and compiler.cuda > driver.cuda:
        return (
            f"{card}, for which NVRTC makes only PTX, and the driver is too old to load that. Update the "
            f"driver to one for CUDA {compiler.cuda[0]}.{compiler.cuda[1]} or later"
        )
    return None


def _install(driver: _Driver) -> str:
    """The command for the newest CUDA that suits the driver and every card that any CUDA suits."""
    capabilities = [card.capability for card in driver.cards if not _too_old(card)]
    cuda = max(
        major
        for major, oldest in OLDEST_FOR_CUDA.items()
        if major <= driver.cuda[0] and oldest <= min(capabilities, default=oldest)
    )
    return f"pip install 'pycuda-arena[cu{cuda}]', which needs the CUDA {cuda} toolkit to build PyCUDA"
