"""Certified bounds on a whole matrix from a few inner products per row."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dissim import _memory, _operands
from dissim import _parameters as check
from dissim._directions import Directions
from dissim._types import Array, Form
from dissim.bounds._space import EPS, Space, squares, widened
from dissim.bounds._sparse_rows import SparseRows, columns_to_keep, dense

_SPARE_DIRECTIONS = 10
_POWER_ITERATIONS = 2
# Temporaries under 64 KiB are reused by malloc; larger ones are faulted in afresh for each tile.
_TILE = 88
_VALUES_PER_BLOCK = 1 << 17
# The most by which the verbs' cosines are off, however long the rows.
_VERB_TOLERANCE = 1e-4


class _Projection(NamedTuple):
    coordinates: Array
    residuals: Array
    eps: float  # of the stored rows
    size: float  # the greatest plain length of a row
    dual_size: float  # and of a row times the matrix


class Pivots:
    """Bounds on every pair's value from O(N p) full inner products.

    Each unit vector v is split into coordinates a on p orthonormal pivots and a residual of length
    r. The cosine of a pair then lies within r_v r_w of ⟨a_v, a_w⟩. With one pivot this is
    Property 2.6; with pivots that span the rows it is exact.

    Parameters
    ----------
    L : Directions
    p : int, Directions or array_like of shape (p, d)
        A number of leading principal directions, found by a few seeded passes over the rows; or
        the pivots themselves, such as ``L[[0, 5]]``. They need not be orthogonal or independent.

    Attributes
    ----------
    coordinates : ndarray of shape (N, p)
        It has fewer columns if the pivots span fewer dimensions.
    residuals : ndarray of shape (N,)
        The sine between each row and the pivots' span; 0 for a row with no direction.

    Examples
    --------
    >>> import dissim
    >>> L = dissim.Directions([[1, 0, 0], [4, 3, 0], [4, 0, 3]])
    >>> low, high = dissim.bounds.Pivots(L, L[0]).interval(form="cos")
    >>> print(f"{low[1, 2]:.2f} <= {dissim.cdist(L, form='cos')[1, 2]:.2f} <= {high[1, 2]:.2f}")
    0.28 <= 0.64 <= 1.00
    """

    def __init__(self, L: Directions, p: Any) -> None:
        if not isinstance(L, Directions):
            raise TypeError(f"L must be Directions, not {type(L).__name__}; pass Directions(L)")
        self._collection, self._space = L, Space(L)
        if not isinstance(p, Directions) and np.ndim(p) == 0:
            self._columns = columns_to_keep([L])
            self._basis = self._principal_directions(check.integer(p, "p", 1))
        else:
            pivots = self._given_pivots(p)
            self._columns = columns_to_keep([L, pivots])
            self._basis = self._space.orthonormal(dense(pivots, self._columns))
        gram = self._space.coordinates(self._basis, self._basis)
        self._skew = float(np.linalg.norm(gram - np.eye(len(gram))))
        self._own = self._project(L, L.dtype)

    @property
    def coordinates(self) -> Array:
        return self._own.coordinates

    @property
    def residuals(self) -> Array:
        return self._own.residuals

    def interval(self, B: Any = None, *, form: Form = "sine") -> tuple[Array, Array]:
        """Matrices ``(low, high)`` that enclose ``cdist(L, B, form=form)``.

        They allow for all rounding, so they hold both for exact arithmetic on the vectors given
        and for what `cdist` returns. The cosine of complex vectors is enclosed part by part:
        ``low.real <= cos.real <= high.real``, and likewise the imaginary parts.

        Parameters
        ----------
        B : Directions or array_like, optional
            Other rows, which are projected on the same pivots.
        form : {"sine", "squared", "cos", "abscos", "cos2"}
        """

        def ends(middle: Array, radius: Array, eps: float) -> Sequence[Array]:
            if form == "cos":
                corner = radius * (1 + 1j) if middle.dtype.kind == "c" else radius
                return _clipped(middle - corner), _clipped(middle + corner)
            size = abs(middle)
            least, most = (size - radius).clip(0, 1), np.minimum(size + radius, 1)
            if form in _operands.SIMILARITIES:
                return _in_form(least, form), _in_form(most, form)
            # Near 1, a sine is rounded by more than any padding of the cosine moves it.
            low, high = _in_form(most, form) * (1 - 4 * eps), _in_form(least, form) * (1 + 4 * eps)
            return low, np.minimum(high, 1)

        low, high = self._matrices(B, form, 2, ends)
        return low, high

    def estimate(self, B: Any = None, *, form: Form = "sine") -> Array:
        """An approximate ``cdist(L, B, form=form)`` that lies inside `interval`.

        It takes the residuals to be orthogonal, so the cosine is ⟨a_v, a_w⟩. The parameters are
        those of `interval`.
        """

        def middle_of(middle: Array, radius: Array, eps: float) -> Sequence[Array]:
            return [_clipped(middle) if form == "cos" else _in_form(abs(middle).clip(0, 1), form)]

        return self._matrices(B, form, 1, middle_of)[0]

    def __repr__(self) -> str:
        return f"<Pivots: {len(self._basis)} for {self._collection!r}>"

    def _rows_of(self, collection: Directions) -> Any:
        if collection._is_sparse or self._columns is not None:
            return SparseRows(collection, self._columns)
        return widened(collection._unit)

    def _principal_directions(self, count: int) -> Array:
        space, rows = self._space, self._rows_of(self._collection)
        width = min(count + _SPARE_DIRECTIONS, *rows.shape)
        mix = np.random.default_rng(0).standard_normal((rows.shape[0], width))
        for _ in range(_POWER_ITERATIONS):
            mix = np.linalg.qr(space.coordinates(mix.conj().T @ rows, rows)).Q
        basis = space.orthonormal(mix.conj().T @ rows)
        leading = np.linalg.svd(space.coordinates(basis, rows), full_matrices=False).Vh[:count]
        directions: Array = leading @ basis
        return directions

    def _given_pivots(self, pivots: Any) -> Directions:
        if not isinstance(pivots, Directions):
            if np.ndim(pivots) == 1:
                raise ValueError(
                    "p is a 1-D array, which is ambiguous; for row numbers pass L[p], and for one "
                    "vector pass [p]"
                )
            pivots = self._collection._like(pivots, "p")
        return Directions._reconcile([self._collection, pivots], ["L", "p"])[1]

    def _project(self, collection: Directions, dtype: np.dtype[Any]) -> _Projection:
        space, unit = self._space, collection._unit
        n, d = collection.shape
        coordinates = np.empty((n, len(self._basis)), np.result_type(unit.dtype, self._basis))
        squared, size, dual_size = np.empty(n), 1.0, 1.0
        duals = space.dual(self._basis).conj().T
        if collection._is_sparse or self._columns is not None:
            # Residuals would be dense, so their lengths are bounded from above instead.
            rows = self._rows_of(collection)
            coordinates[:], (size, dual_size) = rows @ duals, rows.sizes
            squared[:] = rows.squares * (1 + self._arithmetic_error(size)) - squares(coordinates)
        else:
            step = max(1, _VALUES_PER_BLOCK // max(d, 1))
            for block in (slice(i, i + step) for i in range(0, n, step)):
                rows = widened(unit[block])
                coordinates[block] = rows @ duals
                rest = rows - coordinates[block] @ self._basis
                doubt = (d + 2) * EPS * space.growth * squares(rest)
                squared[block] = space.paired(rest, rest).real + doubt
                if space.matrix is not None:
                    size = max(size, math.sqrt(squares(rows).max()))
                    dual_size = max(dual_size, math.sqrt(squares(space.dual(rows)).max()))
        residuals = np.sqrt(np.maximum(squared, 0))
        coordinates.flags.writeable = residuals.flags.writeable = False
        return _Projection(coordinates, residuals, float(np.finfo(dtype).eps), size, dual_size)

    def _arithmetic_error(self, size: float) -> float:
        """How far projecting and multiplying in float64 can move a cosine."""
        p, d = self._basis.shape
        growth = self._space.growth * squares(self._basis).max(initial=size**2)
        return float(4 * math.sqrt(p + 1) * (d + p + 4) * EPS * growth + 4 * self._skew)

    def _padding(self, a: _Projection, b: _Projection) -> float:
        eps, size = max(a.eps, b.eps), max(a.size, b.size)
        # The rows were rounded when they were stored, and the verbs round their sums.
        verbs = min(self._collection.shape[1] * eps, _VERB_TOLERANCE)
        stored = (16 * eps + verbs) * size * max(a.dual_size, b.dual_size)
        return self._arithmetic_error(size) + stored + self._space.growth * (eps * size) ** 2

    def _matrices(
        self,
        B: Any,
        form: str,
        count: int,
        values: Callable[[Array, Array, float], Sequence[Array]],
    ) -> list[Array]:
        left, right = _operands.operands(self._collection, B, "cdist", None)
        dtype = _operands.value_dtype(left, _operands.form_of(left, form))
        a = b = self._own
        if isinstance(right, Directions):
            b = self._project(right, (B if isinstance(B, Directions) else right).dtype)
        n, m = len(a.residuals), len(b.residuals)
        _memory.check_fits(
            count * n * m * dtype.itemsize,
            f"bounding {n} by {m} pairs",
            "pass a few rows at a time as B, or use knn or within to search",
        )
        matrices = [np.empty((n, m), dtype) for _ in range(count)]
        padding, eps = self._padding(a, b), max(a.eps, b.eps)
        for i in range(0, n, _TILE):
            rows = slice(i, i + _TILE)
            for j in range(i if B is None else 0, m, _TILE):
                columns = slice(j, j + _TILE)
                middle = a.coordinates[rows].conj() @ b.coordinates[columns].T
                if B is None and i == j:
                    middle = (middle + middle.conj().T) / 2
                radius = a.residuals[rows, None] * b.residuals[columns] + padding
                for matrix, tile in zip(matrices, values(middle, radius, eps), strict=True):
                    matrix[rows, columns] = tile
                if B is None and i != j:
                    _mirror(matrices, rows, columns)
        if B is None:
            for matrix in matrices:
                np.fill_diagonal(matrix, form in _operands.SIMILARITIES)
        return matrices


def _mirror(matrices: list[Array], rows: slice, columns: slice) -> None:
    for matrix, opposite in zip(matrices, matrices[::-1], strict=True):
        matrix.real[columns, rows] = matrix.real[rows, columns].T
        if matrix.dtype.kind == "c":
            # Conjugating turns the upper end of the imaginary part into the lower.
            matrix.imag[columns, rows] = -opposite.imag[rows, columns].T


def _clipped(cos: Array) -> Array:
    clipped: Array = cos.view(np.float64).clip(-1, 1).view(cos.dtype)
    return clipped


def _in_form(abscos: Array, form: str) -> Array:
    if form in _operands.SIMILARITIES:
        return abscos**2 if form == "cos2" else abscos
    squared: Array = 1 - abscos**2
    return squared**0.5 if form == "sine" else squared
