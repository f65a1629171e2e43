"""A collection's rows listed by column; csrc/sparse.h describes the arrays."""

from libc.stdint cimport int32_t, int64_t

from dissim._kernels.collect cimport Collector
from dissim._kernels.core cimport (
    DISSIM_TIERS,
    DISSIM_TURNED_BATCH,
    MEASURE_COMPLEX,
    dissim_block,
    dissim_column,
    dissim_pairs,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Scratch, in_one_block, memory_of, pairs_of, scratch_of

import numpy as np

TURNED_BATCH = DISSIM_TURNED_BATCH
cdef object INT32 = np.dtype("i4"), FLOAT32 = np.dtype("f4")
COLUMN = np.dtype([("start", np.int64), ("count", np.int32), ("level", np.int32)])


def panel_cycles(Rows a not None, Rows b not None):
    """About what all the pairs take without postings, through panels; infinite if they cannot."""
    cdef dissim_pairs pairs = pairs_of(a, b, "cos")
    return kernels_for(a.itemsize).panel_cycles(&pairs)


cdef class Postings:
    """Built by `count` over all the rows, `lay_out`, `fill` over all the rows, and `finish`.

    `names` lists the columns in use, or is None to give every column a slot.
    """

    def __init__(self, Rows source not None, names):
        self.source, self.held = source, []
        self.kernels = kernels_for(source.itemsize)
        self.parts = 2 if source.measure == MEASURE_COMPLEX else 1
        features = source.rows.width // self.parts
        self.index.count = source.rows.count
        self.index.slots = features if names is None else len(names)
        if names is not None:
            names = names.astype(np.int64)
            self.index.shift = max((features // (len(names) + 1)).bit_length() - 1, 0)
            groups = np.bincount(
                (names >> self.index.shift) + 1, minlength=(features >> self.index.shift) + 2
            )
            self.index.names = <const int64_t *>self._hold(names)
            self.index.directory = <const int64_t *>self._hold(groups.cumsum(dtype=np.int64))

    cdef void *_hold(self, array) except? NULL:
        self.held.append(array)
        return memory_of(array)

    @property
    def slots(self):
        """The length of the counts that building needs."""
        return self.index.slots + 1

    def count(self, int32_t[::1] counts, int64_t start, int64_t stop):
        with nogil:
            self.kernels.count_postings(
                &self.index, &self.source.rows, self.parts, start, stop, &counts[0]
            )

    def lay_out(self, int32_t[:, ::1] counts, bint with_tails):
        """Turn the counts of each share of the rows into its cursors."""
        cdef int64_t[2] totals
        self.index.columns = <dissim_column *>self._hold(np.empty(self.slots, COLUMN))
        with nogil:
            self.kernels.lay_out_postings(&self.index, &counts[0, 0], counts.shape[0], totals)
        dtype = self.source.values.dtype
        self.index.run_count = totals[1] // self.index.count
        # A vector may be read beyond the last row's tail.
        cdef int64_t tail_count = DISSIM_TIERS * self.index.count + 16 if with_tails else 0
        rows, values, runs, self.sizes, tails = in_one_block([
            (totals[0], INT32), (totals[0] * self.parts, dtype), (totals[1] * self.parts, dtype),
            (self.index.count, dtype), (tail_count, FLOAT32)
        ])
        runs.fill(0)
        self.index.rows, self.index.values = <int32_t *>self._hold(rows), self._hold(values)
        self.index.runs, self.index.sizes = self._hold(runs), self._hold(self.sizes)
        if with_tails:
            tails[tail_count - 16:] = 0
            self.tails = tails[:tail_count - 16].reshape(DISSIM_TIERS, -1)
            self.index.tails = <float *>self._hold(self.tails)

    def fill(self, int32_t[::1] cursors, int64_t start, int64_t stop):
        with nogil:
            self.kernels.fill_postings(
                &self.index, &self.source.rows, self.parts, start, stop, &cursors[0]
            )

    def finish(self):
        self.index.largest_size = self.sizes.max()
        if self.tails is not None:
            self.index.largest_tails = self.tails.max(axis=1)
            sample = self.tails[:, :: self.index.count // 1000 + 1]
            self.index.typical_tails = np.sort(sample, axis=1)[:, sample.shape[1] * 9 // 10]

    @property
    def run_share(self):
        """The share of the columns that are stored with a value for every row."""
        return self.index.run_count / float(self.slots)

    def pair_work(self, Rows asking not None):
        """The multiply-adds in a tile that cost what a pair does, if both sides are alike."""
        cdef double rows = self.index.count, terms = self.parts * asking.values.size
        cdef double squares = 0
        cdef int64_t slot, count, entries = 0, in_runs = 0
        for slot in range(self.index.slots + 1):
            count = self.index.columns[slot].count
            entries += count
            if self.index.columns[slot].level <= self.index.run_level:
                in_runs += count
            else:
                squares += count * count
        cdef double per_term = (4 * in_runs + 24 * (squares / rows)) / max(entries, 1) + 200 / rows
        return int(terms / asking.rows.count * per_term) + 1

    def probe(self, Collector collector not None, int64_t start, int64_t stop, double budget):
        """Search these rows, the base, for some of the queries; return the next one."""
        cdef Scratch scratch = scratch_of(self.kernels.probe_bytes(&collector.c, &self.index))
        with nogil:
            start = self.kernels.probe(
                &collector.c, &self.index, start, stop, budget, scratch.memory
            )
        return start

    def probe_turned(
        self, Collector collector not None, int64_t top, int64_t bottom, int64_t left, int64_t right
    ):
        """Search part of the base for a batch of these rows, the queries."""
        cdef Scratch scratch = scratch_of(self.kernels.turned_bytes(&collector.c.pairs))
        with nogil:
            self.kernels.probe_turned(
                &collector.c, &self.index, dissim_block(top, bottom, left, right), scratch.memory
            )
