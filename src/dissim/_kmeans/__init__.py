"""k-means on either measure.

A `source`, such as a `chunk` in memory, finds each row's `nearest` centre and returns `sums` per
cluster. `centres` turns those into centres, and `fit` alternates the two.
"""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dissim import _gate, _labelled, _parameters, _pool
from dissim._collection import Collection
from dissim._directions import Directions
from dissim._kmeans import columns, fit, members, space
from dissim._kmeans.chunk import Chunk
from dissim._kmeans.result import KMeansResult
from dissim._kmeans.source import Source
from dissim._kmeans.sums import Extent, Grid, check_centres_fit
from dissim._operands import operands
from dissim._types import Array

__all__ = ["KMeansResult", "kmeans"]

# The argmin sink counts centres in the rows' own dtype.
_MOST_CLUSTERS = 1 << 24
# Starts often end in one partition, and the order of a sum must not choose between them.
_COST_ROUNDING = 1e-13


def kmeans(
    A: Collection,
    k: int,
    *,
    init: Literal["k-means++", "random"] | Collection | ArrayLike = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    weights: ArrayLike | None = None,
    rng: Any = None,
    workers: int | None = None,
    progress: bool = False,
) -> KMeansResult:
    """Partition the rows around k centres, by Lloyd's iteration.

    For `Uncertain` this is UK-means, which minimises Σ wᵢ (‖μᵢ − c‖² + tᵢ) over points c. The
    partition is that of the means, and the traces only add to the cost.

    For `Directions` it is k-lines, which minimises Σ wᵢ (1 − |cos(uᵢ, c)|²) over lines c. A centre
    is the leading eigenvector of its rows' Σ wᵢ uᵢ uᵢᴴ, so the rows' signs do not matter. A row
    without a direction moves no centre, gets label 0 and costs its weight. Sparse rows stay
    sparse; the centres are dense.

    Parameters
    ----------
    A : Uncertain or Directions
    k : int
        The number of clusters, at most ``len(A)``.
    init : "k-means++", "random" or array_like (k, d)
        How to draw the first centres from the rows, or the centres themselves.
    n_init : int
        How many starts to draw. The run with the least cost is kept.
    max_iter : int
        The most iterations in one run.
    tol : float
        Stop once no centre moves by more than this share of the distance to its nearest
        neighbour. With 0, stop only when no label changes.
    weights : array_like, (n,), optional
        How much each row counts; not negative.
    rng : int or numpy.random.Generator, optional
        The seed. One seed gives the same bytes on any number of workers.
    workers, progress
        As for `cdist`.

    Returns
    -------
    KMeansResult
        With `labels`, `centers`, `cost`, `n_iter` and `predict`.

    Warns
    -----
    UserWarning
        If there are fewer than k distinct rows. Otherwise no cluster is empty: a centre that
        loses its rows moves to the row that is farthest from its own.

    Examples
    --------
    >>> import dissim
    >>> found = dissim.kmeans(dissim.Uncertain([0, 2, 10, 12], var=0.5), 2, init=[0, 12])
    >>> found.labels, found.centers.ravel(), found.cost
    (array([0, 0, 1, 1]), array([ 1., 11.]), 6.0)
    >>> lines = dissim.Directions([[1, 0], [-3, 0], [0, 2], [0, -1]])
    >>> dissim.kmeans(lines, 2, init=[[2, 1], [1, 2]]).predict([[-5, 1], [1, 5]])
    array([0, 1])
    """
    a, _ = operands(A, None, "kmeans", workers)
    options = Options.checked(a, len(a), k, init, n_init, max_iter, tol)
    weighting = checked_weights(weights, a)
    Usable.of(a, weighting).check()
    return options.in_memory(a, weighting, rng, progress, workers)


