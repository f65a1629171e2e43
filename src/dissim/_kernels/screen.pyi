from dissim._kernels.collect import Collector
from dissim._kernels.rows import Rows
from dissim._types import Array

PANEL: int

def orthonormalize(vectors: Array) -> None: ...

class Frame:
    def __init__(
        self,
        rows: Rows,
        centre: Array | None = None,
        aligns: bool = False,
        scale: float = 1,
        least_trace: float = 0,
        basis: Array | None = None,
    ) -> None: ...
    def embed(self, rows: Rows, is_query: bool, chosen: Array) -> Array: ...

class Sketch:
    def __init__(self, frame: Frame, rows: Rows, is_query: bool) -> None: ...
    def fill(self, start: int, stop: int) -> None: ...
    def scan(
        self, queries: Sketch, collector: Collector, top: int, bottom: int, left: int, right: int
    ) -> None: ...
