"""The bookkeeping of Borůvka's algorithm, in whose rounds each tree takes its cheapest way out."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from dissim._kernels.cluster cimport cluster_kernels_for
from dissim._kernels.core cimport dissim_pairs
from dissim._kernels.forest cimport prefetch, root_of, shared_store_wide
from dissim._kernels.rows cimport Rows, pairs_of

import numpy as np

cdef enum:
    BATCH = 1024
    AHEAD = 24  # rows between fetching a list and using it
    SAMPLED = 128


cdef union Value:
    double number
    int64_t bits


# A tree's least edge so far. Until it has one the value is NaN, which any value improves on.
cdef struct Edge:
    Value value
    int32_t row, target


cdef inline bint improves(double value, const Edge *edge) noexcept nogil:
    return not value >= edge.value.number


@cython.final
cdef class Forest:
    """Trees over rows that each have a list of their nearest.

    A row is open while its list reaches into another tree. `low` bounds each row's distance to any
    other tree from below. `limits` has the value of each root's edge, for a search to lower. A root
    whose tree takes its edge is a root no more, and keeps that edge for good.

    Workers take spans of rows, and with them the trees whose roots are there. What they must leave
    to one worker is little if the rows are in the order of a k-d tree. The rows that a method
    returns last until the next call for that span.
    """

    cdef const int64_t[:, ::1] neighbours
    cdef readonly object roots, limits
    cdef object held, lists
    cdef Edge *edges
    cdef int32_t *root
    cdef int32_t *hooks  # per root: itself, or a root that its tree has joined
    cdef int32_t *targets  # per row: the first on its list in another tree, or -1
    cdef int32_t *listed
    cdef double *low
    cdef int64_t *limit_bits

    def __cinit__(self, neighbours):
        """Every row needs `plant`."""
        self.neighbours = neighbours
        # One block, which is quicker for the OS to hand out than many.
        self.held = np.empty((6, len(neighbours)))
        cdef double[:, ::1] reals = self.held
        integers = self.held[4:].view(np.int32).reshape(4, -1)
        cdef int32_t[:, ::1] lists = integers
        self.limits, self.roots, self.lists = self.held[3], integers[0], integers[3]
        self.edges, self.low = <Edge *>&reals[0, 0], &reals[2, 0]
        self.limit_bits = <int64_t *>&reals[3, 0]
        self.root, self.hooks = &lists[0, 0], &lists[1, 0]
        self.targets, self.listed = &lists[2, 0], &lists[3, 0]

    def plant(self, span):
        cdef int64_t row, start = span.start, stop = span.stop
        with nogil:
            for row in range(start, stop):
                self.root[row] = self.hooks[row] = self.targets[row] = row
                self.edges[row].value.number, self.edges[row].row = NAN, -1

    def rest_largest(self):
        """The tree that a sample finds largest sits out the round; the others' edges suffice."""
        cdef int32_t[SAMPLED] roots
        cdef int64_t at, other, votes, most = 0, largest = 0
        for at in range(SAMPLED):
            roots[at], votes = self.root[at * self.neighbours.shape[0] // SAMPLED], 0
            for other in range(at + 1):
                votes += roots[other] == roots[at]
            if votes > most:
                most, largest = votes, roots[at]
        self.edges[largest].value.number = -INFINITY

    cdef inline void _offer(self, int32_t row) noexcept nogil:
        """Of equal edges the lowest row's wins. With masks, as no branch would be predicted."""
        cdef Edge *edge = self.edges + self.root[row]
        cdef Value offered
        offered.number = self.low[row]
        cdef bint wins_tie = (offered.number == edge.value.number) & (row < edge.row)
        cdef int64_t takes = -<int64_t>(
            (self.targets[row] >= 0) & (improves(offered.number, edge) | wins_tie)
        )
        edge.value.bits ^= (edge.value.bits ^ offered.bits) & takes
        edge.row ^= (edge.row ^ row) & takes
        edge.target ^= (edge.target ^ self.targets[row]) & takes

    def look(self, const floating[:, ::1] values, span):
        """Offer each open row's edge to its tree. Returns those whose roots are in other spans."""
        cdef const int32_t *roots = self.root
        cdef const int64_t *listed
        cdef int32_t[BATCH] rows
        cdef int64_t start = span.start, stop = span.stop, first = start, end = start
        cdef int64_t at, row, column, place, count, k = values.shape[1]
        cdef int32_t root
        cdef bint is_inside
        with nogil:
            while first < stop:
                count = 0
                for row in range(first, min(first + BATCH, stop)):
                    if self.targets[row] >= 0:
                        rows[count] = row
                        count += 1
                for at in range(count):
                    row = rows[min(at + AHEAD, count - 1)]
                    prefetch(&values[row, k // 2])
                    prefetch(&self.neighbours[row, k // 2])
                    row = rows[at]
                    listed, root, place, is_inside = &self.neighbours[row, 0], roots[row], 0, True
                    for column in range(k):
                        is_inside &= roots[listed[column]] == root
                        place += is_inside
                    place -= is_inside
                    self.low[row] = values[row, place]
                    self.targets[row] = listed[place] | -is_inside
                for at in range(count):  # apart, or the loads above would wait for these stores
                    row = rows[at]
                    if start <= roots[row] < stop:
                        self._offer(row)
                    elif self.targets[row] >= 0:
                        self.listed[end] = row
                        end += 1
                first += BATCH
            end = start + self._thin_out(self.listed + start, end - start)
        return self.lists[start:end]

    cdef int64_t _thin_out(self, int32_t *rows, int64_t count) noexcept nogil:
        """Of ascending rows, drop most that are not their tree's best. Returns how many stay."""
        cdef int32_t[BATCH] places  # where the best so far is, by the low bits of its root
        cdef int64_t at, kept = 0
        cdef int32_t row, place, slot
        memset(places, 0, sizeof(places))
        for at in range(count):
            row = rows[at]
            slot = self.root[row] & (BATCH - 1)
            place = places[slot]
            if not kept or self.root[rows[place]] != self.root[row]:
                rows[kept], places[slot] = row, kept
                kept += 1
            elif self.low[row] < self.low[rows[place]]:
                rows[place] = row
        return kept

    def offer(self, const int32_t[::1] rows):
        cdef int64_t at
        with nogil:
            for at in range(rows.shape[0]):
                self._offer(rows[at])

    def stale(self, span):
        """The rows that might have a better edge than their tree's, beyond their lists."""
        cdef int64_t at, start = span.start, stop = span.stop, end = start
        cdef int32_t root
        cdef Value limit
        with nogil:
            for at in range(start, stop):
                root = self.root[at]
                if improves(self.low[at], self.edges + root):
                    self.listed[end] = at
                    end += 1
                    limit.number = INFINITY
                    if self.edges[root].row >= 0:
                        limit = self.edges[root].value
                    shared_store_wide(self.limit_bits + root, limit.bits)
        return self.lists[start:end]

    def raise_lows(
        self, Rows rows not None, const int32_t[::1] probes, const double[::1] clearances,
        int64_t reach, double growth, bint is_squared
    ):
        """No other tree is within a probe's clearance, so none is near the rows beside the probe.

        Their distances to it, times `growth`, are taken from the clearance.
        """
        cdef dissim_pairs pairs = pairs_of(rows, rows, "root")
        cdef double[::1] gaps = np.empty(2 * reach)
        cdef int64_t at, probe, first, row
        cdef double low
        with nogil:
            for at in range(probes.shape[0]):
                probe, first = probes[at], max(probes[at] - reach, 0)
                cluster_kernels_for(rows.itemsize).labelled_values(
                    &pairs, &probe, 0, first, min(probe + reach, pairs.a.count), &gaps[0]
                )
                for row in range(first, min(probe + reach, pairs.a.count)):
                    low = max(clearances[at] - growth * gaps[row - first], 0)
                    if self.root[row] == self.root[probe]:
                        self.low[row] = max(self.low[row], low * low if is_squared else low)

    def renew(self, const int32_t[::1] rows, const floating[:] values, const int64_t[:] nearest):
        """Take in what those rows found in other trees, searching no farther than the limits."""
        cdef int64_t at, count = self.neighbours.shape[0]
        cdef Edge *edge
        with nogil:
            for at in range(rows.shape[0]):
                edge = self.edges + self.root[rows[at]]
                if nearest[at] < count and improves(values[at], edge):
                    edge.value.number, edge.row, edge.target = values[at], rows[at], nearest[at]
            # Only a tree's best is certain: the rest depend on when its bound fell.
            for at in range(rows.shape[0]):
                edge = self.edges + self.root[rows[at]]
                self.low[rows[at]] = max(self.low[rows[at]], edge.value.number)

    def hook(self, span):
        """Let each tree take its edge. Returns those that might close a longer cycle of ties.

        The edges along a path cannot rise, so those on a cycle are equal. Where two trees have
        chosen each other, the later one's edge serves.
        """
        cdef int64_t tree, other, start = span.start, stop = span.stop, end = start
        cdef Edge *onward
        cdef bint is_falling, is_mutual
        with nogil:
            for tree in range(start, stop):
                if self.root[tree] != tree or self.edges[tree].row < 0:
                    continue
                other = self.root[self.edges[tree].target]
                onward = self.edges + other
                if onward.row < 0:
                    self.hooks[tree] = other
                    continue
                is_mutual = self.root[onward.target] == tree
                is_falling = onward.value.number < self.edges[tree].value.number
                if is_mutual | is_falling:
                    self.hooks[tree] = other - (other - tree) * (is_mutual & (tree < other))
                else:
                    self.listed[end] = tree
                    end += 1
        return self.lists[start:end]

    def hook_in_turn(self, const int32_t[::1] trees):
        cdef int64_t at
        with nogil:
            for at in range(trees.shape[0]):
                self.hooks[trees[at]] = root_of(self.hooks, self.root[self.edges[trees[at]].target])

    def flatten(self, span):
        """Give the rows their new roots, and return those that are roots."""
        cdef int64_t at, start = span.start, stop = span.stop, end = start
        with nogil:
            for at in range(start, stop):
                self.root[at] = root_of(self.hooks, self.root[at])
            for at in range(start, stop):
                if self.root[at] == at:
                    self.edges[at].value.number, self.edges[at].row = NAN, -1
                    self.listed[end] = at
                    end += 1
        return self.lists[start:end]

    def write(self, const int32_t[::1] names, int32_t[:, ::1] ends, double[::1] heights, span):
        """Some of the edges of the one tree that is left, between the rows' names."""
        cdef int64_t at, start = span.start, stop = span.stop
        cdef Edge *edge
        with nogil:
            for at in range(start, stop):
                edge = self.edges + at + (at >= self.root[0])
                ends[0, at], ends[1, at] = names[edge.row], names[edge.target]
                heights[at] = edge.value.number
