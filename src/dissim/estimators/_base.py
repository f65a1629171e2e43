"""How an estimator's X becomes a collection."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from dissim import Directions, Uncertain, _gate, _labelled, _parameters
from dissim._collection import Collection

Measure = Literal["expected", "sine", "pearson"]
Undefined = Literal["raise", "orthogonal"]
Result = TypeVar("Result")


class Estimator(BaseEstimator):  # type: ignore[misc]
    measure: Measure
    undefined: Undefined
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.measure != "expected"
        return tags

    @property
    def _workers(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _validated(self, X: Any, **options: Any) -> Any:
        if np.ma.isMA(X):  # scikit-learn would drop the mask, and use the values under it
            X = _gate.as_numbers(X, "X")
        sparse = "csr" if self.measure != "expected" else False
        return validate_data(self, X, accept_sparse=sparse, dtype="numeric", **options)

    def _training_rows(self, X: Any, fewest: int = 1) -> Collection:
        _parameters.check_choice(self.measure, "measure", ("expected", "sine", "pearson"))
        self._checks_by_name = isinstance(X, Collection) or _labelled.is_frame(X)
        if isinstance(X, Collection):
            return self._describing(X)
        if _is_float_matrix(X) and len(X) >= fewest:
            with contextlib.suppress(ValueError):  # as in `_applied`
                return self._describing(self._collection(X))
        rows = self._validated(X, ensure_min_samples=fewest)
        return self._collection(X if self._checks_by_name else rows)

    def _describing(self, rows: Collection) -> Collection:
        self.n_features_in_ = rows.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        return rows

    def _collection(self, rows: Any) -> Collection:
        if self.measure == "expected":
            return Uncertain(rows, workers=self._workers)
        center = self.measure == "pearson"
        return Directions(rows, center=center, undefined=self.undefined, workers=self._workers)

    def _applied(self, verb: Callable[[Any], Result], X: Any) -> Result:
        """The verb of `_queries(X)`. It checks a float matrix itself, so scikit-learn need only
        read one that is refused, to give its usual error."""
        if _is_float_matrix(X) and X.shape[1] == getattr(self, "n_features_in_", None):
            with contextlib.suppress(ValueError):
                return verb(X)
        return verb(self._queries(X))

    def _queries(self, X: Any) -> Any:
        """X as the verbs take it beside the training rows."""
        check_is_fitted(self)
        if X is None:
            raise TypeError("X must be a collection or an array of rows, not None")
        if isinstance(X, Collection) or self._checks_by_name:
            return X
        return self._validated(X, reset=False)


def _is_float_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype.char in "fd" and X.ndim == 2 and X.size > 0
