from dissim._types import Array

def store_size(n: int) -> int: ...

class Chain:
    merged: int
    def __init__(
        self,
        method: int,
        starts: Array,
        is_square: bool,
        sizes: Array,
        pairs: Array,
        heights: Array,
    ) -> None: ...
    def run(self, matrix: Array, steps: int) -> bool: ...
