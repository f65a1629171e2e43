"""Lazy collections: consecutive in-memory ones, each the result of a task."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NoReturn, Self

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import dissim
from dissim import _gate, _labelled, _memory, _spread
from dissim._collection import Collection
from dissim._types import Array
from dissim.dask import _errors, _parts, _samples, _table
from dissim.dask._graph import Graph
from dissim.dask._parts import Parts


class Lazy:
    """Rows under one measure, in `_parts`. `_meta` is the same collection without any rows."""

    _meta: Collection
    _parts: Parts

    @classmethod
    def _of(cls, meta: Collection, parts: Parts) -> Self:
        collection = cls.__new__(cls)
        collection._meta, collection._parts = meta, parts
        return collection

    @property
    def chunks(self) -> tuple[int, ...]:
        """The number of rows in each part."""
        return self._parts.sizes

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the stored rows."""
        return self._meta.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of features."""
        return len(self), self._meta.shape[1]

    @property
    def features(self) -> Array | None:
        """The name of each feature, if the rows came with any, or None."""
        return self._meta.features

    @property
    def labels(self) -> da.Array | None:
        """One label per row, or None."""
        return self._field("labels")

    @property
    def _key(self) -> NoReturn:
        """What every in-memory verb looks at first."""
        raise TypeError("this collection is lazy; use the verbs in dissim.dask, or .compute() it")

    @property
    def _row_bytes(self) -> int:
        arrays = [each for each in self._meta._fields.values() if each is not None]
        # What a sparse row stores is unknown until it is read.
        return sum(
            each.itemsize * int(np.prod(each.shape[1:])) if isinstance(each, np.ndarray) else 1024
            for each in arrays
        )

    def _field(self, name: str) -> da.Array | None:
        meta = self._meta._fields[name]
        if meta is None:
            return None
        graph = Graph(self._parts.results)
        blocks = [graph.add(getattr, part, name) for part in self._parts.results.references]
        return graph.array(name, blocks, [self.chunks, *zip(meta.shape[1:])], meta)

    def __len__(self) -> int:
        return sum(self._parts.sizes)

    def __repr__(self) -> str:
        count, details = len(self.chunks), repr(self._meta).partition(", ")[2]
        return (
            f"<dissim.dask.{type(self).__name__}: {len(self)} row{'s' * (len(self) != 1)} "
            f"in {count} part{'s' * (count != 1)}, {details}"
        )

    def compute(self, *, progress: bool = False) -> Any:
        """The same collection in memory.

        Parameters
        ----------
        progress : bool
            Show a progress bar.

        Returns
        -------
        dissim.Uncertain or dissim.Directions
        """
        _memory.check_fits(
            len(self) * self._row_bytes,
            f"a collection of {len(self):,} rows",
            "leave it lazy, and use the verbs in dissim.dask",
        )
        return self._meta.concat(self._parts.results.gather(progress))

    def persist(self, *, progress: bool = False) -> Self:
        """The same collection, read and checked once and then kept by the workers.

        Parameters
        ----------
        progress : bool
            Show a progress bar.

        Returns
        -------
        Uncertain or Directions
        """
        return self._of(self._meta, Parts(self._parts.results.hold(progress), self.chunks))


class Uncertain(Lazy):
    """A lazy `dissim.Uncertain`, with the same arguments.

    Shapes are checked at once, and values when they are read. Chunks of unknown size are counted
    first, which reads them.

    Parameters
    ----------
    mean, std, var, logvar, cov, trace, scale, labels
        As in memory. Any may be a Dask array, data frame or series, chunked in its own way.

    Examples
    --------
    >>> import dask.array as da
    >>> import dissim.dask
    >>> points = dissim.dask.Uncertain(da.ones((6, 2), chunks=(3, 2)), std=0.5)
    >>> points
    <dissim.dask.Uncertain: 6 rows in 2 parts, 2 features, float64>
    >>> points.compute().trace
    array([0.5, 0.5, 0.5, 0.5, 0.5, 0.5])
    """

    __module__ = "dissim.dask"

    def __init__(
        self,
        mean: Any,
        *,
        std: Any = None,
        var: Any = None,
        logvar: Any = None,
        cov: Any = None,
        trace: Any = None,
        scale: Any = None,
        labels: Any = None,
    ) -> None:
        spreads = {"std": std, "var": var, "logvar": logvar, "cov": cov, "trace": trace}
        given = {name: as_rows(each, name) for name, each in spreads.items() if each is not None}
        mean = as_rows(mean, "mean")
        if mean.ndim not in (1, 2):
            dissim.Uncertain(_parts.stand_in(mean))  # refuses it
        parts = _parts.parts_of(mean)
        for name, each in given.items():
            if _labelled.is_xarray(each) and _labelled.is_xarray(mean):
                given[name] = each.transpose(mean.dims[0], ..., missing_dims="ignore")
        per_row = {
            name: each
            for name, each in given.items()
            if _is_per_row(name, each, mean, sum(parts.sizes))
        }
        shared = {name: _in_memory(each) for name, each in given.items() if name not in per_row}
        build = functools.partial(dissim.Uncertain, scale=_in_memory(scale), workers=1, **shared)
        rows = read(build, "mean", mean, parts, labels, **per_row)
        self._meta, self._parts = rows._meta, rows._parts

    @classmethod
    def from_samples(
        cls,
        samples: Any,
        *,
        groups: Any = None,
        weights: Any = None,
        object_axis: Any = None,
        sample_axis: Any = None,
        nan_policy: Literal["raise", "omit"] = "raise",
        dtype: DTypeLike = np.float64,
        scale: ArrayLike | None = None,
        labels: Any = None,
        progress: bool = False,
    ) -> Self:
        """`dissim.dask.from_samples` as a lazy collection, for more objects than fit in memory.

        The groups of a table are known only once it is read, so with `groups` this computes at
        once; `progress` is for that case.

        Parameters
        ----------
        samples, groups, weights
            As for `dissim.dask.from_samples`.
        object_axis, sample_axis, nan_policy, dtype, scale, labels, progress
            As in memory.

        Returns
        -------
        Uncertain
        """
        options = {"nan_policy": nan_policy, "dtype": dtype, "scale": _in_memory(scale)}
        layout = {"object_axis": object_axis, "sample_axis": sample_axis, "labels": labels}
        if groups is None and isinstance(_parts.as_dask(samples), da.Array):
            return cls._of(*_samples.summarise(samples, weights, **layout, **options))
        found = lazy(
            from_samples(
                samples, groups=groups, weights=weights, progress=progress, **layout, **options
            )
        )
        return cls._of(found._meta, found._parts)

    @property
    def mean(self) -> da.Array | None:
        """The means, (n, d), divided by `scale` if there is one."""
        return self._field("mean")

    @property
    def trace(self) -> da.Array | None:
        """The variances summed over the features, (n,), after any scaling."""
        return self._field("trace")

    @property
    def count(self) -> da.Array | None:
        """How many samples each object was made from, or None if it was not."""
        return self._field("count")

    @property
    def scale(self) -> Array | None:
        """What each feature was divided by, or None."""
        scale: Array | None = self._meta._settings["scale"]
        return scale


class Directions(Lazy):
    """A lazy `dissim.Directions`, with the same arguments.

    Shapes are checked at once, and values when they are read. Chunks of unknown size are counted
    first, which reads them.

    Parameters
    ----------
    vectors, center, inner, undefined, labels
        As in memory. `vectors` and `labels` may be Dask arrays, data frames or series.

    Examples
    --------
    >>> import dask.array as da
    >>> import dissim.dask
    >>> lines = dissim.dask.Directions(da.from_array([[1, 0], [-2, 0], [3, 4]], chunks=(2, 1)))
    >>> dissim.dask.cdist(lines)[0].compute()
    array([0. , 0. , 0.8])
    """

    __module__ = "dissim.dask"

    def __init__(
        self,
        vectors: Any,
        *,
        center: bool = False,
        inner: Any = None,
        undefined: Literal["raise", "orthogonal"] = "raise",
        labels: Any = None,
    ) -> None:
        build = functools.partial(
            dissim.Directions,
            center=center,
            inner=_in_memory(inner),
            undefined=undefined,
            workers=1,
        )
        vectors = as_rows(vectors, "vectors")
        if vectors.ndim != 2:
            dissim.Directions(_parts.stand_in(vectors))  # refuses it
        rows = read(build, "vectors", vectors, _parts.parts_of(vectors), labels)
        self._meta, self._parts = rows._meta, rows._parts

    @property
    def center(self) -> bool:
        """Whether each row's mean was subtracted."""
        return bool(self._meta._settings["center"])

    @property
    def undefined(self) -> da.Array | None:
        """A mask of the rows that have no direction."""
        return self._field("undefined")