class Options(NamedTuple):
    """The arguments that do not depend on where the rows are."""

    k: int
    start: Collection | None
    is_greedy: bool
    n_init: int
    max_iter: int
    tol: float

    @classmethod
    def checked(
        cls, like: Collection, rows: int, k: int, init: Any, n_init: int, max_iter: int, tol: Any
    ) -> Options:
        k = _parameters.integer(k, "k", 1)
        if k > min(rows, _MOST_CLUSTERS):
            most = f"the {rows} rows of A" if k > rows else _MOST_CLUSTERS
            raise ValueError(f"k must be at most {most}, not {k}; ask for fewer clusters")
        n_init = _parameters.integer(n_init, "n_init", 1)
        max_iter = _parameters.integer(max_iter, "max_iter", 1)
        if not isinstance(tol, (float, int, numbers.Real)):
            raise TypeError(f"tol must be a number, not {tol!r}")
        if not 0 <= float(tol) < np.inf:
            raise ValueError(f"tol must be finite and not negative, not {tol}")
        check_centres_fit(k, like.shape[1], 4)
        start = _checked_start(init, like, k, n_init)
        return cls(k, start, start is None and init == "k-means++", n_init, max_iter, float(tol))

    def in_memory(
        self, A: Collection, weights: Array | None, rng: Any, progress: bool, workers: int | None
    ) -> KMeansResult:
        kind = members.Members if members.suits(A, A._values.size, self.k) else Chunk
        options, used = self, columns.worth_keeping(A, self.start)
        rows = A if used is None else columns.narrowed(A, used)
        if used is not None and self.start is not None:
            options = self._replace(start=columns.narrowed(self.start, used))
        grid = Grid.covering(Extent.of(rows, weights, workers), rows, self.k)
        found = options.best_run(
            lambda: kind(rows, weights, grid, workers), rng, progress, workers, stacklevel=4
        )
        if used is None:
            return found
        centres = columns.widened(found._centres, used, A)
        return KMeansResult(centres, found.labels, found.cost, found.n_iter)

    def best_run(
        self,
        new_source: Callable[[], Source],
        rng: Any,
        progress: bool,
        workers: int | None = 1,
        stacklevel: int = 3,
    ) -> KMeansResult:
        k, start, is_greedy, n_init, max_iter, tol = self
        generator = np.random.default_rng(rng) if start is None else None
        best, least_empty = None, 0
        with _pool.progress_bar(progress, None) as advance:
            for _ in range(n_init):
                source = new_source()
                if generator is not None:
                    start = fit.seeds(source, k, is_greedy, generator, advance)
                assert start is not None
                centres, n_iter, empty = fit.iterate(source, start, max_iter, tol, advance, workers)
                cost = source.cost(centres)
                if best is None or cost < best.cost * (1 - _COST_ROUNDING):
                    best, least_empty = KMeansResult(centres, source.labels, cost, n_iter), empty
        if least_empty:
            warnings.warn(
                f"A has only {k - least_empty} distinct rows that count, so {least_empty} of the "
                f"{k} clusters are empty; use a smaller k",
                stacklevel=stacklevel,
            )
        assert best is not None
        return best


class Usable(NamedTuple):
    """Whether any row could be clustered, and whether any such row has weight."""

    has_row: bool
    has_weight: bool

    @classmethod
    def of(cls, A: Collection, weights: Array | None) -> Usable:
        if weights is None and not isinstance(A, Directions):
            return cls(True, True)
        counts = ~A.undefined if isinstance(A, Directions) else np.True_
        has_weight = weights is None or bool((counts & (weights > 0)).any())
        return cls(bool(np.count_nonzero(counts)), has_weight)

    def merge(self, other: Usable) -> Usable:
        return Usable(self.has_row or other.has_row, self.has_weight or other.has_weight)

    def check(self) -> None:
        if not self.has_row:
            raise ValueError("no row of A has a direction, so there is nothing to cluster")
        if not self.has_weight:
            raise ValueError("weights are zero for every row that could be clustered")


def checked_weights(weights: ArrayLike | None, A: Collection) -> Array | None:
    if weights is None:
        return None
    _labelled.check_same_rows(A.labels, _labelled.index_of(weights), ("A", "weights"))
    checked = _parameters.finite(weights, "weights")
    if checked.shape != (len(A),):
        raise ValueError(
            f"weights must have one value for each of the {len(A)} rows, not shape {checked.shape}"
        )
    _parameters.require(checked >= 0, "weights", "is negative; use 0 to leave a row out")
    return checked


def _checked_start(init: Any, A: Collection, k: int, n_init: int) -> Collection | None:
    if isinstance(init, str):
        _parameters.check_choice(init, "init", ("k-means++", "random"))
        return None
    if n_init > 1:
        raise ValueError("init gives the centres, so every start would be the same; drop n_init")
    if isinstance(init, Collection):
        start = operands(A, init, "kmeans", None)[1]
        assert start is not None
    else:
        start = A._like(init, "init")
    if len(start) != k:
        raise ValueError(f"init must have k = {k} rows, not {len(start)}")
    if start.dtype.kind != A.dtype.kind:
        if start.dtype.kind == "c":
            raise TypeError("init must be real, as A is; pass init.real")
        start = start._as_dtype(np.result_type(start.dtype, A.dtype))
    if isinstance(start, Directions) and np.count_nonzero(start.undefined):
        raise ValueError(
            f"init has no direction in row {_gate.first_row(start.undefined)}; give another centre"
        )
    if start.dtype != A.dtype or start._is_sparse:
        return space.as_dense(A, start)
    return space.bare(start)
