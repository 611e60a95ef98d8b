"""Kernels that one driver call starts.

The graph is built from explicit nodes. Stream capture would make other threads' synchronisations fail.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Sequence
from typing import Any

from arena.backends.cuda import streams
from arena.backends.cuda.context import Context, Resource
from arena.backends.cuda.driver import check, cu
from arena.backends.cuda.launch import Launcher

_ADDRESS = struct.Struct("P")


class Node:
    """One launch. If it `follows`, its first argument is the address that each run of the graph is given.

    A node of `branch` 0 runs alone. Between two such, nodes of different branches may run at the same time.
    """

    def __init__(
        self,
        launcher: Launcher,
        grid: tuple[int, int, int],
        block: int,
        shared: int,
        arguments: Sequence[Any],
        *,
        follows: bool,
        branch: int,
    ) -> None:
        self.follows, self.branch = follows, branch
        self.handle: Any = None
        self._launcher = launcher  # keeps the module loaded
        packed = launcher.pack(*arguments)
        self._arguments = ctypes.create_string_buffer(packed, len(packed))
        self._size = ctypes.c_size_t(len(packed))
        self._extra = (ctypes.c_void_p * 5)(
            *(cu.CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, ctypes.addressof(self._arguments)),
            *(cu.CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, ctypes.addressof(self._size)),
            cu.CU_LAUNCH_PARAM_END_AS_INT,
        )
        self.parameters = parameters = cu.CUDA_KERNEL_NODE_PARAMS()
        parameters.func = launcher.function
        parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ = grid
        parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ = block, 1, 1
        parameters.sharedMemBytes = shared
        parameters.extra = ctypes.addressof(self._extra)

    def point_at(self, address: int) -> None:
        _ADDRESS.pack_into(self._arguments, 0, address)


class Graph:
    """Runs `nodes` in order, on any stream and from any thread."""

    def __init__(self, context: Context, nodes: Sequence[Node]) -> None:
        self._context, self._nodes = context, nodes
        self._followers = [node for node in nodes if node.follows]
        self._address: int | None = None
        self._updating = threading.RLock()
        self._graph = Resource(context, cu.cuGraphDestroy, cu.cuGraphCreate, 0)
        trunk: list[Any] = []
        tips: dict[int, Any] = {}  # the last node of each branch since the trunk's
        for node in nodes:
            own = [tips[node.branch]] if node.branch in tips else []
            before = (own if node.branch else list(tips.values())) or trunk
            node.handle = context.call(
                cu.cuGraphAddKernelNode, self._graph.handle, before, len(before), node.parameters
            )
            if node.branch:
                tips[node.branch] = node.handle
            else:
                trunk, tips = [node.handle], {}
        # The driver lets a run that is in flight finish before it frees the executable.
        self._executable = Resource(
            context, cu.cuGraphExecDestroy, cu.cuGraphInstantiate, self._graph.handle, 0
        )

    def run(self, address: int, stream: streams.Stream | None) -> None:
        with self._updating:
            self._context.run(self._run, address, streams.raw(stream))

    def _run(self, address: int, stream: Any) -> None:
        executable = self._executable.handle
        if address != self._address:  # an update leaves earlier runs as they were
            self._address = None
            for node in self._followers:
                node.point_at(address)
                check(cu.cuGraphExecKernelNodeSetParams(executable, node.handle, node.parameters))
            self._address = address
        check(cu.cuGraphLaunch(executable, stream))
