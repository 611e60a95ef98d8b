"""Taking and dropping one array, beside the other GPU pools."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from arena import Arena
from benchmarks.speed.harness import Result, Work, medians

TAKES = 5_000
SHAPE = (1024, 1024)


def repeated(take: Callable[[Any, Any], object], shape: Any, dtype: Any) -> Work:
    def run() -> None:
        for _ in range(TAKES):
            take(shape, dtype)

    return run


def take_and_drop() -> Iterator[Result]:
    import cupy
    import numpy as np
    import torch
    from pycuda import gpuarray, tools

    dtype, device = np.dtype("float32"), torch.device("cuda")

    def with_torch() -> None:
        empty, float32 = torch.empty, torch.float32
        for _ in range(TAKES):
            empty(SHAPE, dtype=float32, device=device)

    with Arena("64 MiB", backend="cuda", device=0) as pool, pool.activate():
        pycuda_pool = tools.DeviceMemoryPool()
        peers = {
            "`cupy.empty`": repeated(cupy.empty, SHAPE, dtype),
            "PyTorch": with_torch,
            "PyCUDA's pool": repeated(partial(gpuarray.empty, allocator=pycuda_pool.allocate), SHAPE, dtype),
        } | with_rmm()
        ours, *theirs = medians(repeated(pool.array, SHAPE, dtype), *peers.values(), per=TAKES)
        (best, name), *others = sorted(zip(theirs, peers, strict=True))
        peers.clear()
        del pycuda_pool
    note = ", ".join(f"{peer} {seconds * 1e6:.1f} µs" for seconds, peer in others)
    yield Result("Take and drop one array", name, best, ours, target=2, note=note)


def with_rmm() -> dict[str, Work]:
    try:
        import rmm
    except ImportError:
        return {}
    resource = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), 64 << 20)

    def run() -> None:
        buffer = rmm.DeviceBuffer
        for _ in range(TAKES):
            buffer(size=4 << 20, mr=resource)

    return {"RMM": run}


def with_many_live() -> Iterator[Result]:
    """Runs on either back end."""
    with Arena("64 MiB") as few, Arena("64 MiB") as many:
        live = [
            pool.array(64, "float32") for pool, count in ((few, 100), (many, 100_000)) for _ in range(count)
        ]
        times = medians(*(repeated(pool.array, 64, "float32") for pool in (few, many)), per=TAKES)
        live.clear()
    yield Result("Take and drop with 100,000 arrays live", "ours with 100 live", *times, target=0.5)


ROWS = {"take": take_and_drop, "live": with_many_live}
