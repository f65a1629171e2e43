"""The route for few dimensions: order the rows, and skip whole boxes of them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dissim import _pool
from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.rows import Rows
from dissim._kernels.tree import LEAF, Boxes, count_up, split
from dissim._search.job import CYCLES_PER_WORKER, MOST_STEP_CYCLES, Job, nearest_collector
from dissim._types import Array

_BUILD_CYCLES, _QUERY_CYCLES = 200, 2000
_LARGEST_SUBTREE = 1 << 19
_SMALLEST_BATCH, _LARGEST_BATCH = 8 * LEAF, 4096
_TRIAL_PACKETS, _TRIAL_K = 16, 10


def order_of(rows: Rows, by_trace: bool, workers: int | None) -> Array:
    """The row numbers, arranged so that each node of the tree is a run of them."""
    count = rows.shape[0]
    if count <= LEAF:
        return np.arange(count, dtype=np.int32)
    tickets, order = np.empty(count, np.int64), np.empty(count, np.int32)
    _count_up(tickets, workers)
    threads = _pool.worker_count(workers, count * _BUILD_CYCLES / CYCLES_PER_WORKER)
    nodes, children = [slice(0, count)], list[slice]()

    def divide(node: slice) -> None:
        middle = node.start + split(rows, by_trace, tickets[node], False)
        children.extend((slice(node.start, middle), slice(middle, node.stop)))

    def finish(node: slice) -> None:
        split(rows, by_trace, tickets[node], True)
        order[node] = tickets[node]  # the low bits

    while len(nodes) < threads or count > _LARGEST_SUBTREE * len(nodes):
        _pool.run(divide, nodes, threads)
        nodes, children = children, []
    _pool.run(finish, nodes, threads)
    return order


def _count_up(out: Array, workers: int | None) -> None:
    _pool.for_row_pieces(out, lambda span: count_up(out[span], span.start), workers)


class Tree:
    def __init__(self, base: Collection, workers: int | None) -> None:
        self._base, self._is_ordered = base, False
        traces = base._traces
        self._by_trace = bool(traces.min() != traces.max())
        self.order = order_of(base._rows, self._by_trace, workers)
        self._boxes = boxes = Boxes(base._rows, self.order)
        threads = _pool.worker_count(workers, len(base) * 30 / CYCLES_PER_WORKER)
        depth = max(threads - 1, len(base) // _LARGEST_SUBTREE).bit_length()
        _pool.run(lambda subtree: boxes.enclose(depth, subtree), range(1 << depth), threads)
        boxes.enclose(depth, -1)

    def renumber(self, workers: int | None) -> tuple[Collection, Array]:
        """Number the rows by their places in the tree; return them, and their old numbers."""
        order = self.order.copy()
        self._base, self._is_ordered = self._base._taken(order, workers), True
        _count_up(self.order, workers)
        return self._base, order

    def pairs_per_query(self) -> float:
        """How many pairs a typical search for neighbours bounds, by trying a few packets."""
        leaves = np.linspace(0, len(self._base) // LEAF - 1, _TRIAL_PACKETS).astype(int)
        queries = self._base[self.order[(leaves[:, np.newaxis] * LEAF + np.arange(LEAF)).ravel()]]
        collector, _, _ = nearest_collector(queries, self._base, "squared", _TRIAL_K, 1)
        order = np.arange(len(queries), dtype=np.int32)
        done = self._boxes.descend(collector, order, 0, len(order), 2 * LEAF * len(self._base))
        return collector.tally[0] / done

    def job(self, queries: Collection, collector: Collector, workers: int | None) -> Job:
        # Neighbours in space make the best packets, whatever their traces.
        if collector.both_ways or (queries is self._base and not self._by_trace):
            order = self.order
        elif self._is_ordered and not self._by_trace:
            order = self.order[: len(queries)]
        else:
            order = order_of(queries._rows, False, workers)
        count = _pool.worker_count(workers, len(order) * _QUERY_CYCLES / CYCLES_PER_WORKER)
        budget = int(MOST_STEP_CYCLES / collector.width / 4)

        def work(batch: slice, fork: Collector) -> Iterator[None]:
            start = batch.start
            while start < batch.stop:
                start = self._boxes.descend(fork, order, start, batch.stop, budget)
                yield

        size = (len(order) // (min(16 * count, 6 * count + 20) * LEAF) + 1) * LEAF
        size = min(max(size, _SMALLEST_BATCH), _LARGEST_BATCH)
        return Job(_pool.spans(len(order), size), work, count)
