"""A collection's arrays as the C core sees them, checked once and held for reuse."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDED,
    PyBuffer_Release,
    PyObject_GetBuffer,
)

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


cdef class Rows:
    """Real values (n, width), traces (n,), and duals like the values or None."""

    def __cinit__(self, str measure, values, traces, duals=None):
        cdef Buffer first = readable(values)
        self.measure = MEASURES[measure]
        if first.view.ndim != 2 or first.view.itemsize not in (4, 8):
            raise ValueError("a collection's rows must be a matrix of float32 or float64")
        self.itemsize = first.view.itemsize
        self.buffers, self.values, self.traces = [first], values, traces
        self.rows.values = first.view.buf
        self.rows.count, self.rows.width = first.view.shape[0], first.view.shape[1]
        self.rows.traces = self._hold(traces, 1)
        if duals is not None:
            self.rows.duals = self._hold(duals, 2)

    @property
    def shape(self):
        return self.rows.count, self.rows.width

    cdef const void *_hold(self, array, int ndim) except? NULL:
        cdef Buffer buffer = readable(array)
        if (
            buffer.view.ndim != ndim
            or <size_t>buffer.view.itemsize != self.itemsize
            or buffer.view.shape[0] != self.rows.count
            or (ndim == 2 and buffer.view.shape[1] != self.rows.width)
        ):
            raise ValueError("a collection's arrays must agree in shape and dtype")
        self.buffers.append(buffer)
        return buffer.view.buf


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
