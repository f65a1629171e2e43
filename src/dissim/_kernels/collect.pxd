from dissim._kernels.core cimport dissim_collector, dissim_kernels
from dissim._kernels.rows cimport Rows


cdef class Collector:
    cdef readonly Rows a, b
    cdef readonly str form, goal
    cdef dissim_collector c
    cdef const dissim_kernels *kernels
    cdef size_t itemsize
    cdef list held

    cdef void *_hold(self, array) except? NULL


cpdef tuple lay_out_rows(counts)
