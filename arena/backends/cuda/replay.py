"""Kernels that one driver call starts.

The graph is built from explicit nodes. Stream capture would make other threads' synchronisations fail.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from arena.backends.cuda import streams
from arena.backends.cuda.context import Context, Resource
from arena.backends.cuda.driver import check, cu
from arena.backends.cuda.launch import Launcher

# CUDA 12 has it under this name.
_add_dependencies = getattr(cu, "cuGraphAddDependencies_v2", cu.cuGraphAddDependencies)


def _early_start() -> Any:
    edge = cu.CUgraphEdgeData()
    edge.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
    edge.type = int(cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
    return edge


class Node:
    """One launch, with its arguments packed.

    A node of `branch` 0 runs alone. Between two such, nodes of different branches may run at the same time.
    """

    def __init__(
        self,
        launcher: Launcher,
        grid: tuple[int, int, int],
        block: int,
        shared: int,
        arguments: Sequence[Any],
        branch: int = 0,
    ) -> None:
        self.branch = branch
        self.handle: Any = None
        self._launcher = launcher  # keeps the module loaded
        packed = launcher.pack(*arguments)
        self.patched: bytes | None = packed  # what its graph has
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
        self._launch = launcher.function, *grid, block, 1, 1, shared

    def take(self, arguments: Sequence[Any]) -> bytes:
        self._arguments.raw = packed = self._launcher.pack(*arguments)
        return packed

    def launch(self, stream: streams.Stream | None) -> None:
        """By itself, under its context."""
        check(cu.cuLaunchKernel(*self._launch, streams.raw(stream), 0, ctypes.addressof(self._extra)))


class Graph:
    """Runs `nodes` in order, on any stream.

    If they are `overlapping`, each starts when the one before lets it, and waits for that by itself.
    """

    def __init__(self, context: Context, nodes: Sequence[Node], overlapping: bool = False) -> None:
        self._context, self._nodes = context, nodes
        self._updating = threading.RLock()
        self._graph = Resource(context, cu.cuGraphDestroy, cu.cuGraphCreate, 0)
        trunk: list[Any] = []
        tips: dict[int, Any] = {}  # the last node of each branch since the trunk's
        for node in nodes:
            own = [tips[node.branch]] if node.branch in tips else []
            before = (own if node.branch else list(tips.values())) or trunk
            ended = [] if overlapping else before
            node.handle = context.call(
                cu.cuGraphAddKernelNode, self._graph.handle, ended, len(ended), node.parameters
            )
            for earlier in before if overlapping else ():
                context.call(
                    _add_dependencies, self._graph.handle, [earlier], [node.handle], [_early_start()], 1
                )
            if node.branch:
                tips[node.branch] = node.handle
            else:
                trunk, tips = [node.handle], {}
        # The driver lets a run that is in flight finish before it frees the executable.
        self._executable = Resource(
            context, cu.cuGraphExecDestroy, cu.cuGraphInstantiate, self._graph.handle, 0
        )

    def run(self, changes: Iterable[tuple[Node, Sequence[Any]]], stream: streams.Stream | None) -> None:
        """`patch` and `launch`, from any thread."""
        with self._updating:
            self._context.run(self._run, changes, stream)

    def _run(self, changes: Iterable[tuple[Node, Sequence[Any]]], stream: streams.Stream | None) -> None:
        self.patch(changes)
        self.launch(stream)

    def patch(self, changes: Iterable[tuple[Node, Sequence[Any]]]) -> None:
        """Give nodes new arguments, under the graph's context. Earlier runs stay as they were."""
        for node, arguments in changes:
            if (packed := node.take(arguments)) != node.patched:
                node.patched = None
                check(
                    cu.cuGraphExecKernelNodeSetParams(self._executable.handle, node.handle, node.parameters)
                )
                node.patched = packed

    def launch(self, stream: streams.Stream | None) -> None:
        check(cu.cuGraphLaunch(self._executable.handle, streams.raw(stream)))
