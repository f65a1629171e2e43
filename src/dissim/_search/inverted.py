"""The routes for a sparse side. With postings of the base, a query meets only the rows that share
enough of its rare columns. A search that would not repay them takes every product instead."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import cast

from dissim import _pool
from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.postings import TURNED_BATCH, Postings, panel_cycles
from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan
from dissim._operands import SIMILARITIES
from dissim._postings import asking_cycles, is_better_listed, listing_cycles, postings_of
from dissim._search.job import CYCLES_PER_WORKER, MOST_STEP_CYCLES, BlockSearch, Job, verify_cycles
from dissim._search.request import Request
from dissim._types import Form

_LARGEST_BATCH = 2048
_TASKS_PER_WORKER = 16
# Fewer dense queries than this leave most of a vector empty.
_FEWEST_TURNED = 3
_PANEL_ROWS = 32
# A job costs this much to set up, a query through postings hardly more than this, and a search
# of more than this is worth dividing.
_JOB_CYCLES, _QUERY_CYCLES, _DIVIDED_CYCLES = 2e5, 8000, 1.2e6


def _sifting_cycles(queries: Rows, base: Rows) -> float:
    """What a search through panels takes; infinite if these rows cannot be panels."""
    return panel_cycles(queries, base) + queries.count * (100 + base.count)


def is_quickest_at_once(queries: Rows, base: Rows) -> bool:
    """Whether panels, without a job, would beat even postings that had been built already."""
    most = min(_JOB_CYCLES + queries.count * _QUERY_CYCLES, _DIVIDED_CYCLES)
    return _sifting_cycles(queries, base) < most


def _probing_cycles(queries: Rows, base: Rows, request: Request) -> float:
    """What a search through postings takes, as measured on texts."""
    form, k, limit = request
    if k:
        each = 800 + k * (200 + 1.2 * verify_cycles(queries.work)) + base.count * queries.work / 160
    else:
        floor = -limit if form in SIMILARITIES else math.sqrt(max(1 - limit * limit, 0))
        each = 300 + base.count * 8 * (1 - floor) ** 2
    return asking_cycles(queries, base) + queries.count * each


class Inverted:
    def __init__(self, base: Collection) -> None:
        self._base = base
        self._postings: Postings | None = None

    def prepared(self, queries: Collection, workers: int | None) -> Postings:
        """The base's postings. Threads that race to build them get equal ones."""
        if self._postings is None:
            lookups = queries._values.size
            self._postings = postings_of(self._base._rows, workers, True, lookups)
        return self._postings

    def repays_listing(self, queries: Collection, request: Request) -> bool:
        return not (self._prefers_panels(queries._rows, request) or self._is_read_once_by(queries))

    def _is_read_once_by(self, queries: Collection) -> bool:
        return queries._is_sparse and is_better_listed(queries._rows, self._base._rows)

    def _prefers_panels(self, queries: Rows, request: Request) -> bool:
        base = self._base._rows
        if is_quickest_at_once(queries, base):
            return True
        listing = listing_cycles(base) if self._postings is None else 0
        return _sifting_cycles(queries, base) < listing + _probing_cycles(queries, base, request)

    def job(self, queries: Collection, collector: Collector, workers: int | None) -> Job:
        rows, cols = collector.shape
        k = collector.k if collector.goal == "nearest" else 0
        request = Request(cast(Form, collector.form), k, collector.limit)
        if self._prefers_panels(queries._rows, request):
            return self._panel_job(collector, workers)
        if not queries._is_sparse and rows >= _FEWEST_TURNED:
            listed = postings_of(queries._rows, workers)
            if listed.run_share > 0.5:
                return self._turned_job(listed, collector, workers)
        if self._postings is None and self._is_read_once_by(queries):
            lookups = self._base._values.size
            return self._turned_job(
                postings_of(queries._rows, workers, lookups=lookups), collector, workers
            )
        postings = self.prepared(queries, workers)
        cycles = rows * (20 * verify_cycles(queries._rows.work) + cols / 4)
        count = _pool.worker_count(workers, cycles / CYCLES_PER_WORKER)

        def work(batch: slice, fork: Collector) -> Iterator[None]:
            start = batch.start
            while start < batch.stop:
                start = postings.probe(fork, start, batch.stop, MOST_STEP_CYCLES / 2)
                yield

        tasks = 1 if count == 1 else _TASKS_PER_WORKER * count
        return Job(_pool.spans(rows, min(_LARGEST_BATCH, max(8, -(-rows // tasks)))), work, count)

    def _panel_job(self, collector: Collector, workers: int | None) -> Job:
        a, b, rows = collector.a, self._base._rows, collector.shape[0]
        plan = Plan(a, collector.b, collector.form, is_stored=True)
        count = _pool.worker_count(workers, _sifting_cycles(a, b) / CYCLES_PER_WORKER)
        batches = count * (1 + (collector.both_ways and count > 1))
        height = -(-rows // (_PANEL_ROWS * batches)) * _PANEL_ROWS
        return self._blocks(
            lambda fork, *block: fork.sift(plan, *block),
            collector,
            min(height, _LARGEST_BATCH),
            count,
        )

    def _turned_job(self, queries: Postings, collector: Collector, workers: int | None) -> Job:
        rows, cols = collector.shape
        row_cycles = verify_cycles(self._base._rows.work)
        count = _pool.worker_count(workers, (rows / 32 + 1) * cols * row_cycles / CYCLES_PER_WORKER)
        height = min(TURNED_BATCH, -(-rows // (16 * count)) * 16)
        return self._blocks(queries.probe_turned, collector, height, count)

    def _blocks(self, search: BlockSearch, collector: Collector, height: int, count: int) -> Job:
        """Batches of queries; if those are fewer than the workers, against parts of the base."""
        rows, cols = collector.shape
        batches = _pool.spans(rows, height)
        parts = _pool.spans(cols, -(-cols // (count if len(batches) < count else 1)))
        step = int(MOST_STEP_CYCLES / verify_cycles(self._base._rows.work) / min(height, rows)) + 1

        def work(task: tuple[slice, slice], fork: Collector) -> Iterator[None]:
            batch, part = task
            for left in range(part.start, part.stop, step):
                search(fork, batch.start, batch.stop, left, min(left + step, part.stop))
                yield

        return Job(
            [(batch, part) for batch in batches for part in parts], work, count, len(parts) > 1
        )
