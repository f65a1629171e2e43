from dissim._kernels.rows import Pattern, Rows
from dissim._types import Array

def first_nonfinite_row(rows: Array) -> int: ...
def normalize(
    vectors: Array, unit: Array, undefined: Array, averages: Array | None, roots: Array | None
) -> int: ...
def normalize_sparse(
    source: Rows,
    target: Pattern,
    values: Array,
    counts: Array,
    undefined: Array,
    start: int,
    stop: int,
) -> int: ...
