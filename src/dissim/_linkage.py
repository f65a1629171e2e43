"""Hierarchical clustering. Each method finds the edges of a tree, which become SciPy's matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from dissim import _gate, _memory, _pool, _pooled, _tiling
from dissim._collection import Collection
from dissim._kernels import chain, pooling
from dissim._kernels.dendrogram import linkage_matrix
from dissim._kernels.reductions import Shortlist
from dissim._kernels.rows import Rows
from dissim._matrix import pdist
from dissim._operands import dissimilarity_form, operands, value_dtype
from dissim._spanning import spanning_tree
from dissim._types import Array, Form
from dissim._uncertain import Uncertain

Edges = tuple[Array, Array, Array]

_METHODS = ("single", "complete", "average", "weighted", "ward")
# Up to here the matrix is small and quick, and breaks ties as SciPy does.
_FEW_ROWS = 2048
# Values that one call of a merging loop reads, so that Ctrl-C is never kept waiting.
_STRETCH = 1 << 24
_FEWEST_SEARCHES, _MOST_SEARCHES = 16, 512


def linkage(
    A: Collection,
    method: Literal["single", "complete", "average", "weighted", "ward"],
    *,
    form: Form | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Merge the two nearest clusters until one is left.

    The result is that of ``scipy.cluster.hierarchy.linkage(pdist(A, form=form), method)``, ready
    for its ``dendrogram`` and ``fcluster``.

    Parameters
    ----------
    A : Uncertain or Directions
    method : str
        The distance between two clusters is the least ("single"), the greatest ("complete") or
        the mean ("average") of those between their rows; the mean of those to a cluster's two
        parts ("weighted"); or √2 times the root of the rise in the sum of squares ("ward").
        Single linkage takes linear memory, and so do average and Ward on `Uncertain`, by
        pooling moments. The others, and average linkage on the "root" form, hold the matrix.
    form : str, optional
        A dissimilarity, by default that of `pdist`. Ward needs the metric, "root" or "sine",
        and takes it by default.
    workers, progress
        As for `cdist`.

    Returns
    -------
    ndarray, (n - 1, 4), float64
        Row i holds the two clusters that make cluster n + i, their distance, and its size.

    Raises
    ------
    MemoryError
        If the method needs the matrix, and that is larger than the machine's memory.

    Examples
    --------
    >>> import dissim
    >>> dissim.linkage(dissim.Uncertain([0, 1, 5], var=0.5), "average")
    array([[ 0. ,  1. ,  2. ,  2. ],
           [ 2. ,  3. , 21.5,  3. ]])
    """
    a, _ = operands(A, None, "linkage", workers)
    _gate.check_choice(method, "method", _METHODS)
    metric = "root" if isinstance(a, Uncertain) else "sine"
    name = dissimilarity_form(a, metric if method == "ward" and form is None else form, "linkage")
    if method == "ward" and name != metric:
        raise ValueError(f'Ward linkage needs the metric, form="{metric}", not form="{name}"')
    if len(a) < 2:
        raise ValueError(f"linkage needs at least two rows, and A has {len(a)}")
    can_pool = method == "ward" or (method == "average" and name == "squared")
    if method == "single":
        edges = spanning_tree(a, name, workers, progress)
    elif isinstance(a, Uncertain) and can_pool and len(a) > _FEW_ROWS:
        edges = _by_pooling(a, method == "ward", workers, progress)
    else:
        edges = _by_chains(a, method, name, workers, progress)
    if not np.isfinite(edges[2]).all():
        _pooled.refuse_overflow("linkage", a.dtype)
    return linkage_matrix(*edges)


def _by_chains(A: Collection, method: str, form: str, workers: int | None, progress: bool) -> Edges:
    n = len(A)
    _memory.check_fits(
        n * (n - 1) // 2 * value_dtype(A, form).itemsize + 8 * chain.store_size(n),
        f"{method} linkage of {n:,} rows",
        "single linkage needs no matrix, nor do average (squared) and Ward on Uncertain; "
        "or reduce the rows with kmeans first",
    )
    matrix = pdist(A, form=form, workers=workers, progress=progress)  # type: ignore[arg-type]
    pairs, heights = np.empty((n - 1, 2), np.int64), np.full(n - 1, np.inf)
    state = chain.Chain(n, method, pairs, heights)
    with _pool.progress_bar(progress, 100) as advance:
        report = _percent_reporter(advance, n - 1)
        while state.merged < n - 1 and state.run(matrix, max(_STRETCH // n, 1)):
            report(state.merged)
    return pairs[:, 0], pairs[:, 1], heights


def _by_pooling(A: Uncertain, is_ward: bool, workers: int | None, progress: bool) -> Edges:
    n, width = A.shape
    # Rows in sorted order would each displace the last on every shortlist.
    order = np.random.default_rng(0).permutation(n)
    means, traces = _pooled.near_origin(A.mean[order]), A.trace[order].astype(np.float64)
    _pooled.check_no_overflow(means, traces, "linkage")
    shares = np.full(n, 0.5)
    pairs, heights = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    pool = pooling.Pool(means, traces, shares, is_ward, pairs, heights)

    def search(slots: Array, shown: bool) -> None:
        living = Rows("expected", means[: pool.count], traces[: pool.count])
        wanted = Rows("expected", means[slots], traces[slots])
        lists = Shortlist(shares, shares[slots], slots, pooling.LIST_LENGTH)
        plan = _tiling.prepare(living, wanted, "squared", workers)
        _tiling.reduce(plan, lists, pool.count, workers, shown)
        pool.adopt(slots, lists.rows, lists.values[:, -1].copy())

    search(np.arange(n), progress)
    with _pool.progress_bar(progress, 100) as advance:
        report = _percent_reporter(advance, n - 1)
        searched_at, most = n, _FEWEST_SEARCHES
        while pool.count > 1:
            if pool.merge(max(_STRETCH // (64 * width + 1024), 1)):
                # Looking far ahead is wasted where every merge spoils the lists.
                merges, searched_at = searched_at - pool.count, pool.count
                most = min(max(2 * (merges or most), _FEWEST_SEARCHES), _MOST_SEARCHES)
                search(pool.due(most), False)
            report(n - pool.count)
    return order[pairs[:, 0]], order[pairs[:, 1]], np.sqrt(heights) if is_ward else heights


def _percent_reporter(advance: Callable[[], object], total: int) -> Callable[[int], None]:
    shown = 0

    def report(done: int) -> None:
        nonlocal shown
        while shown < 100 * done // total:
            advance()
            shown += 1

    return report
