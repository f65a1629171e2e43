"""The route for few dimensions: order the rows, and skip whole boxes of them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dissim import _pool
from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.rows import Rows
from dissim._kernels.tree import LEAF, Boxes, split
from dissim._search.job import CYCLES_PER_WORKER, MOST_STEP_CYCLES, Job, nearest_collector
from dissim._types import Array

_BUILD_CYCLES, _QUERY_CYCLES = 200, 2000
_LARGEST_SUBTREE = 1 << 19
_LARGEST_BATCH = 4096
_TRIAL_PACKETS, _TRIAL_K = 16, 10


def order_of(rows: Rows, by_trace: bool, workers: int | None) -> Array:
    """The row numbers, arranged so that each node of the tree is a run of them."""
    count = rows.shape[0]
    if count <= LEAF:
        return np.arange(count, dtype=np.int32)
    tickets = np.arange(count, dtype=np.int64)
    threads = _pool.worker_count(workers, count * _BUILD_CYCLES / CYCLES_PER_WORKER)
    nodes, children = [tickets], list[Array]()

    def divide(node: Array) -> None:
        left = split(rows, by_trace, node, False)
        children.extend((node[:left], node[left:]))

    while len(nodes) < threads or max(map(len, nodes)) > _LARGEST_SUBTREE:
        _pool.run(divide, nodes, threads)
        nodes, children = children, []
    _pool.run(lambda node: split(rows, by_trace, node, True), nodes, threads)
    return tickets.astype(np.int32)  # the low bits


class Tree:
    def __init__(self, base: Collection, workers: int | None, is_ordered: bool = False) -> None:
        self._base, self._is_ordered = base, is_ordered
        traces = base._traces
        self._by_trace = bool(traces.min() != traces.max())
        if is_ordered:
            self.order = np.arange(len(base), dtype=np.int32)
        else:
            self.order = order_of(base._rows, self._by_trace, workers)
        self._boxes = boxes = Boxes(base._rows, self.order)
        threads = _pool.worker_count(workers, len(base) * 30 / CYCLES_PER_WORKER)
        spans = _pool.spans(boxes.padded_count, min(len(base) // threads + LEAF, _LARGEST_SUBTREE))
        _pool.run(lambda span: boxes.copy_rows(span.start, span.stop), spans, threads)
        boxes.enclose()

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

        size = min(_LARGEST_BATCH, (len(order) // (16 * count * LEAF) + 1) * LEAF)
        return Job(_pool.spans(len(order), size), work, count)
