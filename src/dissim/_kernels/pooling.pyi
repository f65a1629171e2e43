from dissim._types import Array

LIST_LENGTH: int

class Pool:
    count: int
    def __init__(
        self,
        means: Array,
        traces: Array,
        shares: Array,
        is_ward: bool,
        pairs: Array,
        heights: Array,
    ) -> None: ...
    def adopt(self, slots: Array, found: Array, floors: Array) -> None: ...
    def merge(self, steps: int) -> bool: ...
    def due(self, most: int) -> Array: ...
