from dissim._types import Array

class Rows:
    def __init__(
        self, measure: str, values: Array, traces: Array, duals: Array | None = None
    ) -> None: ...
