"""The half of k-means that reads rows.

The other half sees them only through `Source`. A `Chunk` is a source in memory, and every answer
it gives can be merged with those of other chunks, so rows may also be spread over machines.
"""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable
from typing import Protocol

import numpy as np

from dissim import _gate, _pool, _tiling
from dissim._collection import Collection
from dissim._kernels import lloyd
from dissim._kernels.tiles import Plan
from dissim._kmeans import space
from dissim._kmeans.sums import Grid, Statistics
from dissim._operands import tolerance
from dissim._postings import postings_for_matrix
from dissim._types import Array
from dissim._uncertain import Uncertain

_MOST_BATCH_ROWS, _BATCH_BYTES = 512, 1 << 17


class Source(Protocol):
    """Rows, each with a label and a gap: its squared distance to the nearest centre so far."""

    grid: Grid

    @property
    def labels(self) -> Array: ...

    def assign(self, centres: Collection) -> Statistics:
        """Label each row with its nearest centre. Merged by `Statistics.merge`."""

    def products(self, vectors: Array, clusters: Array) -> Array:
        """For each listed cluster and its vector v, the sums of w u ⟨u, v⟩. Merged by adding."""

    def cost(self, centres: Collection) -> float:
        """The weighted squared values between rows and their centres. Merged by adding."""

    def measure_gaps(self, centres: Collection | None) -> None:
        """Set the gaps to the rows' own centres; without centres, to 1."""

    def total_gap(self) -> float:
        """The weighted sum of the gaps. Merged by adding."""

    def rows_at(self, positions: Array) -> Collection:
        """The rows in whose weighted gaps, laid end to end, these positions fall."""

    def widest_gap(self) -> tuple[float, Collection]:
        """The first of the rows with the widest gap, among those with weight."""

    def gaps_with(self, candidates: Collection) -> Array:
        """The total gap if each candidate were a centre too. Merged by adding."""

    def add_centre(self, centre: Collection, is_first: bool = False) -> None:
        """Narrow the gaps to this one centre."""


