"""Certified bounds on a whole matrix from a few inner products per row."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dissim import _memory, _operands, _pool, _stored
from dissim import _parameters as check
from dissim._directions import Directions
from dissim._kernels.bounds import PADDING, Intervals
from dissim._types import Array, Form
from dissim.bounds._space import EPS, Space, above_rounding, narrowed, spanning, squares, widened
from dissim.bounds._sparse_rows import SparseRows, columns_to_keep, dense

_SPARE_DIRECTIONS = 10
_POWER_ITERATIONS = 2
_VALUES_PER_BLOCK, _FEWEST_ROWS = 1 << 17, 8
_PAIRS_PER_WORKER, _PAIRS_PER_TASK = 1 << 16, 1 << 19
# The most by which the verbs' cosines are off, however long the rows.
_VERB_TOLERANCE = 1e-4


class _Projection(NamedTuple):
    coordinates: Array
    residuals: Array
    eps: float  # of the stored rows
    size: float  # the greatest plain length of a row
    dual_size: float  # and of a row times the matrix

    def as_rows(self, parts: int) -> Array:
        """The coordinates in 1 or 2 parts, with the real ones first."""
        both = self.coordinates.real, self.coordinates.imag
        return np.ascontiguousarray(np.hstack(both) if parts == 2 else both[0], float)

    def as_columns(self, parts: int) -> tuple[Array, Array]:
        """The same and the residuals, transposed and padded."""
        count, rows = len(self.residuals), self.as_rows(parts)
        padded = np.zeros((rows.shape[1] + 1, count + -count % PADDING))
        padded[:-1, :count], padded[-1, :count] = rows.T, self.residuals
        return padded[:-1], padded[-1]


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
        self._prepare()

    def _prepare(self) -> None:
        gram = self._space.coordinates(self._basis, self._basis)
        self._skew = float(np.linalg.norm(gram - np.eye(len(gram))))
        self._longest = float(squares(self._basis).max(initial=0))
        self._own = self._project(self._collection, self._collection.dtype)
        self._own_intervals: Intervals | None = None

    @property
    def coordinates(self) -> Array:
        """Each row's coordinates on the orthonormal pivots, (N, p); fewer if they span less."""
        return self._own.coordinates

    @property
    def residuals(self) -> Array:
        """The sine between each row and the pivots' span, (N,); 0 for a row with no direction."""
        return self._own.residuals

    def interval(
        self,
        B: Any = None,
        *,
        form: Form = "sine",
        workers: int | None = None,
        progress: bool = False,
    ) -> tuple[Array, Array]:
        """Matrices ``(low, high)`` that enclose ``cdist(L, B, form=form)``.

        They allow for all rounding, so they hold both for exact arithmetic on the vectors given
        and for what `cdist` returns. The cosine of complex vectors is enclosed part by part:
        ``low.real <= cos.real <= high.real``, and likewise the imaginary parts.

        Parameters
        ----------
        B : Directions or array_like, optional
            Other rows, which are projected on the same pivots.
        form : {"sine", "squared", "cos", "abscos", "cos2"}
        workers : int, optional
            Threads to use. The result does not depend on it.
        progress : bool
            Show a progress bar.

        Returns
        -------
        low, high : ndarray, (len(L), len(B))
        """
        low, high = self._matrices(B, form, 2, workers, progress)
        return low, high

    def estimate(
        self,
        B: Any = None,
        *,
        form: Form = "sine",
        workers: int | None = None,
        progress: bool = False,
    ) -> Array:
        """An approximate ``cdist(L, B, form=form)`` that lies inside `interval`.

        It takes the residuals to be orthogonal, so the cosine is ⟨a_v, a_w⟩.

        Parameters
        ----------
        B, form, workers, progress
            As for `interval`.

        Returns
        -------
        ndarray, (len(L), len(B))
        """
        return self._matrices(B, form, 1, workers, progress)[0]

    def __repr__(self) -> str:
        return f"<Pivots: {len(self._basis)} for {self._collection!r}>"

    def __getstate__(self) -> dict[str, Any]:
        arrays = {"columns": self._columns, "basis": self._basis}
        return {"format": _stored.FORMAT, "collection": self._collection, **arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _stored.loading(state, "Pivots"):
            L, columns, basis = map(_stored.plain(state).pop, ("collection", "columns", "basis"))
            _stored.require(isinstance(L, Directions), "collection")
            _stored.require(
                columns is None or _stored.are_positions(columns, L.shape[1]), "columns"
            )
            shape = len(basis), L.shape[1] if columns is None else len(columns) + 1
            is_finite = _stored.is_within(basis, np.inf)
            _stored.require(is_finite and _stored.has_layout(basis, shape, "dD"), "pivots")
            self._collection, self._space, self._columns, self._basis = L, Space(L), columns, basis
            # Projecting again is what keeps the bounds true, whatever became of the pivots.
            self._prepare()

    def _rows_of(self, collection: Directions) -> Any:
        if collection._is_sparse or self._columns is not None:
            return SparseRows(collection, self._columns)
        return collection._unit

    def _principal_directions(self, count: int) -> Array:
        space, rows = self._space, self._rows_of(self._collection)
        width = min(count + _SPARE_DIRECTIONS, *rows.shape)

        # Any pivots give true bounds, so these passes can keep to the rows' own precision.
        def combinations(mix: Array) -> Array:
            return widened(narrowed(mix.conj().T, rows) @ rows)

        def coordinates(basis: Array) -> Array:
            return widened(rows @ narrowed(space.dual(basis).conj().T, rows))

        if width == rows.shape[1]:
            basis = np.eye(width)
        else:
            mix = np.random.default_rng(0).uniform(-1, 1, (rows.shape[0], width))
            for _ in range(_POWER_ITERATIONS):
                mix = spanning(coordinates(combinations(mix)).T).T
            basis = spanning(combinations(mix))
        basis = space.straightened(basis)
        _, sizes, leading = np.linalg.svd(coordinates(basis), full_matrices=False)
        directions: Array = leading[above_rounding(sizes)][:count] @ basis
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
            step = max(_FEWEST_ROWS, _VALUES_PER_BLOCK // max(d, 1))
            for block in _pool.spans(n, step):
                rows = widened(unit[block])
                coordinates[block] = rows @ duals
                rest = coordinates[block] @ self._basis
                rest -= rows
                plain = squares(rest)
                own = plain if space.matrix is None else space.paired(rest, rest).real
                squared[block] = own + (d + 2) * EPS * space.growth * plain
                if space.matrix is not None:
                    size = max(size, math.sqrt(squares(rows).max()))
                    dual_size = max(dual_size, math.sqrt(squares(space.dual(rows)).max()))
        residuals = np.sqrt(np.maximum(squared, 0))
        coordinates.flags.writeable = residuals.flags.writeable = False
        return _Projection(coordinates, residuals, float(np.finfo(dtype).eps), size, dual_size)

    def _arithmetic_error(self, size: float) -> float:
        """How far projecting and multiplying in float64 can move a cosine."""
        p, d = self._basis.shape
        growth = self._space.growth * max(self._longest, size**2)
        return float(4 * math.sqrt(p + 1) * (d + p + 4) * EPS * growth + 4 * self._skew)

    def _padding(self, a: _Projection, b: _Projection) -> float:
        eps, size = max(a.eps, b.eps), max(a.size, b.size)
        # The rows were rounded when they were stored, and the verbs round their sums.
        verbs = min(self._collection.shape[1] * eps, _VERB_TOLERANCE)
        stored = (16 * eps + verbs) * size * max(a.dual_size, b.dual_size)
        return self._arithmetic_error(size) + stored + self._space.growth * (eps * size) ** 2

    def _intervals(self, b: _Projection, is_complex: bool) -> Intervals:
        a = self._own
        parts = 1 + (is_complex or "c" in (a.coordinates.dtype.kind, b.coordinates.dtype.kind))
        sides = a.as_rows(parts), a.residuals, *b.as_columns(parts), len(b.residuals)
        return Intervals(*sides, parts, self._padding(a, b), 4 * max(a.eps, b.eps))

    def _matrices(
        self, B: Any, form: str, count: int, workers: int | None, progress: bool
    ) -> list[Array]:
        """The estimate, or both ends of the interval."""
        left, right = _operands.operands(self._collection, B, "cdist", workers)
        dtype = _operands.value_dtype(left, _operands.form_of(left, form))
        n = m = left._shape[0]
        if isinstance(right, Directions):
            b = self._project(right, (B if isinstance(B, Directions) else right).dtype)
            job, m = self._intervals(b, dtype.kind == "c"), len(right)
        else:
            job = self._own_intervals or self._intervals(self._own, left.dtype.kind == "c")
            self._own_intervals = job
        if n * m < _PAIRS_PER_WORKER and not progress and _pool.is_plain(workers):
            matrices = [np.empty((n, m), dtype) for _ in range(count)]
            job.fill(form, matrices, B is None, slice(n))
            return matrices
        _memory.check_fits(
            count * n * m * dtype.itemsize,
            f"bounding {n} by {m} pairs",
            "pass a few rows at a time as B, or use knn or within to search",
        )
        matrices = [_memory.output(None, (n, m), dtype) for _ in range(count)]
        threads = _pool.worker_count(workers, n * m / _PAIRS_PER_WORKER)
        height = min(n // threads, _PAIRS_PER_TASK // max(m, 1)) + 1
        fill = functools.partial(job.fill, form, matrices, B is None)
        _pool.run(fill, _pool.spans(n, height), threads, progress)
        return matrices
