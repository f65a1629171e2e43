from collections.abc import Callable

from dissim._kernels.rows import Rows
from dissim._types import Array

class Geometry:
    def __init__(
        self,
        parts: int,
        averages: Array | None = None,
        roots: Array | None = None,
        allows_undefined: bool = False,
    ) -> None: ...

MEANS: Geometry

class Source:
    def take(self, values: Array, traces: Array | None) -> int: ...
    def add_up(self, is_squared: bool, factor: float, traces: Array) -> bool: ...

def source_of(matrix: object, geometry: Geometry) -> Source | None: ...
def small_rows(
    matrix: object, geometry: Geometry | None, std: object = None, var: object = None
) -> Rows | None: ...
def streamed_rows(
    matrix: object,
    geometry: Geometry | None,
    other: Rows,
    is_paired: bool,
    refuse: Callable[[], object],
) -> Rows | None: ...
