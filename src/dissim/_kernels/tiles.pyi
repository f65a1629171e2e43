from dissim._kernels.postings import Postings
from dissim._kernels.rows import Rows
from dissim._types import Array

class Reduction: ...

class Plan:
    def __init__(
        self,
        a: Rows,
        b: Rows | None,
        form: str,
        postings: Postings | None = None,
        is_stored: bool = False,
        is_pairwise: bool = False,
        verified: float = 0,
    ) -> None: ...
    @property
    def method(self) -> str: ...
    @property
    def cols(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def survey_rows(self) -> int: ...
    def survey(self, start: int, stop: int) -> None: ...
    def limits(self) -> tuple[int, int, int, int]: ...
    def scratch_bytes(self, rows: int, cols: int) -> int: ...
    def fill(
        self,
        out: Array,
        layout: str,
        first_row: int,
        top: int,
        bottom: int,
        left: int,
        right: int,
        scratch: Array | None = None,
    ) -> None: ...
    def reduce(
        self,
        reduction: Reduction,
        top: int,
        bottom: int,
        left: int,
        right: int,
        scratch: Array | None = None,
    ) -> None: ...
    def paired(self, out: Array, start: int, stop: int) -> None: ...

def at_once(a: Rows, b: Rows | None, form: str, layout: str, most_work: float) -> Array | None: ...
def condensed_offset(n: int, i: int, j: int) -> int: ...
