"""Walks samples of any strides in cache order, and feeds them to the moment kernels."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from dissim._kernels.moments_core cimport (
    box_of,
    dissim_box,
    dissim_groups,
    dissim_moments,
    dissim_record,
    dissim_samples,
    dissim_sparse_samples,
    dissim_summary,
    is_stream,
    layout_of,
    memory_of_rows,
    moment_kernels,
    moment_kernels_for,
)
from dissim._kernels.rows cimport Pattern
from dissim._kernels.tables cimport Tables

import numpy as np


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *) noexcept nogil

cdef object empty = np.empty, INT64 = np.dtype("i8")

cdef enum:
    TILE = 1 << 15  # values in a tile, which stays in the second-level cache
    LINE = 16  # values that fill a cache line in either dtype
    PERIOD = 256  # the most rows that summarise_cells takes
    TINY = 64  # values that are gathered before summarise_cells would have started
    AHEAD = 8  # scattered records from a prefetch to its use

# Doubles in a record before its pivot.
HEAD = sizeof(dissim_record) // 8


cdef inline int64_t padded(int64_t count) noexcept nogil:
    """Room for this many values that is no large power of two, so that it spreads over a cache."""
    return count + LINE * (count % (4 * LINE) == 0)


cdef inline int64_t rows_in_a_tile(int64_t width) noexcept nogil:
    width = max(width, 1)
    return max(TILE // 8 // width, min(4 * LINE, 4 * TILE // width), 1)


cdef dissim_samples samples_of(values, weights, int64_t width, int64_t itemsize) except *:
    """Of an array (objects, rows, width), or of one object's (rows, width)."""
    cdef Py_buffer view
    cdef dissim_box box = box_of(values, &view)
    cdef int at = view.ndim - 2
    if at < 0 or box.sizes[at + 1] != width or view.itemsize != itemsize:
        raise ValueError("the samples must have the summary's features, and one dtype")
    cdef dissim_samples samples = dissim_samples(
        view.buf, box.sizes[0] if at else 1, box.sizes[at], box.strides[0], box.strides[at],
        box.strides[at + 1], NULL, 0, 0, is_stream(values, &view)
    )
    if weights is not None:
        box = box_of(weights, &view)
        if view.itemsize != 8 or view.ndim != 2 or (
            box.sizes[0] != samples.objects or box.sizes[1] != samples.rows
        ):
            raise ValueError("every sample must have one weight")
        samples.weights = <const double *>view.buf
        samples.weight_object_stride, samples.weight_row_stride = box.strides[0], box.strides[1]
    return samples


