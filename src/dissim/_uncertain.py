"""Uncertain objects, each summarised by a mean and the trace of its covariance."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dissim import _features, _gate, _labelled, _parameters, _pool, _spread, _stored
from dissim._collection import Collection
from dissim._kernels.ingest import MEANS, Geometry, small_rows
from dissim._kernels.rows import Rows
from dissim._samples.layouts import Axes
from dissim._samples.summary import summarise
from dissim._types import Array

_PLAIN = {"scale": None, "features": None}


class Uncertain(Collection):
    """Distributions, compared by their expected squared distance.

    For independent X and Y with means μ and covariance traces t, whatever their shapes,

        E‖X − Y‖² = ‖μₓ − μᵧ‖² + tₓ + tᵧ.

    Objects are treated as independent. Joint draws, such as those of one posterior, are not:
    for samples ``S`` of shape (n, draws, d), ``Uncertain(S.reshape(n, -1) / sqrt(draws))``
    gives the mean squared distance draw by draw.

    The collection is immutable. ``len(A)`` counts its rows, and ``A[rows]`` selects some by a
    position, a slice, a mask or positions.

    Parameters
    ----------
    mean : array_like or data frame, (n, d) or (n,)
        A 1-D mean is n objects in one dimension. float32 stays float32. A frame's index becomes
        `labels`, and its column names `features`.
    std, var, logvar : array_like, optional
        The spread per feature: a scalar, (n, d), (n, 1) or (1, d). Give at most one spread;
        with none, the objects are certain points. A frame's columns pair with the mean's by
        position, unless they have the same names.
    cov : array_like, (d, d) or (n, d, d), optional
        Covariance matrices, of which only the diagonal matters.
    trace : array_like, scalar or (n,), optional
        The variances, already summed over the features.
    scale : array_like (d,) or mapping from feature names, optional
        Divides each feature and its spread, for features in different units.
    labels : sequence, optional
        One per object.
    workers : int, optional
        Threads for reading a large input.
    progress : bool
        Show a progress bar while reading one.

    Examples
    --------
    >>> import dissim
    >>> stars = dissim.Uncertain([[0, 0], [3, 4]], std=[[1, 1], [0.5, 0.5]])
    >>> stars.trace
    array([2. , 0.5])
    >>> dissim.pdist(stars)
    array([27.5])
    """

    __module__ = "dissim"
    __slots__ = ()
    _FORMS = ("squared", "root")

    def __init__(
        self,
        mean: ArrayLike,
        *,
        std: ArrayLike | None = None,
        var: ArrayLike | None = None,
        logvar: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        trace: ArrayLike | None = None,
        scale: ArrayLike | Mapping[Any, float] | None = None,
        labels: Any = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        if logvar is cov is trace is scale is labels is None and _pool.is_plain(workers):
            rows = small_rows(mean, MEANS, std, var)
            if rows is not None:
                self._fields, self._settings = self._fields_of(rows), _PLAIN
                self._describe(rows, None, None)
                return
        spreads = {"std": std, "var": var, "logvar": logvar, "cov": cov, "trace": trace}
        given = [name for name, spread in spreads.items() if spread is not None]
        if len(given) > 1:
            raise TypeError(f"give at most one spread, not {' and '.join(given)}")
        table = _labelled.unwrap(mean, "mean")
        source = _gate.as_numbers(table.values, "mean")
        if source.ndim == 1:
            source = source[:, np.newaxis]
        if source.ndim == 3:
            raise ValueError(
                f"mean must be 2-D (objects, features), not of shape {source.shape}; "
                "for samples, use Uncertain.from_samples(samples)"
            )
        _gate.check_matrix(source, "mean")
        divisor = None
        if scale is not None:
            scale = _features.per_feature(scale, table.features, "scale")
            divisor = _parameters.positive_per_feature(scale, "scale", source.shape[1])
        dtype = _gate.working_dtype(source.dtype)
        means = _pool.with_bars(
            progress, lambda: _gate.finite_copy(source, "mean", dtype, workers, divisor)
        )
        if given:
            spread = _features.spread_like(spreads[given[0]], given[0], mean, table)
            traces = _spread.trace_of(given[0], spread, means, divisor, workers)
        else:
            traces = np.zeros(len(means), dtype)
        labels = _gate.given_or_own_labels(labels, table.labels, len(means))
        self._adopt(_fields(means, traces, labels), {"scale": divisor, "features": table.features})

    @classmethod
    def _from_moments(
        cls,
        mean: Array,
        trace: Array,
        scale: Array | None,
        labels: Array | None = None,
        count: Array | None = None,
        features: Array | None = None,
    ) -> Self:
        """Adopt arrays that are checked, scaled, C-ordered and of one dtype."""
        return cls._assemble(
            _fields(mean, trace, labels, count), {"scale": scale, "features": features}
        )

    @classmethod
    def from_samples(
        cls,
        samples: Any,
        *,
        groups: Any = None,
        weights: Any = None,
        object_axis: Axes = None,
        sample_axis: Axes = None,
        nan_policy: Literal["raise", "omit"] = "raise",
        dtype: DTypeLike = np.float64,
        scale: ArrayLike | Mapping[Any, float] | None = None,
        labels: Any = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Self:
        """Summarise each object by the mean and variance trace of its samples.

        With weights w, and sums over an object's samples x,

            μ = Σ w·x / Σ w,    t = Σ w·‖x − μ‖² / Σ w,

        so the expected squared distance between two objects is exactly the mean over all pairs
        of their samples. Objects are treated as independent; see `Uncertain` for joint draws.
        Each sample is read once, and traces are within 1e-10 of exact at any offset.

        Parameters
        ----------
        samples : array_like, list or dict
            An array (objects, samples, features); a list of arrays (samples, features) of any
            lengths, or a dict of them by label; or a table (rows, features) with `groups`,
            which may be a data frame or a sparse matrix. xarray objects work too.
        groups : sequence, (rows,), optional
            Each row's object: a number, text, a date or a tuple. The sorted distinct values
            become the labels. Beside a data frame, a column's name or a list of them.
        weights : array_like, optional
            At least 0, and shaped like the samples without their features, or (samples,) if all
            objects share them. For a list of arrays, a list of vectors. Beside a data frame, a
            column's name.
        object_axis, sample_axis : int, dimension name or tuple of them, optional
            For other layouts. The axes left over are the features.
        nan_policy : {"raise", "omit"}
            Whether a sample with a NaN or a masked cell is an error, or is dropped.
        dtype : {float64, float32}
            Of the result. Sums are always in float64.
        scale, labels
            As for `Uncertain`.
        workers : int, optional
            Threads to use. The result does not depend on it.
        progress : bool
            Show a progress bar.

        Returns
        -------
        Uncertain
            With `count`.

        See Also
        --------
        Accumulator : The same for rows that arrive in batches.

        Examples
        --------
        >>> import dissim
        >>> cells = dissim.Uncertain.from_samples([[0, 0], [4, 5], [2, 0]], groups=["b", "a", "b"])
        >>> cells.labels, cells.count, cells.trace
        (array(['a', 'b'], dtype='<U1'), array([1, 2]), array([0., 1.]))
        >>> dissim.pdist(cells)
        array([35.])
        """
        axes = object_axis, sample_axis
        return cls._from_moments(
            *summarise(
                samples, groups, weights, axes, nan_policy, dtype, scale, labels, workers, progress
            )
        )

    @classmethod
    def from_objects(
        cls,
        objects: Iterable[Any],
        *,
        scale: ArrayLike | Mapping[Any, float] | None = None,
        labels: Any = None,
    ) -> Self:
        """Summarise distributions by their exact moments.

        Parameters
        ----------
        objects : iterable
            Anything in `dissim.shapes`, SciPy frozen distributions and fitted scikit-learn
            ``GaussianMixture`` models, all of one dimension and treated as independent.
        scale, labels
            As for `Uncertain`.

        Returns
        -------
        Uncertain

        Examples
        --------
        >>> import dissim, scipy.stats
        >>> dissim.Uncertain.from_objects([scipy.stats.norm(0, 2), scipy.stats.poisson(3)]).trace
        array([4., 3.])
        """
        from dissim._objects import object_moments

        if scale is None:
            mean, trace = object_moments(objects, "trace")
            return cls(mean, trace=trace, labels=labels)
        mean, var = object_moments(objects, "var")
        return cls(mean, var=var, scale=scale, labels=labels)

    @property
    def mean(self) -> Array:
        """The means, (n, d), divided by `scale` if there is one."""
        mean: Array = self._fields["mean"]
        return mean

    @property
    def trace(self) -> Array:
        """The variances summed over the features, (n,), after any scaling."""
        trace: Array = self._fields["trace"]
        return trace

    @property
    def count(self) -> Array | None:
        """How many samples each object was made from, or None if it was not."""
        count: Array | None = self._fields["count"]
        return count

    @property
    def scale(self) -> Array | None:
        """What each feature was divided by, or None."""
        scale: Array | None = self._settings["scale"]
        return scale

    def _prepare(self) -> None:
        fields, settings = self._fields, self._settings
        rows = Rows("expected", fields["mean"], fields["trace"])
        self._describe(rows, settings["scale"], settings.get("features"))

    def _describe(self, rows: Rows, scale: Array | None, features: Array | None) -> None:
        self._rows = rows
        self._dtype, self._shape = dtype, shape = rows.values.dtype, rows.shape
        self._key = (Uncertain, dtype, shape[1], id(scale), id(features))

    def _geometry(self) -> Geometry | None:
        return MEANS if self._settings["scale"] is None else None

    def _fields_of(self, rows: Rows) -> dict[str, Any]:
        return {"mean": rows.values, "trace": rows.traces, "count": None, "labels": None}

    def _plain_like(self, array: Any, name: str, workers: int | None = None) -> Self:
        source = _gate.as_numbers(array, name)
        if source.ndim == 1:
            features = self._shape[1]
            source = source.reshape((-1, features) if features == 1 or not source.size else (1, -1))
        self._check_plain_rows(source, name)
        mean = _gate.finite_copy(source, name, self._dtype, workers, self.scale)
        return self._from_moments(mean, np.zeros(len(mean), self._dtype), self.scale)

    def _check_same_settings(self, other: Self, names: tuple[str, str]) -> None:
        check_same_scale(self.scale, other.scale, names)

    def _as_dtype(self, dtype: np.dtype[Any]) -> Self:
        wider = {"mean": self.mean.astype(dtype), "trace": self.trace.astype(dtype)}
        return self._assemble(self._fields | wider, self._settings)

    def _reordered(self, order: Array) -> tuple[dict[str, Any], dict[str, Any]]:
        scale = None if self.scale is None else self.scale[order]
        return {"mean": self.mean.take(order, axis=1)}, {"scale": scale}

    def _check_loaded(self) -> None:
        mean, trace, count, scale = self.mean, self.trace, self.count, self.scale
        has_keys = self._fields.keys() == _fields(mean, trace, None).keys()
        _stored.require(has_keys and self._settings.keys() == _PLAIN.keys(), "keys")
        _stored.require(mean.dtype.kind == "f" and _stored.is_within(mean, np.inf), "means")
        is_finite = trace.dtype == mean.dtype and _stored.is_within(trace, np.inf)
        _stored.require(is_finite and trace.min(initial=0) >= 0, "traces")
        _stored.require(count is None or _stored.has_layout(count, trace.shape, "lq"), "counts")
        _stored.require(scale is None or _stored.are_positive(scale, mean.shape[1]), "scale")

    def _details(self) -> list[str]:
        return [] if self.scale is None else ["scaled"]


def _fields(
    mean: Array, trace: Array, labels: Array | None, count: Array | None = None
) -> dict[str, Any]:
    return {"mean": mean, "trace": trace, "count": count, "labels": labels}


def check_same_scale(first: Array | None, second: Array | None, names: tuple[str, str]) -> None:
    if np.any((1 if first is None else first) != (1 if second is None else second)):
        raise ValueError(
            f"{names[0]} and {names[1]} have different scales, so their units differ; "
            "build both with the same scale="
        )
