"""The kernels of dissim.bounds; see csrc/bounds.h."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from dissim._kernels.core cimport FORM_ABSCOS, FORM_COS, FORM_COS2, FORM_ROOT, FORM_SQUARED
from dissim._kernels.moments_core cimport (
    DISSIM_INTERVAL_PADDING,
    dissim_corner,
    dissim_intervals,
    dissim_triangles,
    memory_of_rows,
    moment_kernels_for,
)
from dissim._kernels.rows cimport Scratch, scratch_of

cdef enum:
    TASK = 1 << 20  # values between looks for Ctrl-C

PADDING = DISSIM_INTERVAL_PADDING

cdef dict FORMS = {
    "squared": FORM_SQUARED, "sine": FORM_ROOT, "cos": FORM_COS, "abscos": FORM_ABSCOS,
    "cos2": FORM_COS2,
}


@cython.final
cdef class Intervals:
    """The two sides that csrc/bounds.h describes, in float64 arrays. Threads may share it."""

    cdef dissim_intervals job
    cdef int64_t rows
    cdef tuple arrays

    def __cinit__(
        self, a, a_residuals, b, b_residuals, int64_t columns, int parts, double padding,
        double margin
    ):
        cdef dissim_intervals *job = &self.job
        self.arrays = a, a_residuals, b, b_residuals
        self.rows, job.columns, job.parts = len(a), columns, 2 if parts == 2 else 1
        job.pivots, job.padding, job.margin = len(b) // job.parts, padding, margin
        cdef int64_t width = job.parts * job.pivots, padded = -job.columns % PADDING + job.columns
        job.a = <double *>memory_of_rows(a, self.rows, width * 8)
        job.a_residuals = <double *>memory_of_rows(a_residuals, self.rows, 8)
        job.b = <double *>memory_of_rows(b, width, padded * 8)
        job.b_residuals = <double *>memory_of_rows(b_residuals, padded, 8)

    def fill(self, str form, list matrices not None, bint is_self, slice rows not None):
        """Write these rows of the estimates, or of the low and high ends."""
        cdef dissim_intervals job = self.job
        job.form, job.is_self = FORMS[form], is_self and self.rows == job.columns
        cdef int64_t top, bottom, reals = job.parts if job.form == FORM_COS else 1
        cdef int64_t itemsize = 4 if matrices[0].itemsize == 4 * reals else 8
        cdef int64_t row_bytes = job.columns * reals * itemsize
        job.low = memory_of_rows(matrices[0], self.rows, row_bytes, PyBUF_WRITABLE)
        if len(matrices) > 1:
            job.high = memory_of_rows(matrices[1], self.rows, row_bytes, PyBUF_WRITABLE)
        top, bottom, _ = rows.indices(self.rows)
        with nogil:
            moment_kernels_for(itemsize).fill_intervals(&job, top, bottom)


def split_detours(list rows not None, list duals not None, double noise, double growth, out):
    """Fill `out`, (5, triangles), from three corners that are all float64 or all complex128."""
    cdef dissim_triangles job
    cdef int64_t corner, count, start = 0, stop
    job.count, job.parts = out.shape[1], 2 if rows[0].itemsize == 16 else 1
    job.width, job.noise, job.growth = rows[0].shape[1] * job.parts, noise, growth
    job.out = <double *>memory_of_rows(out, 5, 8 * job.count, PyBUF_WRITABLE)
    for corner in range(3):
        count = 1 if len(rows[corner]) == 1 else job.count
        job.corners[corner] = dissim_corner(
            <double *>memory_of_rows(rows[corner], count, 8 * job.width),
            <double *>memory_of_rows(duals[corner], count, 8 * job.width),
            job.width * (count > 1)
        )
    cdef Scratch scratch = scratch_of(4 * 8 * job.width)
    while start < job.count:
        stop = min(start + TASK // (job.width + 8) + 1, job.count)
        with nogil:
            moment_kernels_for(8).split_detours(&job, start, stop, <double *>scratch.memory)
        PyErr_CheckSignals()
        start = stop


def take_roots(values):
    """Replace each entry of a contiguous float64 vector by its square root."""
    cdef int64_t count = len(values)
    cdef double *memory = <double *>memory_of_rows(values, count, 8, PyBUF_WRITABLE)
    with nogil:
        moment_kernels_for(8).take_roots(memory, count)
