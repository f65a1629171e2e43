"""What `Uncertain` and `Directions` share: immutable rows, selection, joining and storage."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NoReturn, Self, cast

import numpy as np

from dissim import _aligned, _features, _labelled, _pool, _stored
from dissim._errors import shift_row
from dissim._gate import as_labels, check_matrix, is_sparse
from dissim._kernels.ingest import Geometry, small_rows, streamed_rows
from dissim._kernels.rows import Rows
from dissim._types import Array, Form

_CHECKED_BYTES = 1 << 22


class Collection(abc.ABC):
    """Rows under one measure.

    `_fields` holds the arrays that have one entry per row, and `_settings` what all rows share.
    Two collections with equal `_key`s can be compared as they are.
    """

    __slots__ = ("__weakref__", "_dtype", "_fields", "_key", "_rows", "_settings", "_shape")

    _FORMS: ClassVar[tuple[Form, ...]]  # the default first
    _dtype: np.dtype[Any]
    _fields: dict[str, Any]
    _key: tuple[object, ...]
    _rows: Rows
    _settings: dict[str, Any]
    _shape: tuple[int, int]

    @abc.abstractmethod
    def _prepare(self) -> None:
        """Derive `_dtype`, `_shape`, `_rows` and `_key` from the fields and settings."""

    @abc.abstractmethod
    def _geometry(self) -> Geometry | None:
        """What makes a plain row like these, if the kernels can do all of it."""

    @abc.abstractmethod
    def _fields_of(self, rows: Rows) -> dict[str, Any]:
        """The fields for rows that the kernels have taken in."""

    @abc.abstractmethod
    def _plain_like(self, array: Any, name: str, workers: int | None = None) -> Self:
        """Rows without names as a collection with this one's dtype and settings."""

    @abc.abstractmethod
    def _reordered(self, order: Array) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields and settings that change when the features are put in another order."""

    @abc.abstractmethod
    def _check_same_settings(self, other: Self, names: tuple[str, str]) -> None:
        """Refuse a collection whose rows mean something else."""

    @abc.abstractmethod
    def _as_dtype(self, dtype: np.dtype[Any]) -> Self:
        """The same rows in a wider dtype."""

    @abc.abstractmethod
    def _details(self) -> list[str]:
        """The settings worth showing in the repr."""

    def _adopt(self, fields: dict[str, Any], settings: dict[str, Any]) -> None:
        """Take ownership of checked arrays."""
        for value in (*fields.values(), *settings.values()):
            if value is not None and isinstance(value, np.ndarray):
                value.setflags(write=False)
        self._fields, self._settings = fields, settings
        self._prepare()

    def _like(self, array: Any, name: str, workers: int | None = None) -> Self:
        """An array or table as a collection with this one's dtype, settings and features."""
        if type(array) is np.ndarray:
            small = None
            if array.shape[-1:] == self._shape[1:] and array.dtype == self._dtype:
                small = small_rows(array[None] if array.ndim == 1 else array, self._geometry())
            if small is not None:
                return self._twin(small, self._fields_of(small))
            return self._plain_like(array, name, workers)._aligned(self.features, ("", name))
        if is_sparse(array):
            return self._plain_like(array, name, workers)
        values, labels, features = _features.rows_like(array, self.features, name)
        rows = self._plain_like(values, name, workers)
        fields = rows._fields | {"labels": as_labels(labels, len(rows))}
        return self._assemble(fields, rows._settings | {"features": features})

    def _streamed(self, array: Any, name: str, is_paired: bool) -> Self | None:
        """Like `_like`, for one call of a kernel that takes the rows in as it goes; or None."""
        rows = streamed_rows(
            array, self._geometry(), self._rows, is_paired, lambda: self._refuse(array, name)
        )
        if rows is None:
            return None
        return self._twin(rows, {"labels": None, "source": (self, array, name)})

    def _refuse(self, array: Array, name: str) -> None:
        """Raise the error of the first bad row, of an array that may not fit in memory."""
        for rows in _pool.spans(len(array), _CHECKED_BYTES // array[0].nbytes + 1):
            try:
                self._like(array[rows], name, 1)
            except ValueError as error:
                shift_row(error, rows.start)
                raise

    def _owned(self, workers: int | None) -> Self:
        """The same rows, copied if they are streamed from an array that may change later."""
        if not self._rows.is_streamed:
            return self
        like, array, name = self._fields["source"]
        return cast(Self, like._like(array, name, workers))

    def _twin(self, rows: Rows, fields: dict[str, Any]) -> Self:
        twin = object.__new__(type(self))
        twin._rows, twin._fields, twin._shape = rows, fields, (rows.count, self._shape[1])
        twin._settings, twin._dtype, twin._key = self._settings, self._dtype, self._key
        return twin

    def _aligned(self, features: Array | None, names: tuple[str, str]) -> Self:
        """The same rows, with their features in this order and under these names."""
        order = _features.order_for(features, self.features, names)
        if order is None and (features is None or self.features is not None):
            return self
        fields, settings = ({}, {}) if order is None else self._reordered(order)
        return self._assemble(
            self._fields | fields, self._settings | settings | {"features": features}
        )

    @classmethod
    def _assemble(cls, fields: dict[str, Any], settings: dict[str, Any]) -> Self:
        collection = cls.__new__(cls)
        collection._adopt(fields, settings)
        return collection

    @classmethod
    def _reconcile(cls, collections: Sequence[Self], names: Sequence[str]) -> list[Self]:
        """The collections in one dtype and order of features, or an error if they cannot meet."""
        named = next((i for i, each in enumerate(collections) if each.features is not None), 0)
        first, aligned = collections[named], []
        for other, name in zip(collections, names, strict=True):
            if other.features is None:
                first._check_features(other._shape[1], (names[named], name))
            aligned.append(other._aligned(first.features, (names[named], name)))
            first._check_same_settings(aligned[-1], (names[named], name))
        dtype = np.result_type(*{each._dtype for each in collections})
        return [each if each._dtype == dtype else each._as_dtype(dtype) for each in aligned]

    @property
    def _values(self) -> Array:
        """The real matrix that the kernels read; of sparse rows, a vector of what they store."""
        return self._rows.values

    @property
    def _traces(self) -> Array:
        return self._rows.traces

    @property
    def _is_euclidean(self) -> bool:
        """Whether the measure follows from Euclidean distances between rows of `_values`."""
        return self._dtype.kind == "f" and self._fields.get("dual") is None and not self._is_sparse

    @property
    def _is_sparse(self) -> bool:
        return self._rows.columns is not None

    def _check_features(self, features: int, names: tuple[str, str]) -> None:
        if features != self._shape[1]:
            raise ValueError(
                f"{names[0]} has {self._shape[1]} features and {names[1]} has {features}; "
                "give both the same columns, with one object per row"
            )

    def _check_plain_rows(self, rows: Array, name: str) -> None:
        check_matrix(rows, name)
        self._check_features(rows.shape[1], ("the collection", name))

    @property
    def labels(self) -> Array | None:
        """One label per row, or None."""
        labels: Array | None = self._fields["labels"]
        return labels

    @property
    def features(self) -> Array | None:
        """The name of each feature, if the rows came with any, or None."""
        features: Array | None = self._settings.get("features")
        return features

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the stored rows."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of features."""
        return self._shape

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        rows, features = self._shape
        parts = [
            f"{rows} row{'s' * (rows != 1)}",
            f"{features} feature{'s' * (features != 1)}",
            str(self._dtype),
            *self._details(),
            *(["labelled"] if self.labels is not None else []),
        ]
        return f"<{type(self).__name__}: {', '.join(parts)}>"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} is not an array; pass it to a verb such as dissim.cdist"
        )

    def __getitem__(self, rows: Any) -> Self:
        """The rows chosen by a position, a slice, a mask or positions, as a new collection."""
        chosen = self._positions(rows)
        fields = {name: _rows_of(value, chosen) for name, value in self._fields.items()}
        return self._assemble(fields, self._settings)

    def _taken(self, positions: Array, workers: int | None) -> Self:
        """The rows at these valid positions, without labels, copied by the workers."""
        fields: dict[str, Any] = self._fields | {"labels": None}
        if self._is_sparse:
            return self._assemble(fields, self._settings)[positions]
        given = {name: rows for name, rows in fields.items() if rows is not None}
        for name, rows in given.items():
            fields[name] = _aligned.empty((len(positions), *rows.shape[1:]), rows.dtype)

        def copy(span: slice) -> None:
            chosen = positions[span].astype(np.intp, copy=False)
            for name, rows in given.items():
                rows.take(chosen, 0, fields[name][span], "clip")  # "raise" would copy twice

        # Stands for the work: a scattered row costs as much as a few cache lines more.
        bulk = np.broadcast_to(np.float64(0), (len(positions), self._shape[1] + 32))
        _pool.for_row_pieces(bulk, copy, workers)
        return self._assemble(fields, self._settings)

    def _positions(self, rows: Any) -> Array:
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]  # as scikit-learn selects rows
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        chosen = np.atleast_1d(rows)
        if chosen.dtype == bool:
            _labelled.check_same_rows(
                self.labels, _labelled.index_of(rows), ("the collection", "mask")
            )
        if not chosen.size and chosen.dtype != bool:
            chosen = chosen.astype(np.intp)
        if isinstance(rows, tuple) or chosen.ndim != 1 or chosen.dtype.kind not in "biu":
            raise TypeError(
                "select rows with a position, a slice, a mask or a list of positions; "
                "to select by label, use the mask np.isin(A.labels, wanted)"
            )
        # SciPy is more lenient than NumPy about masks, and words its errors differently.
        return np.arange(len(self))[chosen] if self._is_sparse and chosen.dtype == bool else chosen

    @classmethod
    def concat(cls, collections: Iterable[Self]) -> Self:
        """The rows of several collections, in order.

        Either all of them have labels or none does. Mixed dtypes give the wider one.

        Parameters
        ----------
        collections : iterable
            Of this kind, and with the same settings. Named features are aligned to the first.

        Returns
        -------
        Uncertain or Directions

        Examples
        --------
        >>> import dissim
        >>> dissim.Uncertain.concat([dissim.Uncertain([0, 1]), dissim.Uncertain([5], var=2)]).trace
        array([0., 0., 2.])
        """
        parts = list(collections)
        if not parts:
            raise ValueError("concat needs at least one collection")
        names = [f"collection {position}" for position in range(len(parts))]
        for part, name in zip(parts, names, strict=True):
            if not isinstance(part, cls):
                raise TypeError(
                    f"{name} is {type(part).__name__}, not {cls.__name__}; "
                    f"wrap it in dissim.{cls.__name__}(...)"
                )
        parts = cls._reconcile(parts, names)
        parts = [part for part in parts if len(part)] or parts[:1]
        if len({part.labels is None for part in parts}) > 1:
            raise ValueError("only some of the collections have labels; give labels to all or none")
        return cls._assemble(cls._joined_fields(parts), parts[0]._settings)

    @classmethod
    def _joined_fields(cls, parts: Sequence[Self]) -> dict[str, Any]:
        return join_fields([part._fields for part in parts])

    def with_labels(self, labels: Any) -> Self:
        """The same rows under other labels.

        Parameters
        ----------
        labels : sequence or None
            One per row, or None for no labels.

        Returns
        -------
        Uncertain or Directions

        Examples
        --------
        >>> import dissim
        >>> dissim.Directions([[1, 0], [0, 1]]).with_labels(["x", "y"]).labels
        array(['x', 'y'], dtype='<U1')
        """
        return self._assemble(
            {**self._fields, "labels": as_labels(labels, len(self))}, self._settings
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _stored.FORMAT, "fields": self._fields, "settings": self._settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _stored.loading(state, type(self).__name__):
            settings = _stored.plain(state["settings"])
            self._adopt(self._fields_from(_stored.plain(state["fields"])), settings)
            _stored.require(_stored.are_names(self.labels, len(self)), "labels")
            _stored.require(_stored.are_names(self.features, self._shape[1]), "features")
            self._check_loaded()

    def _fields_from(self, stored: dict[str, Any]) -> dict[str, Any]:
        return stored

    @abc.abstractmethod
    def _check_loaded(self) -> None:
        """Refuse fields and settings that no constructor could have made."""


def join_fields(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {name: _join([part[name] for part in parts]) for name in parts[0]}


def _join(arrays: list[Any]) -> Any:
    if any(array is None for array in arrays):
        return None
    # NumPy would turn numeric labels into text beside text ones.
    is_mixed = len({array.dtype.kind for array in arrays}) > 1
    if is_mixed:  # and dates into integers, if it made the objects itself
        arrays = [
            np.fromiter(each, object) if each.dtype.kind in "Mm" else each.astype(object)
            for each in arrays
        ]
    return np.concatenate(arrays)


def _rows_of(field: Any, chosen: Array) -> Any:
    if isinstance(field, np.ndarray) and chosen.dtype != bool:
        return field.take(chosen, axis=0)  # several times quicker than indexing, for short rows
    return None if field is None else field[chosen]
