from dissim._kernels.rows import Rows
from dissim._types import Array

def cluster_lines(
    rows: Rows,
    listed: Array,
    ends: Array,
    weights: Array | None,
    clusters: Array,
    most_solved: int,
    vectors: Array,
    out: Array,
    are_centres: bool,
) -> None: ...
def add_multiples(sums: Array, factors: Array, vectors: Array, places: Array) -> None: ...
def leading_eigenvectors(matrices: Array) -> Array: ...
