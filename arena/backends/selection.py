"""The choice between the back ends."""

from __future__ import annotations

import functools
import os
import platform
import warnings
from typing import Any

from arena.backends import probe
from arena.backends.protocol import Backend
from arena.errors import ArenaError, BackendUnavailable
from arena.memory.sizes import format_size

_NAMES = ("auto", "cuda", "host")
_PACKAGES = ("pycuda-arena", "numpy", "scipy", "pycuda", "cuda-bindings", "cuda-core", "nvmath-python")


def select(name: str, device: Any, context: Any) -> Backend:
    """The back end for `Arena`'s arguments. Arenas on one context share it."""
    if name not in _NAMES:
        raise ValueError(f"backend is 'auto', 'cuda' or 'host', not {name!r}")
    if name == "host" and (device is not None or context is not None):
        raise ValueError("device= and context= name a GPU: leave them out with backend='host'")
    if name == "auto":
        name = _from_environment() if context is None else "cuda"
    if name != "host":
        problem = probe.cuda_problem()
        if not problem:
            from arena.backends.cuda.registry import backend_for

            try:
                return backend_for(device, context)
            except probe.UnusableCard as error:  # only the registry knows which card a context means
                problem = str(error)
        if name == "cuda":
            raise BackendUnavailable(f"the GPU cannot be used: {problem}")
        _warn_once(problem)
    from arena.backends.host.backend import HOST

    return HOST


def _from_environment() -> str:
    name = os.environ.get("ARENA_BACKEND", "").strip().lower() or "auto"
    if name not in _NAMES:
        raise ValueError(f"ARENA_BACKEND is 'auto', 'cuda' or 'host', not {name!r}")
    return name


@functools.cache
def _warn_once(problem: str) -> None:
    if probe.gpu_present():
        message = f"arena is running on the CPU, although there is a GPU: {problem}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def describe() -> dict[str, str]:
    """The back end that "auto" takes, its device, the versions, and the fix if the GPU is unusable."""
    import importlib.metadata  # which is slow to import

    problem = probe.card_problem(0)
    facts: dict[str, str] = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            backend = select("auto", None, None)
        facts["back end"] = backend.name
        facts |= backend.describe()
        facts["free memory"] = format_size(backend.free_memory())
    except ArenaError as error:
        facts["back end"] = "none"
        problem = problem or str(error)
    facts["Python"] = platform.python_version()
    for package in _PACKAGES:
        try:
            facts[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    if problem:
        facts["GPU"] = f"not usable: {problem}"
    return facts
