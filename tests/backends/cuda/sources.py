"""Generated kernels, without a GPU."""

import numpy as np

from arena.backends.cuda.codegen.lowering import plan_kernels
from arena.graph import primitives
from arena.graph.tracer import trace
from arena.layout import Layout, Span


def source_for(function, *operands, static=()):
    root = trace(function, operands, *static)
    return plan_kernels(root, Span(0, Layout.of(root.shape, root.dtype)), operands).source


def primitive_sources(dtype):
    """One variant of each, which changes with the dtype."""
    dtype = np.dtype(dtype)
    odd = dtype.num % 2
    array, index = Span(0, Layout.of((64, 80 + odd), dtype)), Span(0, Layout.of((9000,), "i8"))
    return [
        source_for(primitives.reduce, array, static=(np.add if odd else np.maximum, (dtype.num // 2 % 2,))),
        source_for(primitives.arg_reduce, array, static=(np.minimum, odd)),
        source_for(primitives.scan, array, static=(np.multiply, odd, dtype)),
        source_for(primitives.sort, array, static=(bool(odd),)),
        source_for(primitives.sort, Span(0, Layout.of((1 << 17,), dtype)), static=(not odd,)),
        source_for(primitives.gather, array, index, static=(odd,)),
        source_for(primitives.search, array[0], array, static=(True,)),
        source_for(primitives.scatter, dtype, index, static=(0, (9,), np.add)),
    ]
