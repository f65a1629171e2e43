"""Checks and normalises rows on their way into a collection; see csrc/intake.h."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyObject_GetBuffer
from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    MEASURE_COMPLEX,
    MEASURE_EXPECTED,
    MEASURE_REAL,
    UNIT_PADDING,
    dissim_array,
    dissim_geometry,
    dissim_intake,
    dissim_kernels,
    dissim_spread,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Buffer, Rows, Scratch, readable, scratch_of

import numpy as np

from dissim import _aligned

cdef object ndarray = np.ndarray, memmap = np.memmap, empty = np.empty, zeros = np.zeros
cdef object FLOAT32 = np.dtype("f4"), FLOAT64 = np.dtype("f8")
cdef object COMPLEX64 = np.dtype("c8"), COMPLEX128 = np.dtype("c16")
cdef Py_ssize_t LEAST_ALIGNED = _aligned.LEAST_BYTES
cdef object NO_FLOATS = empty(0, FLOAT32), NO_DOUBLES = empty(0, FLOAT64)

cdef enum:
    SMALL_BYTES = 1 << 20  # no second worker would help to read less
    # Beside more rows than fill this with one value each, converting a side whole costs little.
    THIN_BYTES = 400
    LONGEST_COPIED_ROW = 1 << 12  # in bytes, so that a window of rows stays in cache
    LONGEST_ROW_BY_COLUMNS = 1 << 16  # of which a window takes dozens, however long they are


@cython.final
cdef class Geometry:
    """What is done to a row of `parts` reals per feature; with 0 parts, it is a mean."""

    cdef dissim_geometry geometry
    cdef Buffer averages, roots

    def __cinit__(self, int parts, averages=None, roots=None, bint allows_undefined=False):
        self.geometry.parts, self.geometry.allows_undefined = parts, allows_undefined
        if averages is not None:
            self.averages = readable(averages)
            self.geometry.averages = <const double *>self.averages.view.buf
        if roots is not None:
            self.roots = readable(roots)
            self.geometry.roots = <const double *>self.roots.view.buf


MEANS = Geometry(0)


@cython.final
@cython.freelist(8)
@cython.no_gc
cdef class Source:
    """A matrix that the kernels can read as it lies."""

    cdef dissim_intake intake
    cdef Buffer buffer
    cdef Geometry geometry
    cdef object dtype  # of one real
    cdef Py_ssize_t itemsize
    cdef bint is_c_ordered

    def take(self, values not None, traces):
        """Write the rows, and mark undefined ones in the zeroed traces. Returns the first row
        that is refused, or -1."""
        cdef Buffer target = readable(values), marks = None if traces is None else readable(traces)
        if target.view.itemsize != self.itemsize and not self.is_c_ordered:
            raise ValueError("only C-ordered rows can change their dtype")
        self.intake.gives_floats = target.view.itemsize == 4
        return self._take(target.view.buf, NULL if marks is None else marks.view.buf)

    cdef int64_t _take(self, void *values, void *traces) except -2:
        cdef int64_t refused, count = self.intake.array.count
        cdef Scratch scratch = scratch_of(
            0 if traces == NULL else 8 * (self.intake.array.width + UNIT_PADDING)
        )
        with nogil:
            refused = kernels_for(self.itemsize).take(
                &self.intake, 0, count, values, traces, <double *>scratch.memory
            )
        return refused

    def add_up(self, bint is_squared, double factor, traces not None):
        """Write these spreads' traces. Returns whether all is finite, and none is negative."""
        cdef Buffer target = readable(traces)
        return self._add_up(is_squared, factor, target.view.buf, target.view.itemsize)

    cdef bint _add_up(self, bint is_squared, double factor, void *traces, int itemsize) except -1:
        cdef const dissim_kernels *kernels = kernels_for(self.itemsize)
        cdef dissim_spread spread = dissim_spread(self.intake.array, is_squared, factor)
        cdef Scratch scratch = scratch_of(kernels.spread_bytes(&spread.array))
        cdef bint is_good
        with nogil:
            is_good = kernels.add_spreads(
                &spread, 0, spread.array.count, traces, itemsize == 4, scratch.memory
            )
        return is_good


