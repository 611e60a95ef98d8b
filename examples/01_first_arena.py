"""A first arena: reserve memory once, then take and return arrays without asking the driver again."""

import numpy as np

import arena.numpy as xp
from arena import Arena, StaleArrayError, correlate

first = np.random.default_rng(0).standard_normal((256, 256), dtype="float32")
second = np.roll(first, (-3, -7), (0, 1))

with Arena("64 MiB") as pool:
    print(f"Back end: {pool.backend}")

    image = pool.asarray(first)
    print(f"Mean square: {(image * image).mean():.3f}")
    image.release()
    try:
        image.get()
    except StaleArrayError as error:
        print(f"After release: {error}")

    for _ in range(100):
        with pool.scope():  # releases what the block takes
            a, b = pool.padded(first.shape, "float32"), pool.padded(first.shape, "float32")
            a.set(first)
            b.set(second)
            surface = correlate(a, b, mode="circular", inplace=True)
            row, column = map(int, xp.unravel_index(surface.argmax(), surface.shape))

    print(f"Shift: ({row}, {column})")
    print(f"Driver allocations after 100 rounds: {pool.stats().reservations}")
