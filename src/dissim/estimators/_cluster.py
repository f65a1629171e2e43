"""The clustering estimators."""

from __future__ import annotations

import functools
import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state

from dissim import _parameters, blocks, cdist, kmeans, linkage
from dissim._density import clusters_and_cores
from dissim._search.request import threshold_request
from dissim._types import Array, Form
from dissim.estimators._base import Estimator, Measure, Undefined


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):  # type: ignore[misc]
    """`dissim.kmeans` as an estimator: UK-means, or k-lines for directions.

    The order of the rows does not affect the seeding, so a weight of 2 acts as a repeated row does.

    Parameters
    ----------
    n_clusters : int
    measure, form, undefined, n_jobs
        See `dissim.estimators`. `form` is that of `transform`.
    init, n_init, max_iter, tol
        As for `dissim.kmeans`.
    random_state : int or numpy.random.RandomState, optional

    Attributes
    ----------
    labels_ : ndarray, (n,)
    cluster_centers_ : ndarray, (n_clusters, d)
    inertia_ : float
        The weighted sum of the squared form between each row and its centre.
    n_iter_ : int

    Examples
    --------
    >>> from dissim.estimators import KMeans
    >>> lines = KMeans(2, measure="sine", init=[[1, 0], [0, 1]])
    >>> lines.fit_predict([[3, 1], [-3, -1], [1, 5], [-1, -4]])
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        measure: Measure = "expected",
        form: Form | None = None,
        undefined: Undefined = "raise",
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state
        self.measure, self.form, self.undefined, self.n_jobs = measure, form, undefined, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, and return this estimator.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame
        y : None
            Ignored.
        sample_weight : array_like, (n,), optional
            How much each row counts.
        """
        rows = self._training_rows(X, _parameters.integer(self.n_clusters, "n_clusters", 1))
        weights = _weights(sample_weight, len(rows))
        order = seed = None
        if isinstance(self.init, str):
            seed = check_random_state(self.random_state).randint(2**31)
            # Any order that the rows themselves decide will do.
            landmark = np.random.default_rng(0).standard_normal((1, rows.shape[1]))
            order = _stable_order(cdist(rows, landmark, workers=self._workers)[:, 0])
            rows, weights = rows[order], None if weights is None else weights[order]
        self._result = found = kmeans(
            rows,
            self.n_clusters,
            init=self.init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            weights=weights,
            rng=seed,
            workers=self._workers,
        )
        self.labels_ = found.labels.copy()
        if order is not None:
            self.labels_[order] = found.labels
        self.cluster_centers_, self.inertia_, self.n_iter_ = found.centers, found.cost, found.n_iter
        self._n_features_out = self.n_clusters
        return self

    def predict(self, X: Any) -> Array:
        """The nearest centre to each row of X.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame

        Returns
        -------
        ndarray, (len(X),)
        """
        return self._applied(lambda rows: self._result.predict(rows, workers=self._workers), X)

    def transform(self, X: Any) -> Array:
        """The value, in `form`, between each row of X and each centre.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame

        Returns
        -------
        ndarray, (len(X), n_clusters)
        """
        return self._applied(
            lambda rows: cdist(rows, self._result._centres, form=self.form, workers=self._workers),
            X,
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost that `inertia_` would give to the rows of X.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame
        y : None
            Ignored.
        sample_weight : array_like, (n,), optional
            How much each row counts.

        Returns
        -------
        float
        """

        def least_values(rows: Any) -> Array:
            parts = blocks(self._result._centres, rows, form="squared", workers=self._workers)
            least: Array = functools.reduce(np.minimum, (block.min(axis=0) for _, block in parts))
            return least

        costs = self._applied(least_values, X)
        weights = _weights(sample_weight, len(costs))
        return -float(costs.sum(dtype=float) if weights is None else costs @ weights)


def _stable_order(values: Array) -> Array:
    """A stable argsort, from two unstable sorts that are together several times quicker."""
    order = values.argsort()
    ordered = values.take(order)
    is_new = ordered[1:] != ordered[:-1]
    if np.count_nonzero(is_new) < len(is_new):
        order[1:] += is_new.cumsum() * len(order)
        order = np.sort(order) % len(order)
    return order


def _weights(given: Any, count: int) -> Array | None:
    if given is None:
        return None
    given = np.full(count, given) if np.isscalar(given) else given
    weights: Array = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight must have shape ({count},), not {weights.shape}")
    return weights


class AgglomerativeClustering(ClusterMixin, Estimator):  # type: ignore[misc]
    """`dissim.linkage`, cut into `n_clusters`, or with that None below `distance_threshold`.

    Parameters
    ----------
    n_clusters : int or None
    measure, form, undefined, n_jobs
        See `dissim.estimators`.
    linkage : str
        A method of `dissim.linkage`.
    distance_threshold : float, optional
        The height, in `form`, from which clusters are left apart.

    Attributes
    ----------
    labels_ : ndarray, (n,)
    n_clusters_ : int
    children_ : ndarray, (n - 1, 2)
    distances_ : ndarray, (n - 1,)
    linkage_matrix_ : ndarray, (n - 1, 4)
        For SciPy's ``dendrogram`` and `dissim.plot.heatmap`.

    Examples
    --------
    >>> from dissim.estimators import AgglomerativeClustering
    >>> AgglomerativeClustering(2).fit_predict([[0], [1], [10], [12]])
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        measure: Measure = "expected",
        form: Form | None = None,
        undefined: Undefined = "raise",
        linkage: Any = "ward",
        distance_threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.linkage = n_clusters, linkage
        self.distance_threshold = distance_threshold
        self.measure, self.form, self.undefined, self.n_jobs = measure, form, undefined, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, and return this estimator.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame
        y : None
            Ignored.
        """
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("set one of n_clusters and distance_threshold, and the other to None")
        if self.n_clusters is None:
            _check_height(self.distance_threshold)
        rows = self._training_rows(X, 2)
        count = self.n_clusters
        if count is not None and _parameters.integer(count, "n_clusters", 1) > len(rows):
            raise ValueError(f"n_clusters is {count}, but X has only {len(rows)} rows")
        self.linkage_matrix_ = matrix = linkage(
            rows, self.linkage, form=self.form, workers=self._workers
        )
        self.children_, self.distances_ = matrix[:, :2].astype(np.intp), matrix[:, 2]
        self.n_clusters_ = count or int((self.distances_ >= self.distance_threshold).sum()) + 1
        self.labels_ = _cut(self.children_, self.n_clusters_)
        return self


def _check_height(height: Any) -> None:
    if not (isinstance(height, numbers.Real) and float(height) >= 0):
        raise ValueError(f"distance_threshold must be a number of at least 0, not {height!r}")


def _cut(children: Array, count: int) -> Array:
    """The clusters left after the first merges: exactly `count`, even where heights tie."""
    rows = len(children) + 1
    merged = np.arange(rows, 2 * rows - count)
    roots = np.arange(2 * rows - count)
    roots[children[: len(merged)]] = merged[:, np.newaxis]
    for _ in range(rows.bit_length()):  # each step doubles how far up a node points
        roots = roots[roots]
    _, firsts, clusters = np.unique(roots[:rows], return_index=True, return_inverse=True)
    labels: Array = firsts.argsort().argsort()[clusters]
    return labels


class DBSCAN(ClusterMixin, Estimator):  # type: ignore[misc]
    """`dissim.dbscan` as an estimator.

    Parameters
    ----------
    radius : float
        In `form`. The default is scikit-learn's ``eps=0.5``, squared.
    measure, form, undefined, n_jobs
        See `dissim.estimators`.
    min_cos : float, optional
        If given, it is used in place of `radius`.
    min_samples : int
        The rows within reach of a core row, itself included.

    Attributes
    ----------
    labels_ : ndarray, (n,)
        -1 is noise.
    core_sample_indices_ : ndarray

    Examples
    --------
    >>> from dissim.estimators import DBSCAN
    >>> DBSCAN(measure="sine", min_cos=0.9, min_samples=2).fit_predict([[1, 0], [5, 1], [-1, 0]])
    array([ 0,  0, -1])
    """

    def __init__(
        self,
        radius: float = 0.25,
        *,
        measure: Measure = "expected",
        form: Form | None = None,
        undefined: Undefined = "raise",
        min_cos: float | None = None,
        min_samples: int = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.radius, self.min_cos, self.min_samples = radius, min_cos, min_samples
        self.measure, self.form, self.undefined, self.n_jobs = measure, form, undefined, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, and return this estimator.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame
        y : None
            Ignored.
        """
        rows = self._training_rows(X)
        radius = self.radius if self.min_cos is None else None
        request = threshold_request(rows, radius, self.min_cos, self.form)
        self.labels_, self.core_sample_indices_ = clusters_and_cores(
            rows, request, self.min_samples, self._workers, False
        )
        return self
