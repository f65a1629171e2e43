"""k-means on rows that stay with the workers, while the client runs the usual iteration."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from dissim import KMeansResult, _gate
from dissim._collection import Collection
from dissim._kmeans import Options, Usable, checked_weights, members
from dissim._kmeans.centres import FromSums
from dissim._kmeans.chunk import Chunk, owners_of
from dissim._kmeans.sums import Extent, Grid, Statistics
from dissim._types import Array
from dissim.dask import _errors, _parts
from dissim.dask._collections import Lazy
from dissim.dask._graph import Graph, Results
from dissim.dask._operands import operands, search_parts

# The name of a method of `Chunk`, and its arguments.
Call = tuple[Any, ...]


def _size_of_chunk(chunk: Chunk) -> int:
    held = {id(each): each for each in [*vars(chunk).values(), *vars(chunk._nearest).values()]}
    return sum(map(sizeof, held.values()))


sizeof.register(Chunk, _size_of_chunk)


def kmeans(
    A: Any,
    k: int,
    *,
    init: Any = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    weights: Any = None,
    rng: Any = None,
    progress: bool = False,
) -> KMeansResult:
    """`dissim.kmeans` for a lazy collection, with the same arguments and result.

    The rows are read once and stay with the workers. An iteration moves only the centres and each
    part's sums, which are exact, so chunks change no bit of the centres. Directions that take
    little more room than those sums are fetched, and clustered in memory.

    Parameters
    ----------
    A : Uncertain or Directions, lazy or in memory
    k, init, n_init, max_iter, tol, weights, rng, progress
        As in memory. `init` and `weights` may be lazy.

    Returns
    -------
    dissim.KMeansResult

    Examples
    --------
    >>> import dask.array as da
    >>> import dissim.dask
    >>> points = dissim.dask.Uncertain(da.from_array([0, 2, 10, 12], chunks=3), var=0.5)
    >>> found = dissim.dask.kmeans(points, 2, init=[0, 12])
    >>> found.labels, found.centers.ravel(), found.cost
    (array([0, 0, 1, 1]), array([ 1., 11.]), 6.0)
    """
    meta, a, _ = operands(A, None, "kmeans")
    if isinstance(init, Lazy) or _parts.is_lazy(init):
        init = init.compute()
    options = Options.checked(meta, len(a), k, init, n_init, max_iter, tol)
    parts = search_parts(a, None)[0]
    graph = Graph(parts.results)
    shares: Sequence[Any] = [None] * len(parts.sizes)
    if weights is not None:
        weights = _parts.as_dask(weights)
        if not _parts.is_lazy(weights):
            weights = np.atleast_1d(_gate.as_numbers(weights, "weights"))
        beside = _parts.beside(weights, "weights", parts.sizes).results
        graph.include(beside)
        shares = beside.references
    held = graph.results(
        graph.add_reader(("weights", start), _errors.read_rows, _weighted, *part)
        for start, *part in zip(parts.starts, parts.results.references, shares, strict=True)
    ).hold()
    graph = Graph(held)
    surveys = graph.results(graph.add(_survey, part) for part in held.references).gather()
    extents, usables, sizes = zip(*surveys, strict=True)
    functools.reduce(Usable.merge, usables).check()
    if members.suits(meta, sum(sizes), options.k):
        rows, shares = zip(*held.gather(), strict=True)
        weights = None if weights is None else np.concatenate(shares)
        return options.in_memory(meta.concat(rows), weights, rng, progress, None)
    grid = Grid.covering(functools.reduce(Extent.merge, extents), meta, options.k)
    # Only the last run takes the rows away with it, so that no second copy is kept for long.
    inputs = [held] * options.n_init
    del held, graph
    return options.best_run(lambda: Spread(inputs.pop(), grid), rng, progress)


def _weighted(rows: Collection, weights: Any) -> tuple[Collection, Array | None]:
    return rows, checked_weights(weights, rows)


def _survey(part: tuple[Collection, Array | None]) -> tuple[Extent, Usable, int]:
    return Extent.of(*part, 1), Usable.of(*part), part[0]._values.size


class Spread(FromSums):
    """Chunks on the workers, as one `Source`.

    A step makes new chunks from the old ones, so Dask can replay it after losing a worker. Calls
    without an answer wait to share the tasks of the next call that has one.
    """

    def __init__(self, parts: Results, grid: Grid) -> None:
        self.grid = grid
        graph = Graph(parts)
        self._states = graph.results(graph.add(_start, grid, part) for part in parts.references)
        self._waiting: list[Call] = []
        self._gaps: Array | None = None  # each chunk's total, while it is current

    def _start_waiting(self) -> None:
        graph = Graph(self._states)
        calls, self._waiting = self._waiting, []
        self._states = graph.results(
            graph.add(_step, state, calls) for state in self._states.references
        ).persist()

    def _ask(self, call: Call, merge: Callable[..., Any]) -> Any:
        self._waiting.append(call)
        self._start_waiting()
        graph = Graph(self._states)
        answers = [graph.add(operator.getitem, state, 1) for state in self._states.references]
        return graph.results([graph.tree(_reduce, answers, merge)]).gather()[0]

    def _look(self, calls: Iterable[tuple[int, Call]]) -> list[Any]:
        """The answers of single chunks to calls that change nothing."""
        graph, states = Graph(self._states), self._states.references
        return graph.results(graph.add(_answer, states[at], call) for at, call in calls).gather()

    def _everywhere(self, *call: Any) -> list[Any]:
        if self._waiting:
            self._start_waiting()
        return self._look((at, call) for at in range(len(self._states.references)))

    @property
    def labels(self) -> Array:
        return np.concatenate(self._everywhere("__getattribute__", "labels"))

    def assign(self, centres: Collection) -> Statistics:
        statistics: Statistics = self._ask(("assign", centres), Statistics.merge)
        return statistics

    def products(self, vectors: Array, clusters: Array) -> Array:
        sums: Array = self._ask(("products", vectors, clusters), operator.add)
        return sums

    def cost(self, centres: Collection) -> float:
        return float(self._ask(("cost", centres), operator.add))

    def measure_gaps(self, centres: Collection | None) -> None:
        self._waiting.append(("measure_gaps", centres))
        self._gaps = None

    def add_centre(self, centre: Collection, is_first: bool = False) -> None:
        self._waiting.append(("add_centre", centre, is_first))
        self._gaps = None

    def _chunk_gaps(self) -> Array:
        if self._gaps is None:
            self._gaps = np.array(self._everywhere("total_gap"))
        return self._gaps

    def total_gap(self) -> float:
        return float(self._chunk_gaps().sum())

    def rows_at(self, positions: Array) -> Collection:
        edges = np.concatenate([[0], self._chunk_gaps().cumsum()])
        owners = owners_of(edges[1:], positions)
        found = self._look(
            (at, ("rows_at", positions[owners == at] - edges[at])) for at in np.unique(owners)
        )
        rows: Collection = found[0].concat(found)
        return rows[np.argsort(np.argsort(owners, kind="stable"))]

    def widest_gap(self) -> tuple[float, Collection]:
        widest: tuple[float, Collection] = max(
            self._everywhere("widest_gap"), key=operator.itemgetter(0)
        )
        return widest

    def gaps_with(self, candidates: Collection) -> Array:
        totals: Array = self._ask(("gaps_with", candidates), operator.add)
        return totals


def _start(grid: Grid, part: tuple[Collection, Array | None]) -> tuple[Chunk, None]:
    return Chunk(*part, grid, 1), None


def _step(state: tuple[Chunk, Any], calls: list[Call]) -> tuple[Chunk, Any]:
    """A new chunk after these calls, and its answer to the last."""
    state = state[0].copy(), None
    return state[0], [_answer(state, call) for call in calls][-1]


def _answer(state: tuple[Chunk, Any], call: Call) -> Any:
    return getattr(state[0], call[0])(*call[1:])


def _reduce(merge: Callable[[Any, Any], Any], *answers: Any) -> Any:
    return functools.reduce(merge, answers)
