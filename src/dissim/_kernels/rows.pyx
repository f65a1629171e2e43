"""A collection's arrays as the C core sees them, checked once and held for reuse."""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDED,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    FORM_ABSCOS,
    FORM_COS,
    FORM_COS2,
    FORM_DOT,
    FORM_ROOT,
    FORM_SQUARED,
    MEASURE_COMPLEX,
    MEASURE_EXPECTED,
    MEASURE_REAL,
)
from dissim._kernels.dispatch cimport kernels_for

import numpy as np

from dissim._errors import row_error

# Merging a stored value costs as much as reading this many dense ones.
cdef int MERGE_WORK = 16

cdef object empty = np.empty, ndarray = np.ndarray
cdef object INT32 = np.dtype("i4"), INT64 = np.dtype("i8")
cdef dict MEASURES = {
    "expected": MEASURE_EXPECTED, "real": MEASURE_REAL, "complex": MEASURE_COMPLEX
}
cdef dict FORMS = {
    "squared": FORM_SQUARED,
    "root": FORM_ROOT,
    "sine": FORM_ROOT,
    "cos": FORM_COS,
    "abscos": FORM_ABSCOS,
    "cos2": FORM_COS2,
    "dot": FORM_DOT,
}


@cython.freelist(8)
@cython.no_gc
cdef class Buffer:
    """An array's memory, whatever its dtype, pinned while this object lives."""

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef Buffer readable(array):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    PyObject_GetBuffer(array, &buffer.view, PyBUF_C_CONTIGUOUS)
    return buffer


cdef Buffer writable(array):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    PyObject_GetBuffer(array, &buffer.view, PyBUF_STRIDED)
    return buffer


@cython.freelist(8)
@cython.no_gc
cdef class Scratch:
    """Working memory, freed with this object."""

    def __dealloc__(self):
        PyMem_Free(self.memory)


cdef Scratch scratch_of(size_t size):
    cdef Scratch scratch = Scratch.__new__(Scratch)
    scratch.memory = PyMem_Malloc(size)
    if scratch.memory == NULL:
        raise MemoryError(f"cannot allocate {size} bytes of working memory")
    return scratch


cdef void *memory_of(array) except? NULL:
    """Where the array's memory lies, for a caller that keeps the array."""
    if array is None:
        return NULL
    cdef Buffer buffer = readable(array)
    return buffer.view.buf


cdef list in_one_block(list layouts):
    """New vectors of these lengths and dtypes. Large ones that share an allocation get huge pages
    sooner, and are not handed back to the OS, only to be faulted in again by the next call."""
    cdef list starts = [0], vectors = []
    cdef int64_t size = 0, length, itemsize
    for length, dtype in layouts:
        itemsize = dtype.itemsize
        size += (length * itemsize + 63) // 64 * 64
        starts.append(size)
    block = None if size < 1 << 17 else empty(size, "u1")
    # Not a comprehension: if its list cannot grow, Cython releases the item twice.
    for (length, dtype), start in zip(layouts, starts):
        vectors.append(
            empty(length, dtype) if block is None else ndarray(length, dtype, block, start)
        )
    return vectors


cdef as_native(array, dtype):
    """The array in this dtype, contiguous and aligned; itself if it is all that."""
    flags = array.flags
    if array.dtype is dtype and flags.c_contiguous and flags.aligned:
        return array
    return np.require(array, dtype, ["C", "A"])


