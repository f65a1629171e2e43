"""The loops of k-means: assigning rows to centres, and summing them by cluster."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from dissim._kernels.cluster cimport (
    SHORTCUT_NONE,
    SHORTCUT_SCREEN,
    SHORTCUT_TABLE,
    TALLY_PRODUCTS,
    TALLY_ROWS,
    TALLY_SCATTER,
    cluster_kernels,
    cluster_kernels_for,
    dissim_assignment,
    dissim_folds,
)
from dissim._kernels.core cimport dissim_pairs
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Buffer, Rows, Scratch, memory_of, pairs_of, readable, scratch_of
from dissim._kernels.tiles cimport Plan

import numpy as np

cdef object empty = np.empty, INT64 = np.dtype("i8")
cdef dict TERMS = {"rows": TALLY_ROWS, "scatter": TALLY_SCATTER, "products": TALLY_PRODUCTS}
cdef dict SHORTCUTS = {None: SHORTCUT_NONE, "screen": SHORTCUT_SCREEN, "table": SHORTCUT_TABLE}

cdef enum:
    MOST_BATCH_ROWS = 512
    BATCH_BYTES = 1 << 17


@cython.final
cdef class Assignment:
    """One pass of the rows (the plan's b) over the centres (its a); see dissim_assignment.

    The labels and margins are those for the centres `before`, or are ignored if that is None.
    `changed` tells, for each cluster, whether a row has come or gone.
    """

    cdef Plan plan
    cdef const cluster_kernels *kernels
    cdef dissim_assignment state
    cdef list held
    cdef readonly object changed

    def __cinit__(
        self, Plan plan not None, Rows before, labels, margins, double relative, double absolute,
        shortcut
    ):
        cdef int64_t count = plan.a.rows.count, size
        self.plan, self.held = plan, [labels, margins]
        self.kernels, self.changed = cluster_kernels_for(plan.a.itemsize), np.zeros(count, bool)
        # A batch should stay in the cache, yet repay packing the centres for it.
        size = max(BATCH_BYTES // (plan.a.itemsize * (plan.width + 1)), min(count, 96))
        size = min((min(size, MOST_BATCH_ROWS) + 15) // 16 * 16, plan.b.rows.count)
        self.state = dissim_assignment(
            <int64_t *>memory_of(labels), <double *>memory_of(margins), NULL, relative, absolute,
            size, SHORTCUTS[shortcut], NULL
        )
        if before is not None:
            self._find_losses(before)
        if shortcut is not None:
            size = self.kernels.prepare_centres(&plan.plan.pairs, &self.state)
            self.state.prepared = self._new(size)
            with nogil:
                self.kernels.prepare_centres(&plan.plan.pairs, &self.state)

    cdef void *_new(self, int64_t size) except NULL:
        array = np.empty(size, np.uint8)
        self.held.append(array)
        return memory_of(array)

    cdef _find_losses(self, Rows before):
        """A row's margin shrinks by its own centre's move, and by the longest of the others."""
        cdef dissim_pairs pairs = pairs_of(before, self.plan.a, "root")
        cdef double *losses = <double *>self._new(16 * pairs.a.count)
        cdef void *moves = losses + pairs.a.count
        cdef double move, longest = 0, next_longest = 0
        cdef int64_t at
        with nogil:
            kernels_for(before.itemsize).paired(&pairs, 0, pairs.a.count, moves)
            for at in range(pairs.a.count):
                move = (<float *>moves)[at] if before.itemsize == 4 else (<double *>moves)[at]
                move = losses[at] = move * (1 + 2 * self.state.relative) + self.state.absolute
                longest, next_longest = max(longest, move), max(next_longest, min(longest, move))
            for at in range(pairs.a.count):
                losses[at] += next_longest if losses[at] == longest else longest
        self.state.losses = losses

    def new_scratch(self):
        return np.empty(self.kernels.assign_bytes(&self.plan.plan, &self.state), np.uint8)

    def run(self, int64_t start, int64_t stop, scratch):
        """Assign these rows; return those that moved, and their former labels."""
        cdef int64_t clusters = self.plan.a.rows.count, count, at
        changes, touched = np.empty((2, stop - start), np.int64), np.zeros(clusters + 1, bool)
        cdef int64_t *moved = <int64_t *>memory_of(changes)
        cdef int64_t *former = moved + (stop - start)
        cdef char *is_touched = <char *>memory_of(touched) + 1  # with a place for the label -1
        cdef char *changed = <char *>memory_of(self.changed)
        cdef void *memory = memory_of(scratch)
        with nogil:
            count = self.kernels.assign(
                &self.plan.plan, &self.state, start, stop, moved, former, memory
            )
            for at in range(count):
                is_touched[former[at]] = is_touched[self.state.labels[moved[at]]] = True
        for at in range(clusters):
            changed[at] |= is_touched[at]
        return changes[0, :count], changes[1, :count]


def clear_winners(values, double relative, double absolute):
    """Labels from the centres' squared values (k, n), -1 for close calls, and how many are."""
    cdef Buffer source = readable(values)
    cdef int64_t doubtful, centres = source.view.shape[0], rows = source.view.shape[1]
    labels = empty(rows, INT64)
    cdef dissim_assignment state = dissim_assignment(
        <int64_t *>memory_of(labels), NULL, NULL, relative, absolute, 0, SHORTCUT_NONE, NULL
    )
    with nogil:
        doubtful = cluster_kernels_for(source.view.itemsize).clear_winners(
            &state, source.view.buf, centres, rows
        )
    return labels, doubtful


def has_moved_far(Rows before not None, Rows after not None, double floor, double tol):
    """Whether a centre has moved beyond the floor and `tol` of the way to the next in the list."""
    cdef dissim_pairs moves = pairs_of(before, after, "root"), gaps = pairs_of(after, after, "root")
    cdef const cluster_kernels *kernels = cluster_kernels_for(after.itemsize)
    cdef int64_t at, other, count = after.rows.count, size = after.rows.width * after.itemsize
    cdef const char *old = <char *>moves.a.values
    cdef const char *new = <char *>moves.b.values
    cdef double move, gap = 0
    cdef bint is_far = False
    with nogil:
        for at in range(count):
            if not memcmp(old + at * size, new + at * size, size):
                continue
            kernels.labelled_values(&moves, &at, 0, at, at + 1, &move)
            other = (at + 1) % count
            if move > floor and tol:
                kernels.labelled_values(&gaps, &other, 0, at, at + 1, &gap)
            is_far = move > floor and move > tol * gap
            if is_far:
                break
    return is_far


def cluster_lines(
    Rows rows not None, listed, ends, weights, clusters, int64_t most_solved, vectors, out,
    bint are_centres
):
    """For each of the clusters, its rows' scatter matrix times its vector, up to a factor.

    The rows of cluster c are listed[ends[c]:ends[c + 1]]. If they `are_centres`, the vectors and
    `out` have a row for every cluster, and results have length 1, or else repeat the vector. A
    matrix of up to `most_solved` rows or columns then gives its leading eigenvector instead.
    """
    cdef const int64_t *members = <int64_t *>memory_of(listed)
    cdef const int64_t *starts = <int64_t *>memory_of(ends)
    cdef const int64_t *which = <int64_t *>memory_of(clusters)
    cdef const double *shares = <double *>memory_of(weights)
    cdef char *given = <char *>memory_of(vectors)
    cdef char *results = <char *>memory_of(out)
    cdef int64_t at, place, count, longest = 0, total = len(clusters), width = rows.rows.width
    cdef int64_t size = width * rows.itemsize, side = most_solved + 4
    for at in range(total):
        longest = max(longest, starts[which[at] + 1] - starts[which[at]])
    cdef Scratch scratch = scratch_of(8 * (2 * width + longest + 3 * side * side))
    cdef double *spare = <double *>scratch.memory
    with nogil:
        for at in range(total):
            count = starts[which[at] + 1] - starts[which[at]]
            place = which[at] if are_centres else at
            if not cluster_kernels_for(rows.itemsize).cluster_line(
                &rows.rows, members + starts[which[at]], count, shares,
                NULL if min(count, width) <= most_solved else given + place * size,
                spare if are_centres else <double *>results + at * width,
                results + place * size if are_centres else NULL, spare + width
            ):
                memcpy(results + place * size, given + place * size, size)


def magnitudes(values):
    """The least and the greatest nonzero magnitude in a contiguous real array."""
    cdef Buffer source = readable(values)
    cdef double least = INFINITY, most = 0
    with nogil:
        cluster_kernels_for(source.view.itemsize).magnitudes(
            source.view.buf, source.view.len // source.view.itemsize, &least, &most
        )
    return least, most


def aligned_zeros(Py_ssize_t clusters, Py_ssize_t folds, Py_ssize_t size):
    """Sums that start on a cache line."""
    memory = np.zeros(clusters * folds * size + 7)
    return np.ndarray((clusters, folds, size), float, memory, -<size_t>memory_of(memory) % 64)


cdef dissim_folds folds_of(grid, sums) except *:
    cdef Buffer held = readable(sums)
    return dissim_folds(
        TERMS[grid.terms], held.view.shape[1], held.view.shape[2],
        <double *>memory_of(grid.rounders), grid.scale, 1, NULL, NULL, <double *>held.view.buf, 0
    )


def tally(
    Rows rows not None, grid, weights, vectors, listed, labels, former, sums, double sign=1,
    int64_t first=0
):
    """Add the listed rows to their clusters' sums, and take them from their former ones.

    The sums start at cluster `first`. The weights, vectors and former labels may be None.
    """
    cdef dissim_pairs pairs = pairs_of(rows, None, "squared")
    cdef dissim_folds state = folds_of(grid, sums)
    state.sign, state.first = sign, first
    state.weights, state.vectors = <double *>memory_of(weights), memory_of(vectors)
    cdef int64_t count = len(listed)
    cdef const int64_t *which = <int64_t *>memory_of(listed)
    cdef const int64_t *now = <int64_t *>memory_of(labels)
    cdef const int64_t *before = <int64_t *>memory_of(former)
    cdef bint needs_terms = rows.pattern is None or state.terms == TALLY_SCATTER
    scratch = np.zeros(needs_terms * (state.size + rows.rows.width) + 16)
    cdef double *terms = <double *>memory_of(scratch)
    with nogil:
        cluster_kernels_for(rows.itemsize).tally(&state, &pairs, which, count, now, before, terms)


def by_cluster(const int64_t[::1] labels, int64_t clusters):
    """The rows whose label is not negative, in the order of their labels; and 0 followed by where
    each cluster's end."""
    ends = np.zeros(clusters + 2, np.int64)
    cdef int64_t *places = <int64_t *>memory_of(ends) + 1
    ordered = np.empty(labels.shape[0], np.int64)
    cdef int64_t *out = <int64_t *>memory_of(ordered)
    cdef int64_t at
    with nogil:
        for at in range(labels.shape[0]):
            places[labels[at] + 1] += labels[at] >= 0
        for at in range(clusters):
            places[at + 1] += places[at]
        for at in range(labels.shape[0]):
            if labels[at] >= 0:
                out[places[labels[at]]] = at
                places[labels[at]] += 1
    return ordered[:places[clusters]], ends[:clusters + 1]


def averages(grid, sums, const Py_ssize_t[::1] clusters, out):
    """The listed clusters' first sums over their weights, into the rows of `out`."""
    cdef dissim_folds state = folds_of(grid, sums)
    cdef Buffer target = readable(out)
    cdef Py_ssize_t at, size = target.view.shape[1], itemsize = target.view.itemsize
    with nogil:
        for at in range(clusters.shape[0]):
            cluster_kernels_for(itemsize).average(
                &state, clusters[at], size, <char *>target.view.buf + at * size * itemsize
            )


def add_multiples(
    double[:, ::1] sums, const double[:] factors, const double[:, ::1] vectors,
    const Py_ssize_t[:] places
):
    """sums[i] += factors[i] * vectors[places[i]], without a temporary."""
    cdef Py_ssize_t at
    with nogil:
        for at in range(sums.shape[0]):
            cluster_kernels_for(8).add_multiple(
                &sums[at, 0], &vectors[places[at], 0], factors[at], sums.shape[1]
            )


def leading_eigenvectors(const double[:, :, ::1] matrices):
    """One vector, of any length, for each matrix with real eigenvalues that are not negative."""
    cdef Py_ssize_t at, n = matrices.shape[1]
    result, scratch = np.empty((matrices.shape[0], n)), np.empty(2 * (n * n + 16))
    cdef double *out = <double *>memory_of(result)
    cdef void *memory = memory_of(scratch)
    with nogil:
        for at in range(matrices.shape[0]):
            cluster_kernels_for(8).leading_vector(&matrices[at, 0, 0], n, out + at * n, memory)
    return result
