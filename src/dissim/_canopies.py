"""Canopies: cheap, overlapping groups that a costlier method can then work within."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from dissim import _memory, _pool
from dissim._collection import Collection
from dissim._operands import SIMILARITIES, operands
from dissim._search.base import Base
from dissim._search.request import Request, threshold_request
from dissim._search.threshold import Join
from dissim._types import Array, Form

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMALLEST_BATCH, _LARGEST_BATCH = 4, 2048


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Canopies:
    """The result of `canopies`.

    Attributes
    ----------
    centers : ndarray, (c,)
        The row at the centre of each canopy, in increasing order.
    members : scipy.sparse.csr_array of bool, (c, n)
        The rows in each canopy, its centre included.
    inner_products : int
        How many full inner products were computed: one for each pair that no bound ruled out,
        and one for each row and pivot. The whole matrix would take n (n − 1) / 2.
    """

    __module__ = "dissim"

    centers: Array
    members: csr_array
    inner_products: int

    def __repr__(self) -> str:
        count, rows = self.members.shape
        return f"<Canopies: {count} over {rows} rows, from {self.inner_products:,} inner products>"


def canopies(
    A: Collection,
    *,
    loose: float,
    tight: float,
    form: Form | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Canopies:
    """Cover the rows with overlapping canopies.

    Going through the rows in order, one becomes a centre unless it is within `tight` of an
    earlier centre. Its canopy is every row within `loose` of it. The result is exactly that of
    the full matrix, but bounds stand in for most of the inner products.

    Parameters
    ----------
    A : Uncertain or Directions
    loose, tight : float
        Radii in `form`, with tight ≤ loose. Under "cos" (signed) or "abscos" they are the least
        cosines instead, with tight ≥ loose.
    form, workers, progress
        As for `cdist`.

    Returns
    -------
    Canopies

    Examples
    --------
    >>> import dissim
    >>> result = dissim.canopies(dissim.Uncertain([0, 1, 3, 9]), loose=2, tight=1, form="root")
    >>> result.centers, result.members.toarray().astype(int).tolist()
    (array([0, 2, 3]), [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    """
    from scipy.sparse import csr_array

    a, _ = operands(A, None, "canopies", workers)
    wide, narrow = _request(a, loose, "loose", form), _request(a, tight, "tight", form)
    if narrow.limit > wide.limit:
        relation = "at least" if form in SIMILARITIES else "at most"
        raise ValueError(f"tight must be {relation} loose, but they are {tight} and {loose}")
    base = Base(a, a, wide, workers)
    everyone = Join(base, None, wide, workers)
    is_covered = np.zeros(len(a), bool)
    centres, sizes, members = ([np.empty(0, np.int64)] for _ in range(3))
    inner_products, entries, size = len(a) * base.pivots, 0, _SMALLEST_BATCH

    windows = _pool.spans(len(a), 16 * _LARGEST_BATCH)
    with _pool.progress_bar(progress, len(windows)) as advance:
        for window in windows:
            while len(batch := window.start + np.flatnonzero(~is_covered[window])[:size]):
                candidates = a[batch]
                among = Join(Base(candidates, candidates, narrow, workers), None, narrow, workers)
                chosen = batch[_uncovered_in_turn(among.matrix(False))]
                search = everyone.part(chosen)
                found = search.matrix(False)
                is_covered[batch] = True
                is_covered[found.indices[wide.keys(found.data) <= np.float64(narrow.limit)]] = True
                centres.append(chosen)
                sizes.append(np.diff(found.indptr) + 1)
                members.append(np.insert(found.indices, found.indptr[:-1], chosen))
                inner_products += among.verified + search.verified + len(chosen) * base.pivots
                entries += len(members[-1])
                _memory.check_fits(
                    12 * entries, f"canopies of {entries:,} members", "tighten loose"
                )
                # Where one centre covers most of a batch, comparing within it was wasted.
                size = min(max(2 * len(chosen), _SMALLEST_BATCH), _LARGEST_BATCH)
            advance()

    rows = np.concatenate(centres)
    starts = np.concatenate([[0], np.cumsum(np.concatenate(sizes))])
    mask = csr_array((np.ones(entries, bool), np.concatenate(members), starts), (len(rows), len(a)))
    mask.sort_indices()
    return Canopies(rows, mask, inner_products)


def _request(collection: Collection, value: float, name: str, form: Form | None) -> Request:
    if value is None:
        raise TypeError(f"{name} must be one real number, not None")
    radius, min_cos = (None, value) if form in SIMILARITIES else (value, None)
    return threshold_request(collection, radius, min_cos, form, name)


def _uncovered_in_turn(near: csr_array) -> Array:
    """The rows that no earlier chosen row is near."""
    is_chosen = np.ones(near.shape[0], bool)
    for row in np.flatnonzero(np.diff(near.indptr)):
        if is_chosen[row]:
            is_chosen[near.indices[near.indptr[row] : near.indptr[row + 1]]] = False
    return is_chosen
