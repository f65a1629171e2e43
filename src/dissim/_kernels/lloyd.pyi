from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan
from dissim._kmeans.sums import Grid
from dissim._types import Array

class Tally:
    sums: Array
    def __init__(
        self,
        rows: Rows,
        grid: Grid,
        weights: Array | None,
        vectors: Array | None,
        labels: Array,
        sums: Array,
        sign: float = 1,
        first: int = 0,
    ) -> None: ...
    def add(self, listed: Array) -> None: ...

class Assignment:
    changed: Array
    def __init__(
        self,
        plan: Plan,
        before: Rows | None,
        labels: Array,
        margins: Array,
        relative: float,
        absolute: float,
        shortcut: str | None,
    ) -> None: ...
    def run(self, span: slice, tally: Tally | None) -> None: ...

def clear_winners(values: Array, relative: float, absolute: float) -> tuple[Array, int]: ...
def has_moved_far(before: Rows, after: Rows, floor: float, tol: float) -> bool: ...
def magnitudes(values: Array) -> tuple[float, float]: ...
def aligned_zeros(clusters: int, folds: int, size: int) -> Array: ...
def by_cluster(labels: Array, clusters: int) -> tuple[Array, Array]: ...
def averages(
    grid: Grid, sums: Array, clusters: Array, places: Array, out: Array, span: slice
) -> None: ...
def review(sums: Array, changed: Array, behind: Array | None) -> tuple[Array, Array, bool]: ...