cpdef Source source_of(matrix, Geometry geometry):
    """The source for an aligned matrix of native floats, or complex numbers; else None."""
    if geometry is None or (type(matrix) is not ndarray and type(matrix) is not memmap):
        return None
    cdef int parts = max(geometry.geometry.parts, 1)
    dtype = matrix.dtype
    cdef Source source = Source.__new__(Source)
    if dtype is FLOAT32 if parts == 1 else dtype is COMPLEX64:
        source.dtype, source.itemsize = FLOAT32, 4
    elif dtype is FLOAT64 if parts == 1 else dtype is COMPLEX128:
        source.dtype, source.itemsize = FLOAT64, 8
    elif dtype.char in ("fd" if parts == 1 else "FD") and dtype.isnative:
        return source_of(matrix.view(dtype.char), geometry)  # as unpickled arrays have
    else:
        return None
    source.buffer, source.geometry = Buffer.__new__(Buffer), geometry
    cdef Py_buffer *view = &source.buffer.view
    PyObject_GetBuffer(matrix, view, PyBUF_STRIDES)
    cdef Py_ssize_t size = source.itemsize
    if view.ndim != 2 or (<Py_ssize_t>view.buf | view.strides[0] | view.strides[1]) & (size - 1):
        return None
    cdef dissim_array array = dissim_array(
        view.buf, view.shape[0], view.shape[1] * parts, view.strides[0] // size,
        view.strides[1] // size if view.shape[1] > 1 else parts, False
    )
    source.is_c_ordered = array.feature_step == parts and (
        array.row_step == array.width or array.count < 2
    )
    if parts == 2 and array.feature_step == 2:
        array.feature_step = 1
    else:
        array.has_pairs = parts == 2
    source.intake = dissim_intake(array, geometry.geometry, size == 4)
    return source


cdef Rows rows_for(Source source):
    cdef Rows rows = Rows.__new__(Rows)
    cdef int parts = source.intake.geometry.parts
    rows.measure = MEASURE_COMPLEX if parts == 2 else MEASURE_REAL if parts else MEASURE_EXPECTED
    rows.itemsize = source.itemsize
    rows.rows.count, rows.rows.width = source.intake.array.count, source.intake.array.width
    return rows


def small_rows(matrix, Geometry geometry, std=None, var=None):
    """A small float matrix as read-only rows, with any spread given for every value.

    Returns None for all else, bad input included, which the caller then takes the long way.
    """
    cdef Source spread = None, source = source_of(matrix, geometry)
    if source is None or not 0 < source.buffer.view.len < SMALL_BYTES:
        return None
    cdef Rows rows = rows_for(source)
    if std is not None or var is not None:
        spread = source_of(var if std is None else std, geometry)
        if spread is None or (std is not None and var is not None) or not (
            spread.intake.array.count == rows.rows.count
            and spread.intake.array.width == rows.rows.width
        ):
            return None
    allocate = empty if source.buffer.view.len < LEAST_ALIGNED else _aligned.empty
    rows.values = allocate((rows.rows.count, rows.rows.width), source.dtype)
    rows.traces = zeros(rows.rows.count, source.dtype)
    rows.value_buffer, rows.trace_buffer = readable(rows.values), readable(rows.traces)
    cdef void *values = rows.value_buffer.view.buf
    cdef void *traces = rows.trace_buffer.view.buf
    if source._take(values, traces if geometry.geometry.parts else NULL) >= 0 or not (
        spread is None or spread._add_up(std is None, 1, traces, source.itemsize)
    ):
        return None
    rows.rows.values, rows.rows.traces = values, traces
    rows.values.setflags(False)
    rows.traces.setflags(False)
    return rows


def streamed_rows(matrix, Geometry geometry, Rows other not None, bint is_paired, refuse):
    """A float matrix as rows that are taken in only as they meet `other`; None if that cannot
    be, or would not pay. `refuse` must raise the error that its first bad row deserves."""
    cdef Source source = source_of(matrix, geometry)
    if source is None or <size_t>source.itemsize != other.itemsize or not (
        source.intake.array.width == other.rows.width and source.buffer.view.len
        and other.rows.count
    ):
        return None
    cdef bint by_columns = abs(source.intake.array.row_step) < abs(source.intake.array.feature_step)
    if by_columns and other.rows.width * source.itemsize > LONGEST_ROW_BY_COLUMNS:
        return None
    if not is_paired and (
        other.rows.count * source.itemsize > THIN_BYTES
        or other.rows.count > 3 and other.rows.width * source.itemsize > LONGEST_COPIED_ROW
        and (geometry.geometry.parts or not source.is_c_ordered)
    ):
        return None
    cdef Rows rows = rows_for(source)
    rows.values = NO_FLOATS if source.itemsize == 4 else NO_DOUBLES
    rows.stream, rows.intake, rows.refuse = &source.intake, source, refuse
    return rows
