from dissim._kernels.tiles import Reduction
from dissim._types import Array

class Shortlist(Reduction):
    values: Array
    rows: Array
    def __init__(
        self, row_shares: Array, column_shares: Array | float, excluded: Array, length: int
    ) -> None: ...

class Sums(Reduction):
    within: Array
    between: Array
    def __init__(self, sizes: Array, own_groups: Array) -> None: ...
