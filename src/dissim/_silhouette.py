"""Silhouette scores, from each row's sum within its cluster and least mean to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from dissim import _gate, _labelled, _pool, _pooled, _tiling
from dissim._collection import Collection
from dissim._directions import Directions
from dissim._kernels.reductions import Shortlist, Sums
from dissim._kernels.rows import Rows
from dissim._matrix import cdist, paired
from dissim._operands import dissimilarity_form, operands, value_dtype
from dissim._products import products
from dissim._samples import groups
from dissim._types import Array, Form
from dissim._uncertain import Uncertain
from dissim._unit import as_reals

# Mean squared sines below this cancel too much when taken from a scatter matrix.
_LEAST_FROM_SCATTER = 1e-3
# From this width on, storing a value to use it twice is cheaper than computing it twice.
_WIDE = 64
_PIECE = 1 << 20  # values in a temporary array


def silhouette(
    A: Collection,
    labels: Any,
    *,
    form: Form | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """How much nearer each row is to its own cluster than to the next, from −1 to 1.

    With a the mean value to the other rows of its cluster, and b the least mean value to the
    rows of another, a row scores

        (b − a) / max(a, b),

    or 0 if it is alone in its cluster. Memory is linear in the rows. In the "squared" form so is
    time, for a given number of clusters, as mean values follow from the clusters' moments.

    Parameters
    ----------
    A : Uncertain or Directions
    labels : sequence
        Each row's cluster: numbers, text or any other values. The −1 that `dbscan` gives to
        noise is a cluster like the rest; to leave it out, pass ``A[kept], labels[kept]``.
    form : str, optional
        A dissimilarity, by default that of `cdist`.
    workers, progress
        As for `cdist`.

    Returns
    -------
    ndarray, (n,)

    Examples
    --------
    >>> import dissim
    >>> dissim.silhouette(dissim.Uncertain([0, 1, 4]), ["a", "a", "b"], form="root").round(2)
    array([0.75, 0.67, 0.  ])
    """
    a, _ = operands(A, None, "silhouette", workers)
    name = dissimilarity_form(a, form, "silhouette")
    _labelled.check_same_rows(a.labels, _labelled.index_of(labels), ("A", "labels"))
    codes = _cluster_numbers(labels, len(a))
    sizes = np.bincount(codes)
    if not 1 < len(sizes) < len(a):
        raise ValueError(
            f"silhouette needs at least two clusters, and fewer than the {len(a)} rows; "
            f"labels has {len(sizes)}"
        )
    if isinstance(a, Uncertain) and name == "squared":
        within, between = _from_moments(a, codes, sizes, workers, progress)
    elif isinstance(a, Directions) and name == "squared" and _scatter_is_cheaper(a, len(sizes)):
        within, between = _from_scatter(a, codes, sizes, workers, progress)
    elif not a._is_sparse and a._rows.work >= _WIDE and len(sizes) <= a._rows.work:
        within, between = _from_triangle(a, name, codes, sizes, workers, progress)
    else:
        within, between = _from_pairs(a, None, name, codes, sizes, workers, progress)
    inside = within / np.maximum(sizes - 1, 1)[codes]
    larger = np.maximum(inside, between)
    if not np.isfinite(larger).all():
        _pooled.refuse_overflow("silhouette", a.dtype)
    is_scored = (larger > 0) & (sizes > 1)[codes]
    scores = np.divide(between - inside, larger, out=np.zeros(len(a)), where=is_scored)
    return scores.astype(value_dtype(a, name), copy=False)


def _cluster_numbers(labels: Any, count: int) -> Array:
    _gate.refuse_masked_cells(labels, "labels")
    keys = _gate.as_labels(labels, count)
    if keys is None:
        raise TypeError("labels must be a sequence with one cluster per row, not None")
    if keys.dtype == object:
        is_missing = np.fromiter(map(groups._is_missing, keys), bool, count)
    else:
        is_missing = keys != keys
    if is_missing.any():
        row = _gate.first_row(is_missing)
        raise ValueError(
            f"labels holds {keys[row]} in row {row}; drop the row or give it a cluster"
        )
    if keys.dtype == object:  # which may not be sortable
        return groups.Objects(keys).codes(slice(0, count), 1)
    return np.unique(keys, return_inverse=True)[1].astype(np.int64, copy=False)


def _from_pairs(
    A: Collection,
    rows: Array | None,
    form: Form,
    codes: Array,
    sizes: Array,
    workers: int | None,
    progress: bool,
) -> tuple[Array, Array]:
    """The sums and means for the given rows, or all, from every value."""
    A = A.with_labels(None)
    chosen, own = (A, codes) if rows is None else (A[rows], codes[rows])
    by_cluster = A[np.argsort(codes, kind="stable")]
    sums = Sums(sizes, own)
    plan = _tiling.prepare(by_cluster._rows, chosen._rows, form, workers)
    _tiling.reduce(plan, sums, len(A), workers, progress)
    to_itself = paired(chosen, chosen, form=form, workers=workers)
    with np.errstate(invalid="ignore"):
        return np.maximum(sums.within - to_itself, 0), sums.between


def _from_triangle(
    A: Collection, form: Form, codes: Array, sizes: Array, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The same, adding each value to both of its rows in a table no larger than the rows."""
    order = np.argsort(codes, kind="stable")
    side = int(np.clip(np.sqrt(2e9 / A._rows.work), 32, 576))
    spans = _pool.spans(len(A), side)
    parts = [A[order[span]] for span in spans]
    runs = [_runs(codes[order[span]]) for span in spans]
    table = np.zeros((len(sizes), len(A)))
    across: dict[int, Array] = {}

    def add_block(pair: tuple[int, int], memory: Array) -> None:
        i, j = pair
        out = memory[: len(parts[i]), : len(parts[j])]
        cdist(parts[i], None if i == j else parts[j], form=form, out=out, workers=1)
        with np.errstate(over="ignore"):
            for cluster, rows in runs[i]:
                table[cluster, spans[j]] += out[rows].sum(axis=0)
            across[j] = np.array([out[:, cols].sum(axis=1) for _, cols in runs[j]])
        advance()

    count = _pool.worker_count(workers)
    with _pool.progress_bar(progress, len(spans) * (len(spans) + 1) // 2) as advance:
        for i, span in enumerate(spans):
            pairs = [(i, j) for j in range(i, len(spans))]
            _pool.run_with_state(
                add_block, pairs, count, lambda: np.empty((side, side), value_dtype(A, form))
            )
            for _, j in pairs[1:]:  # in a fixed order, whichever worker finished first
                table[[cluster for cluster, _ in runs[j]], span] += across[j]
    places = np.argsort(order)
    within = table[codes, places]
    table /= sizes[:, np.newaxis]
    table[codes, places] = np.inf
    return within, table.min(axis=0)[places]


def _runs(ordered: Array) -> list[tuple[int, slice]]:
    """Each distinct value, and where it lies."""
    values, starts, counts = np.unique(ordered, return_index=True, return_counts=True)
    return list(zip(values, map(slice, starts, starts + counts), strict=True))


def _from_moments(
    A: Uncertain, codes: Array, sizes: Array, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The mean value from a row to a cluster is its value to their pooled distribution."""
    means, traces = _pooled.near_origin(A.mean), A.trace.astype(np.float64)
    _pooled.check_no_overflow(means, traces, "silhouette")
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

    _gate.for_row_pieces(means, measure, workers)
    inside, between = squared + pooled_traces[clusters] + traces
    return inside * sizes[codes] - 2 * traces, between


def _scatter_is_cheaper(A: Directions, clusters: int) -> bool:
    width = A.shape[1] * (2 if A.dtype.kind == "c" else 1)
    return not A._is_sparse and 4 * (clusters + 1) * (width + 32) < len(A)


def _from_scatter(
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
        within[doubtful], between[doubtful] = _from_pairs(
            A, doubtful, "squared", codes, sizes, workers, progress
        )
    return within, between
