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
from dissim._kernels.rows cimport Rows


cdef class Reduction:
    cdef dissim_sink sink


@cython.final
cdef class Plan:
    cdef dissim_plan plan
    cdef const dissim_kernels *kernels
    cdef Rows a, b
    cdef void *surveys
    cdef Postings postings
    cdef readonly int64_t width  # of dense rows that would cost as much

    cdef dissim_survey _survey_from(self, int64_t row)
    cdef _run(self, const dissim_sink *sink, dissim_block block, scratch)
