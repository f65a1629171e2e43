"""Sparse vectors on their way into a collection, and their stored form.

The fields of sparse `Directions` are `Csr`. Centring would fill a row, so the columns that it does
not store hold its entry of `fills`, times the column's root if there are weights. A `dual` stores
the same columns as its `unit`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from dissim import _gate, _inner, _pool
from dissim._collection import join_fields
from dissim._csr import Csr
from dissim._kernels.rows import Pattern, Rows
from dissim._kernels.sparse import SparseIntake
from dissim._types import Array
from dissim._unit import check_lengths, dtypes_for, kernel_rows, refuse_undefined

_ENTRIES_PER_WORKER, _MOST_ENTRIES_PER_TASK = 60_000, 1 << 21
# A row costs as much to take in as this many of its entries.
_ROW_ENTRIES = 24
# A matrix `inner` spreads each value over its column's entries. It may have this many a column.
_SMALL_SPREAD = 64


def _scipy() -> Any:
    import scipy.sparse

    return scipy.sparse


def run_positions(firsts: Array, lengths: Array) -> tuple[Array, Array]:
    """Where runs of these lengths start when laid end to end, and every position in them."""
    starts = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
    return starts, np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)


def as_csr(source: Any, dtype: np.dtype[Any]) -> Any:
    """Only COO adds up duplicates when it is converted, so it alone must be widened first."""
    if source.format == "csr" and source.dtype.kind != "b":
        return source
    if source.format == "csc":
        # SciPy converts without checking, and a stray index would crash it.
        Pattern(
            source.indptr, source.indices, source.shape[0], "the transposed matrix", is_tidy=False
        )
    if source.format == "coo" and source.dtype.kind != "b":
        with np.errstate(over="ignore"):
            source = _scipy().coo_array((source.data.astype(dtype), source.coords), source.shape)
    matrix = source.tocsr()
    if matrix.dtype.kind == "b":  # a cell that is stored twice is still just True
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def unit_rows(
    source: Any,
    name: str,
    precision: np.dtype[Any],
    workers: int | None,
    *,
    center: bool = False,
    inner: _inner.Inner | None = None,
    undefined: str = "orthogonal",
) -> dict[str, Any]:
    """Like `_unit.unit_rows`, for a sparse matrix of any format, with the field `fills` too."""
    count, features = source.shape
    reading, stored = dtypes_for(source.dtype, precision, inner)
    matrix = _sparse_inner(inner, name, center)
    given = as_csr(source, reading)
    vectors = given.data
    if vectors.dtype != reading:
        with np.errstate(over="ignore"):
            vectors = vectors.astype(reading)
    pattern = Pattern(
        given.indptr, given.indices, features, name, is_tidy=False, checks_columns=False
    )
    if pattern.shape[0] != count or vectors.ndim != 1 or len(vectors) < pattern.entries:
        raise ValueError(f"{name} is damaged: its arrays differ in length; build it again")
    fills = np.empty(count, np.result_type(stored, float)) if center else None
    dtype = stored if matrix is None else np.result_type(stored, float)
    roots = _inner.relative_roots(inner)
    intake = SparseIntake(pattern, vectors, dtype, fills, roots, undefined != "raise")

    def convert(rows: slice) -> None:
        bad = intake.take(rows.start, rows.stop)
        if bad >= 0:
            _refuse(given, bad, intake.undefined[bad], name, center, reading)

    work = pattern.entries + _ROW_ENTRIES * count
    threads = _pool.worker_count(workers, work / _ENTRIES_PER_WORKER)
    tasks = max(threads, work // _MOST_ENTRIES_PER_TASK)
    if tasks == 1:
        convert(slice(0, count))
    else:
        _pool.run(convert, _pool.spans(count, count // tasks + 1), threads)

    unit, dual = Csr(*intake.finish()), None
    if matrix is not None:
        rows = unit.matrix
        unit, dual = _side_by_side(rows, rows @ matrix.T)
        owners = _owners(unit)
        products = np.bincount(owners, (unit.data.conj() * dual.data).real, count)
        lengths = check_lengths(np.where(intake.undefined, 1, products), 0, name)[owners]
        unit, dual = (
            Csr((each.data / lengths).astype(stored), each.pattern) for each in (unit, dual)
        )
    return {"unit": unit, "dual": dual, "fills": fills, "undefined": intake.undefined}


def _refuse(
    given: Any, row: int, is_undefined: np.bool_, name: str, center: bool, reading: np.dtype[Any]
) -> NoReturn:
    Pattern(given.indptr, given.indices, given.shape[1], name, is_tidy=False)
    refuse_undefined(np.array([is_undefined]), row, name, center)
    values = given.data[given.indptr[row] : given.indptr[row + 1]]
    _gate.refuse_nonfinite(np.broadcast_to(values, (row + 1, len(values))), row, name, reading)


def _sparse_inner(inner: _inner.Inner | None, name: str, center: bool) -> Any:
    matrix = _inner.matrix_of(inner)
    if matrix is None:
        return None
    if center:
        raise ValueError(
            f"sparse {name} cannot be centred under a matrix inner=; pass {name}.toarray(), or "
            "weights as inner="
        )
    features = matrix.shape[0]
    entries = matrix.nnz if _gate.is_sparse(matrix) else np.count_nonzero(matrix)
    if entries > features * max(_SMALL_SPREAD, features // 4):
        raise ValueError(
            f"inner= is a full matrix, which would fill every row of the sparse {name}; "
            f"pass {name}.toarray(), or a sparse inner="
        )
    return _scipy().csr_array(matrix)


def _owners(rows: Csr) -> Array:
    """The row of each stored value."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def _side_by_side(first: Any, second: Any) -> tuple[Csr, Csr]:
    """Two matrices without duplicates, each padded with zeros to the cells that either stores."""
    numbered = [
        with_values(each, np.arange(1, each.nnz + 1) * unit)
        for each, unit in ((first, 1.0), (second, 1j))
    ]
    both = Csr.of(numbered[0] + numbered[1])
    one, other = (
        Csr(np.insert(each.data, 0, 0)[places.astype(np.intp)], both.pattern)
        for each, places in ((first, both.data.real), (second, both.data.imag))
    )
    return one, other


