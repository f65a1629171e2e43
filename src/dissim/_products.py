"""Bare products of rows, on the tile engine.

BLAS would ignore `workers`, leave threads spinning against ours, and sum a row differently at
the edge of a block, which parts equal vectors.
"""

import numpy as np

from dissim import _tiling
from dissim._kernels.rows import Rows
from dissim._types import Array


def products(x: Array, y: Array, workers: int | None) -> Array:
    """x @ y.T, for real matrices of one dtype."""
    a, b = (Rows("real", np.ascontiguousarray(m), np.zeros(len(m), m.dtype)) for m in (x, y))
    result = np.empty((len(x), len(y)), x.dtype)
    plan = _tiling.prepare(a, b, "dot", workers)
    _tiling.fill(plan, result, "matrix", range(len(x)), workers, False)
    return result
