"""All the pairs within a threshold, as a sparse matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dissim import _memory, _pool
from dissim._collection import Collection
from dissim._kernels import small
from dissim._kernels.collect import Collector, lay_out_rows
from dissim._search.base import Base, is_small
from dissim._search.job import Job
from dissim._search.nearest import sort_rows
from dissim._search.projection import scattered
from dissim._search.request import Request
from dissim._types import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Pairs are kept while they are counted, in this much memory or as much as the inputs take. If
# there are more, a second search writes them straight into the result.
_LEAST_ROOM = 1 << 26
_PROBES = 48
_WINDOW = 1 << 14


def is_one_block(queries: Collection, base: Collection, memory: int) -> bool:
    """Whether the result would fit in a block even if it held every pair."""
    rows = queries._shape[0]
    most = rows * (base._shape[0] * (queries._rows.values.itemsize + 4) + 4) + 4
    return rows > 0 and most <= memory and most <= _memory.BLOCK_BYTES


class Join:
    """One search of a base for the pairs within a limit.

    `own` gives the row of the base that each query is; no queries mean the base's own rows.
    """

    def __init__(
        self,
        base: Base,
        queries: Collection | None,
        request: Request,
        workers: int | None,
        own: Array | None = None,
    ) -> None:
        self._base, self._request, self._workers, self._own = base, request, workers, own
        self._is_self = queries is None
        self._queries = base.collection if queries is None else queries
        self._entry_bytes = self._queries._rows.values.itemsize + 4
        self.verified = 0  # how many pairs have been through the pair kernel

    def part(self, rows: Array) -> Join:
        """The same search for some of the queries."""
        own = (
            rows.astype(np.int32)
            if self._is_self
            else None
            if self._own is None
            else self._own[rows]
        )
        return Join(self._base, self._queries[rows], self._request, self._workers, own)

    def collector(self, goal: str, **arrays: Any) -> Collector:
        return Collector(
            self._queries._rows,
            None if self._is_self else self._base.collection._rows,
            self._request.form,
            goal,
            both_ways=self._is_self and self._base.meets_pairs_once(goal),
            own=self._own,
            limit=self._request.limit,
            **arrays,
        )

    def run(self, goal: str, progress: bool, **arrays: Any) -> None:
        collector = self.collector(goal, **arrays)
        self._run(self._base.job(self._queries, collector, self._workers), collector, progress)

    def _run(
        self, job: Job, collector: Collector, progress: bool, room: int = 0
    ) -> list[Collector]:
        forks = job.run(collector, progress, room)
        self.verified += sum(fork.tally[2] for fork in forks)
        return forks

    def counts(self, enough: int | None = None, progress: bool = False) -> Array:
        """How many pairs each query has; counting may stop at `enough`."""
        counts = np.zeros(len(self._queries), np.int64)
        self.run("pairs" if enough is None else "enough", progress, k=enough or 0, counts=counts)
        return counts

    def _check_fits(self, entries: float, qualifier: str) -> None:
        _memory.check_fits(
            int(entries) * (self._entry_bytes + 4 * (entries >= 2**31)),
            f"a result of {qualifier} {int(entries):,} pairs",
            "tighten the threshold, or go through it a part at a time with within_blocks",
        )

    def matrix(self, progress: bool) -> csr_array:
        base, queries = self._base.collection, self._queries
        rows, cols = queries._shape[0], base._shape[0]
        if not progress and self._own is None and is_small(base, queries, self._workers):
            other, (form, _, limit) = None if self._is_self else base._rows, self._request
            return self._as_csr(*small.pairs(queries._rows, other, form, limit))
        may_not_fit = rows * cols * self._entry_bytes > _memory.machine_bytes()
        if may_not_fit and rows > _PROBES and not queries._rows.is_streamed:
            # Without the largest few, so that a hub among the probes refuses nothing that fits.
            probed = np.sort(self.part(scattered(rows, _PROBES)).counts())[: -_PROBES // 6]
            self._check_fits(probed.sum() / _PROBES * rows * 0.7, "more than")

        room = max(_LEAST_ROOM, base._values.nbytes)
        return self._filled(*self._counted(room, progress, is_watched=True), progress)

    def _counted(
        self, room: int, progress: bool = False, is_watched: bool = False
    ) -> tuple[Array, Job, list[Collector] | None]:
        """The counts, their job, and the collectors that hold the pairs if `room` was enough."""
        rows, cols = len(self._queries), len(self._base.collection)
        counts = np.zeros(rows, np.int64)
        counting = self.collector("pairs", counts=counts)
        job = self._base.job(self._queries, counting, self._workers)
        is_watched &= rows * cols * 16 > _memory.machine_bytes()
        room = min(room, 16 * rows * cols * job.workers)
        keepers = self._run(self._watched(job) if is_watched else job, counting, progress, room)
        return counts, job, None if any(each.has_overflowed for each in keepers) else keepers

    def _watched(self, job: Job) -> Job:
        """The job, stopping as soon as it has found more pairs than would fit."""
        found: dict[int, int] = {}

        def work(task: Any, fork: Collector) -> Iterator[None]:
            for _ in job.work(task, fork) or [None]:
                found[id(fork)] = fork.found * (1 + fork.both_ways)
                self._check_fits(sum(found.copy().values()), "at least")
                yield

        return job._replace(work=work)

    def _filled(
        self, counts: Array, job: Job | None, keepers: list[Collector] | None, progress: bool
    ) -> csr_array:
        starts, longest = lay_out_rows(counts)
        total = int(starts[-1])
        index_dtype = np.int32 if total < 2**31 else np.int64
        values, columns = np.empty(total, self._queries._values.dtype), np.empty(total, index_dtype)
        filling = self.collector("fill", keys=values, indices=columns, counts=counts)
        if keepers is None:
            job = job or self._base.job(self._queries, filling, self._workers)
            self._run(job, filling, progress)
            if not np.array_equal(counts, starts[1:]):
                raise ValueError("an input was changed while it was being read")
        else:
            # A keeper that counted by itself gets the next places of each row, and shares none.
            tasks = [(filling.taking_places_for(keeper), keeper) for keeper in keepers]
            workers = len(keepers) if total > _WINDOW else 1
            _pool.run(lambda task: task[0].absorb(task[1]), tasks, workers)
        sort_rows(filling, starts, total, longest, self._workers)
        return self._as_csr(values, columns, starts.astype(index_dtype))

    def _as_csr(self, *arrays: Array) -> csr_array:
        import scipy.sparse

        shape = self._queries._shape[0], self._base.collection._shape[0]
        return scipy.sparse.csr_array(cast(Any, arrays), shape)

    def blocks(self, memory: int, progress: bool) -> Iterator[tuple[slice, csr_array]]:
        """The matrix in blocks of rows that each take at most `memory` bytes, or hold one row."""
        if is_one_block(self._queries, self._base.collection, memory):
            return iter([(slice(0, self._queries._shape[0]), self.matrix(progress))])
        return self._blocks(memory, progress)

    def _blocks(self, memory: int, progress: bool) -> Iterator[tuple[slice, csr_array]]:
        windows = _pool.spans(len(self._queries), _WINDOW)
        with _pool.progress_bar(progress, len(windows)) as advance:
            for window in windows:
                rows = np.arange(window.start, window.stop)
                part = self if len(windows) == 1 else self.part(rows)
                for span, block in part._window_blocks(memory):
                    yield slice(window.start + span.start, window.start + span.stop), block
                advance()

    def _window_blocks(self, memory: int) -> Iterator[tuple[slice, csr_array]]:
        counts, job, keepers = self._counted(min(2 * memory, _LEAST_ROOM))
        used = np.concatenate([[0], np.cumsum(counts * self._entry_bytes + 4)])
        if used[-1] + 4 <= memory:
            yield slice(0, len(counts)), self._filled(counts, job, keepers, False)
            return
        del job, keepers
        top = 0
        while top < len(counts):
            bottom = max(top + 1, int(np.searchsorted(used, used[top] + memory - 4, "right")) - 1)
            part = self.part(np.arange(top, bottom))
            yield slice(top, bottom), part._filled(counts[top:bottom], None, None, False)
            top = bottom
