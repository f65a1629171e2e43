"""How a collection holds sparse rows. SciPy's classes take longer to build than a small search."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dissim._kernels.rows import Pattern
from dissim._types import Array


class Csr:
    """Read-only rows whose columns are known to be in range, and to ascend within each row."""

    def __init__(self, data: Array, pattern: Pattern) -> None:
        self.data, self.indices, self.indptr = data, pattern.columns, pattern.starts
        self.pattern, self.dtype, self.shape = pattern, data.dtype, pattern.shape
        for array in data, self.indices, self.indptr:
            array.setflags(write=False)

    @classmethod
    def checked(cls, data: Array, columns: Array, starts: Array, features: int) -> Csr:
        return cls(data, Pattern(starts, columns, features, "the collection", is_tidy=True))

    @classmethod
    def of(cls, matrix: Any) -> Csr:
        """Takes over a SciPy CSR array without duplicates."""
        matrix.sort_indices()
        return cls.checked(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])

    @classmethod
    def stacked(cls, parts: Sequence[Csr]) -> Csr:
        lengths = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)])
        data = np.concatenate([part.data for part in parts])
        columns = np.concatenate([part.indices for part in parts])
        return cls.checked(data, columns, lengths.cumsum(), parts[0].shape[1])

    @functools.cached_property
    def matrix(self) -> Any:
        """A SciPy CSR array that shares the values."""
        from scipy.sparse import csr_array

        dtype = np.int32 if max(*self.shape, len(self.data)) < 2**31 else np.int64
        columns, starts = (each.astype(dtype, copy=False) for each in (self.indices, self.indptr))
        return csr_array((self.data, columns, starts), self.shape)

    def __sizeof__(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    def __getitem__(self, key: Any) -> Csr:
        return Csr.of(self.matrix[key])
