"""Vectors up to length and sign, compared by the sine of the angle between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from dissim import _features, _gate, _inner, _labelled, _parameters, _pool, _sparse, _stored
from dissim._collection import Collection
from dissim._csr import Csr
from dissim._kernels.ingest import Geometry, small_rows
from dissim._kernels.rows import Rows
from dissim._types import Array
from dissim._unit import as_reals, geometry_of, kernel_rows, unit_rows

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

_BOOLEANS = (bool, np.bool_)


def _as_vectors(value: Any, name: str) -> Any:
    return value if _gate.is_sparse(value) else _gate.as_numbers(value, name, allow_complex=True)


def _as_matrix(rows: Any) -> Any:
    return rows.matrix if type(rows) is Csr else rows


def _unit_fields(source: Any, *arguments: Any, **settings: Any) -> dict[str, Any]:
    convert = _sparse.unit_rows if _gate.is_sparse(source) else unit_rows
    return convert(source, *arguments, **settings)


class Directions(Collection):
    """Vectors, compared by the sine of the angle between their lines.

    With cos = ⟨u, v⟩ / (‖u‖ ‖v‖), the orthogonal dissimilarity is

        sine = √(1 − |cos|²),

    a metric that ignores length and sign. It is computed without cancellation, so that an
    angle of 1e-9 gives 1e-9.

    The collection is immutable. ``len(A)`` counts its rows, and ``A[rows]`` selects some by a
    position, a slice, a mask or positions.

    Parameters
    ----------
    vectors : array_like, data frame or sparse matrix, (n, d)
        One vector per row, real or complex. float32 stays float32. Any SciPy sparse format
        stays sparse, even when centred.
    center : bool
        Subtract each row's mean first, which makes the cosine Pearson's correlation.
    inner : array_like or sparse matrix, optional
        The inner product: d positive weights, or a positive definite (d, d) matrix M for
        ⟨u, v⟩ = uᴴ M v, such as a mass matrix. Centring uses it too. Sparse vectors take
        weights, or without centring a matrix that is mostly zeros.
    undefined : {"raise", "orthogonal"}
        What to do with a row that has no direction: a zero row, or a constant one when
        centring. "orthogonal" puts it at sine 1 from every other row.
    labels : sequence, optional
        One per row.
    workers : int, optional
        Threads for reading a large input.
    progress : bool
        Show a progress bar while reading one.

    Examples
    --------
    >>> import dissim
    >>> dissim.pdist(dissim.Directions([[1, 0], [-2, 0], [3, 4]]))
    array([0. , 0.8, 0.8])
    """

    __module__ = "dissim"
    __slots__ = ()
    _FORMS = ("sine", "squared", "cos", "abscos", "cos2")

    def __init__(
        self,
        vectors: ArrayLike | sparray | spmatrix,
        *,
        center: bool = False,
        inner: Any = None,
        undefined: Literal["raise", "orthogonal"] = "raise",
        labels: Any = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        _parameters.check_choice(undefined, "undefined", ("raise", "orthogonal"))
        if not isinstance(center, _BOOLEANS):
            raise TypeError(f"center must be True or False, not {center!r}")
        settings: dict[str, Any] = {"center": bool(center), "inner": None, "undefined": undefined}
        if inner is labels is None and type(vectors) is np.ndarray and vectors.ndim == 2:
            is_complex = vectors.dtype.kind == "c"
            geometry = geometry_of(vectors.shape[1], is_complex, center, None, undefined)
            rows = small_rows(vectors, geometry) if _pool.is_plain(workers) else None
            if rows is not None:
                self._dtype, settings["features"] = vectors.dtype, None
                self._fields, self._settings = self._fields_of(rows), settings
                self._describe(rows)
                return
        is_sparse = _gate.is_sparse(vectors)
        table = _labelled.Labelled(vectors) if is_sparse else _labelled.unwrap(vectors, "vectors")
        source = table.values if is_sparse else _as_vectors(table.values, "vectors")
        if source.ndim == 1:
            raise ValueError(
                "vectors must be 2-D, with one vector per row; for one vector, pass [vector]"
            )
        _gate.check_matrix(source, "vectors")
        if inner is not None:
            inner = _features.per_feature(inner, table.features, "inner")
            settings["inner"] = _inner.checked(inner, source.shape[1])
        dtype = _gate.working_dtype(source.dtype)
        fields = _pool.with_bars(
            progress, lambda: _unit_fields(source, "vectors", dtype, workers, **settings)
        )
        labels = _gate.given_or_own_labels(labels, table.labels, source.shape[0])
        self._adopt(fields | {"labels": labels}, settings | {"features": table.features})

    @property
    def center(self) -> bool:
        """Whether each row's mean was subtracted."""
        return bool(self._settings["center"])

    @property
    def undefined(self) -> Array:
        """A mask of the rows that have no direction."""
        mask: Array = self._fields["undefined"]
        return mask

    @property
    def _unit(self) -> Any:
        """The rows at unit length, in coordinates where the inner product's diagonal is 1.

        A CSR array if they are sparse; `_sparse` says what centred ones hold elsewhere.
        """
        return _as_matrix(self._fields["unit"])

    @property
    def _dual(self) -> Any:
        """`_unit` times the inner product's matrix, if it has one."""
        return _as_matrix(self._fields["dual"])

    def _prepare(self) -> None:
        if type(self._fields["unit"]) is Csr:
            self._describe(_sparse.rows_of(self._fields, self._settings))
        else:
            self._describe(kernel_rows(self._unit, self.undefined, self._dual))

    def _describe(self, rows: Rows) -> None:
        unit, settings = self._fields["unit"], self._settings
        self._rows = rows
        self._dtype, self._shape = dtype, shape = unit.dtype, unit.shape
        geometry = settings["center"], id(settings["inner"]), id(settings.get("features"))
        self._key = (Directions, dtype, shape[1], geometry)

    def _geometry(self) -> Geometry | None:
        if self._rows.columns is not None:
            return None
        settings = self._settings
        return geometry_of(
            self._shape[1],
            self._dtype.kind == "c",
            settings["center"],
            settings["inner"],
            settings["undefined"],
        )

    def _fields_of(self, rows: Rows) -> dict[str, Any]:
        undefined = rows.traces.astype(bool)
        undefined.setflags(write=False)
        unit = rows.values.view(self._dtype) if self._dtype.kind == "c" else rows.values
        return {"unit": unit, "dual": None, "undefined": undefined, "labels": None}

    def _plain_like(self, array: Any, name: str, workers: int | None = None) -> Self:
        source = _as_vectors(array, name)
        if source.ndim == 1:
            source = source.reshape((1, -1) if source.shape[0] else (0, self._shape[1]))
        self._check_plain_rows(source, name)
        settings = {key: value for key, value in self._settings.items() if key != "features"}
        fields = _unit_fields(source, name, _gate.working_dtype(self._dtype), workers, **settings)
        return self._assemble(fields | {"labels": None}, self._settings)

    def _check_same_settings(self, other: Self, names: tuple[str, str]) -> None:
        for setting, is_same in (
            ("center", self.center == other.center),
            ("inner", _inner.is_same(self._settings["inner"], other._settings["inner"])),
        ):
            if not is_same:
                raise ValueError(
                    f"{names[0]} and {names[1]} were made with different {setting}=, so their "
                    f"angles mean different things; build both with the same {setting}="
                )

    def _as_dtype(self, dtype: np.dtype[Any]) -> Self:
        precision = _gate.working_dtype(dtype)
        fields = self._fields
        if precision != _gate.working_dtype(self._dtype):
            fields = fields | self._normalised_again(precision)
        if self._is_sparse:
            return self._assemble(_sparse.as_dtype(fields, dtype), self._settings)
        wider = {
            name: fields[name].astype(dtype, copy=False)
            for name in ("unit", "dual")
            if fields[name] is not None
        }
        return self._assemble(fields | wider, self._settings)

    def _normalised_again(self, precision: np.dtype[Any]) -> dict[str, Any]:
        """The kernels rely on lengths being 1, and means 0, to the precision that they work in."""
        inner = self._settings["inner"]
        vectors, roots = self._unit, _inner.relative_roots(inner)
        if self._is_sparse:
            vectors = _sparse.shifted(self._fields, inner)
            if roots is not None:
                vectors.data /= roots[vectors.indices]
        elif roots is not None:
            vectors = vectors / roots
        return _unit_fields(vectors, "vectors", precision, None, center=self.center, inner=inner)

    @classmethod
    def _joined_fields(cls, parts: Sequence[Self]) -> dict[str, Any]:
        if not any(part._is_sparse for part in parts):
            return super()._joined_fields(parts)
        return _sparse.joined(
            [
                each._fields if each._is_sparse else _sparse.from_dense(each._fields, each.center)
                for each in parts
            ]
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._is_sparse:
            state["fields"] = _sparse.to_arrays(self._fields)
        return state

    def _fields_from(self, stored: dict[str, Any]) -> dict[str, Any]:
        _stored.require(type(stored["unit"]) is np.ndarray, "rows")
        return _sparse.from_arrays(stored) if "starts" in stored else stored

    def _reordered(self, order: Array) -> tuple[dict[str, Any], dict[str, Any]]:
        def moved(rows: Any) -> Any:
            return rows[:, order] if self._is_sparse else rows.take(order, 1)

        fields = {
            name: moved(self._fields[name])
            for name in ("unit", "dual")
            if self._fields[name] is not None
        }
        return fields, {"inner": _inner.reordered(self._settings["inner"], order)}

    def _check_loaded(self) -> None:
        fields, settings, inner = self._fields, self._settings, self._settings["inner"]
        keys = {"unit", "dual", "undefined", "labels", *["fills"] * self._is_sparse}
        has_keys = fields.keys() == keys
        _stored.require(
            has_keys and settings.keys() == {"center", "inner", "undefined", "features"}, "keys"
        )
        _stored.require(type(settings["center"]) is bool, "center")
        _stored.require(settings["undefined"] in ("raise", "orthogonal"), "undefined")
        _stored.require(_stored.has_layout(self.undefined, (len(self),), "?"), "undefined rows")
        _inner.check_loaded(inner, self._shape[1])
        has_matrix = inner is not None and "matrix" in inner
        _stored.require(has_matrix == (fields["dual"] is not None), "duals")
        _stored.require(self._dtype.kind == "c" or not _inner.is_complex(inner), "dtype")
        for rows in (fields["unit"], fields["dual"])[: 1 + has_matrix]:
            values = rows.data if self._is_sparse else rows
            # Only a matrix that is nearly singular makes a unit row's entries large.
            is_small = _stored.is_within(as_reals(values), 1e12 if has_matrix else 2)
            _stored.require(is_small and values.dtype == self._dtype, "rows")
        if self._is_sparse:
            fills = fields["fills"]
            _stored.require((fills is not None) == self.center, "fills")
            if fills is not None:
                is_finite = _stored.is_within(fills, np.inf)
                _stored.require(is_finite and fills.dtype.kind == self._dtype.kind, "fills")
                _stored.require(not has_matrix, "inner")

    def _details(self) -> list[str]:
        inner = self._settings["inner"]
        kinds = [] if inner is None else ["matrix inner" if "matrix" in inner else "weighted"]
        return ["sparse"] * self._is_sparse + ["centred"] * self.center + kinds
