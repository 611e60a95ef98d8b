"""SciPy's image filters and interpolation, on arena arrays. They fuse inside `arena.compile`.

>>> print(ndimage.maximum_filter(xp.asarray([1, 5, 2, 0, 3]), 3))
[5 5 5 3 3]
"""

from arena.ndimage.fourier import fourier_shift
from arena.ndimage.interpolation import affine_transform, map_coordinates, shift
from arena.ndimage.kernels import convolve, correlate
from arena.ndimage.measurements import center_of_mass
from arena.ndimage.morphology import binary_dilation, binary_erosion
from arena.ndimage.ranks import maximum_filter, median_filter, minimum_filter
from arena.ndimage.separable import gaussian_filter, laplace, sobel, uniform_filter

__all__ = [
    "affine_transform",
    "binary_dilation",
    "binary_erosion",
    "center_of_mass",
    "convolve",
    "correlate",
    "fourier_shift",
    "gaussian_filter",
    "laplace",
    "map_coordinates",
    "maximum_filter",
    "median_filter",
    "minimum_filter",
    "shift",
    "sobel",
    "uniform_filter",
]
