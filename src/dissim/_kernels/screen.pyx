"""The integer screen: sketching rows as bytes, and scanning one sketch against another."""

cimport cython
from libc.stdint cimport int8_t, int64_t, uintptr_t

from dissim._kernels.collect cimport Collector
from dissim._kernels.core cimport (
    DISSIM_PANEL,
    MEASURE_COMPLEX,
    dissim_block,
    dissim_codes,
    dissim_frame,
    dissim_kernels,
    dissim_sketch,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Buffer, Rows, readable, writable

import numpy as np

PANEL = DISSIM_PANEL


def orthonormalize(double[:, ::1] vectors not None):
    with nogil:
        kernels_for(8).orthonormalize(&vectors[0, 0], vectors.shape[0], vectors.shape[1])


@cython.final
cdef class Frame:
    """How rows like these are embedded; see dissim_frame."""

    cdef dissim_frame frame
    cdef const dissim_kernels *kernels
    cdef Buffer centre, basis

    def __cinit__(
        self, Rows rows not None, centre=None, bint aligns=False, double scale=1,
        double least_trace=0, basis=None
    ):
        self.kernels = kernels_for(rows.itemsize)
        self.frame.measure, self.frame.width = rows.measure, rows.rows.width
        self.frame.aligns, self.frame.scale, self.frame.least_trace = aligns, scale, least_trace
        if centre is not None:
            self.centre = readable(centre)
            self.frame.centre = self.centre.view.buf
        if basis is not None:
            self.basis = readable(basis)
            self.frame.basis, self.frame.rank = <const float *>self.basis.view.buf, len(basis)

    cdef int lines_per_row(self, bint is_query):
        return 2 if is_query and self.frame.measure == MEASURE_COMPLEX else 1

    def embed(self, Rows rows not None, bint is_query, const int64_t[::1] chosen not None):
        """The lines of the chosen rows, before any projection."""
        cdef int64_t at, lines = self.lines_per_row(is_query)
        embedded = np.empty((chosen.shape[0] * lines, self.frame.width), np.float32)
        cdef float[:, ::1] view = embedded
        with nogil:
            for at in range(chosen.shape[0]):
                self.kernels.embed(
                    &self.frame, &rows.rows, is_query, chosen[at], &view[at * lines, 0]
                )
        return embedded


@cython.final
cdef class Sketch:
    """Room for the codes of some rows, which `fill` writes."""

    cdef dissim_sketch sketch
    cdef Frame frame
    cdef Rows rows
    cdef Buffer memory
    cdef char *free

    def __cinit__(self, Frame frame not None, Rows rows not None, bint is_query):
        cdef int64_t count = rows.rows.count * frame.lines_per_row(is_query)
        cdef int64_t lines = (count + DISSIM_PANEL - 1) // DISSIM_PANEL * DISSIM_PANEL
        cdef int64_t full = frame.kernels.code_bytes(lines, frame.frame.width)
        cdef int64_t projected = frame.kernels.code_bytes(lines, frame.frame.rank)
        self.frame, self.rows, self.sketch.is_query = frame, rows, is_query
        self.memory = writable(np.zeros(full + projected + 6 * 4 * lines + 64, np.uint8))
        self.free = <char *>self.memory.view.buf + -<uintptr_t>self.memory.view.buf % 64
        self.sketch.full = self._take_codes(full, lines)
        self.sketch.projected = self._take_codes(projected, lines)
        self.sketch.norms = <float *>self._take(4 * lines)
        self.sketch.offsets = <float *>self._take(4 * lines)

    cdef void *_take(self, int64_t size) noexcept:
        self.free += size
        return self.free - size

    cdef dissim_codes _take_codes(self, int64_t size, int64_t lines) noexcept:
        cdef dissim_codes codes
        codes.codes = <int8_t *>self._take(size)
        codes.steps = <float *>self._take(4 * lines)
        codes.errors = <float *>self._take(4 * lines)
        return codes

    def fill(self, int64_t start, int64_t stop):
        cdef const dissim_kernels *kernels = self.frame.kernels
        cdef Buffer scratch = writable(
            np.empty(kernels.sketch_scratch_bytes(&self.frame.frame, stop - start), np.uint8)
        )
        with nogil:
            kernels.sketch(
                &self.frame.frame, &self.rows.rows, &self.sketch, start, stop, scratch.view.buf
            )

    def scan(
        self, Sketch queries not None, Collector collector not None,
        int64_t top, int64_t bottom, int64_t left, int64_t right
    ):
        """Search a block of the queries against these rows."""
        cdef const dissim_kernels *kernels = self.frame.kernels
        cdef Buffer scratch = writable(
            np.empty(kernels.scan_scratch_bytes(&self.frame.frame, bottom - top), np.uint8)
        )
        with nogil:
            kernels.scan(
                &collector.c, &self.frame.frame, &queries.sketch, &self.sketch,
                dissim_block(top, bottom, left, right), scratch.view.buf
            )
