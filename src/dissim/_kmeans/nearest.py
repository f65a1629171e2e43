"""The assignment step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dissim import _clusters, _pool, _tiling
from dissim._collection import Collection
from dissim._kernels import lloyd
from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan
from dissim._matrix import cdist
from dissim._postings import postings_for_matrix
from dissim._search.verbs import knn
from dissim._types import Array
from dissim._uncertain import Uncertain

# The screen repays copying the rows from this many centres, features and their product on.
_SCREENED_CENTRES, _SCREENED_FEATURES, _SCREENED_WORK = 10, 6, 200


class Nearest:
    """Each row's nearest centre, followed as the centres move (by Hamerly's bounds).

    A label is the first of the centres to which the pair kernel gives the least value.
    """

    def __init__(self, points: Collection, workers: int | None) -> None:
        self.points, self._workers = points, workers
        count = len(points)
        self.labels, self.margins = np.empty(count, np.int64), np.empty(count)
        _clusters.share_out(lambda span: self.labels[span].fill(-1), count, 0, workers)
        self._before: Rows | None = None
        self._shortcut: str | None = None
        self._tasks: tuple[list[slice], int] | None = None
        self._errors = _clusters.distance_errors(points)

    def _shortcut_for(self, k: int) -> str | None:
        rows, (count, width) = self.points, self.points.shape
        if isinstance(rows, Uncertain):
            is_worthwhile = min(k, count) >= _SCREENED_CENTRES and width >= _SCREENED_FEATURES
            return "screen" if is_worthwhile and k * width >= _SCREENED_WORK else None
        if not rows._is_sparse or rows.dtype.kind == "c" or 2 * rows._values.size < width:
            return None
        return "table" if rows._fields["fills"] is None and rows._fields["dual"] is None else None

    def follow(
        self,
        centres: Collection,
        new_tally: Callable[[], lloyd.Tally | None] = lambda: None,
        progress: bool = False,
    ) -> Array:
        """Update the labels, each worker with a tally of its own. Returns the changed clusters."""
        rows, given = self.points._rows, centres._rows
        count, k = rows.count, given.count
        if not count:
            return np.zeros(k, bool)
        if self._tasks is None:
            self._shortcut = self._shortcut_for(k)
        shortcut, postings, before = self._shortcut, None, self._before
        if rows.columns is None:
            self._before = given
        elif not shortcut:
            postings = postings_for_matrix(given, rows, self._workers)
        plan = Plan(given, rows, "squared", postings)
        if plan.survey_rows:
            plan.survey(0, k)
        step = lloyd.Assignment(plan, before, self.labels, self.margins, *self._errors, shortcut)
        if self._tasks is None or postings is not None:  # whose work changes with the centres
            width = rows.work // 4 if shortcut == "table" else plan.width
            self._tasks = _tiling.uneven_spans(count, width, k, self._workers)
        _pool.run_with_state(step.run, *self._tasks, new_tally, progress)
        return step.changed


def predicted(centres: Collection, rows: Collection, workers: int | None, progress: bool) -> Array:
    """The labels that `Nearest` would give to rows without traces, which may be streamed.

    A matrix that is tiny, or spares a copy of the rows, is quicker than following bounds.
    """
    pairs, values = (centres._rows, rows._rows, "squared"), None
    if not (progress or rows._rows.has_duals):
        values = _tiling.small_result(*pairs, "matrix", workers)
    if values is None and rows._rows.is_streamed and len(centres) <= rows.shape[1]:
        values = cdist(centres, rows, form="squared", workers=workers, progress=progress)
    if values is None:
        nearest = Nearest(rows._owned(workers), workers)
        nearest.follow(centres, progress=progress)
        return nearest.labels
    labels, doubtful = lloyd.clear_winners(values, *_clusters.distance_errors(rows))
    if doubtful:
        (close,) = (labels < 0).nonzero()
        some = (rows._fields["source"][1] if rows._rows.is_streamed else rows)[close]
        labels[close] = knn(some, centres, k=1, form="squared", workers=workers)[1][:, 0]
    return labels