def from_samples(
    samples: Any,
    *,
    groups: Any = None,
    weights: Any = None,
    object_axis: Any = None,
    sample_axis: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    dtype: DTypeLike = np.float64,
    scale: Any = None,
    labels: Any = None,
    progress: bool = False,
) -> dissim.Uncertain:
    """`dissim.Uncertain.from_samples` for chunked samples, with the same arguments and accuracy.

    With weights w, and sums over an object's samples x,

        μ = Σ w·x / Σ w,    t = Σ w·‖x − μ‖² / Σ w.

    Each chunk is summarised where it is, whichever axes the chunks split, and a tree of tasks
    merges the running moments.

    Parameters
    ----------
    samples : Dask array or data frame, Zarr array, or xarray backed by Dask
    groups, weights : optional
        As in memory. They may be lazy too, and chunked in their own way.
    object_axis, sample_axis, nan_policy, dtype, scale, labels, progress
        As in memory.

    Returns
    -------
    dissim.Uncertain
        In memory. `dissim.dask.Uncertain.from_samples` leaves the objects with the workers.

    Examples
    --------
    >>> import dask.array as da
    >>> import dissim.dask
    >>> rows = da.from_array([[0, 0], [4, 5], [2, 0]], chunks=1)
    >>> dissim.dask.from_samples(rows, groups=["b", "a", "b"]).trace
    array([0., 1.])
    """
    options = {"nan_policy": nan_policy, "dtype": dtype, "scale": _in_memory(scale)}
    layout = {"object_axis": object_axis, "sample_axis": sample_axis, "labels": labels}
    chunked = _parts.as_dask(samples)
    if not _parts.is_lazy(chunked):
        return dissim.Uncertain.from_samples(
            samples, groups=groups, weights=weights, progress=progress, **layout, **options
        )
    has_axes = object_axis is not None or sample_axis is not None
    if groups is None and (has_axes or isinstance(chunked, da.Array)):
        objects = Uncertain._of(*_samples.summarise(samples, weights, **layout, **options))
        found: dissim.Uncertain = objects.compute(progress=progress)
        return found
    if groups is None or any(each is not None for each in layout.values()):
        # These do not make a table, and the in-memory call says why.
        return dissim.Uncertain.from_samples(
            _parts.empty_like(chunked), groups=groups, **layout, **options
        )
    return _table.summarise(samples, groups, weights, progress, **options)


