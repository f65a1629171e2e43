from dissim._kernels.core cimport dissim_kernels, dissim_postings
from dissim._kernels.rows cimport Rows


cdef class Postings:
    cdef dissim_postings index
    cdef const dissim_kernels *kernels
    cdef Rows source
    cdef int parts
    cdef list held
    cdef object sizes, tails

    cdef void *_hold(self, array) except? NULL
