from dissim._kernels.rows import Rows
from dissim._types import Array

def labelled_values(
    centres: Rows, rows: Rows, form: str, labels: Array, out: Array, start: int, stop: int
) -> None: ...
def canopy(
    rows: Rows,
    form: str,
    centre: int,
    sign: float,
    loose: float,
    tight: float,
    is_open: Array,
    span: slice,
) -> Array: ...
def narrow(
    centre: Rows, rows: Rows, tiled: Array | None, gaps: Array, start: int, stop: int
) -> None: ...
def add_up(
    values: Array | None,
    gaps: Array,
    pulls: Array | None,
    block: int,
    totals: Array,
    start: int,
    stop: int,
) -> None: ...
def rows_at(
    gaps: Array, pulls: Array | None, block: int, ends: Array, blocks: Array, positions: Array
) -> Array: ...
