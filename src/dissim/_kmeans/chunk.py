"""The half of k-means that reads rows."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np

from dissim import _clusters, _pool, _tiling
from dissim._collection import Collection
from dissim._kernels import gaps, lloyd
from dissim._kmeans import space
from dissim._kmeans.centres import FromSums
from dissim._kmeans.nearest import Nearest
from dissim._kmeans.sums import Grid, Statistics
from dissim._types import Array
from dissim._uncertain import Uncertain

# Each worker has sums of its own, and adds rows as it assigns them, if one worker's are this small
# or all of them are small beside the rows. Otherwise the rows are sorted by cluster.
_MOST_PRIVATE_BYTES, _PRIVATE_BYTES_PER_ROW = 1 << 17, 64
# Gaps are added up in blocks of about this many of the rows' values.
_BLOCK_VALUES, _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1 << 17, 16, 1024


class Chunk(FromSums):
    """Rows in memory, as a `Source`."""

    def __init__(
        self, A: Collection, weights: Array | None, grid: Grid, workers: int | None
    ) -> None:
        self.grid, self._workers = grid, workers
        self._points = space.bare(A)
        self._nearest = Nearest(self._points, workers)
        self._weights = weights
        self._scaled_weights = None if weights is None else weights * grid.weight_scale
        self._traces = A.trace if isinstance(A, Uncertain) else 0
        self._sums: Array | None = None
        block = _BLOCK_VALUES // (A._rows.work + 1) // _FEWEST_BLOCK_ROWS * _FEWEST_BLOCK_ROWS
        self._block = min(max(block, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        self._gaps = self._block_ends = np.empty(0)
        self._tried: tuple[Array, Array] | None = None
        # A row without a direction is as far from one centre as from another.
        self._pull = self._scaled_weights
        if not isinstance(A, Uncertain) and np.count_nonzero(undefined := A._fields["undefined"]):
            self._pull = np.where(undefined, 0.0, 1.0 if self._pull is None else self._pull)

    def copy(self) -> Chunk:
        """A chunk of the same rows, whose calls leave this one as it is."""
        twin, nearest = copy.copy(self), copy.copy(self._nearest)
        nearest.labels, nearest.margins = nearest.labels.copy(), nearest.margins.copy()
        twin._nearest, twin._gaps = nearest, self._gaps.copy()
        if self._sums is not None:
            twin._sums = self.grid.zeros(len(self._sums))
            twin._sums[...] = self._sums
        return twin

    @property
    def labels(self) -> Array:
        return self._nearest.labels

    def assign(self, centres: Collection) -> Statistics:
        """Products are summed afresh; other sums take in the rows that moved, in place."""
        vectors = space.vectors_of(centres) if self.grid.terms == "products" else None
        sums = self.grid.zeros(len(centres)) if self._sums is None else self._sums
        labels = self._nearest.labels
        if sums.nbytes <= _MOST_PRIVATE_BYTES or (
            sums.nbytes * _pool.worker_count(self._workers) <= _PRIVATE_BYTES_PER_ROW * len(labels)
        ):
            changed = self._assign_and_add(centres, vectors, sums)
        elif vectors is not None:
            changed = self._nearest.follow(centres)
            self._add_by_cluster(labels, vectors, sums)
        else:
            former = labels.copy()
            changed = self._nearest.follow(centres)
            self._add_by_cluster(np.where(labels == former, -1, labels), None, sums)
            self._add_by_cluster(np.where(labels == former, -1, former), None, sums, -1)
        if vectors is None:
            self._sums = sums
        return Statistics(sums, changed)

    def _assign_and_add(self, centres: Collection, vectors: Array | None, sums: Array) -> Array:
        terms = self._points._rows, self.grid, self._scaled_weights, vectors, self._nearest.labels
        unclaimed, parts = iter([sums]), []

        def new_tally() -> lloyd.Tally:
            if (own := next(unclaimed, None)) is None:
                parts.append(own := self.grid.zeros(len(sums)))
            return lloyd.Tally(*terms, own)

        def merge(clusters: slice) -> None:
            for part in parts:
                sums[clusters] += part[clusters]

        changed = self._nearest.follow(centres, new_tally)
        if parts:
            _clusters.share_out(merge, len(sums), len(parts) * sums[0].size, self._workers)
        return changed

    def _add_by_cluster(
        self, labels: Array, vectors: Array | None, sums: Array, sign: float = 1
    ) -> None:
        """Add the rows whose label is not negative. A task takes whole clusters, but for one that
        an earlier task began: that alone needs sums of its own."""
        listed, rests = lloyd.by_cluster(labels, len(sums))[0], []
        terms = self._points._rows, self.grid, self._scaled_weights, vectors, labels

        def add(span: slice) -> None:
            rows = listed[span]
            if span.start:
                begun, rest = labels[listed[span.start - 1]], self.grid.zeros(1)
                head, rows = np.split(rows, [np.searchsorted(labels[rows], begun, "right")])
                lloyd.Tally(*terms, rest, sign, begun).add(head)
                rests.append((begun, rest[0]))
            lloyd.Tally(*terms, sums, sign).add(rows)

        work = self.grid.size if self.grid.terms == "scatter" else self._points._rows.work
        _clusters.share_out(add, len(listed), work, self._workers)
        for cluster, rest in rests:
            sums[cluster] += rest

    def products(self, vectors: Array, clusters: Array) -> Array:
        places = np.full(max(self.labels.max(initial=0), clusters[-1]) + 1, -1, np.int64)
        places[clusters] = np.arange(len(clusters))
        vectors = np.ascontiguousarray(vectors, self._points._values.dtype)
        sums = self.grid.zeros(len(clusters))
        self._add_by_cluster(places.take(self.labels), vectors, sums)
        return sums

    def _values(self, centres: Collection, labels: Array) -> Array:
        return _clusters.labelled_values(centres, self._points, "squared", labels, self._workers)

    def cost(self, centres: Collection) -> float:
        values = self._values(centres, self.labels)
        values += self._traces
        return float((values if self._weights is None else values * self._weights).sum())

    def _add_up(self, prepare: Callable[[slice], object], values: Array | None = None) -> Array:
        """Each block's total gap, under each row of `values`; `prepare` gets the rows first."""
        rows, block = len(self._gaps), self._block
        totals = np.empty((1 if values is None else len(values), -(-rows // block)))

        def work(blocks: slice) -> None:
            span = slice(blocks.start * block, min(blocks.stop * block, rows))
            prepare(span)
            gaps.add_up(values, self._gaps, self._pull, block, totals, span.start, span.stop)

        block_work = min(block, rows) * (self._points._rows.work + 16)
        _clusters.share_out(work, totals.shape[1], block_work, self._workers)
        return totals

    def measure_gaps(self, centres: Collection | None) -> None:
        labels = self.labels
        self._gaps = np.empty(len(labels)) if centres is None else self._values(centres, labels)
        self._block_ends = self._add_up(
            lambda span: self._gaps[span].fill(1) if centres is None else None
        )[0].cumsum()

    def total_gap(self) -> float:
        return float(self._block_ends[-1]) if len(self._block_ends) else 0

    def rows_at(self, positions: Array) -> Collection:
        ends, positions = self._block_ends, np.asarray(positions, np.float64)
        blocks = owners_of(ends, positions)
        rows = gaps.rows_at(self._gaps, self._pull, self._block, ends, blocks, positions)
        return space.as_centres(self._points[rows])

    def widest_gap(self) -> tuple[float, Collection]:
        widths = self._gaps if self._pull is None else np.where(self._pull > 0, self._gaps, -1)
        widest = widths.max(initial=-1)
        return float(widest), space.as_centres(self._points[np.flatnonzero(widths == widest)[:1]])

    def gaps_with(self, candidates: Collection) -> Array:
        count, rows = len(candidates), self._points._rows
        values = np.empty((count, len(self._gaps)), rows.values.dtype)
        plan = _tiling.prepare(candidates._rows, rows, "squared", self._workers)
        self._tried = space.vectors_of(candidates), values
        totals: Array = self._add_up(
            lambda span: plan.fill(values, "matrix", 0, 0, count, span.start, span.stop), values
        ).sum(axis=1)
        return totals

    def add_centre(self, centre: Collection, is_first: bool = False) -> None:
        if is_first:
            self._gaps = self._values(centre, np.zeros(1, np.int64))
            self._block_ends = self._add_up(lambda span: None)[0].cumsum()
            return
        tiled, pairs = None, (centre._rows, self._points._rows)
        if self._tried is not None:
            (vectors, values), self._tried = self._tried, None
            is_it = (vectors == space.vectors_of(centre)).all(axis=1)
            tiled = values[is_it.argmax()] if is_it.any() else None
        self._block_ends = self._add_up(
            lambda span: gaps.narrow(*pairs, tiled, self._gaps, span.start, span.stop)
        )[0].cumsum()


def owners_of(ends: Array, positions: Array) -> Array:
    """Which of some gaps, laid end to end, each position falls in."""
    # Rounding may put a position beyond the last gap that has any width.
    owners: Array = np.minimum(ends.searchsorted(positions, "right"), ends.searchsorted(ends[-1]))
    return owners
