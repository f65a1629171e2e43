"""Checks and normalises rows on their way into a collection."""

from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    MEASURE_COMPLEX,
    c_bool,
    dissim_geometry,
    dissim_kernels,
    dissim_rows,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Buffer, Pattern, Rows, readable

import numpy as np

ctypedef fused stored:
    float
    double


# These two take plain buffers, as choosing among fused types would slow every small call.
def first_nonfinite_row(rows):
    """The first row of a float matrix that holds a NaN or an infinity, or -1."""
    cdef Buffer values = readable(rows)
    cdef int64_t found, size = values.view.itemsize
    with nogil:
        found = kernels_for(size).first_nonfinite(values.view.buf, values.view.len // size)
    return found if found < 0 else found // values.view.shape[1]


def normalize(vectors, unit, undefined, const double[:, ::1] averages, const double[::1] roots):
    """Write the vectors at unit length; return the first row that is not finite, or -1."""
    cdef Buffer source = readable(vectors), target = readable(unit), flags = readable(undefined)
    cdef dissim_geometry geometry = dissim_geometry(source.view.shape[1], 1, NULL, NULL)
    cdef Buffer scratch = readable(np.empty(geometry.width))
    cdef int64_t found
    if averages is not None:
        geometry.parts = averages.shape[0]
        geometry.averages = &averages[0, 0]
    if roots is not None:
        geometry.roots = &roots[0]
    with nogil:
        found = kernels_for(source.view.itemsize).normalize(
            &geometry, source.view.buf, source.view.shape[0], target.view.buf,
            target.view.itemsize == 4, <c_bool *>flags.view.buf, <double *>scratch.view.buf
        )
    return found


def normalize_sparse(
    Rows source not None,
    Pattern target not None,
    stored[::1] values,
    int64_t[::1] counts,
    unsigned char[::1] undefined,
    int64_t start,
    int64_t stop,
):
    """Like `normalize`, into the values and the target's columns and fills.

    Each row starts where it does in the source, and `counts` gets its new length.
    """
    cdef const dissim_kernels *kernels = kernels_for(source.itemsize)
    cdef unsigned char[::1] scratch = np.empty(
        kernels.sparse_ingest_bytes(source.rows.pattern.longest), np.uint8
    )
    cdef dissim_rows unit = source.rows
    cdef int64_t found
    unit.values, unit.pattern = &values[0], target.pattern
    with nogil:
        found = kernels.normalize_sparse(
            &source.rows, 2 if source.measure == MEASURE_COMPLEX else 1, &unit,
            sizeof(stored) == 4, start, stop, &counts[0], <c_bool *>&undefined[0], &scratch[0]
        )
    return found
