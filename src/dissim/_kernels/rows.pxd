from libc.stdint cimport int64_t

from dissim._kernels.core cimport dissim_measure, dissim_pairs, dissim_pattern, dissim_rows


cdef class Buffer:
    cdef Py_buffer view


cdef class Pattern:
    cdef dissim_pattern pattern
    cdef int64_t count, features
    cdef readonly int64_t entries
    cdef object starts, columns, fills, roots


cdef class Rows:
    cdef dissim_rows rows
    cdef dissim_measure measure
    cdef size_t itemsize
    cdef list buffers
    cdef Pattern pattern
    cdef readonly object values, traces

    cdef const void *_hold(self, array, tuple shape) except? NULL


cdef Buffer readable(array)
cdef Buffer writable(array)
cdef dissim_pairs pairs_of(Rows a, Rows b, str form) except *
