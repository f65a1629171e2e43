from dissim._types import Array

PADDING: int

class Intervals:
    def __init__(
        self,
        a: Array,
        a_residuals: Array,
        b: Array,
        b_residuals: Array,
        columns: int,
        parts: int,
        padding: float,
        margin: float,
    ) -> None: ...
    def fill(self, form: str, matrices: list[Array], is_self: bool, rows: slice) -> None: ...

def split_detours(
    rows: list[Array], duals: list[Array], noise: float, growth: float, out: Array
) -> None: ...
def take_roots(values: Array) -> None: ...
