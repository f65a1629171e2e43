from dissim._types import Array

METHODS: dict[str, int]

def open_rows(matrix: Array, is_narrow: bool, nearest: Array, start: int, stop: int) -> None: ...

class Round:
    sizes: Array
    nearest: Array
    def __init__(
        self,
        method: int,
        matrix: Array,
        starts: Array,
        old_sizes: Array,
        firsts: Array,
        seconds: Array,
        heights: Array,
    ) -> None: ...
    def run(self, start: int, stop: int) -> None: ...
