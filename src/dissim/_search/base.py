"""The rows to be searched, prepared along whichever route will discard pairs most cheaply."""

from __future__ import annotations

import math

import numpy as np

from dissim import _pool
from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.rows import Rows
from dissim._kernels.tree import WIDEST
from dissim._search.inverted import Inverted, is_quickest_at_once
from dissim._search.job import Job, dense_verify_cycles
from dissim._search.projection import screen_cycles
from dissim._search.request import Request
from dissim._search.scan import Scan, encode_cycles
from dissim._search.sift import sift_cycles, sifting_job
from dissim._search.tree import Tree
from dissim._types import Array

_MOST_ROWS = 2**31 - 2
# Cycles that any preparing takes, and that a tree takes for each row.
_SETUP, _TREE_ROW = 3e5, 220
# Up to this width a tree always wins. Wider ones are tried if there are enough queries to make
# the trial a small part of a scan.
_NARROW = 8
_QUERIES_FOR_A_TRIAL = 8000
_FEW_TO_COUNT = 512


class Base:
    def __init__(
        self, collection: Collection, queries: Collection, request: Request, workers: int | None
    ) -> None:
        """`queries` and `request` are typical of the searches to come; any others work too."""
        self.collection = collection
        self.route = _route(collection, queries, request, workers)
        self._inverted = Inverted(collection)
        needs_postings = queries._is_sparse and self._inverted.repays_listing(queries, request)
        if needs_postings and 0 < len(collection) <= _MOST_ROWS:
            self._inverted.prepared(queries, workers)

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
        self.collection, order = self.route.renumber(workers)
        return order

    def meets_pairs_once(self, goal: str) -> bool:
        """Whether a self-join with this goal should serve both rows of a pair at once.

        Not where many rows stop early, nor for neighbours outside a scan: there a row by itself
        meets, or verifies, far fewer than half of the others.
        """
        if goal == "enough":
            rows = self.collection
            return self.route is None and len(rows) <= _FEW_TO_COUNT and not rows._is_sparse
        return goal != "nearest" or isinstance(self.route, Scan)

    def job(self, queries: Collection, collector: Collector, workers: int | None) -> Job:
        check_size(max(collector.shape))
        if 0 in collector.shape:
            return Job((), lambda task, fork: None, 1)
        if queries._is_sparse or self.collection._is_sparse:
            return self._inverted.job(queries, collector, workers)
        if self.route is None or _is_better_sifted(self.route, collector):
            return sifting_job(collector, workers)
        return self.route.job(queries, collector, workers)


def is_small(base: Collection, queries: Collection, workers: int | None) -> bool:
    """Whether to search at once, with no route or job."""
    a, b = queries._rows, base._rows
    if a.columns is not None:
        return is_quickest_at_once(a, b) and _pool.is_plain(workers)
    # A tree soon wins, and beside a few queries so does any route that is prepared already.
    most = _SETUP * (1 if a.count <= 16 else 3 if b.shape[1] > _NARROW else 0.5)
    return (
        (a.count + 16) * (b.count + 16) * sift_cycles(b) < most
        and a.count > 0 < b.count
        and a.columns is None is b.columns
        and _pool.is_plain(workers)
    )


def check_size(rows: int) -> None:
    if rows > _MOST_ROWS:
        raise ValueError(f"a search takes at most {_MOST_ROWS:,} rows a side; divide the data")


def _scan_cycles(base: Rows, k: int, pivots: int = 0) -> float:
    """What a query costs. It meets the rows one by one, so many enter its nearest and leave."""
    rows, width = base.shape
    passing = k and k * math.log(max(rows / k, 1))
    screening = rows * screen_cycles(pivots or width) * (1 + base.is_complex)
    return encode_cycles(width) + screening + passing * dense_verify_cycles(base)


def _is_better_sifted(route: Tree | Scan, collector: Collector) -> bool:
    """Whether a scan that was prepared for other searches would lose on this one."""
    base, (count, rows) = collector.b or collector.a, collector.shape
    if count < 4 or isinstance(route, Tree) or collector.goal != "nearest" or base.has_duals:
        return False
    scanning = count * _scan_cycles(base, collector.k, route.pivots)
    return (count + 16) * rows * sift_cycles(base) < scanning


def _route(
    base: Collection, queries: Collection, request: Request, workers: int | None
) -> Tree | Scan | None:
    rows, width = base._rows.shape
    count, k = queries._shape[0], request.k
    sifting = count * rows * sift_cycles(base._rows) * (4 if base._rows.has_duals else 1)
    if queries is base and not k and rows <= _FEW_TO_COUNT:
        sifting /= 2  # each pair is met once
    if (
        sifting < _SETUP / 2
        or not width
        or rows > _MOST_ROWS
        or any(each._is_sparse or each._rows.is_streamed for each in (base, queries))
    ):
        return None
    if base._is_euclidean and width <= _NARROW:
        descending = _SETUP / 3 + rows * _TREE_ROW + count * (width + 0.7) * (130 + 32 * k)
        choosing = k and count * (300 + 150 * k)
        return Tree(base, workers) if descending < sifting + choosing else None
    scanning = 2 * _SETUP + rows * encode_cycles(width) + count * _scan_cycles(base._rows, k)
    if scanning > sifting:
        return None
    if base._is_euclidean and width <= WIDEST and min(rows, len(queries)) >= _QUERIES_FOR_A_TRIAL:
        tree = Tree(base, workers)
        # Fewer queries than rows make looser packets.
        looseness = min(4, (rows / len(queries)) ** 0.5)
        pair_cycles = (width + 2) * base._dtype.itemsize / 24
        if tree.pairs_per_query() * pair_cycles * looseness < rows * screen_cycles(width) / 2:
            return tree
        del tree
    return Scan(base, queries, request, workers)
