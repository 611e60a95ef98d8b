"""A context's loaded kernels, and how they are launched.

Launches go through the driver's own API: PyCUDA's cannot take another library's stream, and keeps the block
shape in the function, where threads would share it.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from arena.backends.cuda.context import Context, Resource, refuse_if_forked
from arena.backends.cuda.driver import check, cu, when_idle
from arena.backends.cuda.nvrtc import Cubins
from arena.backends.cuda.source import Source
from arena.backends.cuda.streams import DEFAULT, Stream
from arena.cache import BoundedCache

Extent: TypeAlias = int | tuple[int, ...]

# cuLaunchKernel's `extra` list: five words, then the size that it points to, then the arguments.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_SIZE_AT, _ARGUMENTS_AT = 40, 48

MOST_PROGRAMS = 1024


class Limits(NamedTuple):
    shared_per_block: int
    shared_per_multiprocessor: int
    cache: int  # bytes of L2
    arch: str

    @classmethod
    def of(cls, device: int) -> Limits:
        def ask(name: str) -> int:
            attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(check(cu.cuDeviceGetAttribute(attribute, device)))

        return cls(
            ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            ask("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
            ask("L2_CACHE_SIZE"),
            f"sm_{ask('COMPUTE_CAPABILITY_MAJOR')}{ask('COMPUTE_CAPABILITY_MINOR')}",
        )


def _three(extent: Extent) -> tuple[int, int, int]:
    x, y, z = (*extent, 1, 1)[:3] if isinstance(extent, tuple) else (extent, 1, 1)
    return x, y, z


class Launcher:
    """One kernel. `signature` gives its parameters as a `struct` format."""

    def __init__(self, module: Resource, name: str, signature: str, shared_limit: int) -> None:
        self._module = module
        self._call = module.context.call
        self.function = module.context.call(cu.cuModuleGetFunction, module.handle, name.encode())
        self.pack = struct.Struct(signature).pack
        self._size = struct.calcsize(signature)
        self._pack_into = struct.Struct(f"6P{signature.lstrip('@')}").pack_into
        self._buffer_type = ctypes.c_uint64 * ((_ARGUMENTS_AT + self._size + 7) // 8)
        attribute = cu.CUfunction_attribute
        static = module.context.call(
            cu.cuFuncGetAttribute, attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self.function
        )
        most_dynamic = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        module.context.call(cu.cuFuncSetAttribute, self.function, most_dynamic, shared_limit - static)

    def __call__(
        self, grid: Extent, block: Extent, stream: Stream | None, *args: Any, shared: int = 0
    ) -> None:
        self.start(*_three(grid), *_three(block), shared, stream, args)

    def start(
        self,
        x: int,
        y: int,
        z: int,
        width: int,
        height: int,
        depth: int,
        shared: int,
        stream: Stream | None,
        args: Any,
    ) -> None:
        buffer = self._buffer_type()
        at = ctypes.addressof(buffer)
        self._pack_into(
            buffer,
            0,
            _BUFFER_POINTER,
            at + _ARGUMENTS_AT,
            _BUFFER_SIZE,
            at + _SIZE_AT,
            _END,
            self._size,
            *args,
        )
        queue = DEFAULT if stream is None else stream.raw
        self._call(cu.cuLaunchKernel, self.function, x, y, z, width, height, depth, shared, queue, 0, at)


class Kernels:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.limits = Limits.of(context.device)
        self._cubins = Cubins(self.limits.arch)
        self._modules: dict[Source, Resource] = {}
        self._launchers: dict[tuple[Source, str, str], Launcher] = {}
        self.programs = BoundedCache(MOST_PROGRAMS)  # for the pipelines' formulas
        self._loading = threading.RLock()

    def get(self, source: Source, name: str, signature: str) -> Launcher:
        key = (source, name, signature)
        if key not in self._launchers:
            with self._loading:
                if source not in self._modules:
                    self._modules[source] = self._module(source)
                self._launchers[key] = Launcher(
                    self._modules[source], name, signature, self.limits.shared_per_block
                )
        return self._launchers[key]

    def expect(self, sources: Iterable[Source]) -> None:
        """Have workers compile these meanwhile, for `get` or `load` to find."""
        self._cubins.expect(source for source in sources if source not in self._modules)

    def load(
        self, kernels: Sequence[tuple[Source, str, str]], lasting: Iterable[Source] = ()
    ) -> list[Launcher]:
        """As `get` for each, compiled side by side, but only the launchers keep their modules.

        The `lasting` sources are compiled with them, for `get` to find.
        """
        lasting = [source for source in lasting if source not in self._modules]
        sources = dict.fromkeys([*(each[0] for each in kernels), *lasting])
        self._cubins.expect(sources)
        modules = {source: self._module(source) for source in sources}
        for source in lasting:
            self._modules.setdefault(source, modules[source])
        limit = self.limits.shared_per_block
        return [Launcher(modules[source], name, signature, limit) for source, name, signature in kernels]

    def _module(self, source: Source) -> Resource:
        refuse_if_forked()  # a child would wait for ever for its parent's workers
        code = self._cubins.take(source)
        return Resource(self.context, when_idle(cu.cuModuleUnload), cu.cuModuleLoadData, code + b"\0")
