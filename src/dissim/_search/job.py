"""A search divided into tasks, and the ways to divide a rectangle of pairs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dissim import _pool
from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.dispatch import selected_isa
from dissim._kernels.rows import Rows
from dissim._kernels.screen import PANEL
from dissim._types import Array

# Work is counted in CPU cycles, roughly. Less than this does not repay waking a thread.
CYCLES_PER_WORKER = 5e5
# A step stays below this even if every pair must be verified, so that Ctrl-C is answered.
MOST_STEP_CYCLES = 1e9
_TASKS_PER_WORKER = 4
_FEW_PAIRS = 1 << 17
# Shared counters are slow to raise, but the workers' own must be added up by one thread.
_MOST_PRIVATE_COUNTS = 1 << 18

# Searches rows [top, bottom) of the queries against rows [left, right) of the base.
BlockSearch = Callable[[Collector, int, int, int, int], None]


class Job(NamedTuple):
    tasks: Sequence[Any]
    work: Callable[[Any, Collector], Iterator[None] | None]
    workers: int
    # Two workers may serve one query at once, so each needs nearest rows of its own.
    shares_queries: bool = False

    def run(self, collector: Collector, progress: bool, room: int = 0) -> list[Collector]:
        """Do the work; return the workers' collectors, which share `room` bytes for pairs."""
        forks: list[Collector] = []
        private = self.shares_queries and collector.goal == "nearest"
        if collector.goal == "pairs":
            private = collector.shape[0] * self.workers <= _MOST_PRIVATE_COUNTS

        def fork() -> Collector:
            twin = collector.fork(room // self.workers, private)
            forks.append(twin)
            return twin

        _pool.run_with_state(self.work, self.tasks, self.workers, fork, progress)
        for twin in forks * private:
            collector.merge(twin)
        return forks


def nearest_collector(
    queries: Collection,
    base: Collection | None,
    form: str,
    k: int,
    workers: int | None,
    **options: Any,
) -> tuple[Collector, Array, Array]:
    """A collector of the k nearest rows, and the keys and indices that it fills."""
    shape = queries._shape[0], k
    keys, indices = np.empty(shape, queries._rows.values.dtype), np.empty(shape, np.int64)
    rows = None if base is None else base._rows
    collector = Collector(
        queries._rows, rows, form, "nearest", k=k, keys=keys, indices=indices, **options
    )
    _pool.for_row_pieces(indices, lambda span: collector.clear(span.start, span.stop), workers)
    return collector, keys, indices


def vector_speed() -> float:
    """Of tiles and screens, against AVX2's. The pair kernel waits for memory, and gains little."""
    return 1.6 if selected_isa() == "avx512" else 1


def verify_cycles(width: int) -> float:
    """What a pair of real float32 rows costs in the pair kernel."""
    return 100 + width / 2


def dense_verify_cycles(rows: Rows) -> float:
    """Complex rows that are near enough to be verified take two passes, each of more terms."""
    return verify_cycles(rows.shape[1] * rows.values.itemsize // 4) * (1 + 1.5 * rows.is_complex)


def block_job(
    search: BlockSearch,
    collector: Collector,
    pair_cycles: float,
    most_rows: int,
    workers: int | None,
    least_rows: int = 24,
) -> Job:
    """Every pair, in blocks of at most `most_rows` queries.

    Workers who would have fewer than `least_rows` each share the base instead.
    """
    rows, cols = collector.shape
    # Reading the base for one query costs about what screening it for four does.
    verifying = dense_verify_cycles(collector.a)
    cycles = max(rows, 4) * (cols + 16) * pair_cycles + rows * min(collector.k, cols) * verifying
    count = _pool.worker_count(workers, cycles / CYCLES_PER_WORKER)
    step_pairs = MOST_STEP_CYCLES / verifying
    if count == 1 and rows <= most_rows and rows * cols < min(step_pairs, _FEW_PAIRS):
        return Job([None], lambda _, fork: search(fork, 0, rows, 0, cols), 1)
    if collector.both_ways and collector.goal == "nearest":
        # The meetings grow as the square of the blocks, and each takes the GIL.
        blocks = min(2 * _TASKS_PER_WORKER * count - 7, 2 * count + 5)
        side = min(most_rows, step_pairs**0.5, rows / blocks)
        return _tournament(search, rows, _whole_panels(side), count)

    wanted = 1 if count == 1 else _TASKS_PER_WORKER * count * (1 + collector.both_ways)
    batches = -(-max(-(-rows // most_rows), min(wanted, rows // 48)) // count) * count
    splits = 1
    if rows < min(least_rows * count, cols) and cols > PANEL and not collector.both_ways:
        batches, splits = -(-rows // most_rows), count
    height, part = -(-rows // (6 * batches)) * 6, _whole_panels(cols / splits)
    segment = _whole_panels(step_pairs / height)
    if collector.goal == "enough" and not collector.both_ways:  # finished rows leave between them
        segment = min(segment, _whole_panels(cols / 16))

    def work(task: tuple[slice, slice], fork: Collector) -> Iterator[None]:
        batch, columns = task
        first = batch.start // PANEL * PANEL if collector.both_ways else columns.start
        lefts = range(first, columns.stop, segment)
        # Segments near the queries' own rows first: in ordered data the neighbours are there.
        for left in sorted(lefts, key=lambda left: abs(left - batch.start * cols / rows)):
            search(fork, batch.start, batch.stop, left, min(left + segment, columns.stop))
            yield

    tasks = [
        (batch, each) for batch in _pool.spans(rows, height) for each in _pool.spans(cols, part)
    ]
    return Job(tasks, work, count, splits > 1)


def _whole_panels(size: float) -> int:
    return max(1, int(-(-size // PANEL))) * PANEL


def _tournament(search: BlockSearch, rows: int, side: int, workers: int) -> Job:
    """Each two blocks meet once. A meeting updates both, so it takes their locks; the order of a
    round-robin tournament keeps neighbouring tasks from wanting the same one."""
    blocks = _pool.spans(rows, side)
    locks = [threading.RLock() for _ in blocks]
    players = len(blocks) | 1

    def work(task: int, fork: Collector) -> None:
        # Blocks meet themselves first, which gives every row a reach to start from.
        low = high = task
        if task >= players:
            turn, distance = divmod(task - players, players // 2)
            low, high = sorted((turn + side * (distance + 1)) % players for side in (1, -1))
        if high < len(blocks):
            with locks[low], locks[high]:
                first, second = blocks[low], blocks[high]
                search(fork, first.start, first.stop, second.start, second.stop)

    return Job(range(players * (players + 1) // 2), work, workers)
