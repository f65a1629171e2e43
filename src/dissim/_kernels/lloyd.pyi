from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan
from dissim._types import Array

class Assignment:
    def __init__(
        self,
        plan: Plan,
        labels: Array,
        margins: Array,
        losses: Array,
        relative: float,
        absolute: float,
        batch: int,
    ) -> None: ...
    def new_scratch(self) -> Array: ...
    def run(self, start: int, stop: int, scratch: Array) -> tuple[Array, Array]: ...

def labelled_values(
    centres: Rows, rows: Rows, labels: Array, out: Array, start: int, stop: int
) -> None: ...
def magnitudes(values: Array) -> tuple[float, float]: ...
def tally(
    rows: Rows,
    terms: str,
    listed: Array,
    labels: Array,
    former: Array | None,
    weights: Array | None,
    rounders: Array,
    scale: float,
    vectors: Array | None,
    sums: Array,
) -> None: ...
def averages(sums: Array, size: int) -> Array: ...
def leading_eigenvectors(matrices: Array) -> Array: ...
