from typing import Any

import numpy as np

from dissim._kernels.rows import Pattern
from dissim._kernels.tables import Tables
from dissim._types import Array

HEAD: int

class Output:
    def __init__(self, objects: int, width: int, dtype: np.dtype[Any]) -> None: ...
    @property
    def mean(self) -> Array: ...
    @property
    def trace(self) -> Array: ...
    @property
    def count(self) -> Array: ...

class Summariser:
    def __init__(self, width: int, scale: Array | None, omit_nan: bool) -> None: ...
    @property
    def width(self) -> int: ...
    @property
    def scale(self) -> Array | None: ...
    @property
    def omit_nan(self) -> bool: ...
    @property
    def record_size(self) -> int: ...
    @property
    def tile_rows(self) -> int: ...
    def summarise(
        self, values: Array, weights: Array | None, output: Output, start: int
    ) -> int: ...
    def summarise_each(
        self, tables: Tables, span: slice, weights: Array | None, output: Output
    ) -> int: ...
    def add_objects(self, values: Array, weights: Array | None, records: Array) -> None: ...
    def add_groups(
        self,
        values: Array,
        weights: Array | None,
        codes: Array,
        first: int,
        records: Array,
        part: int = 0,
        parts: int = 1,
        in_tiles: bool = False,
    ) -> bool: ...
    def add_sparse_groups(
        self,
        pattern: Pattern,
        top: int,
        values: Array,
        weights: Array | None,
        codes: Array,
        first: int,
        records: Array,
        part: int,
        parts: int,
    ) -> bool: ...
    def merge(self, records: Array, others: Array, rows: Array | None = None) -> None: ...
    def finish(
        self, records: Array, output: Output, start: int, rows: Array | None = None
    ) -> int: ...
    def close_gaps(self, records: Array, first: int) -> tuple[Array, Array]: ...
