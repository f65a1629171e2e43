"""Lists a collection's rows by column, for products and searches with a sparse side."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from dissim import _pool
from dissim._kernels.postings import Postings, panel_cycles
from dissim._kernels.rows import Rows
from dissim._types import Array

_ENTRIES_PER_WORKER = 30_000
_ENTRIES_PER_STEP = 1 << 22
_MOST_ROWS = 2**31 - 2
_MOST_TURNED = 64
_MOST_SPARE_SLOTS = 1 << 17
# Less work than this, in dense multiply-adds, is done pair by pair.
_LEAST_WORK = 300_000


def is_mostly_unused(width: int, entries: int) -> bool:
    """Whether an array with a place for every column would be out of proportion."""
    return width > entries + 4096


def used_columns(columns: Array) -> Array:
    """The distinct values, ascending. Sorting is many times quicker here than `np.unique`."""
    ordered = np.sort(columns)
    distinct: Array = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])[: len(ordered)]]
    return distinct


def is_better_listed(few: Rows, many: Rows) -> bool:
    """Whether to read the many sparse rows once past the few, and not to list them."""
    return few.count <= _MOST_TURNED and 8 * few.values.size < many.values.size


def listing_cycles(rows: Rows) -> float:
    """What building the postings of sparse rows takes."""
    entries = rows.values.size
    return 1e5 + 25 * entries + 20 * min(rows.shape[1], 3 * entries)


def asking_cycles(asking: Rows, listed: Rows) -> float:
    """The least that products through postings take, as with few columns in common."""
    return 30 * asking.values.size + asking.count * (100 + listed.count * 0.5)


def postings_of(
    rows: Rows, workers: int | None, with_tails: bool = False, lookups: int = 0
) -> Postings:
    """The postings of at least one row, for so many `lookups`. The workers do not change them."""
    count, width = rows.shape
    entries = rows.values.size
    names = None
    spare = min(4 * lookups, _MOST_SPARE_SLOTS)  # finding a column by name is slow
    if rows.columns is not None and is_mostly_unused(width, entries + spare):
        names = used_columns(rows.columns)
    postings = Postings(rows, names)
    threads = _pool.worker_count(workers, entries / max(_ENTRIES_PER_WORKER, postings.slots))
    shares = _pool.spans(count, -(-count // threads))
    counts = np.zeros((len(shares), postings.slots), np.int32)
    step = count * _ENTRIES_PER_STEP // (entries + 1) + 1

    def each_share(stage: Callable[[Array, int, int], None]) -> None:
        def work(share: int) -> Iterator[None]:
            for start in range(shares[share].start, shares[share].stop, step):
                stage(counts[share], start, min(start + step, shares[share].stop))
                yield

        _pool.run(work, range(len(shares)), threads)

    each_share(postings.count)
    postings.lay_out(counts, with_tails)
    each_share(postings.fill)
    postings.finish()
    return postings


def postings_for_matrix(
    a: Rows, b: Rows | None, workers: int | None, is_stored: bool = False
) -> Postings | None:
    """What the matrix of a against b should be computed through, if anything.

    A dense side is the one to list, since its products then go a vector at a time; so is a side
    of only a few rows.
    """
    asking, indexed = a, a if b is None else b
    if a.columns is None and indexed.columns is None:
        return None
    if is_stored and panel_cycles(a, indexed) < listing_cycles(indexed) + asking_cycles(a, indexed):
        return None
    if a.columns is None or (indexed.columns is not None and is_better_listed(a, indexed)):
        asking, indexed = indexed, asking
    pairwise_work = asking.shape[0] * indexed.shape[0] * asking.work
    # Against dense rows the pair kernel reads only the sparse row's columns.
    if indexed.columns is None and (
        indexed.shape[0] <= 2 or asking.values.size < 2 * indexed.shape[1]
    ):
        return None
    if pairwise_work < _LEAST_WORK or indexed.shape[0] > _MOST_ROWS:
        return None
    return postings_of(indexed, workers, lookups=asking.values.size)
