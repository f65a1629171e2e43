"""The gate for data: whatever users pass as rows becomes a checked array, or a clear error."""

from __future__ import annotations

import sys
from typing import Any, NoReturn

import numpy as np

from dissim import _aligned, _labelled, _pool
from dissim._errors import row_error
from dissim._kernels.ingest import MEANS, Geometry, Source, source_of
from dissim._types import Array

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_LARGEST: Any = sys.float_info.max


def is_sparse(value: object) -> bool:
    # Nothing can be sparse unless the user has imported SciPy, so there is no need to.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def first_row(flags: Array) -> int:
    """The first row in which any flag is set."""
    return int(np.unravel_index(np.argmax(flags), flags.shape)[0]) if flags.ndim else 0


def as_numbers(value: Any, name: str, *, allow_complex: bool = False) -> Array:
    """`value` as an array of numbers, in its own dtype and memory where it has them."""
    array: Array = value if type(value) is np.ndarray else _as_array(value, name)
    kind = array.dtype.kind
    if kind == "O":
        array = _parse_objects(array, name)
        kind = array.dtype.kind
    if kind == "c" and not allow_complex:
        raise TypeError(f"{name} must be real, not {array.dtype}; view each part as a feature")
    if kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}; convert it with .astype")
    return array


def as_numbers_and_mask(value: Any, name: str) -> tuple[Array, Array | None]:
    """Like `as_numbers`, for callers that can skip masked cells; the mask is None without any."""
    masked = None if type(value) is np.ndarray else sys.modules.get("numpy.ma")
    if masked is None:
        return as_numbers(value, name), None
    is_nested = isinstance(value, list | tuple)
    if is_nested and any(issubclass(kind, masked.MaskedArray) for kind in set(map(type, value))):
        data = as_numbers([masked.getdata(item) for item in value], name)
        return data, np.array([masked.getmaskarray(item) for item in value])
    if not isinstance(value, masked.MaskedArray):
        return as_numbers(value, name), None
    return as_numbers(value.data, name), None if value.mask is masked.nomask else value.mask


def _as_array(value: Any, name: str) -> Array:
    if is_sparse(value):
        raise TypeError(f"{name} must be dense, not a sparse matrix; pass {name}.toarray()")
    refuse_masked_cells(value, name)
    value = _labelled.unwrap(value, name).values
    if hasattr(value, "detach"):  # a tensor, perhaps with a gradient or in a dtype that NumPy lacks
        value = value.detach().float() if "bfloat" in str(value.dtype) else value.detach()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular{_first_odd_length(value)}") from error


def refuse_masked_cells(value: Any, name: str) -> None:
    masked = sys.modules.get("numpy.ma")
    if masked is None:
        return
    row = None
    if isinstance(value, masked.MaskedArray):
        row = first_row(masked.getmaskarray(value)) if masked.is_masked(value) else None
    elif isinstance(value, list | tuple):
        rows = (i for i, item in enumerate(value) if isinstance(item, masked.MaskedArray))
        row = next((i for i in rows if masked.is_masked(value[i])), None)
    if row is not None:
        raise row_error(f"{name} has masked cells in", row, "; fill them or drop the row")


def _first_odd_length(rows: Any) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return f", but row {row} has {length} values and row 0 has {lengths[0]}"
    return ", but its rows differ in shape"


def _parse_objects(array: Array, name: str) -> Array:
    from numbers import Number, Rational

    for position, item in np.ndenumerate(array):
        row = position[0] if position else 0
        if not isinstance(item, Number | np.bool_):
            raise row_error(f"{name} must hold numbers, but", row, f" holds {item!r}", TypeError)
        if isinstance(item, Rational) and not -_LARGEST <= item <= _LARGEST:
            raise row_error(f"{name} overflows float64 in", row, "; rescale it")
    is_complex = any(isinstance(item, complex | np.complexfloating) for item in array.flat)
    return array.astype(np.complex128 if is_complex else np.float64)


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The real dtype that arithmetic on such values uses."""
    is_narrow = dtype.itemsize <= {"f": 4, "c": 8}.get(dtype.kind, 0)
    return FLOAT32 if is_narrow else FLOAT64


def check_matrix(array: Array, name: str) -> None:
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D (rows, features), not of shape {array.shape}; "
            f"to treat the other axes as features, pass {name}.reshape(len({name}), -1)"
        )


def readable(rows: Array, dtype: np.dtype[Any], geometry: Geometry = MEANS) -> Source:
    """The rows for the kernels: where they lie if they have this dtype, or else converted."""
    source = source_of(rows, geometry) if rows.dtype == dtype else None
    if source is None:
        with np.errstate(over="ignore", under="ignore"):
            return readable(np.array(rows, dtype, order="C"), dtype, geometry)
    return source


def refuse_nonfinite(source: Array, row: int, name: str, dtype: np.dtype[Any]) -> NoReturn:
    """Explain why `source[row]` did not come out finite in `dtype`."""
    if np.isfinite(source[row]).all():
        raise row_error(f"{name} overflows {dtype} in", row, "; rescale it or use float64")
    what = "NaN" if np.isnan(source[row]).any() else "an infinity"
    raise row_error(f"{name} holds {what} in", row, "; drop the row or fill the value")


def finite_copy(
    source: Array,
    name: str,
    dtype: np.dtype[Any],
    workers: int | None = None,
    divisor: Array | None = None,
) -> Array:
    """A new C-ordered matrix of `source / divisor`, all finite."""
    copy = _aligned.empty(source.shape, dtype)

    def convert(rows: slice) -> None:
        piece = source[rows]
        if divisor is not None:
            with np.errstate(over="ignore", under="ignore"):
                piece = piece / divisor
        bad = readable(piece, dtype).take(copy[rows], None)
        if bad >= 0:
            refuse_nonfinite(source, rows.start + bad, name, dtype)

    _pool.for_row_pieces(source, convert, workers)
    return copy


def as_labels(labels: Any, count: int, name: str = "labels") -> Array | None:
    """A new vector of one label per row. Tuples and labels of mixed types stay as they are."""
    if labels is None:
        return None
    if isinstance(labels, str | bytes) or not hasattr(labels, "__iter__"):
        raise TypeError(f"{name} must be a sequence with one label per row, not {labels!r}")
    vector = np.array(labels) if hasattr(labels, "__array__") else _labelled.as_names(labels)
    if vector.shape != (count,):
        raise ValueError(f"{name} must have one entry for each of {count} rows, not {vector.shape}")
    return vector


def given_or_own_labels(given: Any, own: Any, count: int) -> Array | None:
    """A `labels=` argument, or else the labels that came with the rows."""
    _labelled.check_same_rows(own, _labelled.index_of(given), ("the rows", "labels"))
    return as_labels(own if given is None else given, count)
