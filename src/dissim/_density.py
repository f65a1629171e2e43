"""Clusters and outliers defined by how many rows lie within a radius."""

from __future__ import annotations

import numpy as np

from dissim import _clusters, _parameters, _pool
from dissim._collection import Collection
from dissim._kernels import density, small
from dissim._operands import operands
from dissim._search.base import Base, is_small
from dissim._search.request import Request, threshold_request
from dissim._search.threshold import Join
from dissim._types import Array, Form

_BORDER_PAIRS = 1 << 21  # that are held at a time


def dbscan(
    A: Collection,
    *,
    radius: float | None = None,
    min_cos: float | None = None,
    min_samples: int = 5,
    form: Form | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Density-based clusters, in linear memory however dense the neighbourhoods.

    A core row has at least `min_samples` rows within `radius`, itself included. Core rows within
    `radius` of each other share a cluster, and any other row joins the first cluster that has a
    core row within `radius` of it. The labels are those of scikit-learn's ``DBSCAN`` on
    ``cdist(A)``.

    Parameters
    ----------
    A : Uncertain or Directions
    radius, min_cos, form
        The neighbourhood, as for `within`. `min_cos` is signed, so it keeps opposite vectors
        apart, unless ``form="abscos"``.
    min_samples : int
        The rows within reach of a core row, itself included.
    workers, progress
        As for `cdist`.

    Returns
    -------
    ndarray, (n,)
        Clusters numbered in the order of their first core rows, and -1 for noise.

    Examples
    --------
    >>> import dissim
    >>> dissim.dbscan(dissim.Uncertain([0, 1, 2, 50, 98, 99]), radius=1, min_samples=2)
    array([ 0,  0,  0, -1,  1,  1])
    """
    a, _ = operands(A, None, "dbscan", workers)
    request = threshold_request(a, radius, min_cos, form)
    return _labelled(a, request, min_samples, workers, progress)[0]


def clusters_and_cores(
    collection: Collection, request: Request, min_samples: int, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The labels of `dbscan`, and the positions of the core rows."""
    labels, cores = _labelled(collection, request, min_samples, workers, progress)
    return labels, np.sort(cores).astype(np.intp, copy=False)


def _labelled(
    A: Collection, request: Request, min_samples: int, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The labels, and the core rows in any order."""
    others = min(_parameters.integer(min_samples, "min_samples", 1) - 1, len(A))
    base = Base(A, A, request, workers)
    # Rows that are near each other then lie together in memory, and so do their counts and parents.
    order, rows = base.put_in_order(workers).astype(np.int32, copy=False), base.collection
    counts = Join(base, None, request, workers).counts(others, progress)
    labels = np.empty(len(A), np.int64)
    kinds = _clusters.share_out(
        lambda span: density.sort_out(counts, others, order, labels, span), len(A), 0, workers
    )
    cores, names, borders = map(np.concatenate, zip(*kinds, strict=True)) if kinds else [order] * 3
    del kinds
    if len(cores) < len(A):
        del base
        core_rows = rows._taken(cores, workers)
        base = Base(core_rows, core_rows, request, workers)

    parents = np.arange(len(cores), dtype=np.int32)
    Join(base, None, request, workers).run("link", progress, parents=parents)
    clusters = density.Clusters(parents, names, labels)
    if roots := _clusters.share_out(clusters.find_firsts, len(cores), 0, workers):
        clusters.number(np.concatenate(roots))
        _clusters.share_out(clusters.label_cores, len(cores), 0, workers)
        for window in _pool.spans(len(borders), _BORDER_PAIRS // max(others, 1) + 1):
            some = borders[window]
            join = Join(base, rows._taken(some, workers), request, workers)
            _attach(clusters, join, order.take(some), counts.take(some), rows, workers)
    return labels, names


def _attach(
    clusters: density.Clusters,
    join: Join,
    names: Array,
    counts: Array,
    like: Collection,
    workers: int | None,
) -> None:
    """Label border rows. Their neighbours were counted in full, which bounds the core ones."""
    limits = counts.cumsum()
    starts = limits - counts
    ends, found = starts.copy(), np.empty(limits[-1], np.int32)
    join.run(
        "fill", False, keys=np.empty(len(found), like._values.dtype), indices=found, counts=ends
    )
    _clusters.share_out(
        lambda span: clusters.label_borders(names[span], starts[span], ends[span], found),
        len(names),
        len(found) // len(names),
        workers,
    )


def outliers(
    A: Collection,
    *,
    radius: float | None = None,
    min_cos: float | None = None,
    min_neighbors: int,
    form: Form | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """The rows with fewer than `min_neighbors` other rows within `radius`.

    These are Knorr and Ng's distance-based outliers. The search leaves a row as soon as it has
    enough neighbours.

    Parameters
    ----------
    A : Uncertain or Directions
    radius, min_cos, form
        The neighbourhood, as for `within`.
    min_neighbors : int
        The other rows within reach of a row that is no outlier.
    workers, progress
        As for `cdist`.

    Returns
    -------
    ndarray of bool, (n,)

    Examples
    --------
    >>> import dissim
    >>> dissim.outliers(dissim.Uncertain([0, 1, 2, 50]), radius=1, min_neighbors=1)
    array([False, False, False,  True])
    """
    a, _ = operands(A, None, "outliers", workers)
    request = threshold_request(a, radius, min_cos, form)
    needed = min(_parameters.integer(min_neighbors, "min_neighbors", 0), len(a))
    if not progress and is_small(a, a, workers):
        counts = small.counts(a._rows, request.form, request.limit, needed)
    else:
        counts = Join(Base(a, a, request, workers), None, request, workers).counts(needed, progress)
    return counts < needed