class Nearest:
    """Each row's nearest centre, followed as the centres move (by Hamerly's bounds).

    A label is the first of the centres to which the pair kernel gives the least value.
    """

    def __init__(self, points: Collection, workers: int | None) -> None:
        self.points, self._workers = points, workers
        self.labels = np.full(len(points), -1, np.int64)
        self.margins = np.zeros(len(points))
        self._centres: Collection | None = None
        precision = np.finfo(points.dtype)
        self._relative = 0.75 * tolerance(points)
        self._absolute = (
            math.sqrt(float(precision.tiny) * points.shape[1])
            if isinstance(points, Uncertain)
            else 8 * float(precision.eps)
        )

    def _losses(self, centres: Collection) -> Array:
        """A row's margin shrinks by its own centre's move, and by the longest of the others."""
        if self._centres is None or self.points._is_sparse:
            return np.zeros(len(centres))
        moves = space.distances(self._centres, centres) * (1 + 2 * self._relative) + self._absolute
        longest = moves.argmax()
        losses: Array = moves + moves[longest]
        own, moves[longest] = moves[longest], 0
        losses[longest] = own + moves.max()
        return losses

    def follow(
        self,
        centres: Collection,
        new_report: Callable[[], Callable[[slice, Array, Array], None]] | None = None,
        progress: bool = False,
    ) -> None:
        """Update the labels. A report gets a task's rows, those that moved and their old labels."""
        if not len(self.points):
            return
        postings = postings_for_matrix(centres._rows, self.points._rows, self._workers)
        plan = Plan(centres._rows, self.points._rows, "squared", postings)
        plan.survey(0, len(centres) if plan.survey_rows else 0)
        # A batch should stay in the cache, yet repay packing the centres for it.
        cached = _BATCH_BYTES // (self.points._values.itemsize * (plan.width + 1))
        batch = -(-min(max(cached, min(len(centres), 96)), _MOST_BATCH_ROWS) // 16) * 16
        losses, self._centres = self._losses(centres), centres
        step = lloyd.Assignment(
            plan, self.labels, self.margins, losses, self._relative, self._absolute, batch
        )

        def work(rows: slice, state: tuple[Array, Callable[..., None] | None]) -> None:
            scratch, report = state
            moved, former = step.run(rows.start, rows.stop, scratch)
            if report is not None:
                report(rows, moved, former)

        tasks, count = _tiling.uneven_spans(
            len(self.points), plan.width, len(centres), self._workers
        )
        _pool.run_with_state(
            work, tasks, count, lambda: (step.new_scratch(), new_report and new_report()), progress
        )


class Chunk:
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
        self._sums: Array | float = 0.0
        self._gaps = np.empty(0)
        self._tried: tuple[Array, Array] | None = None
        # A row without a direction is as far from one centre as from another.
        self._pull = self._scaled_weights
        if not isinstance(A, Uncertain) and (undefined := A._fields["undefined"]).any():
            self._pull = np.where(undefined, 0.0, 1.0 if self._pull is None else self._pull)

    def copy(self) -> Chunk:
        """A chunk of the same rows, whose calls leave this one as it is."""
        twin, nearest = copy.copy(self), copy.copy(self._nearest)
        nearest.labels, nearest.margins = nearest.labels.copy(), nearest.margins.copy()
        twin._nearest, twin._gaps = nearest, self._gaps.copy()
        return twin

    @property
    def labels(self) -> Array:
        return self._nearest.labels

    def assign(self, centres: Collection) -> Statistics:
        parts: list[Array] = []
        changed = np.zeros(len(centres) + 1, bool)  # the last stands for the label -1
        vectors = space.vectors_of(centres) if self.grid.terms == "products" else None

        def new_report() -> Callable[[slice, Array, Array], None]:
            sums = self.grid.zeros(len(centres))
            parts.append(sums)

            def report(rows: slice, moved: Array, former: Array) -> None:
                changed[former] = changed[self.labels[moved]] = True
                if vectors is None:
                    self._tally(moved, self.labels, former, None, sums)
                else:
                    self._tally(np.arange(rows.start, rows.stop), self.labels, None, vectors, sums)

            return report

        self._nearest.follow(centres, new_report)
        change = functools.reduce(operator.iadd, parts) if parts else self.grid.zeros(len(centres))
        if vectors is not None:
            return Statistics(change, changed[:-1])
        self._sums = sums = change + self._sums
        return Statistics(sums, changed[:-1])

    def products(self, vectors: Array, clusters: Array) -> Array:
        places = np.full(max(self.labels.max(initial=0), clusters.max()) + 1, -1, np.int64)
        places[clusters] = np.arange(len(clusters))
        labels = places[self.labels]
        listed = np.flatnonzero(labels >= 0)
        vectors = vectors.astype(_gate.working_dtype(self._points.dtype), copy=False)
        parts: list[Array] = []

        def new_sums() -> Array:
            sums = self.grid.zeros(len(clusters))
            parts.append(sums)
            return sums

        tasks, count = _tiling.row_spans(len(listed), self._points._rows.work, self._workers)
        _pool.run_with_state(
            lambda rows, sums: self._tally(listed[rows], labels, None, vectors, sums),
            tasks,
            count,
            new_sums,
        )
        return functools.reduce(operator.iadd, parts)

    def _tally(
        self, listed: Array, labels: Array, former: Array | None, vectors: Array | None, sums: Array
    ) -> None:
        terms, _, rounders, scale, _ = self.grid
        weights, rows = self._scaled_weights, self._points._rows
        lloyd.tally(rows, terms, listed, labels, former, weights, rounders, scale, vectors, sums)

    def _values(self, centres: Collection, labels: Array) -> Array:
        """The squared value to each row's centre; infinity where the label is negative."""
        values, rows = np.full(len(labels), np.inf), self._points._rows
        tasks, count = _tiling.row_spans(len(labels), rows.work, self._workers)
        _pool.run(
            lambda span: lloyd.labelled_values(
                centres._rows, rows, labels, values, span.start, span.stop
            ),
            tasks,
            count,
        )
        return values

    def cost(self, centres: Collection) -> float:
        return float(
            _weighted(self._values(centres, self.labels) + self._traces, self._weights).sum()
        )

    def measure_gaps(self, centres: Collection | None) -> None:
        labels = self.labels
        self._gaps = np.ones(len(labels)) if centres is None else self._values(centres, labels)

    def total_gap(self) -> float:
        return float(_weighted(self._gaps, self._pull).sum())

    def rows_at(self, positions: Array) -> Collection:
        rows = owners_of(_weighted(self._gaps, self._pull).cumsum(), positions)
        return space.as_centres(self._points[rows])

    def widest_gap(self) -> tuple[float, Collection]:
        gaps = self._gaps if self._pull is None else np.where(self._pull > 0, self._gaps, -1)
        widest = gaps.max(initial=-1)
        return float(widest), space.as_centres(self._points[np.flatnonzero(gaps == widest)[:1]])

    def _values_to(self, candidates: Collection) -> Array:
        values = np.empty(
            (len(candidates), len(self._points)), _gate.working_dtype(candidates.dtype)
        )
        plan = _tiling.prepare(candidates._rows, self._points._rows, "squared", self._workers)
        _tiling.fill(plan, values, "matrix", range(len(candidates)), self._workers, False)
        return values

    def gaps_with(self, candidates: Collection) -> Array:
        values = self._values_to(candidates)
        self._tried = space.vectors_of(candidates), values
        return np.array(
            [_weighted(np.minimum(row, self._gaps), self._pull).sum() for row in values]
        )

    def add_centre(self, centre: Collection, is_first: bool = False) -> None:
        labels = np.zeros(len(self._points), np.int64)
        if is_first:
            self._gaps = self._values(centre, labels)
            return
        if self._tried is not None:
            # The tiles only screen, as their last bits would depend on the chunk.
            (vectors, values), self._tried = self._tried, None
            for row in values[(vectors == space.vectors_of(centre)).all(axis=1)][:1]:
                labels -= row > self._gaps * (1 + 2 * tolerance(centre))
        np.minimum(self._gaps, self._values(centre, labels), out=self._gaps)


def owners_of(ends: Array, positions: Array) -> Array:
    """Which of some gaps, laid end to end, each position falls in."""
    # Rounding may put a position beyond the last gap that has any width.
    last = np.searchsorted(ends, ends[-1])
    owners: Array = np.minimum(np.searchsorted(ends, positions, "right"), last)
    return owners


def _weighted(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights
