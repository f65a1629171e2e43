"""Checks and normalises rows on their way into a collection."""

from cython cimport floating
from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    MEASURE_COMPLEX,
    c_bool,
    dissim_geometry,
    dissim_kernels,
    dissim_rows,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Pattern, Rows

import numpy as np

ctypedef fused stored:
    float
    double


def first_nonfinite_row(const floating[:, ::1] rows):
    """The first row that holds a NaN or an infinity, or -1."""
    cdef int64_t found
    with nogil:
        found = kernels_for(sizeof(floating)).first_nonfinite(
            &rows[0, 0], rows.shape[0] * rows.shape[1]
        )
    return found if found < 0 else found // rows.shape[1]


def normalize(
    const floating[:, ::1] vectors,
    stored[:, ::1] unit,
    unsigned char[::1] undefined,
    const double[:, ::1] averages,
    const double[::1] roots,
):
    """Write the vectors at unit length; return the first row that is not finite, or -1."""
    cdef dissim_geometry geometry = dissim_geometry(vectors.shape[1], 1, NULL, NULL)
    cdef double[::1] scratch = np.empty(geometry.width)
    cdef int64_t found
    if averages is not None:
        geometry.parts = averages.shape[0]
        geometry.averages = &averages[0, 0]
    if roots is not None:
        geometry.roots = &roots[0]
    with nogil:
        found = kernels_for(sizeof(floating)).normalize(
            &geometry, &vectors[0, 0], vectors.shape[0], &unit[0, 0], sizeof(stored) == 4,
            <c_bool *>&undefined[0], &scratch[0]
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
