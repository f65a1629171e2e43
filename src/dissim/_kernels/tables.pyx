"""Finds out whether the kernels can read tables where they lie, and copies those that need it."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t

from dissim._kernels.moments_core cimport (
    box_of,
    dissim_box,
    dissim_samples,
    is_stream,
    layout_of,
    memory_of_rows,
    moment_kernels_for,
)

import numpy as np

cdef object NDARRAY = np.ndarray, empty = np.empty, INT64 = np.dtype("i8")


cdef class Tables:
    """Where each object's table lies, and how many rows each has and all have."""

    def __dealloc__(self):
        PyMem_Free(self.each)


def tables_if_alike(list arrays not None):
    """Tables, if they are all aligned 2-D arrays of one width and float dtype; else None."""
    cdef Py_buffer view
    cdef dissim_box box
    cdef Py_ssize_t i, count = len(arrays)
    if not count or type(arrays[0]) is not NDARRAY or arrays[0].ndim != 2:
        return None
    dtype = arrays[0].dtype
    if dtype.char not in "fd" or not dtype.isnative:
        return None
    cdef Tables tables = Tables.__new__(Tables)
    tables.arrays, tables.lengths = tuple(arrays), empty(count, INT64)
    tables.width, tables.itemsize = arrays[0].shape[1], dtype.itemsize
    tables.each = <dissim_samples *>PyMem_Malloc(count * sizeof(dissim_samples))
    if tables.each == NULL:
        raise MemoryError("cannot allocate working memory for the samples")
    cdef int64_t *lengths = <int64_t *>memory_of_rows(tables.lengths, count, 8, PyBUF_WRITABLE)
    cdef int shift = 2 if tables.itemsize == 4 else 3
    for i, array in enumerate(tables.arrays):
        if type(array) is not NDARRAY or array.dtype is not dtype:
            return None
        box = layout_of(array, PyBUF_STRIDES, &view)
        if view.ndim != 2 or box.sizes[1] != tables.width or (
            <size_t>view.buf | box.strides[0] | box.strides[1]
        ) & (view.itemsize - 1):
            return None
        tables.each[i] = dissim_samples(
            view.buf, 1, box.sizes[0], 0, box.strides[0] >> shift, box.strides[1] >> shift, NULL,
            0, 0, is_stream(array, &view)
        )
        lengths[i], tables.rows = box.sizes[0], tables.rows + box.sizes[0]
    return tables


def copy_table(table, out):
    """Copy an aligned table of any strides to a C-ordered one of its shape and dtype."""
    cdef Py_buffer target, view
    cdef dissim_box box = box_of(table, &view)
    layout_of(out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE, &target)
    if view.ndim != 2 or view.len != target.len:
        raise ValueError("the table must fit its copy")
    box.steps = [box.sizes[1], 1, 0]
    with nogil:
        moment_kernels_for(view.itemsize).gather(&box, view.buf, target.buf)
