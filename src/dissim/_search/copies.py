"""Finds rows that are exact copies of others.

Copies tie, and no bound can discard a tie, so a group of them costs its size squared. Only the
first few of a group can be anyone's nearest, and one can ask on behalf of all.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dissim import _gate
from dissim._collection import Collection
from dissim._types import Array

_FEWEST_ROWS = 1000
# A sample of 2 √n rows holds about 2 g pairs of copies if a typical row has g.
_MANY_COPIES = 16


class Copies(NamedTuple):
    first: Array  # per row: the lowest row that equals it
    rank: Array  # per row: how many lower rows equal it


def find_copies(collection: Collection, workers: int | None) -> Copies | None:
    """The copies among the rows, or None if there are too few to matter."""
    count = len(collection)
    if count < _FEWEST_ROWS:
        return None
    values, traces = collection._values, collection._traces
    rng = np.random.default_rng(0)
    multipliers = rng.integers(2**63, size=values.shape[1] + 1, dtype=np.uint64) * 2 + 1
    bits = f"u{values.itemsize}"

    def hashes_of(rows: Array | slice) -> Array:
        words = (
            np.column_stack([values[rows], traces[rows]]).view(bits).astype(np.uint64, copy=False)
        )
        # Round numbers differ only in their high bits, which a product alone would lose.
        hashes: Array = np.einsum("ij,j->i", words ^ (words >> np.uint64(31)), multipliers)
        return hashes

    sample = np.sort(hashes_of(rng.choice(count, 2 * math.isqrt(count), replace=False)))
    if (np.arange(len(sample)) - np.searchsorted(sample, sample)).sum() < 2 * _MANY_COPIES:
        return None

    hashes = np.empty(count, np.uint64)
    _gate.for_row_pieces(values, lambda rows: np.copyto(hashes[rows], hashes_of(rows)), workers)
    order = np.argsort(hashes, kind="stable")
    repeats = np.zeros(count, bool)

    def compare(span: slice) -> None:
        at = np.arange(max(span.start, 1), span.stop)
        this, previous = order[at], order[at - 1]
        is_equal = (values[this].view(bits) == values[previous].view(bits)).all(axis=1)
        repeats[at] = is_equal & (traces[this] == traces[previous]) & (this > previous)

    _gate.for_row_pieces(values, compare, workers)
    positions = np.arange(count, dtype=np.int32)
    starts = np.maximum.accumulate(np.where(repeats, 0, positions))
    copies = Copies(np.empty_like(positions), np.empty_like(positions))
    copies.first[order], copies.rank[order] = order[starts], positions - starts
    return copies
