"""The clustering estimators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import fcluster
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight

from dissim import _parameters, cdist, kmeans, knn, linkage
from dissim._density import clusters_and_cores
from dissim._search.request import threshold_request
from dissim._types import Array, Form
from dissim.estimators._base import Estimator, Measure, Undefined


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):  # type: ignore[misc]
    """`dissim.kmeans` as an estimator: UK-means, or k-lines for directions.

    After fitting it has `labels_`, `cluster_centers_`, `inertia_` and `n_iter_`. `transform` gives
    the values to the centres in `form`, and `score` is minus the cost. The order of the rows does
    not affect the seeding, so a weight of 2 acts as a repeated row does.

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
        rows = self._training_rows(X, _parameters.integer(self.n_clusters, "n_clusters", 1))
        weights = _check_sample_weight(sample_weight, np.empty(len(rows)))
        # Any order that the rows themselves decide will do.
        landmark = np.random.default_rng(0).standard_normal((1, rows.shape[1]))
        order = np.argsort(cdist(rows, landmark, workers=self._workers)[:, 0], kind="stable")
        self._result = found = kmeans(
            rows[order],
            self.n_clusters,
            init=self.init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            weights=None if sample_weight is None else weights[order],
            rng=check_random_state(self.random_state).randint(2**31),
            workers=self._workers,
        )
        self.labels_ = np.empty_like(found.labels)
        self.labels_[order] = found.labels
        self.cluster_centers_, self.inertia_, self.n_iter_ = found.centers, found.cost, found.n_iter
        self._n_features_out = self.n_clusters
        return self

    def predict(self, X: Any) -> Array:
        queries = self._queries(X)
        return self._result.predict(queries, workers=self._workers)

    def transform(self, X: Any) -> Array:
        return cdist(self._queries(X), self._result._centres, form=self.form, workers=self._workers)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        queries = self._queries(X)
        costs, _ = knn(queries, self._result._centres, k=1, form="squared", workers=self._workers)
        return -float((costs[:, 0] * _check_sample_weight(sample_weight, costs)).sum(dtype=float))


class AgglomerativeClustering(ClusterMixin, Estimator):  # type: ignore[misc]
    """`dissim.linkage`, cut into `n_clusters`, or with that None below `distance_threshold`.

    After fitting it has `labels_`, `n_clusters_`, `children_`, `distances_` and SciPy's matrix
    `linkage_matrix_`.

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
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("set one of n_clusters and distance_threshold, and the other to None")
        rows = self._training_rows(X, 2)
        if self.n_clusters is not None and _parameters.integer(
            self.n_clusters, "n_clusters", 1
        ) > len(rows):
            raise ValueError(f"n_clusters is {self.n_clusters}, but X has only {len(rows)} rows")
        self.linkage_matrix_ = matrix = linkage(
            rows, self.linkage, form=self.form, workers=self._workers
        )
        self.children_, self.distances_ = matrix[:, :2].astype(np.intp), matrix[:, 2]
        self.n_clusters_ = (
            self.n_clusters or int((self.distances_ >= self.distance_threshold).sum()) + 1
        )
        # Cutting by rank gives exactly that many clusters, even where heights tie.
        ranked = np.column_stack([matrix[:, :2], np.arange(1, len(rows)), matrix[:, 3]])
        self.labels_ = (
            fcluster(ranked, len(rows) - self.n_clusters_, "distance").astype(np.intp) - 1
        )
        return self


class DBSCAN(ClusterMixin, Estimator):  # type: ignore[misc]
    """`dissim.dbscan` as an estimator.

    `radius` is in `form`; the default is scikit-learn's ``eps=0.5``, squared. `min_cos`, if given,
    is used instead. After fitting it has `labels_` and `core_sample_indices_`.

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
        rows = self._training_rows(X)
        radius = self.radius if self.min_cos is None else None
        request = threshold_request(rows, radius, self.min_cos, self.form)
        self.labels_, self.core_sample_indices_ = clusters_and_cores(
            rows, request, self.min_samples, self._workers, False
        )
        return self
