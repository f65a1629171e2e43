from typing import Any

import numpy as np

from dissim._kernels.rows import Pattern
from dissim._types import Array

class SparseIntake:
    def __init__(
        self,
        given: Pattern,
        vectors: Array,
        dtype: np.dtype[Any],
        fills: Array | None,
        roots: Array | None,
        allows_undefined: bool,
    ) -> None: ...
    @property
    def undefined(self) -> Array: ...
    def take(self, start: int, stop: int) -> int: ...
    def finish(self) -> tuple[Array, Pattern]: ...
