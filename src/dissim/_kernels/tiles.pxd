cimport cython
from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    dissim_block,
    dissim_kernels,
    dissim_plan,
    dissim_sink,
    dissim_survey,
)
from dissim._kernels.postings cimport Postings
from dissim._kernels.rows cimport Rows, Scratch


cdef class Reduction:
    cdef dissim_sink sink


@cython.final
cdef class Plan:
    cdef dissim_plan plan
    cdef const dissim_kernels *kernels
    cdef Rows a, b
    cdef Scratch centre, surveys
    cdef Postings postings
    cdef readonly int64_t width  # of dense float32 rows that would cost as much

    cdef void _consider_panels(self) noexcept
    cdef int _choose(self, bint is_pairwise) except -1
    cdef dissim_survey _survey_of(self, Rows rows, int64_t first)
    cdef int survey_all(self) except -1
    cdef int _refuse(self) except -1
    cpdef int64_t scratch_bytes(self, int64_t rows, int64_t cols)
    cdef _run(self, const dissim_sink *sink, dissim_block block, scratch)
