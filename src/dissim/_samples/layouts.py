"""Reads each way of laying out samples and their weights into a `Source`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dissim import _gate
from dissim._kernels.tables import Tables, tables_if_alike
from dissim._samples import frames
from dissim._samples.source import Source
from dissim._samples.sparse import SparseRows
from dissim._types import Array

Axes: TypeAlias = int | str | Sequence[int | str] | None


class Listed(NamedTuple):
    """Objects that each have an array of samples, which may be a masked one."""

    items: list[Array]
    weights: list[Array] | None
    lengths: Array
    width: int
    tables: Tables | None  # if all are aligned, 2-D and of one float dtype


def from_array(samples: Any, weights: Any, object_axis: Axes, sample_axis: Axes) -> Source:
    values, mask = _gate.as_numbers_and_mask(samples, "samples")
    objects, rows = choose_axes(values.shape, object_axis, sample_axis)
    if weights is not None:
        weights = _weights_for(weights, values.shape, objects, rows)
    if objects != (0,) or rows != (1,):
        order = objects + rows + _others(objects + rows, values.ndim)
        values, mask = values.transpose(order), None if mask is None else mask.transpose(order)
    return Source(values, mask, weights, (len(objects), len(rows)))


def from_table(
    rows: Any, groups: Any, weights: Any, name: str, wanted: Array | None
) -> tuple[Source, Any, Array | None]:
    """The samples, groups and features of a table; in the order `wanted`, if both have names."""
    if type(rows) is type(groups) is np.ndarray and (
        weights is None or type(weights) is np.ndarray
    ):
        return _from_rows(rows, weights, name), groups, None
    rows, is_columns, groups, weights, features = frames.grouped(
        rows, groups, weights, name, wanted
    )
    if not (is_columns or _gate.is_sparse(rows)):
        return _from_rows(rows, weights, name), groups, features
    if weights is not None:
        weights = _weights_for(weights, rows[0].shape if is_columns else rows.shape, (), (0,), name)
    source = frames.Columns(rows, weights) if is_columns else SparseRows.of(rows, weights, name)
    return source, groups, features


def _from_rows(rows: Any, weights: Any, name: str) -> Source:
    """A table (rows, features), or a vector of samples in one dimension, as one object."""
    values, mask = _gate.as_numbers_and_mask(rows, name)
    if values.ndim != 1:
        _gate.check_matrix(values, name)
    if weights is not None:
        weights = _weights_for(weights, values.shape, (), (0,), name)
    return Source(values, mask, weights, (0, 1))


def is_list(samples: Any, object_axis: Axes, sample_axis: Axes) -> bool:
    """Whether these are the objects one by one, each with its samples first."""
    if isinstance(samples, np.ndarray):
        is_sequence = samples.dtype == object and samples.ndim == 1
    else:
        is_sequence = isinstance(samples, (list, tuple, Mapping))
    return is_sequence and _is_default(object_axis, 0) and _is_default(sample_axis, 1)


def _is_default(axis: Axes, default: int) -> bool:
    return axis is None or np.ravel(axis).tolist() == [default]


def from_list(samples: Any, weights: Any, has_axes: bool) -> tuple[Listed, Array | None]:
    """The objects, and the names of their features."""
    is_named, features = type(samples) is not list and isinstance(samples, Mapping), None
    items = list(samples.values() if is_named else samples)
    if is_named and isinstance(weights, Mapping):
        if weights.keys() != samples.keys():
            raise ValueError("weights must have the same keys as samples")
        weights = [weights[key] for key in samples]
    tables = tables_if_alike(items)
    if tables is not None:
        lengths, width = tables.lengths, tables.width
    else:
        weights, features = frames.aligned_items(items, weights)
        items = _as_arrays(items, has_axes, is_named)
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        width = math.prod(items[0].shape[1:]) if items else 0
    if weights is not None:
        weights = _list_weights(weights, lengths.tolist())
    return Listed(items, weights, lengths, width, tables), features


def _as_arrays(items: list[Any], has_axes: bool, is_named: bool) -> list[Array]:
    items = [
        item if type(item) is np.ndarray and item.dtype.kind in "biuf" else _item(item, i)
        for i, item in enumerate(items)
    ]
    if has_axes:
        items = [_with_flat_features(item) if item.ndim > 2 else item for item in items]
    shapes = {item.shape[1:] if item.ndim else None for item in items}
    if shapes == {()} and not (has_axes or is_named) and len(set(map(len, items))) == 1:
        _refuse_matrix((len(items), len(items[0])))
    if len(shapes) > 1 or None in shapes or any(len(shape or ()) > 1 for shape in shapes):
        return _with_common_features(items)
    return items


def _item(item: Any, position: int) -> Array:
    values, mask = _gate.as_numbers_and_mask(item, f"samples[{position}]")
    return values if mask is None else np.ma.MaskedArray(values, mask)


def _with_flat_features(item: Array) -> Array:
    return item.reshape(len(item), math.prod(item.shape[1:]))


def _with_common_features(items: list[Array]) -> list[Array]:
    for i, item in enumerate(items):
        if item.ndim not in (1, 2):
            raise ValueError(
                f"samples[{i}] must be 2-D (samples, features), not of shape {item.shape}; "
                "give a list with one such array for each object, or a table with groups="
            )
    tables = [item[:, np.newaxis] if item.ndim == 1 else item for item in items]
    first = next((i for i, table in enumerate(tables) if len(table)), 0)
    width = tables[first].shape[1]
    for i, table in enumerate(tables):
        if len(table) and table.shape[1] != width:
            raise ValueError(
                f"samples[{i}] has {table.shape[1]} features and samples[{first}] has {width}; "
                "give every object the same columns, with one sample per row"
            )
    return [table.reshape(len(table), width) for table in tables]


def _list_weights(weights: Any, lengths: list[int]) -> list[Array]:
    is_nested = isinstance(weights, list | tuple) or getattr(weights, "dtype", None) == "O"
    if not (is_nested and any(map(np.ndim, weights))):
        weights = _gate.as_numbers(weights, "weights")
        if weights.shape == (sum(lengths),):
            return np.split(weights, np.cumsum(lengths)[:-1])
        if weights.ndim < 2:
            weights = weights[np.newaxis]
    if len(weights) not in (1, len(lengths)):
        raise ValueError(
            f"weights must have one vector for each of the {len(lengths)} objects, "
            f"not {len(weights)}"
        )
    return [_vector(weights[i % len(weights)], length, i) for i, length in enumerate(lengths)]


def _vector(weights: Any, length: int, position: int) -> Array:
    return _weights_for(weights, (length, 1), (), (0,), f"samples[{position}]")


def choose_axes(
    shape: tuple[int, ...], object_axis: Axes, sample_axis: Axes
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    ndim = len(shape)
    if object_axis is None and sample_axis is None:
        if ndim == 3:
            return (0,), (1,)
        if ndim == 2:
            _refuse_matrix(shape)
        raise ValueError(
            f"samples must be 3-D (objects, samples, features), not of shape {shape}; "
            "for another layout pass object_axis= and sample_axis=, or groups= for a table"
        )
    objects = _as_axes(object_axis, "object_axis", ndim)
    rows = _as_axes(sample_axis, "sample_axis", ndim)
    free = _others(objects + rows, ndim)
    if len(objects) + len(rows) + len(free) > ndim:
        raise ValueError(
            f"object_axis={object_axis} and sample_axis={sample_axis} name an axis twice; "
            "each axis holds objects, samples or features"
        )
    if object_axis is not None and sample_axis is not None:
        return objects, rows
    if len(free) not in (1, 2):
        raise ValueError(f"samples of shape {shape} need both object_axis= and sample_axis=")
    return ((free[0],), rows) if object_axis is None else (objects, (free[0],))


@functools.lru_cache
def _others(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def _refuse_matrix(shape: tuple[int, ...]) -> None:
    raise ValueError(
        f"samples of shape {shape} are ambiguous; pass groups= if each row is a sample, "
        "or object_axis=0, sample_axis=1 if each row holds one object's samples of one feature"
    )


def _as_axes(value: Any, name: str, ndim: int) -> tuple[int, ...]:
    if value is None:
        return ()
    if type(value) is int and 0 <= value < ndim:
        return (value,)
    try:
        axes = [operator.index(axis) for axis in (value if np.ndim(value) else [value])]
    except TypeError:
        raise TypeError(f"{name} must be an integer or a tuple of them, not {value!r}") from None
    if not all(-ndim <= axis < ndim for axis in axes):
        raise ValueError(f"{name}={value} is out of range for samples with {ndim} axes")
    return tuple(axis % ndim for axis in axes)


def _weights_for(
    weights: Any,
    shape: tuple[int, ...],
    objects: tuple[int, ...],
    rows: tuple[int, ...],
    name: str = "samples",
) -> Array:
    """A view with one weight per sample, and axes `objects + rows` of an array of this shape."""
    given: Array = _gate.as_numbers(weights, "weights")
    order = objects + rows
    if order in ((0,), (0, 1)) and given.shape == shape[: len(order)]:
        return given
    full = aligned_weights(given, shape, objects, rows, name)
    wanted = tuple(shape[axis] for axis in order)
    return np.asarray(full) if full.shape == wanted else np.broadcast_to(full, wanted)


def aligned_weights(
    given: Any,
    shape: tuple[int, ...],
    objects: tuple[int, ...],
    rows: tuple[int, ...],
    name: str = "samples",
) -> Any:
    """An array, in memory or not, with axes `objects + rows`; those that it lacked have size 1."""
    order = [*objects, *rows]
    # The weights' axes are in the samples' own order: all of them, or without some.
    for axes in ([], sorted(rows), sorted(order), list(range(len(shape)))):
        sizes = dict(zip(axes, given.shape, strict=False))
        if len(axes) == given.ndim and all(
            size == 1 or (axis in order and size == shape[axis]) for axis, size in sizes.items()
        ):
            full = given.reshape([sizes.get(axis, 1) for axis in sorted(order)])
            return full.transpose([sorted(order).index(axis) for axis in order])
    shared = f", or {tuple(shape[axis] for axis in sorted(rows))} if all objects share them"
    raise ValueError(
        f"weights must have one value for each sample of {name}, so shape "
        f"{tuple(shape[axis] for axis in sorted(order))}{shared if objects else ''}, "
        f"not {given.shape}"
    )