def with_values(matrix: Any, values: Array) -> Any:
    return _scipy().csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def rows_of(fields: dict[str, Any], settings: dict[str, Any]) -> Rows:
    """The fields as the kernels read them."""
    unit, dual = fields["unit"], fields["dual"]
    roots = _inner.relative_roots(settings["inner"]) if settings["center"] else None
    pattern = unit.pattern.completed(fields["fills"], roots)
    return kernel_rows(unit.data, fields["undefined"], None if dual is None else dual.data, pattern)


def shifted(fields: dict[str, Any], inner: _inner.Inner | None) -> Any:
    """The unit rows less their fills, in double precision: a row is this plus fill × roots."""
    unit, fills, roots = fields["unit"], fields["fills"], _inner.relative_roots(inner)
    values = unit.data.astype(np.result_type(unit.dtype, float))
    if fills is not None:
        values -= fills[_owners(unit)] * (1 if roots is None else roots[unit.indices])
    return with_values(unit.matrix, values)


def as_dtype(fields: dict[str, Any], dtype: np.dtype[Any]) -> dict[str, Any]:
    wider: dict[str, Any] = {
        name: Csr(fields[name].data.astype(dtype, copy=False), fields[name].pattern)
        for name in ("unit", "dual")
        if fields[name] is not None
    }
    if fields["fills"] is not None:
        wider["fills"] = fields["fills"].astype(np.result_type(dtype, float), copy=False)
    return fields | wider


def from_dense(fields: dict[str, Any], center: bool) -> dict[str, Any]:
    """The fields of a dense collection in sparse form, with the same values."""
    rows, dual = _scipy().csr_array(fields["unit"]), fields["dual"]
    if dual is None:
        unit = Csr.of(rows)
    else:
        unit, dual = _side_by_side(rows, _scipy().csr_array(dual))
    fills = np.zeros(unit.shape[0], np.result_type(unit.dtype, float)) if center else None
    return fields | {"unit": unit, "dual": dual, "fills": fills}


def joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    stacked = {
        name: Csr.stacked([part[name] for part in parts])
        for name in ("unit", "dual")
        if parts[0][name] is not None
    }
    return join_fields([part | dict.fromkeys(stacked) for part in parts]) | stacked


def to_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as plain arrays, for a pickle."""
    unit, dual = fields["unit"], fields["dual"]
    pattern = {"columns": unit.indices, "starts": unit.indptr, "features": unit.shape[1]}
    return fields | pattern | {"unit": unit.data, "dual": None if dual is None else dual.data}


def from_arrays(stored: dict[str, Any]) -> dict[str, Any]:
    fields = dict(stored)
    columns, starts, features = map(fields.pop, ("columns", "starts", "features"))
    unit = fields["unit"] = Csr.checked(fields["unit"], columns, starts, features)
    if fields["dual"] is not None:
        fields["dual"] = Csr(fields["dual"], unit.pattern)
    return fields
