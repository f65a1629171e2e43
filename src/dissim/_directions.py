"""Vectors up to length and sign, compared by the sine of the angle between them."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from dissim import _gate, _inner
from dissim._collection import Collection
from dissim._kernels.rows import Rows
from dissim._types import Array
from dissim._unit import as_reals, unit_rows


class Directions(Collection):
    """Vectors, compared by the sine of the angle between their lines.

    With cos = ⟨u, v⟩ / (‖u‖ ‖v‖), the orthogonal dissimilarity is

        sine = √(1 − |cos|²),

    a metric that ignores length and sign. It is computed without cancellation, so that an
    angle of 1e-9 gives 1e-9.

    Parameters
    ----------
    vectors : array_like, (n, d)
        One vector per row, real or complex. float32 stays float32.
    center : bool
        Subtract each row's mean first, which makes the cosine Pearson's correlation.
    inner : array_like or sparse matrix, optional
        The inner product: d positive weights, or a positive definite (d, d) matrix M for
        ⟨u, v⟩ = uᴴ M v, such as a mass matrix. Centring uses it too.
    undefined : {"raise", "orthogonal"}
        What to do with a row that has no direction: a zero row, or a constant one when
        centring. "orthogonal" puts it at sine 1 from every other row.
    labels : sequence, optional
        One per row.
    workers : int, optional
        Threads for reading a large input.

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
        vectors: ArrayLike,
        *,
        center: bool = False,
        inner: Any = None,
        undefined: Literal["raise", "orthogonal"] = "raise",
        labels: Any = None,
        workers: int | None = None,
    ) -> None:
        _gate.check_choice(undefined, "undefined", ("raise", "orthogonal"))
        if not isinstance(center, bool | np.bool_):
            raise TypeError(f"center must be True or False, not {center!r}")
        source = _gate.as_numbers(vectors, "vectors", allow_complex=True)
        if source.ndim == 1:
            raise ValueError(
                "vectors must be 2-D, with one vector per row; for one vector, pass [vector]"
            )
        _gate.check_matrix(source, "vectors")
        settings: dict[str, Any] = {
            "center": bool(center),
            "inner": None if inner is None else _inner.checked(inner, source.shape[1]),
            "undefined": undefined,
        }
        fields = unit_rows(
            source, "vectors", _gate.working_dtype(source.dtype), workers, **settings
        )
        self._adopt(fields | {"labels": _gate.as_labels(labels, len(source))}, settings)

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
    def _unit(self) -> Array:
        """The rows at unit length, in coordinates where the inner product's diagonal is 1."""
        unit: Array = self._fields["unit"]
        return unit

    @property
    def _dual(self) -> Array | None:
        """`_unit` times the inner product's matrix, if it has one."""
        dual: Array | None = self._fields["dual"]
        return dual

    def _prepare(self) -> None:
        unit, dual = self._unit, self._dual
        values = as_reals(unit)
        self._rows = Rows(
            "complex" if unit.dtype.kind == "c" else "real",
            values,
            self.undefined.astype(values.dtype),
            None if dual is None else as_reals(dual),
        )
        self._dtype, self._shape = unit.dtype, (len(unit), unit.shape[1])
        self._key = (
            Directions,
            unit.dtype,
            unit.shape[1],
            self.center,
            id(self._settings["inner"]),
        )

    def _like(self, array: Any, name: str, workers: int | None = None) -> Self:
        source = _gate.as_numbers(array, name, allow_complex=True)
        if source.ndim == 1:
            source = source.reshape((1, -1) if source.size else (0, self._shape[1]))
        self._check_plain_rows(source, name)
        fields = unit_rows(
            source, name, _gate.working_dtype(self._dtype), workers, **self._settings
        )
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
            # The kernels rely on lengths being 1 to the precision that they work in.
            inner = _inner.in_unit_coordinates(self._settings["inner"])
            fields = fields | unit_rows(self._unit, "vectors", precision, None, inner=inner)
        wider = {
            name: fields[name].astype(dtype, copy=False)
            for name in ("unit", "dual")
            if fields[name] is not None
        }
        return self._assemble(fields | wider, self._settings)

    def _details(self) -> list[str]:
        inner = self._settings["inner"]
        kinds = [] if inner is None else ["matrix inner" if "matrix" in inner else "weighted"]
        return ["centred"] * self.center + kinds
