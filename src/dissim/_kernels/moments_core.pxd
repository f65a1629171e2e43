# The moments' part of the C core's interface; csrc/moments.h documents it.
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t

from dissim._kernels.core cimport c_bool
from dissim._kernels.dispatch cimport kernels_for


cdef extern from "dissim.h" nogil:
    ctypedef struct dissim_record:
        double count

    ctypedef struct dissim_summary:
        int64_t width
        const double *scale
        const double *factors
        c_bool omit_nan
        dissim_record *spare

    ctypedef struct dissim_samples:
        const void *values
        int64_t objects, rows, object_stride, row_stride, feature_stride
        const double *weights
        int64_t weight_object_stride, weight_row_stride
        c_bool is_stream

    ctypedef struct dissim_sparse_samples:
        int64_t rows
        const int64_t *starts
        const void *values
        const void *columns
        c_bool is_wide
        const double *weights

    ctypedef struct dissim_box:
        int64_t[3] sizes, strides, steps

    ctypedef struct dissim_groups:
        const void *codes
        c_bool is_narrow
        int64_t first, records, part, parts

    ctypedef struct dissim_moments:
        void *means
        void *traces
        int64_t *counts
        c_bool is_float

    int DISSIM_INTERVAL_PADDING

    ctypedef struct dissim_intervals:
        const double *a
        const double *a_residuals
        const double *b
        const double *b_residuals
        int64_t pivots, columns
        int parts, form
        double padding, margin
        c_bool is_self
        void *low
        void *high

    ctypedef struct dissim_corner:
        const double *rows
        const double *duals
        int64_t stride

    ctypedef struct dissim_triangles:
        dissim_corner[3] corners
        int64_t count, width
        int parts
        double noise, growth
        double *out

    # The same table as core.dissim_kernels.
    ctypedef struct moment_kernels "dissim_kernels":
        void gather(const dissim_box *, const void *, void *) nogil
        int64_t summarise(
            const dissim_summary *, const dissim_samples *, dissim_record *, const dissim_moments *
        ) nogil
        int64_t summarise_cells(
            const dissim_summary *, const dissim_samples *, const dissim_moments *
        ) nogil
        void add_cells(const dissim_summary *, const dissim_samples *, dissim_record *) nogil
        void add_objects(const dissim_summary *, const dissim_samples *, dissim_record *) nogil
        c_bool add_groups(
            const dissim_summary *, const dissim_samples *, const dissim_groups *, dissim_record *
        ) nogil
        c_bool add_sparse_groups(
            const dissim_summary *, const dissim_sparse_samples *, const dissim_groups *,
            dissim_record *, int64_t *, double *
        ) nogil
        void fill_intervals(const dissim_intervals *, int64_t, int64_t) nogil
        void split_detours(const dissim_triangles *, int64_t, int64_t, double *) nogil
        void take_roots(double *, int64_t) nogil
        void merge_records(
            const dissim_summary *, dissim_record *, const dissim_record *, int64_t
        ) nogil
        int64_t finish_records(
            const dissim_summary *, const dissim_record *, int64_t, const dissim_moments *
        ) nogil


cdef inline const moment_kernels *moment_kernels_for(size_t itemsize) noexcept nogil:
    return <const moment_kernels *>kernels_for(itemsize)


cdef inline dissim_box layout_of(array, int flags, Py_buffer *view) except *:
    """The sizes and byte strides of up to three axes, for a caller that keeps the NumPy array.

    This takes a tenth of a memoryview's time. Of the view, only the numbers and `buf` stay valid.
    """
    cdef dissim_box box
    cdef int axis
    box.sizes, box.strides = [1, 1, 1], [0, 0, 0]
    PyObject_GetBuffer(array, view, flags)
    for axis in range(min(view.ndim, 3)):
        box.sizes[axis], box.strides[axis] = view.shape[axis], view.strides[axis]
    PyBuffer_Release(view)
    return box


cdef inline void *memory_of_rows(array, int64_t rows, int64_t row_bytes, int flags=0) except? NULL:
    """The memory of a C-ordered array, which must have this many rows of this size."""
    cdef Py_buffer view
    cdef dissim_box box = layout_of(array, PyBUF_C_CONTIGUOUS | flags, &view)
    if box.sizes[0] != rows or view.len != rows * row_bytes:
        raise ValueError("a kernel's arrays must agree in shape and dtype")
    return view.buf


cdef inline bint is_stream(array, const Py_buffer *view) except -1:
    return view.len >= (1 << 16) * view.itemsize and array.flags.c_contiguous


cdef inline dissim_box box_of(array, Py_buffer *view) except *:
    """`layout_of` for aligned floats or doubles, with strides that count values."""
    cdef dissim_box box = layout_of(array, PyBUF_STRIDES, view)
    cdef int axis
    if view.ndim > 3 or view.itemsize not in (4, 8):
        raise ValueError("samples must be floats or doubles, in at most three axes")
    for axis in range(3):
        box.strides[axis] = box.strides[axis] // 4 if view.itemsize == 4 else box.strides[axis] // 8
    return box
