from dissim._kernels.core cimport dissim_collector, dissim_kernels


cdef class Collector:
    cdef dissim_collector c
    cdef const dissim_kernels *kernels
    cdef size_t itemsize
    cdef list held

    cdef void *_hold(self, array) except? NULL
