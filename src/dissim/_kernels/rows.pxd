from dissim._kernels.core cimport dissim_measure, dissim_pairs, dissim_rows


cdef class Buffer:
    cdef Py_buffer view


cdef class Rows:
    cdef dissim_rows rows
    cdef dissim_measure measure
    cdef size_t itemsize
    cdef list buffers
    cdef readonly object values, traces

    cdef const void *_hold(self, array, int ndim) except? NULL


cdef Buffer readable(array)
cdef Buffer writable(array)
cdef dissim_pairs pairs_of(Rows a, Rows b, str form) except *
