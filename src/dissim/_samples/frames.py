"""Samples, groups and weights that come as data frames and series."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dissim import _features, _labelled
from dissim._errors import row_error
from dissim._labelled import Table
from dissim._samples import dimensions
from dissim._samples import groups as _groups
from dissim._samples.source import PIECE, Source
from dissim._types import Array

# A table up to this wide is read column by column, in place. A wider one is copied, because
# slicing each of its columns for every piece would cost more.
_MOST_COLUMNS = 128
_FEW_COLUMNS = 6  # that take as long to fetch one by one as a small table does whole
_FEW_ROWS = 1500  # whose text Python numbers in less time than a few calls of polars take


class Coded(NamedTuple):
    """Groups that their own library has numbered, and the way back from numbers to labels."""

    codes: Array
    decode: Callable[[Array], Array]


class Columns(Source):
    """A table whose features are separate vectors, joined only a piece at a time."""

    __slots__ = ("_columns",)

    def __init__(self, columns: list[Array], weights: Array | None) -> None:
        self._columns, self.weights, self.mask, self.axes = columns, weights, None, (0, 1)
        self.shape = 1, len(columns[0]), len(columns)

    def __getitem__(self, slices: tuple[slice, ...]) -> Columns:
        weights = None if self.weights is None else self.weights[slices]
        return Columns([column[slices] for column in self._columns], weights)

    def is_direct(self, codes: Array) -> bool:
        return False

    def arrays(self) -> tuple[Array, Array | None]:
        dtype = _labelled.common_dtype({column.dtype for column in self._columns})
        return Source(np.array(self._columns, dtype).T, None, self.weights, (0, 1)).arrays()


class Grouped(NamedTuple):
    rows: Any  # an array, a sparse matrix, or a list of columns if `is_columns`
    is_columns: bool
    groups: Any
    weights: Any
    features: Array | None


def grouped(rows: Any, groups: Any, weights: Any, name: str, wanted: Array | None) -> Grouped:
    """A table of samples, with its features in the order `wanted` if both have names."""
    if _labelled.is_xarray(rows):
        rows, groups, weights = dimensions.rows_of_data_array(rows, groups, weights)
    if not _labelled.is_frame(rows):
        values, index, features = _labelled.unwrap(rows, name)
        order = _features.order_for(wanted, features, ("this accumulator", name))
        for beside, role in ((groups, "groups"), (weights, "weights")):
            _labelled.check_same_rows(index, _labelled.index_of(beside), (name, role))
        values = values if order is None else values[:, order]
        return Grouped(values, False, coded(groups), weights, features if order is None else wanted)

    table = Table(rows, name)
    is_listed = isinstance(groups, list | tuple) and groups not in table.names
    if is_listed and groups and (_are_columns(table, groups) or _is_misspelt(table, groups)):
        keys = _coded_together([(key, _taken(table, key, "groups")) for key in groups])
    else:
        keys = coded(_taken(table, groups, "groups"), groups if isinstance(groups, str) else None)
    if not isinstance(weights, float | int | None) or (
        type(weights) is int and weights in table.names
    ):
        weights = _taken(table, weights, "weights")
    order = _features.order_for(wanted, table.features, ("this accumulator", name))
    if order is not None:
        table.reorder(order)
    features = table.features
    is_small = len(features) > _FEW_COLUMNS and len(features) * len(table) <= 4 * PIECE
    is_columns = 0 < len(features) <= _MOST_COLUMNS and not is_small
    rows = table.columns() if is_columns else table.matrix()
    return Grouped(rows, is_columns, keys, weights, features)


def _are_columns(table: Table, keys: Sequence[Any]) -> bool:
    return all(isinstance(key, Hashable) and table.column(key) is not None for key in keys) and (
        len(keys) != len(table) or all(isinstance(key, str) for key in keys)
    )


def _is_misspelt(table: Table, keys: Sequence[Any]) -> bool:
    return len(keys) != len(table) and any(
        key in table.names for key in keys[:9] if isinstance(key, str)
    )


def _taken(table: Table, value: Any, role: str) -> Any:
    """The column that `value` names or is, which is then no feature; otherwise `value` itself."""
    if isinstance(value, str | int) or (isinstance(value, tuple) and value in table.names):
        column = table.column(value)
        if column is None:
            raise ValueError(
                f"{role} names {value!r}, which is no column of {table.name}; "
                f"it has {_features.listed(table.names)}"
            )
        table.drop(value)
        return column
    _labelled.check_same_rows(table.index, _labelled.index_of(value), (table.name, role))
    for key, series in _named_series(value):
        own = table.column(key)
        if own is not None and type(own) is type(series) and own.equals(series):
            table.drop(key)
    return value


def _named_series(value: Any) -> list[tuple[Any, Any]]:
    if _labelled.is_frame(value):
        table = Table(value, "groups")
        return [(key, table.column(key)) for key in table.names]
    return [(getattr(value, "name", None), value)] if _labelled.is_series(value) else []


def coded(groups: Any, column: Any = None) -> Any:
    """Groups in the form that is quickest to number."""
    columns = _named_series(groups)
    if len(columns) != 1:
        return _coded_together(columns) if columns else groups
    key, series = columns[0]
    if not len(series):
        return []
    if _labelled.is_polars(series) and not series.null_count():
        if series.dtype.is_integer():
            return np.asarray(series.to_numpy())
        if len(series) <= _FEW_ROWS and series.dtype.to_python() is str:
            return series.to_list()
        if (hashed := _by_hashes(series)) is not None:
            return Coded(hashed[0], hashed[1].take)
    series = _complete(key if column is None else column, series)
    if _labelled.is_pandas(series):
        is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"
    else:
        import narwhals.stable.v2 as narwhals

        dtype = series.dtype
        is_plain = (
            dtype.is_integer()
            or dtype.is_float()
            or dtype in (narwhals.Datetime, narwhals.Duration)
        )
    if is_plain:
        return np.asarray(series.to_numpy())
    codes, labels = _factorised(series)
    return Coded(codes, labels.__getitem__)


def _complete(key: Any, series: Any) -> Any:
    """A series of groups, none of them missing: pandas' own, or else wrapped by narwhals."""
    if _labelled.is_pandas(series):
        missing = series.array.isna()
    else:
        if hasattr(getattr(series, "type", None), "index_type"):  # an Arrow dictionary
            series = series.cast(series.type.value_type)
        series = _labelled.wrapped(series)
        if not (series.dtype.is_float() or series.null_count()):
            return series
        missing = series.is_nan().fill_null(True) if series.dtype.is_float() else series.is_null()
    if missing.any():
        column = "" if key is None else f" (column {key!r})"
        raise row_error(
            f"groups{column} has no value in",
            int(np.asarray(missing).argmax()),
            "; drop the row or give it a group",
        )
    return series


