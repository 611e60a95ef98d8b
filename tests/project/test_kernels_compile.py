"""Every kernel compiles with NVRTC, which needs no GPU."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("cuda.core")

import arena
import arena.numpy as xp
from arena.backends.cuda.codegen import fused
from arena.backends.cuda.libraries import architectures
from arena.backends.cuda.nvrtc import compile_cubin
from arena.backends.cuda.source import PACKAGE
from arena.backends.host.backend import HostBackend
from arena.backends.host.kernels import HostExecutable
from arena.backends.probe import OLDEST_FOR_CUDA
from arena.layout import Layout
from arena.registration.translation.fused import kernels
from arena.registration.translation.fused.filler import filling_kernels
from arena.registration.translation.fused.fused_path import FusedPath
from arena.registration.translation.fused.steps import Buffers, Images
from arena.registration.translation.fused.tiles import TILES, fused_grid
from tests.backends.cuda.sources import primitive_sources
from tests.registration.translation.rig import settings_for
from tests.support import KIB, ROOT

README = " ".join((ROOT / "README.md").read_text("utf-8").split())
OLDEST, NEWEST = (
    int(named.replace(".", ""))
    for named in re.search(r"compute capability (\d+\.\d) \(\w+\) to (\d+\.\d)", README).groups()
)
TURING, HOPPER = 75, 90
# KiB for a block and for a multiprocessor, which shape the fused kernels.
SHARED_MEMORY = {50: (48, 64), TURING: (64, 64), HOPPER: (227, 228), 121: (99, 100)}
FLOAT32 = np.dtype("f4")


def registration_sources(limits):
    """Each size and each dtype occurs, though not each pair of them."""
    dtypes = list(map(np.dtype, ["f4", "u2", "u1", "f2", "i4", "f8", "u8", "i1", "i2", "u4", "i8"]))
    found = [kernels.RECORD_PEAK, kernels.SUM_POWERS]
    for place, (side, dtype) in enumerate(zip(itertools.cycle(TILES), dtypes)):
        settings = settings_for((side, side), "phase" if place % 2 else "precise")
        if (grid := fused_grid(settings, limits)) is None:
            continue
        path = FusedPath(settings, grid)
        images = Images(1, dtype, (), (0, place == 0))
        buffers = Buffers(*[0] * len(Buffers._fields))
        found += [step.kernel for step in path.correlate(images, 0, (), buffers)]
        found += [step.kernel for step in path.compare(images, images, 0, buffers) if settings.passes]
    found += [kernels.check_phase(dtype) for dtype in dtypes[:2]]
    found += [
        filling_kernels(np.dtype(dtype), masked=True, despike=despike).mark_holes
        for dtype, despike in (("u4", True), ("f4", False))
    ]
    return [kernel.source for kernel in found]


def variants(card):
    """A new .cu file needs an entry here."""
    block, multiprocessor = SHARED_MEMORY[card]
    limits = SimpleNamespace(shared_per_block=block * KIB, shared_per_multiprocessor=multiprocessor * KIB)
    return list(dict.fromkeys([*registration_sources(limits), *primitive_sources("f8")]))


def one_of_each_file(card):
    return {source.file: source for source in reversed(variants(card))}


def test_no_kernel_file_is_left_out():
    files = {path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.cu")}
    assert set(one_of_each_file(HOPPER)) == files


def test_the_readme_names_the_oldest_card_that_is_accepted():
    assert min(OLDEST_FOR_CUDA.values()) == OLDEST


@pytest.mark.parametrize(
    ("card", "source"),
    [
        *((card, source) for card in (OLDEST, HOPPER) for source in variants(card)),
        *((card, source) for card in (TURING, NEWEST) for source in one_of_each_file(card).values()),
    ],
    ids=lambda value: getattr(value, "file", None),
)
def test_it_compiles(card, source, pytestconfig):
    if card not in architectures() and not pytestconfig.getoption("--require-minimums"):
        pytest.skip("this NVRTC does not know the card: `make test-minimum` compiles for it")
    assert compile_cubin(source, f"sm_{card}").startswith(b"\x7fELF")


@pytest.mark.parametrize("card", SHARED_MEMORY)
def test_generated_kernels_compile(card, monkeypatch, pytestconfig):
    if card not in architectures() and not pytestconfig.getoption("--require-minimums"):
        pytest.skip("this NVRTC does not know the card: `make test-minimum` compiles for it")
    shared, launches = SHARED_MEMORY[card][0] * KIB, []

    def generate(executable, kernel):
        launches.extend(fused.generate(kernel, shared, 0).launches)
        return Layout.of((0,), "uint8")

    def step(rows, columns):
        spectrum = xp.fft.rfft2(rows)
        return abs(spectrum).sum(), rows.max(0), xp.fft.ifft(columns, axis=0)

    monkeypatch.setattr(HostBackend, "traits", fused.traits_for(shared))
    monkeypatch.setattr(HostExecutable, "_kernel_work", generate)
    with arena.Arena("1 MiB", backend="host") as pool:
        arena.compile(step).using(arena=pool).plan(Layout.of((60, 256), "f4"), Layout.of((2048, 512), "c8"))
    assert any(launch.shared for launch in launches)
    for launch in launches:
        assert launch.shared <= shared
        assert compile_cubin(launch.source, f"sm_{card}").startswith(b"\x7fELF")