def lazy(collection: Collection, parts: Parts | None = None) -> Lazy:
    """An in-memory collection as a lazy one, or these parts of one like it."""
    kind = Uncertain if isinstance(collection, dissim.Uncertain) else Directions
    return kind._of(collection[:0], _parts.parts_of(collection) if parts is None else parts)


def read(
    build: Callable[..., Collection],
    name: str,
    rows: Any,
    parts: Parts,
    labels: Any = None,
    **others: Any,
) -> Lazy:
    """The collection of `build(rows, **others)`, a part at a time. All have one entry per row."""
    if labels is not None:
        others["labels"] = _parts.as_labels(labels, sum(parts.sizes))
    columns = [parts, *(_parts.beside(each, key, parts.sizes) for key, each in others.items())]
    work = functools.partial(_build, build, tuple(others))
    meta = work(*map(_parts.empty_like, [rows, *others.values()]))
    graph = Graph(*(each.results for each in columns))
    shared = graph.data(work)
    built = [
        graph.add_reader((name, start), _errors.read_rows, shared, *chunks)
        for start, *chunks in zip(
            parts.starts, *(each.results.references for each in columns), strict=True
        )
    ]
    return lazy(meta, Parts(graph.results(built), parts.sizes))


def _build(
    build: Callable[..., Collection], names: tuple[str, ...], rows: Any, *others: Any
) -> Collection:
    return build(rows, **dict(zip(names, others, strict=True)))


def as_rows(value: Any, name: str) -> Any:
    """Something with a shape, whose rows can be sliced without losing their names."""
    if _labelled.is_xarray(value):
        return _labelled.as_data_array(value)
    value = _parts.as_dask(value)
    if isinstance(value, da.Array):
        return _parts.with_known_chunks(value)
    if _parts.is_frame(value) or _labelled.is_frame(value) or _labelled.is_pandas(value):
        return value
    if _gate.is_sparse(value):
        return value.tocsr()
    return _gate.as_numbers(value, name, allow_complex=True)


def _is_per_row(name: str, spread: Any, mean: Any, count: int) -> bool:
    """Whether a spread must be cut as the mean is. A shape that does not fit is refused."""
    if _labelled.is_xarray(spread) and _labelled.is_xarray(mean):
        return mean.dims[0] in spread.dims
    if _labelled.is_pandas(spread) and spread.ndim == 1 and len(spread) != count:
        return False  # it may name the features
    features = mean.shape[1] if mean.ndim > 1 else 1
    shape = (count, *spread.shape[1:]) if _parts.is_frame(spread) else spread.shape
    stand_in = np.broadcast_to(0.0, shape)
    if name == "cov":
        if shape == (count, features, features):
            return True
        _spread._diagonals(stand_in, count, features, 1)
        return False
    if name == "trace":
        return len(_spread._total_variances(stand_in, count, None)[0]) == count and bool(shape)
    return len(_spread._per_feature(stand_in, name, count, features)) == count and bool(shape)


def _in_memory(value: Any) -> Any:
    return value.compute() if _parts.is_lazy(value) else value
