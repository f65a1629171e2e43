"""The neighbour estimators."""

from __future__ import annotations

import itertools
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from dissim import Index, _parameters
from dissim._operands import SIMILARITIES
from dissim._types import Array, Form
from dissim.estimators._base import Estimator, Measure, Undefined

Mode = Literal["connectivity", "distance"]


class _Searcher(Estimator):
    n_neighbors: int
    form: Form | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Prepare the rows of X for searching, and return this estimator.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame
        y : None
            Ignored.
        """
        self.index_ = Index(self._training_rows(X), workers=self._workers)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def _queries(self, X: Any) -> Any:
        """None stands for the training rows."""
        check_is_fitted(self)
        return None if X is None else super()._queries(X)

    def _nearest(self, X: Any, k: int | None) -> tuple[Array, Array]:
        count = _parameters.integer(self.n_neighbors if k is None else k, "n_neighbors", 1)
        return self._applied(
            lambda rows: self.index_.knn(rows, k=count, form=self.form, workers=self._workers), X
        )

    def _graph(self, values: Array, indices: Array, mode: Mode) -> csr_array:
        starts = np.arange(0, values.size + 1, values.shape[1])
        shape = (len(values), self.n_samples_fit_)
        return _in_mode(csr_array((values.ravel(), indices.ravel(), starts), shape), mode)


def _in_mode(graph: csr_array, mode: Mode) -> csr_array:
    _parameters.check_choice(mode, "mode", ("connectivity", "distance"))
    if mode == "connectivity":
        graph.data.fill(1)
    return graph


class NearestNeighbors(_Searcher):
    """`dissim.Index` behind scikit-learn's methods.

    Parameters
    ----------
    n_neighbors : int
    radius : float
        In `form`. Under "cos" and "abscos" it is the least cosine.
    measure, form, undefined, n_jobs
        See `dissim.estimators`.

    Attributes
    ----------
    index_ : dissim.Index
    n_samples_fit_ : int

    Examples
    --------
    >>> from dissim.estimators import NearestNeighbors
    >>> NearestNeighbors(1, form="root").fit([[0, 0], [3, 4]]).kneighbors([[6, 8]])
    (array([[5.]]), array([[1]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        measure: Measure = "expected",
        form: Form | None = None,
        undefined: Undefined = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.measure, self.form, self.undefined, self.n_jobs = measure, form, undefined, n_jobs

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """The nearest training rows to each row of X.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame, optional
            The queries. Without them, the training rows are searched among themselves.
        n_neighbors : int, optional
            By default the estimator's.
        return_distance : bool
            If False, return only the indices.

        Returns
        -------
        values, indices : ndarray, (len(X), n_neighbors)
            Nearest first.
        """
        values, indices = self._nearest(X, n_neighbors)
        return (values, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: Mode = "connectivity"
    ) -> csr_array:
        """The result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame, optional
            The queries. Without them, the training rows are searched among themselves.
        n_neighbors : int, optional
            By default the estimator's.
        mode : {"connectivity", "distance"}
            Whether to store ones, or the values.

        Returns
        -------
        scipy.sparse.csr_array, (len(X), n_samples_fit_)
        """
        return self._graph(*self._nearest(X, n_neighbors), mode)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: Mode = "connectivity",
        sort_results: bool = True,
    ) -> csr_array:
        """The result of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame, optional
            The queries. Without them, the training rows are searched among themselves.
        radius : float, optional
            By default the estimator's.
        mode : {"connectivity", "distance"}
            Whether to store ones, or the values.
        sort_results : bool
            Ignored: the nearest always come first.

        Returns
        -------
        scipy.sparse.csr_array, (len(X), n_samples_fit_)
        """
        name = "min_cos" if self.form in SIMILARITIES else "radius"
        limit: dict[str, Any] = {name: self.radius if radius is None else radius}
        graph = self._applied(
            lambda rows: self.index_.within(rows, form=self.form, workers=self._workers, **limit), X
        )
        return _in_mode(graph, mode)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> tuple[Array, Array] | Array:
        """The training rows within the radius of each row of X.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame, optional
            The queries. Without them, the training rows are searched among themselves.
        radius : float, optional
            By default the estimator's.
        return_distance : bool
            If False, return only the indices.
        sort_results : bool
            Ignored: the nearest always come first.

        Returns
        -------
        values, indices : ndarray of objects, (len(X),)
            An array for each row.
        """
        graph = self.radius_neighbors_graph(X, radius, "distance")
        spans = list(itertools.starmap(slice, itertools.pairwise(graph.indptr.tolist())))

        def by_row(stored: Array) -> Array:
            return np.fromiter(map(stored.__getitem__, spans), object, len(spans))

        indices = by_row(graph.indices)
        return (by_row(graph.data), indices) if return_distance else indices


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Searcher):  # type: ignore[misc]
    """Turns rows into a graph of their nearest training rows, for ``metric="precomputed"``.

    As in scikit-learn, "distance" mode stores ``n_neighbors + 1`` per row. In `fit_transform` the
    first is the row itself, at 0 even if it is uncertain.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether to store the values, or ones.
    n_neighbors : int
    measure, form, undefined, n_jobs
        See `dissim.estimators`.

    Attributes
    ----------
    index_ : dissim.Index
    n_samples_fit_ : int

    Examples
    --------
    >>> from dissim.estimators import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        *,
        mode: Mode = "distance",
        n_neighbors: int = 5,
        measure: Measure = "expected",
        form: Form | None = None,
        undefined: Undefined = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self.measure, self.form, self.undefined, self.n_jobs = measure, form, undefined, n_jobs

    def _stored(self) -> int:
        return _parameters.integer(self.n_neighbors, "n_neighbors", 1) + (self.mode == "distance")

    def transform(self, X: Any) -> csr_array:
        """The graph from the rows of X to their nearest training rows.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame

        Returns
        -------
        scipy.sparse.csr_array, (len(X), n_samples_fit_)
        """
        return self._graph(*self._nearest(X, self._stored()), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> csr_array:
        """The graph among the rows of X.

        Parameters
        ----------
        X : Uncertain, Directions, array_like or data frame
        y : None
            Ignored.

        Returns
        -------
        scipy.sparse.csr_array, (len(X), len(X))
        """
        stored = self._stored()
        values, indices = self.fit(X)._nearest(None, stored - 1 or 1)
        values = np.insert(values, 0, self.form in SIMILARITIES, axis=1)
        indices = np.insert(indices, 0, np.arange(len(indices)), axis=1)
        return self._graph(values[:, :stored], indices[:, :stored], self.mode)
