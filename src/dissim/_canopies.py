"""Canopies: cheap, overlapping groups that a costlier method can then work within."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from dissim import _clusters, _memory, _pool, _stored
from dissim._collection import Collection
from dissim._kernels import gaps
from dissim._kernels.rows import Pattern
from dissim._operands import SIMILARITIES, operands
from dissim._search.base import Base
from dissim._search.request import Request, threshold_request
from dissim._search.threshold import Join
from dissim._types import Array, Form

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMALLEST_BATCH, _LARGEST_BATCH = 32, 2048
# Costs in values read by the pair kernel: of a call, a pair, a search, and a member that it finds.
_CALL_WORK, _PAIR_WORK, _SEARCH_WORK, _MEMBER_WORK = 50_000, 24, 8_000_000, 500
_PASSES_FOR_A_SEARCH, _PREPARING_WORK = 8, 1500  # what preparing a row costs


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

    Examples
    --------
    >>> import dissim
    >>> result = dissim.canopies(dissim.Uncertain([0, 1, 9]), loose=4, tight=1)
    >>> result.members[[0]].indices.tolist()  # the rows of the first canopy
    [0, 1]
    """

    __module__ = "dissim"

    centers: Array
    members: csr_array
    inner_products: int

    def __repr__(self) -> str:
        count, rows = self.members.shape
        return f"<Canopies: {count} over {rows} rows, from {self.inner_products:,} inner products>"

    def __getstate__(self) -> dict[str, Any]:
        members = self.members.indices, self.members.indptr, self.members.shape[1]
        return vars(self) | {"format": _stored.FORMAT, "members": members}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _stored.loading(state, "Canopies"):
            (members, starts, rows), centers = state["members"], _stored.plain(state["centers"])
            # SciPy's kernels trust a matrix's indices, as its constructor does.
            Pattern(starts, members, rows, "members", is_tidy=True)
            _stored.require(_stored.are_positions(_stored.plain(members), rows), "members")
            _stored.require(_stored.are_positions(centers, rows), "centers")
            _stored.require(len(centers) == len(starts) - 1, "centers")
            vars(self).update(
                centers=centers,
                members=_mask(members, starts, rows),
                inner_products=int(state["inner_products"]),
            )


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
    a, _ = operands(A, None, "canopies", workers)
    wide, narrow = _request(a, loose, "loose", form), _request(a, tight, "tight", form)
    if narrow.limit > wide.limit:
        relation = "at least" if form in SIMILARITIES else "at most"
        raise ValueError(f"tight must be {relation} loose, but they are {tight} and {loose}")
    _pool.worker_count(workers)
    cover = _Cover(a, wide, narrow, workers)
    windows = _pool.spans(len(a), 16 * _LARGEST_BATCH)
    with _pool.progress_bar(progress, len(windows)) as advance:
        for window in windows:
            while cover.extend(window):
                pass
            advance()
    return cover.result()


class _Cover:
    """The canopies so far.

    A centre is compared with every row for as long as that has cost less than a search would have,
    as it does while the centres are few or their canopies large.
    """

    def __init__(self, A: Collection, wide: Request, narrow: Request, workers: int | None) -> None:
        self._rows, self._wide, self._narrow, self._workers = A, wide, narrow, workers
        self._is_open = np.ones(len(A), bool)
        self._centres, self._starts, self._members = list[int](), [0], [np.empty(0, np.int32)]
        self._inner_products = self._pivots = 0
        self._search: Join | None = None
        self._batch = _SMALLEST_BATCH
        self._pass_work = _CALL_WORK + len(A) * (A._rows.work + _PAIR_WORK)
        preparing = _PASSES_FOR_A_SEARCH * self._pass_work + _PREPARING_WORK * len(A)
        self._credit = _SEARCH_WORK + preparing

    def extend(self, window: slice) -> bool:
        """Add some of the centres in these rows, if any are left."""
        first = window.start + int(self._is_open[window].argmax())
        if not self._is_open[first]:
            return False
        if self._credit > 0:
            self._by_a_pass(first)
        else:
            self._by_a_search(first + np.flatnonzero(self._is_open[first : window.stop]))
        return True

    def _by_a_pass(self, centre: int) -> None:
        rows, (form, _, loose) = self._rows._rows, self._wide
        limits = -1 if form in SIMILARITIES else 1, loose, self._narrow.limit
        work = functools.partial(gaps.canopy, rows, form, centre, *limits, self._is_open)
        parts = _clusters.share_out(work, rows.count, rows.work, self._workers)
        size = sum(map(len, parts))
        self._credit += _MEMBER_WORK * size - self._pass_work
        self._add([centre], [size], parts, rows.count - 1)

    def _by_a_search(self, uncovered: Array) -> None:
        A, wide, narrow, workers = self._rows, self._wide, self._narrow, self._workers
        if self._search is None:
            base = Base(A, A, wide, workers)
            self._search, self._pivots = Join(base, None, wide, workers), base.pivots
            self._inner_products += len(A) * base.pivots
        batch = uncovered[: self._batch]
        candidates = A[batch]
        among = Join(Base(candidates, candidates, narrow, workers), None, narrow, workers)
        chosen = batch[_uncovered_in_turn(among.matrix(False))]
        search = self._search.part(chosen)
        found = search.matrix(False)
        self._is_open[batch] = False
        self._is_open[found.indices[wide.keys(found.data) <= np.float64(narrow.limit)]] = False
        members = np.insert(found.indices, found.indptr[:-1], chosen)
        products = among.verified + search.verified + len(chosen) * self._pivots
        self._add(chosen.tolist(), (np.diff(found.indptr) + 1).tolist(), [members], products)
        # Where one centre covers most of a batch, comparing within it was wasted.
        self._batch = min(max(2 * len(chosen), _SMALLEST_BATCH), _LARGEST_BATCH)

    def _add(
        self, centres: list[int], sizes: list[int], members: list[Array], inner_products: int
    ) -> None:
        self._centres += centres
        self._members += members
        for size in sizes:
            self._starts.append(self._starts[-1] + size)
        self._inner_products += inner_products
        entries = self._starts[-1]
        _memory.check_fits(12 * entries, f"canopies of {entries:,} members", "tighten loose")

    def result(self) -> Canopies:
        centres, starts = np.array(self._centres, np.int64), np.array(self._starts, np.int64)
        mask = _mask(np.concatenate(self._members), starts, len(self._rows))
        if self._search is not None:
            mask.sort_indices()
        return Canopies(centres, mask, self._inner_products)


def _mask(members: Array, starts: Array, rows: int) -> csr_array:
    from scipy.sparse import csr_array

    if len(members) < 2**31:  # or SciPy would widen the members to match
        starts = starts.astype(members.dtype)
    return csr_array((np.ones(len(members), bool), members, starts), (len(starts) - 1, rows))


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
