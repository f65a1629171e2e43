"""The loops of k-means: assigning rows to centres, and summing them by cluster."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memset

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

cdef object empty = np.empty, zeros = np.zeros, INT64 = np.dtype("i8"), BOOL = np.dtype("?")
cdef dict TERMS = {"rows": TALLY_ROWS, "scatter": TALLY_SCATTER, "products": TALLY_PRODUCTS}
cdef dict SHORTCUTS = {None: SHORTCUT_NONE, "screen": SHORTCUT_SCREEN, "table": SHORTCUT_TABLE}

cdef enum:
    MOST_BATCH_ROWS = 512
    BATCH_BYTES = 1 << 17


cdef dissim_folds folds_of(grid, sums) except *:
    cdef Buffer held = readable(sums)
    return dissim_folds(
        TERMS[grid.terms], held.view.shape[1], held.view.shape[2],
        <double *>memory_of(grid.rounders), grid.scale, 1, NULL, NULL, <double *>held.view.buf, 0
    )


@cython.final
cdef class Tally:
    """Adds rows, times `sign`, to the sums of their clusters, which start at cluster `first`.

    The weights and vectors may be None. One worker uses it at a time.
    """

    cdef const cluster_kernels *kernels
    cdef dissim_pairs pairs
    cdef dissim_folds state
    cdef const int64_t *labels
    cdef Scratch terms
    cdef tuple held
    cdef readonly object sums

    def __cinit__(
        self, Rows rows not None, grid, weights, vectors, labels, sums, double sign=1,
        int64_t first=0
    ):
        self.held, self.sums = (rows, grid, weights, vectors, labels), sums
        self.kernels = cluster_kernels_for(rows.itemsize)
        self.pairs, self.state = pairs_of(rows, None, "squared"), folds_of(grid, sums)
        self.state.sign, self.state.first = sign, first
        self.state.weights, self.state.vectors = <double *>memory_of(weights), memory_of(vectors)
        self.labels = <int64_t *>memory_of(labels)
        cdef bint needs_terms = rows.pattern is None or self.state.terms == TALLY_SCATTER
        cdef size_t size = 8 * (needs_terms * (self.state.size + rows.rows.width) + 16)
        self.terms = scratch_of(size)
        memset(self.terms.memory, 0, size)

    cdef void _add(self, const int64_t *rows, int64_t count, const int64_t *former) noexcept nogil:
        self.kernels.tally(
            &self.state, &self.pairs, rows, count, self.labels, former, <double *>self.terms.memory
        )

    def add(self, listed):
        cdef const int64_t *rows = <int64_t *>memory_of(listed)
        cdef int64_t count = len(listed)
        with nogil:
            self._add(rows, count, NULL)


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
        self.kernels, self.changed = cluster_kernels_for(plan.a.itemsize), zeros(count, BOOL)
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
        cdef Scratch scratch = scratch_of(size)
        self.held.append(scratch)
        return scratch.memory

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

    def run(self, span, Tally tally):
        """Assign these rows. A tally gets those that moved, or for products all of them."""
        cdef int64_t start = span.start, stop = span.stop, rows = stop - start
        cdef int64_t clusters = self.plan.a.rows.count, count, at
        cdef Scratch scratch = scratch_of(self.kernels.assign_bytes(&self.plan.plan, &self.state))
        cdef Scratch lists = scratch_of(16 * rows + clusters + 1)
        cdef int64_t *moved = <int64_t *>lists.memory
        cdef int64_t *former = moved + rows
        cdef char *is_touched = <char *>(former + rows) + 1  # with a place for the label -1
        cdef char *changed = <char *>memory_of(self.changed)
        with nogil:
            memset(is_touched, 0, clusters)
            count = self.kernels.assign(
                &self.plan.plan, &self.state, start, stop, moved, former, scratch.memory
            )
            for at in range(count):
                is_touched[former[at]] = is_touched[self.state.labels[moved[at]]] = True
            if tally is not None and tally.state.terms == TALLY_PRODUCTS:
                for at in range(rows):
                    moved[at] = start + at
                tally._add(moved, rows, NULL)
            elif tally is not None:
                tally._add(moved, count, former)
        for at in range(clusters):
            changed[at] |= is_touched[at]


def review(sums, changed, behind):
    """After a step: the empty clusters, the others whose centres must move, and if any row did.

    Centres must move if their rows have changed, or if they were `behind`; None means all.
    """
    cdef Buffer held = readable(sums)
    cdef int64_t clusters = held.view.shape[0], folds = held.view.shape[1]
    cdef int64_t size = held.view.shape[2]
    cdef const double *weights = <double *>held.view.buf + size - 1
    cdef const char *is_changed = <char *>memory_of(changed)
    cdef const int64_t *late = <int64_t *>memory_of(behind)
    cdef int64_t at, fold, vacant = 0, due = 0, seen = 0, listed = 0
    if behind is not None:
        listed = len(behind)
    empties, dues = empty(clusters, INT64), empty(clusters, INT64)
    cdef int64_t *empty_at = <int64_t *>memory_of(empties)
    cdef int64_t *due_at = <int64_t *>memory_of(dues)
    cdef bint has_rows, is_late, has_changed = False
    for at in range(clusters):
        has_rows, is_late = False, seen < listed and late[seen] == at
        for fold in range(folds):
            has_rows |= weights[(at * folds + fold) * size] != 0
        empty_at[vacant] = due_at[due] = at
        vacant += not has_rows
        due += has_rows and (is_changed[at] or is_late or behind is None)
        seen += is_late
        has_changed |= is_changed[at]
    return empties[:vacant], dues[:due], has_changed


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


def by_cluster(labelling, int64_t clusters):
    """The rows whose label is not negative, in the order of their labels; and 0 followed by where
    each cluster's end."""
    cdef const int64_t *labels = <int64_t *>memory_of(labelling)
    cdef int64_t at, rows = len(labelling)
    ordered, ends = empty(rows, INT64), zeros(clusters + 2, INT64)
    cdef int64_t *places = <int64_t *>memory_of(ends) + 1
    cdef int64_t *out = <int64_t *>memory_of(ordered)
    with nogil:
        for at in range(rows):
            places[labels[at] + 1] += labels[at] >= 0
        for at in range(clusters):
            places[at + 1] += places[at]
        for at in range(rows):
            if labels[at] >= 0:
                out[places[labels[at]]] = at
                places[labels[at]] += 1
    return ordered[:places[clusters]], ends[:clusters + 1]


def averages(grid, sums, clusters, places, out, span):
    """Some listed clusters' first sums over their weights, into those places of `out`."""
    cdef dissim_folds state = folds_of(grid, sums)
    cdef Buffer target = readable(out)
    cdef const int64_t *which = <int64_t *>memory_of(clusters)
    cdef const int64_t *rows = <int64_t *>memory_of(places)
    cdef int64_t at, start = span.start, stop = span.stop
    cdef int64_t size = target.view.shape[1], itemsize = target.view.itemsize
    with nogil:
        for at in range(start, stop):
            cluster_kernels_for(itemsize).average(
                &state, which[at], size, <char *>target.view.buf + rows[at] * size * itemsize
            )
