from dissim._types import Array

class Pattern:
    def __init__(
        self, starts: Array, columns: Array, features: int, name: str, *, is_tidy: bool
    ) -> None: ...
    @property
    def entries(self) -> int: ...
    def completed(
        self, fills: Array | None, roots: Array | None, columns: Array | None = None
    ) -> Pattern: ...

class Rows:
    def __init__(
        self,
        measure: str,
        values: Array,
        traces: Array,
        duals: Array | None = None,
        pattern: Pattern | None = None,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def values(self) -> Array: ...
    @property
    def traces(self) -> Array: ...
    @property
    def columns(self) -> Array | None: ...
    @property
    def work(self) -> int: ...