def _factorised(series: Any) -> tuple[Array, Array]:
    """Each row's number, and the distinct values that the numbers stand for."""
    if _labelled.is_pandas(series):
        codes, distinct = series.factorize()
        labels = np.asarray(distinct)
    else:
        import narwhals.stable.v2 as narwhals

        if series.dtype in (narwhals.Datetime, narwhals.Duration):  # Python's have no nanoseconds
            labels, codes = np.unique(series.to_numpy(), return_inverse=True)
            return codes, labels
        if (hashed := _by_hashes(series.to_native())) is not None:
            return hashed
        distinct = series.unique()
        numbers = list(range(len(distinct)))
        codes = series.replace_strict(
            distinct.to_list(), numbers, return_dtype=narwhals.Int64
        ).to_numpy()
        labels = distinct.to_numpy()
    return codes, _groups.as_label_array(labels.tolist()) if labels.dtype == object else labels


def _by_hashes(series: Any) -> tuple[Array, Array] | None:
    """`_factorised` for polars' text, which it hashes far faster than it numbers; else None."""
    if not _labelled.is_polars(series) or series.dtype.to_python() is not str:
        return None
    numbering = _groups.Hashed(series.hash().to_numpy())
    codes = numbering.codes(slice(0, len(series)), 1)
    examples = np.empty(len(numbering), np.int64)
    examples[codes] = np.arange(len(codes))
    distinct = series[examples]
    if not distinct[codes].equals(series):  # two texts share a hash
        return None
    return codes, _groups.as_label_array(distinct.to_list())


def _coded_together(columns: list[tuple[Any, Any]]) -> Any:
    """Several columns as one group per row, labelled by a tuple."""
    if len(columns) == 1 or not len(columns[0][1]):
        return coded(columns[0][1], columns[0][0])
    first, *others = (_complete(key, series) for key, series in columns)
    codes, labels = _factorised(first)
    decode: Callable[[Array], list[Array]] = lambda numbers: [labels[numbers]]  # noqa: E731
    count = len(labels)
    for series in others:
        codes, decode, count = _paired_codes(codes, decode, count, *_factorised(series))

    def as_tuples(numbers: Array) -> Array:
        parts = [
            list(part) if part.dtype.kind in "Mm" else part.tolist() for part in decode(numbers)
        ]
        return np.fromiter(zip(*parts, strict=True), object, len(numbers))

    return Coded(codes, as_tuples)


def _paired_codes(
    codes: Array, decode: Callable[[Array], list[Array]], count: int, more: Array, labels: Array
) -> tuple[Array, Callable[[Array], list[Array]], int]:
    used = None
    if count * len(labels) >= 2**62:  # number only the combinations that occur
        used, codes = np.unique(codes, return_inverse=True)
        count = len(used)

    def decode_both(numbers: Array) -> list[Array]:
        first, last = np.divmod(numbers, max(len(labels), 1))
        return [*decode(first if used is None else used[first]), labels[last]]

    return codes * len(labels) + more, decode_both, count * len(labels)


def aligned_items(items: list[Any], weights: Any) -> tuple[Any, Array | None]:
    """Turn each object's table into an array, with its columns in the first one's order.

    Returns the weights, which may have been columns, and the features.
    """
    kinds = {type(item): item for item in items}.values()
    if not any(_labelled.is_frame(item) or _labelled.is_xarray(item) for item in kinds):
        return weights, None
    features: Array | None = None
    own: Array | None
    taken = []
    for position, item in enumerate(items):
        name = f"samples[{position}]"
        if _labelled.is_frame(item):
            table = Table(item, name)
            if isinstance(weights, str):
                taken.append(_labelled.numbers_in(_taken(table, weights, "weights"), "weights"))
            elif isinstance(weights, list | tuple) and len(weights) == len(items):
                _labelled.check_same_rows(
                    table.index, _labelled.index_of(weights[position]), (name, "weights")
                )
            values, own = table.matrix(), table.features
        else:
            values, _, own = _labelled.unwrap(item, name)
        order = _features.order_for(features, own, ("the first table", name))
        items[position] = values if order is None else values.reshape(len(values), -1)[:, order]
        features = own if features is None else features
    return taken or weights, features
