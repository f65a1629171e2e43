"""Centres as collections: to and from the real vectors that the sums are taken in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dissim import _clusters, _inner, _sparse
from dissim._collection import Collection
from dissim._directions import Directions
from dissim._kernels.rows import Rows
from dissim._types import Array
from dissim._uncertain import Uncertain
from dissim._unit import as_reals, unit_rows


def bare(A: Collection) -> Collection:
    """The rows without labels or spreads, neither of which bears on the partition."""
    if not isinstance(A, Uncertain):
        return A._twin(A._rows, A._fields | {"labels": None})
    traces = np.zeros(A._shape[0], A._dtype)
    traces.setflags(write=False)
    plain = {"labels": None, "trace": traces, "count": None}
    return A._twin(Rows("expected", A._values, traces), A._fields | plain)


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
    return as_dense(rows, rows) if rows._is_sparse else rows


def centred(like: Collection, vectors: Array) -> Array:
    """Sums of sparse centred rows come with a constant part, which this takes out, in place."""
    if like._settings["center"] and like._fields["dual"] is None:
        roots = _inner.relative_roots(like._settings["inner"])
        constant = np.ones(like.shape[1]) if roots is None else roots
        parts = vectors.reshape(len(vectors), len(constant), -1)
        means = np.einsum("kdp,d->kp", parts, constant) / np.square(constant).sum()
        parts -= means[:, np.newaxis] * constant[:, np.newaxis]
    return vectors


def fields_from(like: Collection, vectors: Array, workers: int | None = 1) -> dict[str, Any]:
    """Centres from float64 vectors in the coordinates of `vectors_of`; lines may be any length."""
    if isinstance(like, Uncertain):
        return {"mean": vectors.astype(like.dtype), "trace": np.zeros(len(vectors), like.dtype)}
    vectors = np.ascontiguousarray(vectors)
    if like.dtype.kind == "c":
        vectors = vectors.view(np.complex128)
    inner = _inner.in_unit_coordinates(like._settings["inner"])
    return unit_rows(vectors, "centres", like._values.dtype, workers, inner=inner)


def as_dense(like: Collection, rows: Collection) -> Collection:
    """The rows as centres for `like`: dense, and in its dtype."""
    unused = {"count": None, "labels": None} if isinstance(like, Uncertain) else {"labels": None}
    return like._assemble(fields_from(like, vectors_of(rows)) | unused, like._settings)


def replaced(centres: Collection, which: Array, new: dict[str, Any]) -> Collection:
    """The centres with these fields' rows at the ascending positions `which`."""
    fields = centres._fields | new
    for name, rows in new.items() if len(which) < len(centres) else ():
        if rows is not None:
            fields[name] = centres._fields[name].copy()
            fields[name][which] = rows
    return centres._assemble(fields, centres._settings)


def values_to_change(centres: Collection, clusters: Array) -> Array:
    """Room for new values, in which the centres that are not listed keep theirs."""
    values = centres._rows.values
    return values.copy() if len(clusters) < len(values) else np.empty_like(values)


def with_values(centres: Collection, field: str, values: Array) -> Collection:
    """Real centres with other means, or other unit rows, which takes no checks."""
    values.setflags(write=False)
    rows = Rows("expected" if field == "mean" else "real", values, centres._rows.traces)
    return centres._twin(rows, centres._fields | {field: values})


def in_user_coordinates(centres: Collection) -> Array:
    """What, passed as a plain array, gives these centres back."""
    if isinstance(centres, Uncertain):
        mean, scale = centres.mean, centres.scale
        return mean.copy() if scale is None else (mean * scale).astype(mean.dtype, copy=False)
    inner = centres._settings["inner"]
    lines = centres._fields["unit"] if inner is None else centres._fields["unit"] / inner["roots"]
    largest = lines[np.arange(len(lines)), abs(lines).argmax(axis=1), np.newaxis]
    turned: Array = lines * (abs(largest) / largest)
    turned += 0  # no negative zeros
    return turned.astype(centres.dtype, copy=False)


def metric_of(like: Collection) -> Callable[[Array], Array] | None:
    """Multiplies float64 vectors by the inner product's matrix, if there is one."""
    inner = like._settings["inner"]
    return _inner.on_reals(inner, like.shape[1], like.dtype.kind == "c", False)[2]


def resolution(centre: Collection) -> float:
    """The distance within which only rounding tells a row from this centre, or from any line."""
    eps = _clusters.precision_of(centre.dtype)[0]
    is_line = isinstance(centre, Directions)
    return eps * (32 if is_line else float(abs(vectors_of(centre)).max(initial=0)))
