"""NumPy's .npy files."""

import numpy as np

from arena.io.lazy_arrays import RawArray
from arena.io.series import Contents, Request, Series, guess_axes

# In Fortran order frames are interleaved, so reading this many costs little more than reading one.
_INTERLEAVED_FRAMES = 32


def read_npy(request: Request) -> Contents:
    # Only the header is parsed, so a pickled array is refused for its dtype and never loaded.
    with open(request.path, "rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
        array = RawArray(request.path, file.tell(), shape, dtype, fortran)
    series = Series(request.path, array, guess_axes(request.path, shape))
    return Contents([series], chunk_frames=_INTERLEAVED_FRAMES if fortran else 1)
