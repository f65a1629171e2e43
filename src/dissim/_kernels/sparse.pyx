"""Takes sparse rows in: in order, at unit length and checked; see csrc/sparse.h."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memmove

from dissim._kernels.core cimport c_bool, dissim_kernels, dissim_sparse_intake
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport (
    Pattern,
    Scratch,
    as_native,
    in_one_block,
    memory_of,
    scratch_of,
)

import numpy as np

cdef object empty = np.empty, zeros = np.zeros
cdef object BOOL = np.dtype(bool), INT32 = np.dtype("i4"), INT64 = np.dtype("i8")


@cython.final
cdef class SparseIntake:
    """Call `take` on all the rows, and then `finish`. The fills, if any, are written."""

    cdef dissim_sparse_intake intake
    cdef const dissim_kernels *kernels
    cdef Pattern given, unit
    cdef object vectors, values, counts
    cdef readonly object undefined

    def __init__(
        self, Pattern given not None, vectors, dtype, fills, roots, bint allows_undefined
    ):
        cdef int parts = 2 if dtype.kind == "c" else 1
        self.given, self.vectors = given, as_native(vectors, vectors.dtype)
        self.kernels = kernels_for(vectors.itemsize // parts)
        column_dtype = INT64 if given.features >= 2**31 else INT32
        self.values, columns = in_one_block([(given.entries, dtype), (given.entries, column_dtype)])
        self.unit = given.completed(fills, roots, columns)
        self.counts, self.undefined = empty(given.count, INT64), zeros(given.count, BOOL)
        self.intake = dissim_sparse_intake(
            given.features, parts, given.pattern, self.unit.pattern, memory_of(self.vectors),
            memory_of(self.values), dtype.itemsize == 4 * parts, allows_undefined,
            <int64_t *>memory_of(self.counts), <c_bool *>memory_of(self.undefined)
        )

    def take(self, int64_t start, int64_t stop):
        """Returns the first row that is refused, or -1."""
        cdef Scratch scratch = scratch_of(self.kernels.sparse_ingest_bytes(&self.intake))
        with nogil:
            start = self.kernels.normalize_sparse(&self.intake, start, stop, scratch.memory)
        return start

    def finish(self):
        """The values and their tidy pattern, without the gaps that dropped entries have left."""
        cdef Pattern unit = self.unit
        cdef int64_t *starts = <int64_t *>unit.pattern.starts
        cdef int64_t i, count, kept = 0
        cdef char *values = <char *>self.intake.values
        cdef char *columns = <char *>unit.pattern.columns
        cdef size_t size = self.values.itemsize, column_size = unit.columns.itemsize
        unit.pattern.longest = 0
        with nogil:
            for i in range(unit.count):
                count = self.intake.counts[i]
                if kept < starts[i]:
                    memmove(values + kept * size, values + starts[i] * size, count * size)
                    memmove(
                        columns + kept * column_size, columns + starts[i] * column_size,
                        count * column_size
                    )
                    starts[i] = kept
                kept += count
                unit.pattern.longest = max(unit.pattern.longest, count)
        if kept == unit.entries:
            return self.values, unit
        unit.entries = starts[unit.count] = kept
        unit._set_columns(unit.columns[:kept].copy(), unit.pattern.is_wide)
        return self.values[:kept].copy(), unit
