from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    dissim_intake,
    dissim_measure,
    dissim_pairs,
    dissim_pattern,
    dissim_rows,
)


cdef class Buffer:
    cdef Py_buffer view


cdef class Scratch:
    cdef void *memory


cdef class Pattern:
    cdef dissim_pattern pattern
    cdef int64_t count, features
    cdef readonly int64_t entries
    cdef readonly object starts, columns
    cdef object fills, roots

    cdef _set_columns(self, columns, bint is_wide)
    cpdef Pattern completed(self, fills, roots, columns=*)


cdef class Rows:
    cdef dissim_rows rows
    cdef dissim_measure measure
    cdef size_t itemsize
    cdef Buffer value_buffer, trace_buffer, dual_buffer
    cdef Pattern pattern
    cdef readonly object values, traces
    cdef const dissim_intake *stream  # if the rows are only taken in as they are needed
    cdef object intake, refuse

    cdef Buffer _checked(self, array, tuple shape)


cdef Buffer readable(array)
cdef Buffer writable(array)
cdef void *memory_of(array) except? NULL
cdef list in_one_block(list layouts)
cdef as_native(array, dtype)
cdef Scratch scratch_of(size_t size)
cdef dissim_pairs pairs_of(Rows a, Rows b, str form) except *
