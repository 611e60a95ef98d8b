"""A loop from `loops.py` as each other library runs it best."""

import functools
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import loops
from benchmarks.loops import Case


class Runner(NamedTuple):
    run: Callable[[int], Any]  # that many rounds, from the same start each time
    peak: Callable[[Callable[[], object]], int]  # the most bytes beyond the arguments that some work holds
    to_numpy: Callable[[Any], Any]


def in_python(step: Callable[..., Any], case: Case, convert: Callable[[Any], Any]) -> Callable[[int], Any]:
    start, constants = list(map(convert, case.state)), list(map(convert, case.constants))

    def run(rounds: int) -> Any:
        state = start
        for _ in range(rounds):
            state = state if start else ()  # so that one result is held at a time
            state = step(*state, *constants)
        return state

    return run


def with_cupy(case: Case) -> dict[str, Runner]:
    import cupy

    def peak(work: Callable[[], object]) -> int:
        cupy.fft.config.get_plan_cache().clear()  # its plans hold work areas
        with cupy.cuda.using_allocator((memory := cupy.cuda.MemoryPool()).malloc):
            work()
        cupy.fft.config.get_plan_cache().clear()
        return int(memory.total_bytes())

    return {"CuPy": Runner(in_python(partial(case.step, cupy), case, cupy.asarray), peak, cupy.asnumpy)}


def with_torch(case: Case) -> dict[str, Runner]:
    import torch

    def peak(work: Callable[[], object]) -> int:
        torch.cuda.reset_peak_memory_stats()
        work()
        return int(torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated())

    warnings.filterwarnings("ignore", module="torch")
    torch.compiler.reset()
    step = partial(torch.compile(case.step, dynamic=False), torch)
    run = in_python(step, case, lambda array: torch.as_tensor(array, device="cuda"))
    return {"`torch.compile`": Runner(run, peak, lambda tensor: tensor.cpu().numpy())}


def with_jax(case: Case) -> dict[str, Runner]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    def peak(work: Callable[[], object]) -> int:
        stats = jax.devices()[0].memory_stats
        # Its peak cannot be reset, so the memory in use is raised to it.
        gap = stats()["peak_bytes_in_use"] - stats()["bytes_in_use"]
        ballast = jax.numpy.zeros(gap, "uint8").block_until_ready()
        before = stats()["bytes_in_use"]
        work()
        del ballast
        return int(stats()["peak_bytes_in_use"] - before)

    step = partial(case.step, jax.numpy)
    stepwise = in_python(jax.jit(step), case, jax.numpy.asarray)
    runners = {"`jax.jit`": Runner(lambda rounds: jax.block_until_ready(stepwise(rounds)), peak, np.asarray)}
    if case.state:
        state, constants = (tuple(map(jax.numpy.asarray, arrays)) for arrays in case[1:])

        @partial(jax.jit, static_argnums=0)
        def whole(rounds: int, state: Any, constants: Any) -> Any:
            return jax.lax.fori_loop(0, rounds, lambda _, state: step(*state, *constants), state)

        runners["JAX `fori_loop`"] = Runner(
            lambda rounds: jax.block_until_ready(whole(rounds, state, constants)), peak, np.asarray
        )
    return runners


def by_hand(case: Case) -> dict[str, Runner]:
    """The best that cuFFT allows for `hio`: a plan made beforehand, two kernels in place, and a graph."""
    if case.step is not loops.hybrid_input_output:
        return {}
    import cupy
    from cupyx.scipy.fft import get_fft_plan

    start, measured, inside = map(cupy.asarray, (*case.state, *case.constants))
    guess, spectrum, stream = cupy.empty_like(start), cupy.empty_like(start), cupy.cuda.Stream()
    plan = get_fft_plan(start, axes=tuple(range(start.ndim - inside.ndim, start.ndim)))
    project = cupy.ElementwiseKernel("float32 m", "complex64 f", "f *= m / (abs(f) + 1e-12f)", "project")
    update = cupy.ElementwiseKernel(
        "complex64 y, bool inside, float32 scale",
        "complex64 x",
        "x = inside ? y * scale : x - y * (0.9f * scale)",
        "update",
    )

    def one_round() -> None:
        plan.fft(guess, spectrum, cupy.cuda.cufft.CUFFT_FORWARD)
        project(measured, spectrum)
        plan.fft(spectrum, spectrum, cupy.cuda.cufft.CUFFT_INVERSE)
        update(spectrum, inside, np.float32(1 / inside.size), guess)

    @functools.cache
    def graph(rounds: int) -> Any:
        one_round()  # which compiles, as a capture must not
        cupy.cuda.runtime.deviceSynchronize()
        with stream:
            stream.begin_capture()
            for _ in range(rounds):
                one_round()
            return stream.end_capture()

    def run(rounds: int) -> Any:
        unrolled = min(rounds, 20)
        captured = graph(unrolled)
        guess[...] = start
        for _ in range(rounds // unrolled):
            captured.launch(stream)
        stream.synchronize()
        return (guess,)

    held = 2 * start.nbytes + (plan.work_area.mem.size if plan.work_area else 0)
    return {"cuFFT by hand": Runner(run, lambda work: held, cupy.asnumpy)}


PEERS = [with_cupy, with_torch, with_jax, by_hand]