cdef class Pattern:
    """The offsets and columns of sparse rows, checked. Tidy ones ascend within each row.

    Without `checks_columns`, only a kernel that checks them itself may read the columns.
    """

    def __init__(
        self, starts, columns, int64_t features, str name, *, bint is_tidy, bint checks_columns=True
    ):
        for each in starts, columns:
            if each.ndim != 1 or each.dtype.kind not in "iu":
                raise ValueError(f"{name} is damaged: its sparse indices are not lists of integers")
        self.starts = starts.astype(INT64)
        self.count, self.features = len(starts) - 1, features
        self.pattern.starts = <const int64_t *>memory_of(self.starts)
        self._set_columns(columns, columns.dtype != INT32)
        cdef int64_t broken = 0, room = len(columns)
        cdef dissim_pattern pattern = self.pattern
        if not checks_columns:
            pattern.columns = NULL
        if self.count >= 0 and 0 <= features < 2**62 and pattern.starts[0] == 0:
            with nogil:
                broken = kernels_for(8).first_broken_row(
                    &pattern, self.count, room, features, is_tidy
                )
        if broken >= 0:
            raise row_error(
                f"{name} is damaged: the sparse indices of", broken,
                " are out of order or out of range; build it again"
            )
        self.entries, self.pattern.longest = pattern.starts[self.count], pattern.longest
        if is_tidy:  # so that any two collections of one width agree
            self._set_columns(self.columns, features >= 2**31)

    @property
    def shape(self):
        return self.count, self.features

    cdef _set_columns(self, columns, bint is_wide):
        self.columns = as_native(columns, INT64 if is_wide else INT32)
        self.pattern.columns, self.pattern.is_wide = memory_of(self.columns), is_wide

    cpdef Pattern completed(self, fills, roots, columns=None):
        """The same rows with fills and roots, each perhaps None, and perhaps in other columns."""
        cdef Pattern twin = Pattern.__new__(Pattern)
        twin.pattern, twin.starts, twin.columns = self.pattern, self.starts, self.columns
        twin.count, twin.features, twin.entries = self.count, self.features, self.entries
        if columns is not None:
            twin._set_columns(columns, self.features >= 2**31)
        for array, length in (fills, self.count), (roots, self.features):
            if array is not None and (array.shape != (length,) or array.dtype.char not in "dD"):
                raise ValueError("a collection's arrays must agree in shape and dtype")
        twin.fills, twin.roots = fills, roots
        twin.pattern.fills = <const double *>memory_of(fills)
        twin.pattern.roots = <const double *>memory_of(roots)
        kernels_for(8).weigh(&twin.pattern, self.features)
        return twin


@cython.freelist(8)
@cython.no_gc
cdef class Rows:
    """Real values (n, width), traces (n,), and duals like the values or None.

    With a pattern the rows are sparse, and the values are a vector of those stored.
    """

    def __init__(self, str measure, values, traces, duals=None, Pattern pattern=None):
        self.measure = MEASURES[measure]
        if values.ndim != 1 + (pattern is None) or values.itemsize not in (4, 8):
            raise ValueError("a collection's rows must be a matrix of float32 or float64")
        self.itemsize = values.itemsize
        self.values, self.traces, self.pattern = values, traces, pattern
        cdef tuple shape = values.shape
        cdef int parts = 2 if self.measure == MEASURE_COMPLEX else 1
        if pattern is None:
            self.rows.count, self.rows.width = shape
        else:
            self.rows.count, self.rows.width = pattern.count, pattern.features * parts
            self.rows.pattern, shape = pattern.pattern, (pattern.entries * parts,)
            if pattern.fills is not None and pattern.fills.itemsize != 8 * parts:
                raise ValueError("a collection's arrays must agree in shape and dtype")
        self.value_buffer = self._checked(values, shape)
        self.trace_buffer = self._checked(traces, (self.rows.count,))
        self.rows.values, self.rows.traces = self.value_buffer.view.buf, self.trace_buffer.view.buf
        if duals is not None:
            self.dual_buffer = self._checked(duals, shape)
            self.rows.duals = self.dual_buffer.view.buf

    @property
    def is_streamed(self):
        return self.stream != NULL

    @property
    def is_complex(self):
        return self.measure == MEASURE_COMPLEX

    @property
    def has_duals(self):
        return self.dual_buffer is not None

    @property
    def count(self):
        return self.rows.count

    @property
    def shape(self):
        return self.rows.count, self.rows.width

    @property
    def columns(self):
        """The column of each stored value, or None if the rows are dense."""
        return None if self.pattern is None else self.pattern.columns

    @property
    def work(self):
        """The width of a dense row that costs the pair kernel as much as a typical row here."""
        if self.pattern is None:
            return self.rows.width
        return MERGE_WORK * (len(self.values) // max(self.rows.count, 1) + 1)

    cdef Buffer _checked(self, array, tuple shape):
        cdef Buffer buffer = readable(array)
        if array.shape != shape or <size_t>buffer.view.itemsize != self.itemsize:
            raise ValueError("a collection's arrays must agree in shape and dtype")
        if <size_t>buffer.view.buf % self.itemsize:
            raise ValueError("a collection's arrays must be aligned")
        return buffer


cdef dissim_pairs pairs_of(Rows a, Rows b, str form) except *:
    """a against b, or against itself if b is None."""
    cdef dissim_pairs pairs
    pairs.is_self = b is None
    if b is None:
        b = a
    if (
        a.measure != b.measure
        or a.itemsize != b.itemsize
        or a.rows.width != b.rows.width
        or (a.rows.duals == NULL) != (b.rows.duals == NULL)
    ):
        raise ValueError("the two collections' rows must agree in kind, width and dtype")
    pairs.a, pairs.b, pairs.measure, pairs.form = a.rows, b.rows, a.measure, FORMS[form]
    return pairs
