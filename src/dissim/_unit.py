"""Brings vectors to unit length under an inner product."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from dissim import _aligned, _gate, _inner, _pool
from dissim._errors import row_error
from dissim._kernels.ingest import Geometry
from dissim._kernels.rows import Pattern, Rows
from dissim._types import Array

_MOST_CACHED_FEATURES = 1 << 17


def as_reals(rows: Array) -> Array:
    """Contiguous rows as the kernels see them: a complex feature is two real ones."""
    return rows.view(_gate.working_dtype(rows.dtype)) if rows.dtype.kind == "c" else rows


def kernel_rows(
    unit: Array, undefined: Array, dual: Array | None, pattern: Pattern | None = None
) -> Rows:
    values = as_reals(unit)
    return Rows(
        "complex" if unit.dtype.kind == "c" else "real",
        values,
        undefined.astype(values.dtype),
        None if dual is None else as_reals(dual),
        pattern,
    )


def dtypes_for(
    given: np.dtype[Any], precision: np.dtype[Any], inner: _inner.Inner | None
) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The dtypes in which vectors are read and stored."""
    reading = _gate.working_dtype(given)
    if given.kind != "c" and not _inner.is_complex(inner):
        return reading, precision
    return np.result_type(reading, np.complex64), np.result_type(precision, np.complex64)


def refuse_undefined(flags: Array, first: int, name: str, center: bool) -> None:
    if flags.any():
        raise row_error(
            f"{name} has no direction in",
            first + _gate.first_row(flags),
            f", which is {'constant' if center else 'all zero'}; drop the row, or pass "
            'undefined="orthogonal" to put it at sine 1 from every other',
        )


def check_lengths(squared: Array, first: int, name: str) -> Array:
    """The lengths of rows under a matrix, from their squares."""
    if not (squared > 0).all():
        raise row_error(
            "inner is not positive definite: it gives",
            first + _gate.first_row(~(squared > 0)),
            f" of {name} no positive length",
        )
    lengths: Array = np.sqrt(squared)
    return lengths


@functools.lru_cache(maxsize=8)
def _plain_geometry(parts: int, centred_features: int, allows_undefined: bool) -> Geometry:
    averages = _inner.on_reals(None, centred_features, parts == 2, centred_features > 0)[1]
    return Geometry(parts, averages, None, allows_undefined)


def geometry_of(
    features: int, is_complex: bool, center: bool, inner: _inner.Inner | None, undefined: str
) -> Geometry | None:
    """What the kernels do to each row, or None if a matrix takes more than they can do."""
    if inner is None and features * center <= _MOST_CACHED_FEATURES:
        return _plain_geometry(1 + is_complex, features * center, undefined != "raise")
    if inner is not None and "matrix" in inner:
        return None
    roots, averages, _ = _inner.on_reals(inner, features, is_complex, center)
    return Geometry(1 + is_complex, averages, roots, undefined != "raise")


def unit_rows(
    source: Array,
    name: str,
    precision: np.dtype[Any],
    workers: int | None,
    *,
    center: bool = False,
    inner: _inner.Inner | None = None,
    undefined: str = "orthogonal",
) -> dict[str, Any]:
    """The fields `unit`, `dual` and `undefined` of a `Directions` collection.

    Each row is worked on in float64 and by itself, so equal vectors give equal bits whatever
    their dtype, position or company.
    """
    reading, stored = dtypes_for(source.dtype, precision, inner)
    is_complex = stored.kind == "c"
    roots, averages, multiply = _inner.on_reals(inner, source.shape[1], is_complex, center)
    unit = _aligned.empty(source.shape, stored)
    dual = None if multiply is None else _aligned.empty(source.shape, stored)
    geometry = Geometry(1 + is_complex, averages, roots, undefined != "raise")
    work_dtype = _gate.working_dtype(stored) if multiply is None else _gate.FLOAT64
    changes_dtype = work_dtype != _gate.working_dtype(reading)
    marks = np.zeros(len(source), work_dtype)

    def convert(rows: slice) -> None:
        vectors = np.ascontiguousarray(source[rows]) if changes_dtype else source[rows]
        target = as_reals(unit[rows])
        work = target if multiply is None else np.empty(target.shape)
        bad = _gate.readable(vectors, reading, geometry).take(work, marks[rows])
        if bad >= 0:
            if undefined == "raise":
                refuse_undefined(marks[rows], rows.start, name, center)
            _gate.refuse_nonfinite(source, rows.start + bad, name, reading)
        if multiply is not None and dual is not None:
            product = multiply(work)
            squared = np.where(marks[rows], 1, (work * product).sum(axis=1))
            length = check_lengths(squared, rows.start, name)[:, np.newaxis]
            np.divide(work, length, out=target)
            np.divide(product, length, out=as_reals(dual[rows]))

    _pool.for_row_pieces(source, convert, workers)
    return {"unit": unit, "dual": dual, "undefined": marks != 0}
