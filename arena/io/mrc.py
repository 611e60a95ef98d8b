"""MRC files, from electron microscopes."""

import numpy as np

from arena.io.lazy_arrays import RawArray
from arena.io.optional import require
from arena.io.series import Contents, Request, Series


def read_mrc(request: Request) -> Contents:
    mrcfile = require("mrcfile", f"reading {request.path}")
    # Microscopes often leave out the map ID or the machine stamp, which `permissive` forgives.
    with mrcfile.open(request.path, header_only=True, permissive=True) as file:
        header = file.header
    shape = (int(header.nz), int(header.ny), int(header.nx))
    dtype = mrcfile.utils.data_dtype_from_header(header)
    # IMOD and SerialEM long wrote unsigned bytes in the mode that the standard gives to signed ones.
    if dtype == np.int8 and header.dmax > np.iinfo(np.int8).max:
        dtype = np.dtype(np.uint8)
    array = RawArray(request.path, header.nbytes + int(header.nsymbt), shape, dtype)
    return Contents([Series(request.path, array, "TYX")])
