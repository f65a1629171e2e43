"""Each row's sum within its cluster and least mean to another, from the clusters' moments."""

from __future__ import annotations

import numpy as np

from dissim import _clusters, _pool, _tiling
from dissim._directions import Directions
from dissim._kernels.reductions import Shortlist
from dissim._kernels.rows import Rows
from dissim._products import products
from dissim._silhouette.pairs import from_pairs
from dissim._types import Array
from dissim._uncertain import Uncertain
from dissim._unit import as_reals

# Mean squared sines below this cancel too much when taken from a scatter matrix.
_LEAST_FROM_SCATTER = 1e-3
_PIECE = 1 << 20  # values in a temporary array


def from_moments(
    A: Uncertain, codes: Array, sizes: Array, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The mean value from a row to a cluster is its value to their pooled distribution."""
    means, traces = _clusters.near_origin(A.mean, workers), A.trace.astype(np.float64)
    _clusters.check_no_overflow(means, traces, "silhouette")
    # A pooled mean is kept as a member plus an offset, which loses nothing to their size.
    member = np.empty(len(sizes), np.intp)
    member[codes] = np.arange(len(A))
    anchors = means[member]
    offsets = Uncertain.from_samples(means - anchors[codes], groups=codes, workers=workers)
    pooled_traces = offsets.trace + np.bincount(codes, traces) / sizes

    nearest = Shortlist(np.full(len(sizes), 0.5), 0.5, codes, 1)
    pooled = Rows("expected", anchors + offsets.mean, pooled_traces)
    plan = _tiling.prepare(pooled, Rows("expected", means, traces), "squared", workers)
    _tiling.reduce(plan, nearest, len(sizes), workers, progress)

    squared = np.empty((2, len(A)))
    clusters = np.array([codes, nearest.rows[:, 0]])

    def measure(rows: slice) -> None:
        gaps = means[rows] - anchors[clusters[:, rows]]
        gaps -= offsets.mean[clusters[:, rows]]
        np.einsum("snd,snd->sn", gaps, gaps, out=squared[:, rows])

    _pool.for_row_pieces(means, measure, workers)
    inside, between = squared + pooled_traces[clusters] + traces
    return inside * sizes[codes] - 2 * traces, between


def scatter_is_cheaper(A: Directions, clusters: int) -> bool:
    width = A.shape[1] * (2 if A.dtype.kind == "c" else 1)
    return not A._is_sparse and 4 * (clusters + 1) * (width + 32) < len(A)


def from_scatter(
    A: Directions, codes: Array, sizes: Array, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The sum of |cos|² from u to the rows v of a cluster is uᴴ (Σ v vᴴ) u."""
    wide = A._as_dtype(np.result_type(A.dtype, np.float64))
    duals = as_reals(wide._unit if wide._dual is None else wide._dual)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    within, between = np.empty(len(A)), np.full(len(A), np.inf)
    pieces = _pool.spans(len(A), max(_PIECE // 8 // (duals.shape[1] + 1), 256))
    count = _pool.worker_count(workers)
    with _pool.progress_bar(progress, len(sizes)) as advance:
        for cluster, rows in enumerate(members):
            vectors = wide._unit[rows]
            if A.dtype.kind == "c":  # |cos|² = (u · v)² + (u · iv)², in real products
                vectors = np.concatenate([vectors, 1j * vectors])
            features = np.ascontiguousarray(as_reals(vectors).T)
            scatter = products(features, features, workers) / len(rows)

            def measure(piece: slice, scatter: Array = scatter, cluster: int = cluster) -> None:
                turned = products(duals[piece], scatter, 1)
                mean = 1 - np.einsum("nd,nd->n", turned, duals[piece])
                is_own = codes[piece] == cluster
                np.copyto(within[piece], mean, where=is_own)
                np.minimum(between[piece], mean, out=between[piece], where=~is_own)

            _pool.run(measure, pieces, count)
            advance()
    doubtful = np.flatnonzero(np.maximum(within, between) < _LEAST_FROM_SCATTER)
    within, between = (within * sizes[codes] - A.undefined).clip(0), between.clip(0)
    if len(doubtful):
        within[doubtful], between[doubtful] = from_pairs(
            A, doubtful, "squared", codes, sizes, workers, progress
        )
    return within, between
