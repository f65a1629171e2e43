"""The tile engine and the pair kernel, one block of work per call."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    SINK_CONDENSED,
    SINK_MATRIX,
    SINK_MIRRORED,
    dissim_block,
    dissim_condensed_offset,
    dissim_limits,
    dissim_pairs,
    dissim_plan,
    dissim_sink,
    dissim_survey,
)
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.postings cimport Postings
from dissim._kernels.rows cimport Buffer, Rows, pairs_of, writable

cdef dict LAYOUTS = {"matrix": SINK_MATRIX, "mirrored": SINK_MIRRORED, "condensed": SINK_CONDENSED}


cdef void *allocate(size_t size) except NULL:
    cdef void *memory = PyMem_Malloc(size)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {size} bytes of working memory")
    return memory


cdef class Reduction:
    """A sink that keeps a summary of each column."""


@cython.final
cdef class Plan:
    """How the matrix of a against b (or itself, if b is None) will be computed."""

    def __cinit__(self, Rows a not None, Rows b, str form, Postings postings=None):
        self.a, self.b, self.postings = a, b, postings
        self.kernels = kernels_for(a.itemsize)
        self.plan.pairs = pairs_of(a, b, form)
        self.width = a.work if b is None else max(a.work, b.work)
        if postings is not None:
            self.plan.postings = &postings.index
            self.plan.indexes_a = b is not None and postings.source is not b
            self.width = postings.pair_work(b if self.plan.indexes_a else a)
        elif a.pattern is None and (b is None or b.pattern is None):
            self.plan.centre = allocate(a.rows.width * a.itemsize)
        with nogil:
            self.kernels.plan(&self.plan)
        if self.survey_rows:
            self.surveys = allocate(2 * self.survey_rows * a.itemsize)
            self.plan.a = self._survey_from(0)
            self.plan.b = self._survey_from(0 if b is None else a.rows.count)

    def __dealloc__(self):
        PyMem_Free(self.plan.centre)
        PyMem_Free(self.surveys)

    cdef dissim_survey _survey_from(self, int64_t row):
        cdef dissim_survey survey = dissim_survey(NULL, NULL)
        if self.plan.needs_norms:
            survey.norms = <char *>self.surveys + row * self.a.itemsize
        if self.plan.needs_signs:
            row += self.survey_rows
            survey.signs = <char *>self.surveys + row * self.a.itemsize
        return survey

    @property
    def method(self):
        return ("product", "centred", "difference", "pairwise", "postings")[<int>self.plan.method]

    @property
    def cols(self):
        return self.plan.pairs.b.count

    @property
    def survey_rows(self):
        """How many rows, those of a and then of b, must be surveyed before any block."""
        if not (self.plan.needs_norms or self.plan.needs_signs):
            return 0
        return self.a.rows.count + (0 if self.b is None else self.b.rows.count)

    def survey(self, int64_t start, int64_t stop):
        cdef dissim_plan *plan = &self.plan
        cdef int64_t split = plan.pairs.a.count
        with nogil:
            self.kernels.survey(plan, &plan.pairs.a, &plan.a, start, min(stop, split))
            self.kernels.survey(plan, &plan.pairs.b, &plan.b, max(start - split, 0), stop - split)

    def limits(self):
        """The rows and columns of a tile, and of the largest block."""
        cdef dissim_limits limits = self.kernels.limits(&self.plan)
        return limits.tile_rows, limits.tile_cols, limits.block_rows, limits.block_cols

    def scratch_bytes(self, int64_t rows, int64_t cols):
        return self.kernels.scratch_bytes(&self.plan, rows, cols)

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
        cdef void *memory = lent.view.buf if lent is not None else allocate(
            self.scratch_bytes(block.bottom - block.top, block.right - block.left)
        )
        with nogil:
            self.kernels.fill(&self.plan, sink, block, memory)
        if lent is None:
            PyMem_Free(memory)


def paired(Rows a not None, Rows b not None, str form, out, int64_t start, int64_t stop):
    """Row i of a against row i of b into out[i], for i in [start, stop)."""
    cdef dissim_pairs pairs = pairs_of(a, b, form)
    cdef Buffer target = writable(out)
    with nogil:
        kernels_for(a.itemsize).paired(&pairs, start, stop, target.view.buf)


def condensed_offset(int64_t n, int64_t i, int64_t j):
    return dissim_condensed_offset(n, i, j)
