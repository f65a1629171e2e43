from libc.stdint cimport int64_t

from dissim._kernels.moments_core cimport dissim_samples


cdef class Tables:
    cdef dissim_samples *each
    cdef tuple arrays
    cdef int64_t itemsize
    cdef readonly int64_t width, rows
    cdef readonly object lengths
