"""The sink of a search; csrc/search.h describes its goals and arrays."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from dissim._kernels.core cimport (
    GOAL_ENOUGH,
    GOAL_FILL,
    GOAL_LINK,
    GOAL_NEAREST,
    GOAL_PAIRS,
    dissim_block,
    dissim_tally,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport (
    Buffer,
    Rows,
    Scratch,
    memory_of,
    pairs_of,
    readable,
    scratch_of,
    writable,
)
from dissim._kernels.tiles cimport Plan

import numpy as np

cdef dict GOALS = {
    "nearest": GOAL_NEAREST,
    "pairs": GOAL_PAIRS,
    "fill": GOAL_FILL,
    "enough": GOAL_ENOUGH,
    "link": GOAL_LINK,
}


@cython.freelist(8)
@cython.no_gc
cdef class Collector:
    """Collects pairs of a and b (a itself, if b is None) into the arrays given."""

    def __init__(
        self, Rows a not None, Rows b, str form, str goal, *, bint both_ways=False, own=None,
        double limit=0, int64_t k=0, keys=None, indices=None, counts=None, parents=None, bests=None
    ):
        self.a, self.b, self.form, self.goal, self.held = a, b, form, goal, []
        self.itemsize = a.itemsize
        self.kernels = kernels_for(a.itemsize)
        self.c.pairs = pairs_of(a, b, form)
        self.c.goal, self.c.both_ways, self.c.limit, self.c.k = GOALS[goal], both_ways, limit, k
        self.c.own = <const int32_t *>self._hold(own)
        self.c.keys, self.c.indices = self._hold(keys), self._hold(indices)
        self.c.is_wide = indices is not None and indices.itemsize == 8
        self.c.counts = <int64_t *>self._hold(counts)
        self.c.capacity = len(keys) if self.c.goal == GOAL_FILL else 0
        self.c.parents = <int32_t *>self._hold(parents)
        self.c.bests = <int64_t *>self._hold(bests)
        if parents is not None:
            # One for each node of a tree, which is more than a sketch has panels.
            self.c.tags = <int32_t *>self._hold(np.full(len(parents) // 8 + 2, -1, np.int32))

    cdef void *_hold(self, array) except? NULL:
        if array is None:
            return NULL
        cdef Buffer buffer = readable(array)
        self.held.append(buffer)
        return buffer.view.buf

    def fork(self, int64_t room=0, bint private=False):
        """A collector for one worker.

        It has `room` bytes in which to keep pairs, and if `private`, nearest rows or counts of its
        own, until they are merged.
        """
        cdef Collector twin = Collector.__new__(Collector)
        twin.c, twin.kernels, twin.itemsize = self.c, self.kernels, self.itemsize
        twin.a, twin.b, twin.form, twin.goal = self.a, self.b, self.form, self.goal
        twin.held = [self]
        twin.c.tally = dissim_tally(0, 0, 0, 0)
        if room:
            twin.c.kept = twin._hold(np.empty(room, np.uint8))
            twin.c.capacity = room // (8 + self.itemsize)
        if private and self.c.goal == GOAL_PAIRS:
            twin.c.counts = <int64_t *>twin._hold(np.zeros(self.c.pairs.a.count, np.int64))
            twin.c.owns_counts = True
        elif private:
            entries = self.c.pairs.a.count * self.c.k
            twin.c.keys = twin._hold(np.empty(entries * self.itemsize, np.uint8))
            twin.c.indices = twin._hold(np.empty(entries, np.int64))
            twin.clear(0, self.c.pairs.a.count)
        return twin

    def merge(self, Collector twin not None):
        """Take in what a private fork has found."""
        cdef int64_t i
        if not twin.c.owns_counts:
            self.absorb(twin)
            return
        for i in range(self.c.pairs.a.count):
            self.c.counts[i] += twin.c.counts[i]

    def taking_places_for(self, Collector keeper not None):
        """A collector that fills in the keeper's pairs, at cursors of its own if it can."""
        cdef Collector twin = self.fork()
        cdef int64_t i
        if keeper.c.owns_counts:
            twin.c.counts = <int64_t *>twin._hold(np.empty(self.c.pairs.a.count, np.int64))
            twin.c.owns_counts = True
            for i in range(self.c.pairs.a.count):
                twin.c.counts[i] = self.c.counts[i]
                self.c.counts[i] += keeper.c.counts[i]
        return twin

    @property
    def shape(self):
        return self.c.pairs.a.count, self.c.pairs.b.count

    @property
    def width(self):
        return self.c.pairs.a.width

    @property
    def k(self):
        return self.c.k

    @property
    def limit(self):
        return self.c.limit

    @property
    def both_ways(self):
        return self.c.both_ways

    @property
    def tally(self):
        """How many pairs were bounded one by one, by the projection, and verified."""
        return self.c.tally.bounded, self.c.tally.projected, self.c.tally.verified

    @property
    def wasted(self):
        """How many pairs were verified only to be dropped."""
        return self.c.tally.verified - self.c.tally.accepted

    @property
    def found(self):
        """How many pairs this collector has met within the limit."""
        return self.c.kept_count

    @property
    def has_overflowed(self):
        return self.c.kept_count > self.c.capacity

    def clear(self, int64_t top, int64_t bottom):
        """Start these queries' nearest rows off as worse than any pair."""
        cdef int64_t at
        with nogil:
            for at in range(top * self.c.k, bottom * self.c.k):
                (<int64_t *>self.c.indices)[at] = INT32_MAX
                if self.itemsize == 4:
                    (<float *>self.c.keys)[at] = INFINITY
                else:
                    (<double *>self.c.keys)[at] = INFINITY

    def reach(self, int64_t i):
        return self.kernels.reach(&self.c, i)

    def sift(self, Plan plan not None, int64_t top, int64_t bottom, int64_t left, int64_t right):
        """Search a block through the plan, which must be of this collector's rows and form."""
        cdef Scratch scratch = scratch_of(
            self.kernels.sift_bytes(&plan.plan, bottom - top, right - left)
        )
        cdef bint is_good
        with nogil:
            is_good = self.kernels.sift(
                &self.c, &plan.plan, dissim_block(top, bottom, left, right), scratch.memory
            )
        if not is_good:
            plan._refuse()

    def absorb(self, Collector other not None):
        """Collect what a fork holds by itself."""
        with nogil:
            self.kernels.absorb(&self.c, &other.c)

    def sort_rows(self, starts, int64_t top, int64_t bottom, int64_t longest):
        """Order these rows' results, and turn their keys into values."""
        cdef Buffer offsets = None if starts is None else readable(starts)
        cdef Scratch scratch = scratch_of(24 * longest)
        cdef const int64_t *first = NULL
        if offsets is not None:
            first = <const int64_t *>offsets.view.buf
        with nogil:
            self.kernels.sort_rows(&self.c, first, top, bottom, scratch.memory)


cpdef tuple lay_out_rows(counts):
    """Turn each row's count of pairs into its first place. Returns the rows' offsets, and the
    largest count."""
    cdef Buffer given = writable(counts)
    cdef int64_t i, longest = 0, rows = given.view.shape[0]
    starts = np.empty(rows + 1, np.int64)
    cdef int64_t *places = <int64_t *>given.view.buf
    cdef int64_t *offsets = <int64_t *>memory_of(starts)
    offsets[0] = 0
    for i in range(rows):
        longest = max(longest, places[i])
        offsets[i + 1], places[i] = offsets[i] + places[i], offsets[i]
    return starts, longest
