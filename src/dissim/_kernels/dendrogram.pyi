from collections.abc import Callable

from dissim._types import Array

def linkage_matrix(
    first: Array,
    second: Array,
    heights: Array,
    share_out: Callable[[Callable[[slice], object]], object] | None,
) -> Array: ...
