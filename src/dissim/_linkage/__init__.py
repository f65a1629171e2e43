"""Hierarchical clustering. Each method finds the edges of a tree, which become SciPy's matrix."""

from __future__ import annotations

from typing import Literal

import numpy as np

from dissim import _clusters, _parameters
from dissim._collection import Collection
from dissim._kernels.dendrogram import linkage_matrix
from dissim._linkage import matrix, moments
from dissim._linkage.merges import Edges
from dissim._linkage.spanning import spanning_tree
from dissim._operands import dissimilarity_form, operands
from dissim._types import Array, Form
from dissim._uncertain import Uncertain

_METHODS = ("single", "complete", "average", "weighted", "ward")
_POOLED = (("average", "squared"), ("ward", "root"))
# Up to here, chains on the matrix are quick enough, and they break ties as SciPy does.
_FEW_ROWS = 4096
# For so few rows, a matrix is quicker than the searches of a spanning tree.
_FEW_FOR_A_TREE, _ROWS_PER_FEATURE_FOR_A_TREE = 850, 8
# Pooling computes each value about twice, so long rows keep a matrix if it is small beside them.
_MOST_ROWS_PER_FEATURE, _MOST_SPARE_BYTES = 64, 1 << 30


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
    for its ``dendrogram`` and ``fcluster``. Among exactly equal distances, single linkage, and any
    method above 4,096 rows, may choose another of the equally right merges.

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
    _parameters.check_choice(method, "method", _METHODS)
    metric: Form = "root" if isinstance(a, Uncertain) else "sine"
    name = dissimilarity_form(a, metric if method == "ward" and form is None else form, "linkage")
    if method == "ward" and name != metric:
        raise ValueError(f'Ward linkage needs the metric, form="{metric}", not form="{name}"')
    if len(a) < 2:
        raise ValueError(f"linkage needs at least two rows, and A has {len(a)}")
    first, second, heights = _edges(a, method, name, workers, progress)
    merges = linkage_matrix(
        np.asarray(first, np.int32),
        np.asarray(second, np.int32),
        heights,
        None
        if len(a) < _FEW_ROWS
        else lambda work: _clusters.share_out(work, len(a) - 1, 0, workers),
    )
    if not merges[-1, 2] < np.inf:
        _clusters.refuse_overflow("linkage", a.dtype)
    return merges


def _edges(A: Collection, method: str, form: Form, workers: int | None, progress: bool) -> Edges:
    n, features = A.shape
    if method == "single":
        if n > min(_FEW_FOR_A_TREE + _ROWS_PER_FEATURE_FOR_A_TREE * A._rows.work, _FEW_ROWS // 2):
            return spanning_tree(A, form, workers, progress)
    elif isinstance(A, Uncertain) and (method, form) in _POOLED and n > _FEW_ROWS:
        is_wide = n <= _MOST_ROWS_PER_FEATURE * features and 8 * n**2 <= _MOST_SPARE_BYTES
        if not is_wide:
            return moments.by_pooling(A, method == "ward", workers, progress)
    return matrix.by_matrix(A, method, form, n > _FEW_ROWS, workers, progress)
