"""Average and Ward linkage on pooled moments.

Between clusters the value is (|mean - mean|^2 + trace + trace) / (share + share). For average
linkage the trace is that of the pooled distribution, and every share is 1/2. For Ward it is the
sum of the members' traces over the squared size, and the share is 1 / (2 size).

Each cluster has a shortlist of neighbours, and a floor under its value to all the others. A
union is never nearer to a third cluster than its nearer part was, so floors outlive merges, and
a list only needs a new search when nothing on it is below the floor.

A round merges all the clusters that are known to be each other's nearest, and workers share the
rest of it. Where such pairs are few, the nearest pair is merged in turn. New clusters then list
only each other, as the older ones' floors cover the rest. Searches can therefore wait, and go
through the tile engine many at a time.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from dissim._kernels.cluster cimport cluster_kernels, cluster_kernels_for
from dissim._kernels.core cimport dissim_pairs
from dissim._kernels.forest cimport root_of
from dissim._kernels.rows cimport Rows, memory_of, pairs_of

import numpy as np

cdef enum:
    LENGTH = 8  # of a shortlist
    MOST_NEW = 256

LIST_LENGTH = LENGTH

# Values this close to a floor count as tied with it, or rounding would call for endless searches.
cdef double TIE = 1 + 2.0 ** -40


@cython.final
cdef class Pool:
    """A cluster is named by one of its rows. The living fill the first `count` slots."""

    cdef const cluster_kernels *kernels
    cdef dissim_pairs between
    cdef bint is_ward
    cdef int64_t n, width, new_count, reviewed_at
    cdef double[:, ::1] means, remainders  # per slot; a remainder is what its mean lost to rounding
    cdef double[::1] traces, shares, sizes  # per slot
    cdef int64_t[::1] names  # per slot
    cdef int64_t[::1] slots, partners, merged_at  # per name; the last is the count before
    cdef int32_t[::1] parents  # per name
    cdef double[::1] floors, nearest, keys  # per name; a key is the lesser of the other two
    cdef int32_t[:, ::1] lists  # per name
    cdef int64_t[::1] winners  # a tournament on the keys
    cdef int64_t[MOST_NEW] new
    cdef int64_t[:, ::1] pairs
    cdef double[::1] heights
    cdef readonly int64_t count

    def __cinit__(
        self, means, traces, shares, bint is_ward, int64_t[:, ::1] pairs, double[::1] heights
    ):
        """The arrays are changed in place. Every row needs `adopt` before anything else."""
        self.kernels, self.is_ward = cluster_kernels_for(8), is_ward
        self.between = pairs_of(Rows("expected", means, traces), None, "squared")
        self.means, self.traces, self.shares = means, traces, shares
        self.pairs, self.heights = pairs, heights
        n = self.n = self.count = len(means)
        self.width = means.shape[1]
        self.remainders, self.sizes = np.zeros(means.shape), np.ones(n)
        self.names, self.slots, self.partners = np.tile(np.arange(n, dtype=np.int64), (3, 1))
        self.parents = np.arange(n, dtype=np.int32)
        self.floors, self.nearest, self.keys = np.full((3, n), np.inf)
        self.lists, self.merged_at = np.empty((n, LENGTH), np.int32), np.full(n, n + 1, np.int64)
        self.reviewed_at, self.winners = n, None

    def adopt(self, const int64_t[::1] slots, const int64_t[:, ::1] found, const double[:] floors):
        """Take the results of a search for the clusters in these slots. Workers may share this."""
        cdef int64_t column, name, at, slot
        with nogil:
            for column in range(slots.shape[0]):
                name = self.names[slots[column]]
                for at in range(LENGTH):
                    slot = found[column, at] if at < found.shape[1] else -1
                    self.lists[name, at] = -1 if slot < 0 else self.names[slot]
                self._look(name)
                self.floors[name] = max(floors[column], self.nearest[name]) * TIE + DBL_MIN

    def merge_mutual(self):
        """A round: merge each cluster with its nearest, unless that may have a nearer one."""
        cdef int64_t[::1] names = np.array(self.names[:self.count])
        cdef int64_t at, name, other, found = 0, before = self.count
        cdef double value
        with nogil:
            for at in range(before):
                name = names[found] = names[at]
                other, value = self.partners[name], self.nearest[name]
                found += (
                    (value <= self.floors[name])
                    & (value <= self.floors[other])
                    & (value <= self.nearest[other])
                )
            for at in range(found):
                name, other = names[at], self.partners[names[at]]
                if min(self.merged_at[name], self.merged_at[other]) > before:
                    name = self._join(name, other)
                    self.lists[name, 0], self.partners[name] = -1, name
                    self.floors[name] = self.heights[self.n - self.count - 1]
        self.reviewed_at = before

    def review(self, span):
        """After a round, the keys of the clusters in some slots, and whose lists have failed."""
        cdef int64_t start = span.start, stop = span.stop, at, name
        found = np.empty(stop - start), np.empty(stop - start, bool)
        cdef double *keys = <double *>memory_of(found[0])
        cdef char *has_failed = <char *>memory_of(found[1])
        with nogil:
            for at in range(stop - start):
                name = self.names[start + at]
                if self.merged_at[self.partners[name]] <= self.reviewed_at:
                    self._look(name)
                keys[at] = min(self.nearest[name], self.floors[name])
                has_failed[at] = self.nearest[name] > self.floors[name]
        return found

    def queue(self, const int64_t[::1] slots):
        """Let these clusters take their turns to `merge`."""
        cdef int64_t at, name
        if self.winners is None:
            self.winners = np.tile(np.arange(self.n, dtype=np.int64), 2)
            for at in range(self.n - 1, 0, -1):
                self.winners[at] = self.winners[2 * at]
        with nogil:
            for at in range(slots.shape[0]):
                name = self.names[slots[at]]
                self._set_key(name, min(self.nearest[name], self.floors[name]))

    def merge(self, int64_t steps):
        """Merge for some steps. Returns whether that stopped for want of a search."""
        cdef int64_t name, other, joined
        cdef double key
        with nogil:
            while steps > 0 and self.count > 1 and self.new_count < MOST_NEW:
                name = self.winners[1]
                key = self.keys[name]
                self._review(name)
                if self.keys[name] <= key:
                    if self.nearest[name] > self.floors[name]:
                        break
                    other = self.partners[name]
                    joined = self._join(name, other)
                    self._list_among_new(joined, name + other - joined)
                steps -= 1
        return steps > 0 and self.count > 1

    def due(self, int64_t most):
        """The slots to search next: the new clusters, and up to `most` whose lists will fail."""
        chosen = np.empty(self.new_count + most, np.int64)
        cdef int64_t[::1] out = chosen, seen = np.empty(4 * most, np.int64)
        cdef int64_t taken = self.new_count, looked = 0, at, name
        with nogil:
            for at in range(self.new_count):
                out[at] = self.slots[self.new[at]]
                self._set_key(self.new[at], INFINITY)
            while taken < out.shape[0] and looked < seen.shape[0]:
                name = self.winners[1]
                if self.keys[name] == INFINITY:
                    break
                self._review(name)
                self._set_key(name, INFINITY)
                if self.nearest[name] > self.floors[name]:
                    out[taken] = self.slots[name]
                    taken += 1
                else:
                    seen[looked] = name
                    looked += 1
            for at in range(looked):
                self._set_key(seen[at], self.nearest[seen[at]])
            self.new_count = 0
        return chosen[:taken]

    cdef void _set_key(self, int64_t name, double key) noexcept nogil:
        cdef int64_t node = (self.n + name) // 2, left, right
        self.keys[name] = key
        while node:
            left, right = self.winners[2 * node], self.winners[2 * node + 1]
            self.winners[node] = right if self.keys[right] < self.keys[left] else left
            node //= 2

    cdef void _find_values(
        self, int64_t name, const int32_t *slots, int count, double *values
    ) noexcept nogil:
        cdef int64_t at, slot = self.slots[name]
        self.kernels.values_from(&self.between, slot, slots, count, values)
        for at in range(count):
            values[at] /= self.shares[slot] + self.shares[slots[at]]

    cdef void _look(self, int64_t name) noexcept nogil:
        """Find the nearest of the clusters that the listed ones now belong to."""
        cdef int32_t *listed = &self.lists[name, 0]
        cdef int32_t[LENGTH] slots
        cdef double[LENGTH] values
        cdef int at, best = 0, count = 0
        while count < LENGTH and listed[count] >= 0:
            listed[count] = root_of(&self.parents[0], listed[count])
            slots[count] = self.slots[listed[count]]
            count += 1
        self._find_values(name, slots, count, values)
        for at in range(1, count):
            best = at if values[at] < values[best] else best
        self.nearest[name] = values[best] if count else INFINITY
        self.partners[name] = listed[best] if count else name

    cdef void _review(self, int64_t name) noexcept nogil:
        self._look(name)
        self._set_key(name, min(self.nearest[name], self.floors[name]))

    cdef int64_t _join(self, int64_t name, int64_t other) noexcept nogil:
        """Returns the name of the union."""
        if self.sizes[self.slots[name]] < self.sizes[self.slots[other]]:
            name, other = other, name
        cdef int64_t step = self.n - self.count, slot = self.slots[other], last = self.count - 1
        cdef size_t row_bytes = self.width * sizeof(double)
        self.pairs[step, 0], self.pairs[step, 1] = name, other
        self.heights[step] = self._pool(self.slots[name], slot)
        self.parents[other] = name
        self.merged_at[name] = self.merged_at[other] = self.count
        if slot != last:
            memcpy(&self.means[slot, 0], &self.means[last, 0], row_bytes)
            memcpy(&self.remainders[slot, 0], &self.remainders[last, 0], row_bytes)
            self.traces[slot], self.shares[slot] = self.traces[last], self.shares[last]
            self.sizes[slot], self.names[slot] = self.sizes[last], self.names[last]
            self.slots[self.names[slot]] = slot
        self.count = last
        return name

    cdef double _pool(self, int64_t x, int64_t y) noexcept nogil:
        """Pool slot y into slot x; returns the value that was between them."""
        cdef double total = self.sizes[x] + self.sizes[y]
        cdef double p = self.sizes[x] / total, q = self.sizes[y] / total
        cdef double *mean = &self.means[x, 0]
        cdef double *remainder = &self.remainders[x, 0]
        cdef double squared = 0, gap, shift, moved
        cdef int64_t k
        for k in range(self.width):
            gap = (self.means[y, k] - mean[k]) + (self.remainders[y, k] - remainder[k])
            squared += gap * gap
            shift = remainder[k] + q * gap
            moved = mean[k] + shift
            remainder[k] = shift - (moved - mean[k])
            mean[k] = moved
        cdef double value = squared + (self.traces[x] + self.traces[y])
        value /= self.shares[x] + self.shares[y]
        if self.is_ward:
            self.traces[x] = p * p * self.traces[x] + q * q * self.traces[y]
            self.shares[x] = 0.5 / total
        else:
            self.traces[x] = p * self.traces[x] + q * self.traces[y] + p * q * squared
        self.sizes[x] = total
        return value

    cdef void _list_among_new(self, int64_t name, int64_t absorbed) noexcept nogil:
        cdef double[LENGTH] values
        cdef double[MOST_NEW] found
        cdef int32_t[MOST_NEW] slots
        cdef int32_t *listed = &self.lists[name, 0]
        cdef int64_t kept = 0, at, place, other
        cdef double value
        self._set_key(absorbed, INFINITY)
        for place in range(LENGTH):
            values[place], listed[place] = INFINITY, -1
        for at in range(self.new_count):
            other = self.new[kept] = self.new[at]
            slots[kept] = self.slots[other]
            kept += other != name and other != absorbed
        self._find_values(name, slots, kept, found)
        for at in range(kept):
            value, other, place = found[at], self.new[at], LENGTH - 1
            if value < values[place]:
                while place > 0 and value < values[place - 1]:
                    values[place], listed[place] = values[place - 1], listed[place - 1]
                    place -= 1
                values[place], listed[place] = value, other
        self.new[kept], self.new_count = name, kept + 1
        self.floors[name] = values[LENGTH - 1] * TIE + DBL_MIN
        self._set_key(name, values[0])
