"""Aligns inputs by the names of their features. Where either has none, positions decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dissim import _labelled
from dissim._types import Array

_MOST_LISTED = 10


def order_for(wanted: Array | None, given: Array | None, names: tuple[str, str]) -> Array | None:
    """The positions in `given` of the features `wanted`, or None if nothing has to move."""
    if wanted is None or given is None or wanted is given:
        return None
    first, second = _keys(wanted), _keys(given)
    if first == second:
        return None
    positions, known = {key: position for position, key in enumerate(second)}, set(first)
    if known != positions.keys():
        only = (
            [name for name, key in zip(wanted, first, strict=True) if key not in positions],
            [name for name, key in zip(given, second, strict=True) if key not in known],
        )
        lists = [
            f"only {who} has {listed(each)}" for who, each in zip(names, only, strict=True) if each
        ]
        raise ValueError(
            f"{names[0]} and {names[1]} have different features: {', and '.join(lists)}; "
            "select or rename the columns to agree"
        )
    if not len(first) == len(second) == len(known):
        raise ValueError(
            f"{names[0]} and {names[1]} cannot be aligned, as a feature's name is repeated; "
            "give each column a name of its own"
        )
    return np.array([positions[key] for key in first])


def _keys(features: Array) -> list[Any]:
    # Dates in different units are equal, but their Python values need not be.
    return list(features) if features.dtype.kind in "Mm" else list(features.tolist())


def listed(features: Iterable[Any]) -> str:
    shown = [repr(str(each)) if isinstance(each, str) else str(each) for each in features]
    rest = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + rest


def is_same_set(first: Array | None, second: Array | None) -> bool:
    return first is not None and second is not None and set(_keys(first)) == set(_keys(second))


def by_name(value: Any, features: Array | None = None) -> Mapping[Any, Any] | None:
    """A mapping, or a vector whose entries have names, as a mapping; otherwise None."""
    if isinstance(value, Mapping):
        return value
    if not (_labelled.is_pandas(value) or _labelled.is_xarray(value)) or np.ndim(value) != 1:
        return None
    values, labels, _ = _labelled.unwrap(value, "a vector")
    if labels is None:
        return None
    # pandas numbers entries that have no names; those numbers count only if they are the features'.
    if list(labels) == list(range(len(values))) and not is_same_set(features, np.asarray(labels)):
        return None
    mapping = dict(zip(labels, values, strict=True))
    return mapping if len(mapping) == len(values) else None


def per_feature(value: Any, features: Array | None, name: str) -> Any:
    """One value per feature, or a matrix with a row and column each, in the features' order."""
    if _labelled.is_frame(value) or (_labelled.is_xarray(value) and np.ndim(value) == 2):
        values, rows, columns = _labelled.unwrap(value, name)
        order = order_for(features, columns, ("the data", name))
        rows = None if rows is None else _labelled.as_names(rows)
        down = (
            order_for(features, rows, ("the data", name)) if is_same_set(features, rows) else order
        )
        values = values if order is None else values[:, order]
        return values if down is None or len(down) != len(values) else values[down]
    mapping = by_name(value, features)
    if mapping is None or (features is None and mapping is not value):
        return value
    if features is None:
        raise TypeError(f"{name} names features, but the data's have no names; pass a list")
    keys = _labelled.as_names(mapping)
    order = order_for(features, keys, ("the data", name))
    values = list(mapping.values())
    return values if order is None else [values[position] for position in order]


def rows_like(value: Any, features: Array | None, name: str) -> _labelled.Labelled:
    """Plain rows, with their columns in the order of these features if both have names."""
    values, labels, own = _labelled.unwrap(value, name)
    is_vector = labels is not None and values.ndim == 1
    if is_vector and (
        features is None or len(features) > 1 or _names_its_feature(labels, features)
    ):
        # One row of a table is a series, whose labels are the features.
        names = _labelled.as_names(labels)
        is_named = by_name(value) is not None or is_same_set(features, names)
        labels, own = None, names if is_named and features is not None else None
    order = order_for(features, own, ("the collection", name))
    values = values if order is None else values[..., order]
    return _labelled.Labelled(values, labels, own if features is None else features)


def spread_like(value: Any, name: str, mean: Any, table: _labelled.Labelled) -> Any:
    """A spread beside a mean, which `table` holds unwrapped.

    Columns pair by position, as errors have names of their own, unless they have the mean's.
    """
    if name == "cov":
        if _labelled.is_xarray(value) and np.ndim(value) == 3:
            _labelled.check_same_rows(table.labels, _labelled.index_of(value), ("mean", name))
            for dim in value.dims[1:]:
                order = order_for(
                    table.features, _labelled.coordinates(value, [dim]), ("mean", name)
                )
                value = value if order is None else value.isel({dim: order})
        return per_feature(value, table.features, name)
    if _labelled.is_xarray(value) and _labelled.is_xarray(mean):
        dims, value = _labelled.as_data_array(mean).dims, _labelled.as_data_array(value)
        if set(value.dims) <= set(dims) and name != "trace":
            value = value.expand_dims([dim for dim in dims if dim not in value.dims]).transpose(
                *dims
            )
    values, labels, features = _labelled.unwrap(value, name)
    if labels is not None and values.ndim == 1 and _names_features_only(labels, table):
        values, labels, features = values[np.newaxis], None, _labelled.as_names(labels)
    _labelled.check_same_rows(table.labels, labels, ("mean", name))
    if is_same_set(table.features, features):
        order = order_for(table.features, features, ("mean", name))
        values = values if order is None else values[:, order]
    return values


def _names_features_only(labels: Any, table: _labelled.Labelled) -> bool:
    if table.features is None or len(labels) != len(table.features):
        return False
    names = _labelled.as_names(labels)
    could_be_rows = table.labels is not None and len(table.labels) == len(names)
    return is_same_set(table.features, names) and not (
        could_be_rows and is_same_set(_labelled.as_names(table.labels), names)
    )


def _names_its_feature(labels: Any, features: Array) -> bool:
    return len(features) == 1 and isinstance(features[0], str) and features[0] in list(labels)
