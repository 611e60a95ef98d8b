"""The choice between the fused kernels and the compiled estimator, for cards that are not here."""

from types import SimpleNamespace

import pytest

pytest.importorskip("cuda.bindings")

from arena.registration.translation.fused.tiles import TILES, fused_grid
from tests.registration.translation.rig import settings_for

KIB = 1024
CARDS = {"hopper": (227, 228), "ampere": (99, 100), "turing": (64, 64), "no opt-in": (48, 96)}


def limits(per_block, per_multiprocessor):
    return SimpleNamespace(
        shared_per_block=per_block * KIB, shared_per_multiprocessor=per_multiprocessor * KIB
    )


def size_for(shape, method, card=CARDS["hopper"]):
    grid = fused_grid(settings_for(shape, method), limits(*card))
    return grid and tuple(tile.side for tile in grid[:2])


@pytest.mark.parametrize("card", CARDS)
def test_every_size_has_blocks_that_the_card_can_run(card):
    per_block, per_multiprocessor = CARDS[card]
    for height in TILES:
        for width in TILES:
            down, across, search, rings = fused_grid(
                settings_for((height, width), "phase"), limits(*CARDS[card])
            )
            assert height % (2 * across.lines) == height % (2 * search.lines) == 0
            assert width // 2 % down.lines == width % rings.lines == 0
            for tile in (down, across, search, rings):
                assert tile.threads % 32 == 0
                assert tile.shared <= per_block * KIB
                assert tile.resident * tile.shared <= per_multiprocessor * KIB
                assert tile.resident * tile.threads <= 1024


@pytest.mark.parametrize(
    ("shape", "method", "size"),
    [
        ((512, 128), "phase", (512, 128)),
        ((500, 128), "phase", None),
        ((32, 32), "phase", None),
        ((2001, 1001), "fast", (2048, 1024)),
        ((480, 640), "precise", (512, 1024)),
        ((45, 45), "precise", (64, 64)),
        ((20, 20), "fast", None),
        ((3, 4096), "fast", None),
        ((4097, 64), "fast", None),
    ],
)
def test_only_tapered_frames_are_padded_and_only_so_far(shape, method, size):
    assert size_for(shape, method) == size


def test_a_line_that_shared_memory_cannot_hold_goes_to_cufft():
    assert size_for((4096, 64), "fast", (16, 16)) is None
    assert size_for((1024, 64), "fast", (16, 16)) == (1024, 64)


def test_refining_needs_room_for_a_line_of_each_spectrum():
    assert size_for((4096, 64), "precise", CARDS["turing"]) is None
    assert size_for((4096, 64), "precise", CARDS["ampere"]) == (4096, 64)
