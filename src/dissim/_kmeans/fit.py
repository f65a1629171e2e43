"""Seeding and Lloyd's iteration, on any `Source` of rows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dissim import _clusters
from dissim._collection import Collection, join_fields
from dissim._kernels.lloyd import has_moved_far, review
from dissim._kmeans import centres as moves
from dissim._kmeans import space
from dissim._kmeans.source import Source
from dissim._operands import tolerance
from dissim._search.verbs import knn
from dissim._uncertain import Uncertain


def seeds(
    source: Source, k: int, is_greedy: bool, rng: np.random.Generator, advance: Callable[[], object]
) -> Collection:
    """k rows, drawn by weight.

    Greedy k-means++ draws each in proportion to its squared distance from those before it, too,
    and keeps the best of a few draws.
    """
    source.measure_gaps(None)
    if not is_greedy:
        drawn = source.rows_at(rng.random(2 * k + 16) * source.total_gap())
        firsts: dict[bytes, int] = {}
        rows = enumerate(space.vectors_of(drawn))
        is_repeat = [firsts.setdefault(row.tobytes(), place) != place for place, row in rows]
        return drawn[np.argsort(is_repeat, kind="stable")[:k]]
    chosen = [source.rows_at(rng.random(1) * source.total_gap())]
    source.add_centre(chosen[0], is_first=True)
    for _ in range(k - 1):
        total = source.total_gap()
        if total == 0:
            chosen.append(chosen[0])
            continue
        candidates = source.rows_at(rng.random(2 + int(math.log(k))) * total)
        totals = source.gaps_with(candidates)
        # Exact ties are common, and rounding must not decide them.
        best = (totals <= totals.min() * (1 + tolerance(candidates) / 16)).argmax()
        chosen.append(candidates[best : best + 1])
        source.add_centre(chosen[-1])
        advance()
    return chosen[0]._assemble(join_fields([each._fields for each in chosen]), chosen[0]._settings)


def iterate(
    source: Source,
    centres: Collection,
    max_iter: int,
    tol: float,
    advance: Callable[[], object],
    workers: int | None = 1,
) -> tuple[Collection, int, int]:
    """Lloyd's iteration, leaving the rows labelled by the last centres.

    Returns those, the number of iterations, and the number of clusters left empty.
    """
    behind = None  # the centres that are not yet the best for their rows; at first, all
    for n_iter in range(1, max_iter + 1):
        statistics, before = source.assign(centres), centres
        empty, behind, has_changed = review(*statistics, behind)
        is_last = n_iter == max_iter or not has_changed
        if len(behind):
            centres, behind = source.moved(centres, statistics, behind, is_last)
        del statistics
        if len(behind) and (is_last or _is_settled(before, centres, tol, workers)):
            centres, behind = moves.refined(centres, source, behind, workers), behind[:0]
        is_settled = not len(behind) and _is_settled(before, centres, tol, workers)
        if len(empty):
            centres, has_moved = moves.refilled(centres, source, empty)
            is_settled = is_settled and not has_moved
        advance()
        if is_settled:
            break
    # A refill may empty another cluster, but each only once, unless the values are inconsistent.
    has_moved, refills = True, 0
    while centres is not before:
        empty, before = review(*source.assign(centres), None)[0], centres
        if len(empty) and has_moved and (refills := refills + 1) <= 2 * len(centres):
            centres, has_moved = moves.refilled(centres, source, empty)
    return centres, n_iter, len(empty)


def _is_settled(before: Collection, after: Collection, tol: float, workers: int | None) -> bool:
    """Whether no centre moved by more than `tol` of the way to its nearest neighbour."""
    if after is before:
        return True
    is_mean = isinstance(after, Uncertain)
    floor = 0 if is_mean else space.resolution(after)  # eigenvectors are only so exact
    # Any other centre bounds the distance to the nearest, which usually decides it.
    if has_moved_far(before._rows, after._rows, floor, tol):
        return False
    if not tol or len(after) == 1:
        return True
    clusters = np.arange(len(after), dtype=np.int64)
    shifts = _clusters.labelled_values(before, after, "root", clusters, workers)
    nearest = knn(after, k=1, form="root" if is_mean else "sine", workers=workers)[0][:, 0]
    return bool((shifts <= np.maximum(tol * nearest, floor)).all())
