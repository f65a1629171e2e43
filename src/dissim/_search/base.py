"""The rows to be searched, prepared along whichever route will discard pairs most cheaply."""

from __future__ import annotations

import numpy as np

from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.tree import WIDEST
from dissim._search.inverted import Inverted
from dissim._search.job import Job, exhaustive_job
from dissim._search.projection import screen_cycles
from dissim._search.request import Request
from dissim._search.scan import Scan
from dissim._search.tree import Tree
from dissim._types import Array

_MOST_ROWS = 2**31 - 2
# Preparing a row costs about as much as verifying it against this many others.
_PREPARATION = 6
_LONG, _LONG_PREPARATION = 256, 40  # long rows are verified at nearly the peak rate
_FEWEST_PAIRS = 10_000
# Up to this width a tree always wins. Wider ones are tried if there are enough queries to make
# the trial a small part of a scan.
_NARROW = 8
_QUERIES_FOR_A_TRIAL = 8000


class Base:
    def __init__(
        self, collection: Collection, queries: Collection, request: Request, workers: int | None
    ) -> None:
        """`queries` and `request` are typical of the searches to come; any others work too."""
        self.collection = collection
        self.route = _route(collection, queries, request, workers)
        self._inverted = Inverted(collection)
        if queries._is_sparse and 0 < len(collection) <= _MOST_ROWS:
            self._inverted.prepared(workers)

    @property
    def pivots(self) -> int:
        """How many directions each row is projected on."""
        return self.route.pivots if isinstance(self.route, Scan) else 0

    def put_in_order(self, workers: int | None) -> Array:
        """Renumber the rows in the order of the tree, if there is one; return the old numbers.

        Queries must from then on be some of these rows, in order.
        """
        if not isinstance(self.route, Tree):
            return np.arange(len(self.collection))
        order = self.route.order
        self.collection = self.collection.with_labels(None)[order]
        self.route = Tree(self.collection, workers, is_ordered=True)
        return order

    def meets_pairs_once(self, goal: str) -> bool:
        """Whether a self-join with this goal should serve both rows of a pair at once.

        Not where rows stop early, nor for neighbours in a tree or among sparse rows: there a row
        by itself meets far fewer than half of the others.
        """
        is_selective = isinstance(self.route, Tree) or self.collection._is_sparse
        return goal != "enough" and not (goal == "nearest" and is_selective)

    def job(self, queries: Collection, collector: Collector, workers: int | None) -> Job:
        check_size(max(collector.shape))
        if 0 in collector.shape:
            return Job((), lambda task, fork: None, 1)
        if queries._is_sparse or self.collection._is_sparse:
            return self._inverted.job(queries, collector, workers)
        if self.route is None:
            return exhaustive_job(collector, workers)
        return self.route.job(queries, collector, workers)


def check_size(rows: int) -> None:
    if rows > _MOST_ROWS:
        raise ValueError(f"a search takes at most {_MOST_ROWS:,} rows a side; divide the data")


def _route(
    base: Collection, queries: Collection, request: Request, workers: int | None
) -> Tree | Scan | None:
    rows, width = base._rows.shape
    if (
        min(rows, len(queries)) <= _PREPARATION
        or (width > _LONG and rows * len(queries) < _LONG_PREPARATION * (rows + len(queries)))
        or rows * len(queries) * (1 + width / 100) < _FEWEST_PAIRS
        or not width
        or base._is_sparse
        or queries._is_sparse
        or rows > _MOST_ROWS
    ):
        return None
    if base._is_euclidean and width <= _NARROW:
        return Tree(base, workers)
    if base._is_euclidean and width <= WIDEST and min(rows, len(queries)) >= _QUERIES_FOR_A_TRIAL:
        tree = Tree(base, workers)
        # Fewer queries than rows make looser packets.
        looseness = min(4, (rows / len(queries)) ** 0.5)
        pair_cycles = (width + 2) * base._dtype.itemsize / 24
        if tree.pairs_per_query() * pair_cycles * looseness < rows * screen_cycles(width) / 2:
            return tree
        del tree
    return Scan(base, queries, request, workers)
