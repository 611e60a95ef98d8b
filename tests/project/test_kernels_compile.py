"""Every kernel compiles with NVRTC, which needs no GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("cuda.core")

from arena.backends.cuda.codegen.elementwise import kernel_spec
from arena.backends.cuda.nvrtc import PACKAGE, compile_cubin
from arena.layout import Layout
from arena.registration.translation.fused import kernels
from arena.registration.translation.fused.fused_path import FusedPath
from arena.registration.translation.fused.steps import Buffers, Images
from arena.registration.translation.fused.tiles import TILES, fused_grid
from arena.signal.steps import cuda as steps
from tests.registration.translation.fused.rig import settings_for

HOPPER = SimpleNamespace(shared_per_block=227 * 1024, shared_per_multiprocessor=228 * 1024)
FLOAT32 = np.dtype("f4")


def registration_sources():
    """Each size and each dtype occurs, though not each pair of them."""
    dtypes = list(map(np.dtype, ["f4", "u2", "u1", "f2", "i4", "f8", "u8", "i1", "i2", "u4", "i8"]))
    found = [
        kernels.CROSS_SPECTRA,
        kernels.RECORD_PEAK,
        *kernels.SpectrumKernels.of(True),
        *kernels.SpectrumKernels.of(False),
    ]
    for place, (side, dtype) in enumerate(zip(TILES, dtypes, strict=False)):
        settings = settings_for((side, side), "phase" if place % 2 else "precise")
        path = FusedPath(settings, fused_grid(settings, HOPPER))
        images = Images(1, dtype, (), (0, place == 0))
        found += [step.kernel for step in path.correlate(images, 0, (), Buffers(*[0] * len(Buffers._fields)))]
    for place, dtype in enumerate(dtypes):
        settings = settings_for((100, 2 if place % 3 else 100), "phase" if place % 2 else "fast")
        found += [kernels.load_frames(kernels.Reading.of(settings, dtype, weighted=place == 0))]
    found += [kernels.check_phase(dtype) for dtype in dtypes[:2]]
    return [kernel.source for kernel in found]


def elementwise_sources():
    images, total = Layout.of((4, 6), "c8"), Layout.of((), "c8")
    return [
        kernel_spec(np.multiply, None, images, images, float).source,
        kernel_spec(np.square, np.add, total, images).source,
    ]


def step_sources():
    return [
        *map(steps.tiles_source, steps.TILE_COSTS),
        *(steps.moments_source(np.dtype(kind), np.dtype(kind), steps.WINDOW_GROUPS[0]) for kind in "fd"),
        *(steps.products_source(np.dtype(kind)) for kind in "FD"),
    ]


# A new .cu file needs an entry here.
VARIANTS = list(dict.fromkeys([*registration_sources(), *elementwise_sources(), *step_sources()]))
ONE_OF_EACH_FILE = {source.file: source for source in reversed(VARIANTS)}


def test_no_kernel_file_is_left_out():
    assert set(ONE_OF_EACH_FILE) == {path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.cu")}


@pytest.mark.parametrize("source", VARIANTS, ids=lambda source: source.file)
def test_it_compiles_for_hopper(source):
    assert compile_cubin(source, "sm_90").startswith(b"\x7fELF")


@pytest.mark.parametrize("file", ONE_OF_EACH_FILE)
def test_it_compiles_for_turing(file):
    assert compile_cubin(ONE_OF_EACH_FILE[file], "sm_75").startswith(b"\x7fELF")
