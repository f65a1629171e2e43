"""Brings vectors to unit length under an inner product."""

from __future__ import annotations

from typing import Any

import numpy as np

from dissim import _gate, _inner
from dissim._kernels.ingest import normalize
from dissim._types import Array


def as_reals(rows: Array) -> Array:
    """Contiguous rows as the kernels see them: a complex feature is two real ones."""
    return rows.view(_gate.working_dtype(rows.dtype)) if rows.dtype.kind == "c" else rows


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
    is_complex = source.dtype.kind == "c" or _inner.is_complex(inner)

    def dtype_for(real: np.dtype[Any]) -> np.dtype[Any]:
        return np.result_type(real, np.complex64) if is_complex else real

    reading = dtype_for(_gate.working_dtype(source.dtype))
    roots, averages, multiply = _inner.on_reals(inner, source.shape[1], is_complex, center)
    unit = np.empty(source.shape, dtype_for(precision))
    dual = None if multiply is None else np.empty_like(unit)
    has_none = np.empty(len(source), bool)

    def convert(rows: slice) -> None:
        vectors = source[rows]
        if not (vectors.dtype == reading and vectors.flags.carray):
            with np.errstate(over="ignore"):
                vectors = np.require(vectors, reading, ["C", "A"])
        target = as_reals(unit[rows])
        work = target if multiply is None else np.empty(target.shape)
        flags = has_none[rows]
        bad = normalize(as_reals(vectors), work, flags.view(np.uint8), averages, roots)
        checked = flags if bad < 0 else flags[:bad]
        if undefined == "raise" and checked.any():
            raise ValueError(
                f"{name} has no direction in row {rows.start + _gate.first_row(checked)}, which is "
                f"{'constant' if center else 'all zero'}; drop the row, or pass "
                'undefined="orthogonal" to put it at sine 1 from every other'
            )
        if bad >= 0:
            _gate.refuse_nonfinite(source, rows.start + bad, name, reading)
        if multiply is not None and dual is not None:
            product = multiply(work)
            squared = np.where(flags, 1, (work * product).sum(axis=1))
            if not (squared > 0).all():
                raise ValueError(
                    f"inner is not positive definite: it gives row "
                    f"{rows.start + _gate.first_row(~(squared > 0))} of {name} no positive length"
                )
            length = np.sqrt(squared)[:, np.newaxis]
            np.divide(work, length, out=target)
            np.divide(product, length, out=as_reals(dual[rows]))

    _gate.for_row_pieces(source, convert, workers)
    return {"unit": unit, "dual": dual, "undefined": has_none}
