"""The bookkeeping of Borůvka's algorithm, in whose rounds each tree takes its cheapest way out."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from dissim._kernels.forest cimport root_of


def choose_edges(
    const floating[:, ::1] values,
    const int64_t[:, ::1] neighbours,
    const int64_t[::1] roots,
    unsigned char[::1] cursors,
    double[::1] bests,
    int64_t[::1] choosers,
):
    """Move each row's cursor to its first listed neighbour in another tree, or past the end.

    Each root gets the least such value in `bests` and the row that has it in `choosers`, or
    infinity and -1. Ties go to the lower row.
    """
    cdef int64_t row, root, k = values.shape[1]
    with nogil:
        bests[:] = INFINITY
        choosers[:] = -1
        for row in range(values.shape[0]):
            root = roots[row]
            while cursors[row] < k and roots[neighbours[row, cursors[row]]] == root:
                cursors[row] += 1
            if cursors[row] < k and (choosers[root] < 0 or values[row, cursors[row]] < bests[root]):
                bests[root], choosers[root] = values[row, cursors[row]], row


def join(
    const int64_t[::1] first,
    const int64_t[::1] second,
    int64_t[::1] roots,
    unsigned char[::1] taken,
):
    """Join the ends of each edge, and mark those that closed no cycle, as equal ones can."""
    cdef int64_t edge, row, a, b
    with nogil:
        for edge in range(first.shape[0]):
            a, b = root_of(&roots[0], first[edge]), root_of(&roots[0], second[edge])
            taken[edge] = a != b
            roots[max(a, b)] = min(a, b)
        for row in range(roots.shape[0]):
            roots[row] = roots[roots[row]]  # a parent is lower, and so is flat already
