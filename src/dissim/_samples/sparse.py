"""Moments of the groups of a sparse table, in time proportional to what it stores."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from dissim import _gate, _pool, _sparse
from dissim._kernels.moments import Summariser
from dissim._kernels.sparse_moments import summarise_groups
from dissim._samples import groups as _groups
from dissim._samples.records import new_records
from dissim._samples.source import Source
from dissim._types import Array

# Stored values in a batch: few enough to answer Ctrl-C even if they are all of one group.
_BATCH_VALUES, _SMALLEST_TASK = 1 << 24, 1 << 17


class SparseRows(Source):
    __slots__ = ("matrix",)

    def __init__(self, matrix: Any, weights: Array | None, name: str) -> None:
        _gate.check_matrix(matrix, name)
        _gate.as_numbers(np.empty(0, matrix.dtype), name)
        matrix = _sparse.as_csr(matrix, _gate.FLOAT64)
        matrix.check_format()
        if not matrix.has_canonical_format:
            matrix = matrix.astype(np.float64)  # a copy, in which a sum cannot wrap
            matrix.sum_duplicates()
        self.matrix, self.weights, self.shape = (
            matrix,
            weights,
            (1, matrix.shape[0], matrix.shape[1]),
        )

    def _batches(self) -> list[slice]:
        starts = self.matrix.indptr
        cuts = np.searchsorted(starts, np.arange(_BATCH_VALUES, starts[-1], _BATCH_VALUES))
        return [slice(*ends) for ends in itertools.pairwise(np.unique([0, *cuts, self.shape[1]]))]

    def _rows_with(self, rows: slice, test: Any) -> Array:
        starts = self.matrix.indptr[rows.start : rows.stop + 1]
        found = starts[0] + np.flatnonzero(test(self.matrix.data[starts[0] : starts[-1]]))
        flags = np.zeros(rows.stop - rows.start, bool)
        flags[np.searchsorted(starts, found, "right") - 1] = True
        return flags

    def _sorted_out(self, rows: slice, omit_nan: bool, place: str, name: str) -> Array:
        """Which of these rows to keep; refuses the first bad one."""
        is_bad = self._rows_with(rows, lambda values: ~np.isfinite(values))
        is_kept = ~self._rows_with(rows, np.isnan) if omit_nan and is_bad.any() else is_bad | True
        if self.weights is not None:
            is_bad |= ~(np.isfinite(self.weights[rows]) & (self.weights[rows] >= 0))
        if (is_bad & is_kept).any():
            row = rows.start + _gate.first_row(is_bad & is_kept)
            weight = None if self.weights is None else self.weights[row : row + 1]
            stored = self.matrix.data[slice(*self.matrix.indptr[row : row + 2])]
            Source(stored[np.newaxis], None, weight, (0, 1)).check(
                omit_nan, place.format(row), name
            )
        return is_kept

    def check(self, omit_nan: bool, place: str, name: str = "samples") -> None:
        for rows in self._batches():
            self._sorted_out(rows, omit_nan, place, name)

    def summarise(
        self, groups: Any, summariser: Summariser, workers: int | None, progress: bool
    ) -> tuple[Array, Array]:
        """The groups, in no order, and their records."""
        count = self.shape[1]
        (numbering,) = _groups.numberings(_groups.as_keys(groups, count), 0)
        codes = numbering.codes(slice(0, count), 1)
        records, batches = new_records(summariser, len(numbering)), self._batches()
        with _pool.progress_bar(progress, len(batches)) as advance:
            for rows in batches:
                kept = np.flatnonzero(
                    self._sorted_out(rows, summariser.omit_nan, "row {}", "samples")
                )
                self._add(rows, kept, codes[rows][kept], records, summariser, workers)
                advance()
        return numbering.labels(), records

    def _add(
        self,
        rows: slice,
        kept: Array,
        codes: Array,
        records: Array,
        summariser: Summariser,
        workers: int | None,
    ) -> None:
        starts = self.matrix.indptr[rows.start : rows.stop + 1].astype(np.int64)
        stored, starts = slice(starts[0], starts[-1]), starts - starts[0]
        values = np.ascontiguousarray(
            self.matrix.data[stored], _gate.working_dtype(self.matrix.dtype)
        )
        columns = np.ascontiguousarray(self.matrix.indices[stored])
        weights = np.ones(len(starts)) if self.weights is None else self.weights[rows].astype(float)
        present, sizes = np.unique(codes, return_counts=True)
        order, edges = (
            kept[np.argsort(codes, kind="stable")],
            np.concatenate([[0], np.cumsum(sizes)]),
        )

        def add(span: slice) -> None:
            found = new_records(summariser, span.stop - span.start)
            summarise_groups(
                values,
                columns,
                starts,
                weights,
                order,
                edges[span.start :],
                summariser.scale,
                found,
            )
            merged = records[present[span]]
            summariser.merge(merged, found)
            records[present[span]] = merged

        count = _pool.worker_count(
            workers, (len(values) + len(present) * summariser.width) / _SMALLEST_TASK
        )
        size = min(len(present) // (8 * count), _SMALLEST_TASK // max(summariser.width, 1)) + 1
        _pool.run(add, _pool.spans(len(present), size), count)
