"""Average and Ward linkage of uncertain objects, in linear memory; see `_kernels.pooling`."""

from __future__ import annotations

import numpy as np

from dissim import _clusters, _tiling
from dissim._kernels import pooling
from dissim._kernels.reductions import Shortlist
from dissim._kernels.rows import Rows
from dissim._linkage.merges import STRETCH, Edges, percent_bar
from dissim._search.verbs import knn
from dissim._types import Array
from dissim._uncertain import Uncertain

_FEWEST_SEARCHES, _MOST_SEARCHES = 16, 512
# A round pays if it merges a pair for every so many clusters, and for every so many searches.
_CLUSTERS_PER_MERGE, _SEARCHES_PER_MERGE = 500, 8
_NEAR_PART = 4


def by_pooling(A: Uncertain, is_ward: bool, workers: int | None, progress: bool) -> Edges:
    n, width = A.shape
    # Rows in sorted order would each displace the last on every shortlist.
    order = np.random.default_rng(0).permutation(n)
    means, traces = _clusters.near_origin(A.mean, workers, order), A.trace[order].astype(np.float64)
    _clusters.check_no_overflow(means, traces, "linkage")
    shares = np.full(n, 0.5)
    pairs, heights = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    pool = pooling.Pool(means, traces, shares, is_ward, pairs, heights)
    review_work = pooling.LIST_LENGTH * (2 * width + 250)

    def adopt(slots: Array, rows: Array, values: Array) -> None:
        _clusters.share_out(
            lambda span: pool.adopt(slots[span], rows[span], values[span, -1]),
            len(slots),
            review_work,
            workers,
        )

    def search(slots: Array) -> None:
        living = Rows("expected", means[: pool.count], traces[: pool.count])
        wanted = Rows("expected", means[slots], traces[slots])
        lists = Shortlist(shares, shares[slots], slots, pooling.LIST_LENGTH)
        plan = _tiling.prepare(living, wanted, "squared", workers)
        _tiling.reduce(plan, lists, pool.count, workers)
        adopt(slots, lists.rows, lists.values)

    # Between single rows, both methods' value is the expected squared distance.
    values, rows = knn(
        Uncertain._from_moments(means.view(), traces.view(), None),
        k=min(pooling.LIST_LENGTH, n - 1),
        workers=workers,
        progress=progress,
    )
    adopt(np.arange(n), rows.astype(np.int64, copy=False), values)
    del rows, values
    with percent_bar(progress, n - 1) as report:
        while len(due := _merge_a_round(pool, review_work // 4, workers)):
            search(due)
            report(n - pool.count)
        pool.queue(np.arange(pool.count))
        searched_at, most = pool.count, _FEWEST_SEARCHES
        while pool.count > 1:
            if pool.merge(max(STRETCH // (32 * width + 512), 1)):
                # Looking far ahead is wasted where every merge spoils the lists.
                merges, searched_at = searched_at - pool.count, pool.count
                most = min(max(2 * (merges or most), _FEWEST_SEARCHES), _MOST_SEARCHES)
                search(due := pool.due(most))
                pool.queue(due)
            report(n - pool.count)
    return order[pairs[:, 0]], order[pairs[:, 1]], np.sqrt(heights) if is_ward else heights


def _merge_a_round(pool: pooling.Pool, review_work: int, workers: int | None) -> Array:
    """Merge until searches are due, and return their slots; none once rounds no longer pay."""
    while pool.count > 1:
        before = pool.count
        pool.merge_mutual()
        merges = before - pool.count
        reviews = _clusters.share_out(pool.review, pool.count, review_work, workers)
        keys, has_failed = map(np.concatenate, zip(*reviews, strict=True))
        # The far clusters wait, as their lists would be spoilt again before their turn.
        rank = len(keys) // _NEAR_PART
        due: Array = np.flatnonzero(has_failed & (keys <= np.partition(keys, rank)[rank]))
        if merges < max(before / _CLUSTERS_PER_MERGE, len(due) / _SEARCHES_PER_MERGE):
            break
        if len(due) and pool.count > 1:
            return due
    return np.empty(0, np.int64)
