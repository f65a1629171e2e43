"""Centres as collections: to and from the real vectors that the sums are taken in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dissim import _gate, _inner, _sparse
from dissim._collection import Collection
from dissim._directions import Directions
from dissim._kernels import tiles
from dissim._types import Array
from dissim._uncertain import Uncertain
from dissim._unit import as_reals, unit_rows


def _with_fields(like: Collection, **fields: Any) -> Collection:
    return like._assemble(dict.fromkeys(like._fields) | fields, like._settings)


def bare(A: Collection) -> Collection:
    """The rows without labels or spreads, neither of which bears on the partition."""
    if isinstance(A, Uncertain):
        return _with_fields(A, mean=A.mean, trace=np.zeros_like(A.trace))
    return A.with_labels(None)


def vectors_of(A: Collection) -> Array:
    """The stored rows in full, a complex feature as two real ones."""
    if not A._is_sparse:
        return A._values
    inner, fills = A._settings["inner"], A._fields["fills"]
    vectors = _sparse.shifted(A._fields, inner).toarray()
    if fills is not None:
        roots = _inner.relative_roots(inner)
        vectors += fills[:, np.newaxis] * (1 if roots is None else roots)
    return as_reals(vectors)


def as_centres(rows: Collection) -> Collection:
    """Centres are dense, whatever the rows."""
    return from_vectors(rows, vectors_of(rows)) if rows._is_sparse else rows


def centred(like: Collection, vectors: Array) -> Array:
    """Sums of sparse centred rows come with a constant part, which this takes out, in place."""
    if like._settings["center"] and like._fields["dual"] is None:
        roots = _inner.relative_roots(like._settings["inner"])
        constant = np.ones(like.shape[1]) if roots is None else roots
        parts = vectors.reshape(len(vectors), len(constant), -1)
        means = np.einsum("kdp,d->kp", parts, constant) / np.square(constant).sum()
        parts -= means[:, np.newaxis] * constant[:, np.newaxis]
    return vectors


def from_vectors(like: Collection, vectors: Array) -> Collection:
    """Centres from float64 vectors in the coordinates of `vectors_of`; lines may be any length."""
    if isinstance(like, Uncertain):
        mean = vectors.astype(like.dtype)
        return _with_fields(like, mean=mean, trace=np.zeros(len(mean), like.dtype))
    vectors = np.ascontiguousarray(vectors)
    if like.dtype.kind == "c":
        vectors = vectors.view(np.complex128)
    inner = _inner.in_unit_coordinates(like._settings["inner"])
    precision = _gate.working_dtype(like.dtype)
    fields = unit_rows(vectors, "centres", precision, 1, inner=inner)
    return like._assemble(fields | {"labels": None}, like._settings)


def replaced(centres: Collection, which: Array, new: Collection) -> Collection:
    """The centres with the rows of `new` at the ascending positions `which`."""
    if len(which) == len(centres):
        return new
    fields = {name: rows.copy() for name, rows in centres._fields.items() if rows is not None}
    for name, rows in fields.items():
        rows[which] = new._fields[name]
    return _with_fields(centres, **fields)


def in_user_coordinates(centres: Collection) -> Array:
    """What, passed as a plain array, gives these centres back."""
    if isinstance(centres, Uncertain):
        scale = 1 if centres.scale is None else centres.scale
        return (centres.mean * scale).astype(centres.dtype, copy=False)
    inner = centres._settings["inner"]
    lines = centres._fields["unit"] / (1 if inner is None else inner["roots"])
    largest = np.take_along_axis(lines, abs(lines).argmax(axis=1, keepdims=True), axis=1)
    turned: Array = lines * (abs(largest) / largest) + 0
    return turned.astype(centres.dtype, copy=False)


def metric_of(like: Collection) -> Callable[[Array], Array] | None:
    """Multiplies float64 vectors by the inner product's matrix, if there is one."""
    inner = like._settings["inner"]
    return _inner.on_reals(inner, like.shape[1], like.dtype.kind == "c", False)[2]


def distances(first: Collection, second: Collection) -> Array:
    """The metric between the two, row by row, in float64."""
    values = np.empty(len(first), _gate.working_dtype(first.dtype))
    tiles.paired(first._rows, second._rows, "root", values, 0, len(first))
    return values.astype(np.float64)


def resolution(centres: Collection) -> Array:
    """For each centre, the distance within which only rounding tells a row from it."""
    eps = float(np.finfo(centres.dtype).eps)
    if isinstance(centres, Directions):
        return np.full(len(centres), 32 * eps)
    largest: Array = abs(vectors_of(centres)).max(axis=1, initial=0).astype(np.float64)
    return eps * largest
