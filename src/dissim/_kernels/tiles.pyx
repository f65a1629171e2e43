"""The tile engine and the pair kernel, one block of work per call."""

cimport cython
from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    MEASURE_COMPLEX,
    METHOD_PAIRWISE,
    SINK_CONDENSED,
    SINK_MATRIX,
    SINK_MIRRORED,
    dissim_block,
    dissim_condensed_offset,
    dissim_limits,
    dissim_plan,
    dissim_sink,
    dissim_survey,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.postings cimport Postings
from dissim._kernels.rows cimport Buffer, Rows, Scratch, pairs_of, scratch_of, writable

import numpy as np

cdef object empty = np.empty
cdef dict DTYPES = {4: np.dtype("f4"), 8: np.dtype("f8")}
cdef dict LAYOUTS = {"matrix": SINK_MATRIX, "mirrored": SINK_MIRRORED, "condensed": SINK_CONDENSED}
# Work is in a tile's multiply-adds, of which the pair kernel takes this many for one of its own.
cdef double WORK_PER_CYCLE = 24, PAIRWISE_WORK = 8


cdef class Reduction:
    """A sink that keeps a summary of each column."""


cdef int64_t float_width(Rows rows) noexcept:
    return rows.rows.width * (rows.itemsize // 4) * (1 + (rows.measure == MEASURE_COMPLEX))


cdef int64_t held_rows(Rows rows) noexcept:
    return 0 if rows is None or rows.stream else rows.rows.count


@cython.final
@cython.freelist(8)
@cython.no_gc
cdef class Plan:
    """How the matrix of a against b (or itself, if b is None) will be computed.

    Only one that `is_stored`, and so never reduced, may have a streamed side.
    """

    def __cinit__(
        self, Rows a not None, Rows b, str form, Postings postings=None, bint is_stored=False,
        bint is_pairwise=False, double verified=0
    ):
        self.a, self.b, self.postings = a, b, postings
        self.kernels = kernels_for(a.itemsize)
        self.plan.pairs, self.plan.is_stored = pairs_of(a, b, form), is_stored
        self.plan.streams_a, self.plan.verified = a.stream != NULL, verified
        self.plan.stream = a.stream if self.plan.streams_a or b is None else b.stream
        self.width = float_width(a)
        if a.pattern is not None or (b is not None and b.pattern is not None):
            self.width = a.work if b is None else max(a.work, b.work)
        if postings is not None:
            self.plan.postings = &postings.index
            self.plan.indexes_a = b is not None and postings.source is not b
            self.width = postings.pair_work(b if self.plan.indexes_a else a)
        elif a.pattern is not None and is_stored and not is_pairwise:
            self._consider_panels()
        self._choose(is_pairwise)

    cdef void _consider_panels(self) noexcept:
        cdef double pairs = <double>self.plan.pairs.a.count * self.plan.pairs.b.count
        cdef double work = WORK_PER_CYCLE * self.kernels.panel_cycles(&self.plan.pairs)
        if work < pairs * PAIRWISE_WORK * self.width:
            self.plan.has_panels, self.width = True, <int64_t>(work / pairs)

    cdef int _choose(self, bint is_pairwise) except -1:
        cdef dissim_plan *plan = &self.plan
        cdef size_t size = self.a.rows.width * self.a.itemsize
        if is_pairwise:
            plan.method = METHOD_PAIRWISE
            return 0
        if plan.pairs.a.pattern.starts == NULL and plan.pairs.b.pattern.starts == NULL:
            self.centre = scratch_of(size + self.kernels.window_bytes(plan, 1))
            plan.centre, plan.spare = self.centre.memory, <char *>self.centre.memory + size
        with nogil:
            self.kernels.plan(plan)
        self.width = <int64_t>(self.width * max(plan.slowdown, 1))
        if plan.needs_norms or plan.needs_signs:
            self.surveys = scratch_of(3 * self.survey_rows * self.a.itemsize)
            plan.a = self._survey_of(self.a, 0)
            plan.b = plan.a if self.b is None else self._survey_of(self.b, held_rows(self.a))
        return 0

    cdef dissim_survey _survey_of(self, Rows rows, int64_t first):
        cdef char *norms = <char *>self.surveys.memory + 3 * first * rows.itemsize
        cdef dissim_survey survey = dissim_survey(NULL, NULL)
        if self.plan.needs_norms:
            survey.norms = norms
        if self.plan.needs_signs:
            survey.signs = norms + held_rows(rows) * rows.itemsize
        return survey

    cdef int _refuse(self) except -1:
        (self.a if self.plan.streams_a else self.b).refuse()
        raise ValueError("an input was changed while it was being read")

    @property
    def method(self):
        if self.plan.has_panels:
            return "panels"
        return ("product", "centred", "difference", "pairwise", "postings")[<int>self.plan.method]

    @property
    def cols(self):
        return self.plan.pairs.b.count

    @property
    def survey_rows(self):
        """How many rows, those of a and then of b, must be surveyed before any block."""
        if not (self.plan.needs_norms or self.plan.needs_signs):
            return 0
        return held_rows(self.a) + held_rows(self.b)

    def survey(self, int64_t start, int64_t stop):
        cdef dissim_plan *plan = &self.plan
        cdef int64_t split = held_rows(self.a)
        with nogil:
            self.kernels.survey(plan, &plan.pairs.a, &plan.a, start, min(stop, split))
            self.kernels.survey(plan, &plan.pairs.b, &plan.b, max(start - split, 0), stop - split)

    cdef int survey_all(self) except -1:
        if self.surveys is not None:
            self.survey(0, held_rows(self.a) + held_rows(self.b))
        return 0

    def limits(self):
        """The rows and columns of a tile, and of the largest block."""
        cdef dissim_limits limits = self.kernels.limits(&self.plan)
        return limits.tile_rows, limits.tile_cols, limits.block_rows, limits.block_cols

    cpdef int64_t scratch_bytes(self, int64_t rows, int64_t cols):
        return self.kernels.scratch_bytes(&self.plan, rows, cols) + self.kernels.window_bytes(
            &self.plan, rows if self.plan.streams_a else cols
        )

    def fill(
        self, out, str layout, int64_t first_row,
        int64_t top, int64_t bottom, int64_t left, int64_t right, scratch=None
    ):
        """Compute one block into out, whose first row is first_row of a."""
        cdef Buffer target = writable(out)
        cdef dissim_sink sink = dissim_sink(
            LAYOUTS[layout], target.view.buf, first_row,
            target.view.strides[0] // <Py_ssize_t>self.a.itemsize
        )
        self._run(&sink, dissim_block(top, bottom, left, right), scratch)

    def reduce(
        self, Reduction reduction not None,
        int64_t top, int64_t bottom, int64_t left, int64_t right, scratch=None
    ):
        """Pass one block to a reduction, which has seen the rows above it."""
        self._run(&reduction.sink, dissim_block(top, bottom, left, right), scratch)

    cdef _run(self, const dissim_sink *sink, dissim_block block, scratch):
        cdef Buffer lent = None if scratch is None else writable(scratch)
        cdef Scratch own = None if scratch is not None else scratch_of(
            self.scratch_bytes(block.bottom - block.top, block.right - block.left)
        )
        cdef void *memory = own.memory if lent is None else lent.view.buf
        cdef bint is_good = True
        with nogil:
            if self.plan.stream:
                is_good = self.kernels.fill_streamed(&self.plan, sink, block, memory)
            else:
                self.kernels.fill(&self.plan, sink, block, memory)
        if not is_good:
            self._refuse()

    def paired(self, out, int64_t start, int64_t stop):
        """Row i of a against row i of b into out[i], for i in [start, stop)."""
        cdef Buffer target = writable(out)
        cdef Scratch scratch = scratch_of(self.kernels.window_bytes(&self.plan, stop - start))
        cdef bint is_good = True
        with nogil:
            if self.plan.stream:
                is_good = self.kernels.pair_streamed(
                    &self.plan, start, stop, target.view.buf, scratch.memory
                )
            else:
                self.kernels.paired(&self.plan.pairs, start, stop, target.view.buf)
        if not is_good:
            self._refuse()


def at_once(Rows a not None, Rows b, str form, str layout, double most_work):
    """The real values of a small job on dense rows, in a layout or "paired"; else None."""
    cdef Rows other = a if b is None else b
    cdef int64_t rows = a.rows.count, cols = other.rows.count
    cdef bint is_paired = layout == "paired"
    if (
        (rows + 12.0) * (12 if is_paired else cols + 12) * (float_width(a) + 32) >= most_work
        or a.pattern is not None or other.pattern is not None
        or (a.measure == MEASURE_COMPLEX and form == "cos")
    ):
        return None
    cdef Plan plan = Plan.__new__(Plan, a, b, form, None, True, is_paired)
    plan.survey_all()
    if is_paired or layout == "condensed":
        out = empty(rows if is_paired else rows * (rows - 1) // 2, DTYPES[a.itemsize])
    else:
        out = empty((rows, cols), DTYPES[a.itemsize])
    if is_paired:
        plan.paired(out, 0, rows)
        return out
    cdef Buffer target = writable(out)
    cdef dissim_sink sink = dissim_sink(LAYOUTS[layout], target.view.buf, 0, cols)
    plan._run(&sink, dissim_block(0, rows, 0, cols), None)
    return out


def condensed_offset(int64_t n, int64_t i, int64_t j):
    return dissim_condensed_offset(n, i, j)