@cython.final
cdef class Reader:
    """One call's samples, cut into tiles, and its working memory."""

    cdef dissim_samples samples
    cdef dissim_summary how
    cdef const moment_kernels *kernels
    cdef int64_t itemsize, record_size, tile_objects, tile_rows
    cdef bint is_by_cells  # whether the kernels that read any layout take the samples
    cdef bint is_gathered  # whether tiles are copied, to make their features adjacent
    cdef dissim_record *scratch
    cdef void *buffer

    def __cinit__(self, Summariser owner not None, values, weights):
        self.how, self.record_size = owner.how, owner.record_size
        self.itemsize = values.itemsize
        self.start(samples_of(values, weights, self.how.width, self.itemsize))
        self.kernels = moment_kernels_for(self.itemsize)

    def __dealloc__(self):
        PyMem_Free(self.how.spare)

    cdef void start(self, dissim_samples samples) noexcept nogil:
        """Take the samples as one tile."""
        self.samples, self.is_by_cells = samples, False
        self.tile_objects, self.tile_rows = max(samples.objects, 1), max(samples.rows, 1)
        self.is_gathered = self.how.width > 1 and samples.feature_stride != 1

    cdef void choose_tiles(self) noexcept nogil:
        """For objects that each have their own samples."""
        cdef dissim_samples *samples = &self.samples
        cdef int64_t width = self.how.width, wide = max(width, 1), rows = self.tile_rows
        cdef bint is_interleaved = samples.objects > 1 and llabs(samples.object_stride) < max(
            llabs(samples.row_stride), llabs(samples.feature_stride) * self.is_gathered
        )
        cdef bint is_plain = not (samples.weights or self.how.factors or self.how.omit_nan)
        cdef bint is_tiny = samples.objects == 1 and rows * width <= TINY
        if is_plain and width and samples.rows and not is_tiny and (
            self.is_gathered or is_interleaved or (width == 1 and rows <= PERIOD)
        ):
            self.is_by_cells, self.is_gathered = True, False
            if rows > PERIOD:
                self.tile_objects = min(self.tile_objects, PERIOD, max(8 * TILE // wide, 1))
        elif is_interleaved:
            # Neighbouring objects share cache lines, so advance together, a few rows at a time.
            self.is_gathered |= width < LINE // 2 and rows > LINE
            self.tile_objects = min(samples.objects, 4 * LINE, max(8 * TILE // wide, 1))
            self.tile_rows = min(max(TILE // self.tile_objects // wide, 4), rows)
            if not self.is_gathered:
                self.tile_rows = min(2 * LINE, rows)
        elif self.is_gathered:
            self.tile_rows = min(rows_in_a_tile(width), rows)
            self.tile_objects = max(TILE // 8 // wide // rows, 1)

    cdef void start_object(self, dissim_samples table, const double *weights) noexcept nogil:
        table.weights, table.weight_row_stride = weights, 1
        self.start(table)
        self.choose_tiles()

    cdef int64_t tile_room(self) noexcept:
        """The values in a gathered tile."""
        cdef int64_t each = padded(self.tile_rows * padded(self.how.width))
        return self.is_gathered * self.tile_objects * each

    cdef int allocate(self, int64_t records, int64_t room) except -1:
        """Memory for this many records of scratch, the spare one and a gathered tile."""
        cdef double *memory = <double *>PyMem_Malloc(((1 + records) * self.record_size + room) * 8)
        if memory == NULL:
            raise MemoryError("cannot allocate working memory for the samples")
        self.how.spare = <dissim_record *>memory
        self.scratch = <dissim_record *>(memory + self.record_size)
        self.buffer = memory + (1 + records) * self.record_size
        return 0

    cdef dissim_samples tile_at(self, int64_t first, int64_t row) noexcept nogil:
        """The tile that starts at this object and row."""
        cdef dissim_samples tile = self.samples
        cdef int64_t width = self.how.width
        tile.objects = min(self.tile_objects, tile.objects - first)
        tile.rows = min(self.tile_rows, tile.rows - row)
        tile.values = (
            <const char *>tile.values
            + (first * tile.object_stride + row * tile.row_stride) * self.itemsize
        )
        if tile.weights != NULL:
            tile.weights += first * tile.weight_object_stride + row * tile.weight_row_stride
        if not self.is_gathered:
            return tile
        cdef dissim_box box
        box.sizes = [tile.objects, tile.rows, width]
        box.strides = [tile.object_stride, tile.row_stride, tile.feature_stride]
        box.steps = [padded(tile.rows * padded(width)), padded(width), 1]
        self.kernels.gather(&box, tile.values, self.buffer)
        tile.values, tile.object_stride, tile.row_stride = self.buffer, box.steps[0], box.steps[1]
        return tile

    cdef bint is_cut(self) noexcept nogil:
        """Whether an object's samples span several tiles or patches."""
        return self.samples.rows > (PERIOD if self.is_by_cells else self.tile_rows)

    cdef void add_band(self, int64_t first, dissim_record *records) noexcept nogil:
        """Add every tile of the objects that start at `first`."""
        cdef dissim_samples tile
        cdef int64_t row = 0
        while row < self.samples.rows:
            tile = self.tile_at(first, row)
            if self.is_by_cells:
                self.kernels.add_cells(&self.how, &tile, records)
            else:
                self.kernels.add_objects(&self.how, &tile, records)
            row += tile.rows

    cdef int64_t summarise_band(self, int64_t first, dissim_moments out) noexcept nogil:
        cdef dissim_samples tile
        cdef int64_t count = min(self.tile_objects, self.samples.objects - first)
        out = moments_from(out, first, self.how.width)
        if self.is_cut():
            memset(self.scratch, 0, count * self.record_size * 8)
            self.add_band(first, self.scratch)
            return self.kernels.finish_records(&self.how, self.scratch, count, &out)
        tile = self.tile_at(first, 0)
        if self.is_by_cells:
            return self.kernels.summarise_cells(&self.how, &tile, &out)
        return self.kernels.summarise(&self.how, &tile, self.scratch, &out)


cdef dissim_moments moments_from(dissim_moments out, int64_t first, int64_t width) noexcept nogil:
    cdef int64_t size = 4 if out.is_float else 8
    out.means = <char *>out.means + first * width * size
    out.traces = <char *>out.traces + first * size
    out.counts += first
    return out


cdef dissim_groups groups_of(
    codes, int64_t rows, int64_t first, int64_t records, int64_t part, int64_t parts
) except *:
    cdef Py_buffer view
    cdef dissim_box box = layout_of(codes, PyBUF_C_CONTIGUOUS, &view)
    if view.ndim != 1 or box.sizes[0] != rows or view.itemsize not in (4, 8):
        raise ValueError("every row must have one code")
    return dissim_groups(view.buf, view.itemsize == 4, first, records, part, parts)


cdef struct Choice:  # some rows of a table of records, or with NULL all of them
    const char *records
    const int64_t *rows
    int64_t count, size


cdef inline const dissim_record *chosen(const Choice *choice, int64_t i) noexcept nogil:
    cdef int64_t at
    if choice.rows != NULL:
        for at in range(0, min(choice.size + 63, 512), 64):
            prefetch(
                choice.records + choice.rows[min(i + AHEAD, choice.count - 1)] * choice.size
                + min(at, choice.size - 1)
            )
        i = choice.rows[i]
    return <const dissim_record *>(choice.records + i * choice.size)


@cython.final
cdef class Output:
    """The means (n, width), traces (n,) and counts (n,) that finished objects are written to."""

    cdef dissim_moments out
    cdef int64_t objects, width
    cdef readonly object mean, trace, count

    def __cinit__(self, int64_t objects, int64_t width, dtype):
        self.objects, self.width = objects, width
        self.mean = mean = empty((objects, width), dtype)
        self.trace = trace = empty(objects, dtype)
        self.count = count = empty(objects, INT64)
        cdef int64_t size = 4 if mean.itemsize == 4 else 8
        self.out.means = memory_of_rows(mean, self.objects, self.width * size, PyBUF_WRITABLE)
        self.out.traces = memory_of_rows(trace, self.objects, size, PyBUF_WRITABLE)
        self.out.counts = <int64_t *>memory_of_rows(count, self.objects, 8, PyBUF_WRITABLE)
        self.out.is_float = size == 4

    cdef dissim_moments rows(self, int64_t first, int64_t count, int64_t width) except *:
        if not 0 <= first <= self.objects - count or width != self.width:
            raise ValueError("the objects must lie inside the output")
        return moments_from(self.out, first, width)


@cython.final
cdef class Summariser:
    """The moment kernels for one width, scale and NaN policy. Threads may share it.

    Values are aligned float32 or float64 (objects, rows, width), and weights float64
    (objects, rows) or None. Records are rows of `record_size` doubles, zeros when empty.
    """

    cdef dissim_summary how
    cdef readonly int64_t width, record_size, tile_rows
    cdef readonly bint omit_nan
    cdef readonly object scale
    cdef object factors

    def __cinit__(self, int64_t width, scale, bint omit_nan):
        cdef const double[::1] divisors, factors
        if width < 0 or (scale is not None and len(scale) != width):
            raise ValueError("a summary has zero or more features, and a scale one value for each")
        self.width = self.how.width = width
        self.omit_nan = self.how.omit_nan = omit_nan
        self.record_size, self.scale = sizeof(dissim_record) // 8 + 2 * width, scale
        self.tile_rows = rows_in_a_tile(width)
        if scale is not None:
            self.factors = 1 / scale
            divisors, factors = scale, self.factors
            self.how.scale, self.how.factors = &divisors[0], &factors[0]

    cdef dissim_record *_table(self, records, int64_t count) except? NULL:
        return <dissim_record *>memory_of_rows(records, count, 8 * self.record_size, PyBUF_WRITABLE)

    cdef const dissim_record *_source(self, records, int64_t count) except? NULL:
        return <const dissim_record *>memory_of_rows(records, count, 8 * self.record_size)

    def summarise(self, values, weights, Output output not None, int64_t start):
        """Write whole objects from row `start` on; return the first that fails, or -1."""
        cdef Reader reader = Reader.__new__(Reader, self, values, weights)
        cdef int64_t first = 0, failed = -1, objects = reader.samples.objects
        cdef dissim_moments out = output.rows(start, objects, self.width)
        reader.choose_tiles()
        reader.allocate(reader.tile_objects if reader.is_cut() else 1, reader.tile_room())
        with nogil:
            while first < objects:
                failed = reader.summarise_band(first, out)
                if failed >= 0:
                    break
                first += reader.tile_objects
        return failed if failed < 0 else first + failed

    def summarise_each(self, Tables tables not None, slice span, weights, Output output not None):
        """`summarise` for one or more of the tables, with all their weights in turn."""
        cdef int64_t i, start, stop, rows = 0, room = 0
        start, stop, _ = span.indices(len(tables.arrays))
        cdef Reader reader = Reader.__new__(Reader, self, tables.arrays[0], None)
        cdef dissim_moments out = output.rows(start, max(stop - start, 0), self.width)
        cdef const double *shares = NULL
        if weights is not None:
            for i in range(start, stop):
                rows += tables.each[i].rows
            shares = <const double *>memory_of_rows(weights, rows, 8)
        for i in range(start, stop):
            reader.start_object(tables.each[i], shares)
            room = max(room, reader.tile_room())
        reader.allocate(1, room)
        with nogil:
            for i in range(stop - start):
                reader.start_object(tables.each[start + i], shares)
                if shares != NULL:
                    shares += reader.samples.rows
                if reader.summarise_band(0, moments_from(out, i, self.width)) >= 0:
                    break
            else:
                i = -1
        return i

    def add_objects(self, values, weights, records):
        """Add each object's rows to its record."""
        cdef Reader reader = Reader.__new__(Reader, self, values, weights)
        cdef double *table = <double *>self._table(records, reader.samples.objects)
        cdef int64_t first = 0
        reader.choose_tiles()
        reader.allocate(0, reader.tile_room())
        with nogil:
            while first < reader.samples.objects:
                reader.add_band(first, <dissim_record *>(table + first * self.record_size))
                first += reader.tile_objects

    def add_groups(
        self, values, weights, codes, int64_t first, records, int64_t part=0, int64_t parts=1,
        bint in_tiles=False
    ):
        """Add row i of one object to record `codes[i] - first`, if that is in this part.

        Rows whose features are not adjacent go `tile_rows` at a time, and with `in_tiles` all do,
        to the same bits. Return False, part way through, if a code has no record.
        """
        cdef Reader reader = Reader.__new__(Reader, self, values, weights)
        cdef int64_t row = 0, rows = reader.samples.rows
        cdef dissim_groups groups = groups_of(codes, rows, first, len(records), part, parts)
        cdef dissim_record *table = self._table(records, groups.records)
        cdef dissim_samples tile
        cdef bint fits = True
        if reader.samples.objects != 1:
            raise ValueError("a table is one object")
        if in_tiles or reader.is_gathered:
            reader.tile_rows = min(self.tile_rows, reader.tile_rows)
        reader.samples.is_stream &= parts == 1
        reader.allocate(0, reader.tile_room())
        with nogil:
            while fits and row < rows:
                tile = reader.tile_at(0, row)
                fits = reader.kernels.add_groups(&reader.how, &tile, &groups, table)
                groups.codes = <const char *>groups.codes + tile.rows * (8 >> groups.is_narrow)
                row += tile.rows
        return fits

    def add_sparse_groups(
        self, Pattern pattern not None, int64_t top, values, const double[::1] weights, codes,
        int64_t first, records, int64_t part, int64_t parts
    ):
        """`add_groups` for the pattern's rows from `top` on, given the values that they store."""
        cdef int64_t rows = len(codes)
        cdef dissim_groups groups = groups_of(codes, rows, first, len(records), part, parts)
        cdef dissim_record *table = self._table(records, groups.records)
        cdef Py_buffer view
        layout_of(values, PyBUF_C_CONTIGUOUS, &view)
        if not 0 <= top <= pattern.count - rows or pattern.features != self.width:
            raise ValueError("the rows must lie inside the pattern")
        cdef dissim_sparse_samples samples = dissim_sparse_samples(
            rows, pattern.pattern.starts + top, view.buf, pattern.pattern.columns,
            pattern.pattern.is_wide, NULL
        )
        if weights is not None:
            samples.weights = &weights[0]
        if view.itemsize not in (4, 8) or (weights is not None and weights.shape[0] != rows) or (
            view.len != (samples.starts[rows] - samples.starts[0]) * view.itemsize
        ):
            raise ValueError("every entry must have a value, and every row a weight")
        cdef dissim_summary how = self.how
        cdef int64_t doubles = self.record_size + 2 * self.width
        cdef double *memory = <double *>PyMem_Calloc(doubles + rows + groups.records + 1, 8)
        cdef bint fits
        if memory == NULL:
            raise MemoryError("cannot allocate working memory for the samples")
        how.spare = <dissim_record *>memory
        with nogil:
            fits = moment_kernels_for(view.itemsize).add_sparse_groups(
                &how, &samples, &groups, table, <int64_t *>(memory + doubles),
                memory + self.record_size
            )
        PyMem_Free(memory)
        return fits

    cdef Choice _choice(self, records, rows, int64_t count) except *:
        cdef int64_t i, held = len(records)
        cdef Choice choice = Choice(
            <const char *>self._source(records, count if rows is None else held), NULL, count,
            8 * self.record_size
        )
        if rows is not None:
            choice.rows = <const int64_t *>memory_of_rows(rows, count, 8)
            for i in range(count):
                if not 0 <= choice.rows[i] < held:
                    raise ValueError("the rows must lie among the records")
        return choice

    def merge(self, records, others, rows=None):
        """Add to each record the same row of `others`, or of `others[rows]`."""
        cdef int64_t i = 0, count = len(records), step = count if rows is None else 1
        cdef char *into = <char *>self._table(records, count)
        cdef Choice source = self._choice(others, rows, count)
        with nogil:
            while i < count:
                moment_kernels_for(8).merge_records(
                    &self.how, <dissim_record *>(into + i * source.size), chosen(&source, i), step
                )
                i += step

    def finish(self, records, Output output not None, int64_t start, rows=None):
        """Write the moments of `records`, or of `records[rows]`, from row `start` on.

        Return the first that fails, or -1.
        """
        cdef int64_t i = 0, failed = -1, count = len(records if rows is None else rows)
        cdef int64_t step = count if rows is None else 1
        cdef Choice source = self._choice(records, rows, count)
        cdef dissim_moments out = output.rows(start, count, self.width)
        with nogil:
            while i < count:
                failed = moment_kernels_for(8).finish_records(
                    &self.how, chosen(&source, i), step, &out
                )
                if failed >= 0:
                    break
                i, out = i + step, moments_from(out, step, self.width)
        return failed if failed < 0 else i + failed

    def close_gaps(self, records, int64_t first):
        """Move the records that have samples together. Return their codes, and a view of them."""
        cdef int64_t i, start = 0, used = 0, count = len(records), size = 8 * self.record_size
        cdef char *table = <char *>self._table(records, count)
        found = empty(count, INT64)
        cdef int64_t *codes = <int64_t *>memory_of_rows(found, count, 8, PyBUF_WRITABLE)
        with nogil:
            for i in range(count):
                if (<dissim_record *>(table + i * size)).count:
                    start = start if used else i
                    if start + used < i:
                        memcpy(table + (start + used) * size, table + i * size, size)
                    codes[used], used = first + i, used + 1
        if used == count:
            return found, records
        found, records = found[:used], records[start : start + used]
        return (found, records) if 2 * used > count else (found.copy(), records.copy())
