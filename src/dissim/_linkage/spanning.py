"""A minimum spanning tree in linear memory, by Borůvka's algorithm on the search pipeline.

One search lists each row's few nearest, and most rounds need nothing else. A row searches again
only when all of its list is in its own tree, and a row beyond the list could still be that
tree's cheapest way out.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dissim import _clusters
from dissim._collection import Collection
from dissim._kernels.boruvka import Forest
from dissim._linkage.merges import Edges
from dissim._matrix import paired
from dissim._search.base import Base
from dissim._search.copies import find_copies
from dissim._search.job import nearest_collector
from dissim._search.nearest import search
from dissim._search.request import Request
from dissim._search.tree import Tree
from dissim._types import Array, Form

_LISTED = 6
_ROW_WORK = 48  # what a pass of the forest costs, in values read
# Where most rows would search again, one in so many (a power of two) goes first. In the order of a
# k-d tree, the rows beside it are near it.
_STRIDE, _FEWEST_PROBES = 128, 32


def spanning_tree(collection: Collection, form: Form, workers: int | None, progress: bool) -> Edges:
    """`form` is a dissimilarity."""
    copies = find_copies(collection, workers)
    if copies is None:
        return _boruvka(collection, form, workers, progress)
    # A copy opens no path that the first of its group does not, so it hangs from its nearest: that
    # first row, or the other end of the first row's least edge.
    firsts, rest = np.flatnonzero(copies.rank == 0), np.flatnonzero(copies.rank)
    distinct = collection[firsts]
    first, second, values = _boruvka(distinct, form, workers, progress)
    least = paired(distinct, distinct, form=form, workers=workers).astype(np.float64)
    nearest = firsts.copy()
    ends, others, lengths = np.r_[first, second], np.r_[second, first], np.r_[values, values]
    np.minimum.at(least, ends, lengths)
    is_least = lengths == least[ends]
    nearest[ends[is_least]] = firsts[others[is_least]]
    groups = np.searchsorted(firsts, copies.first[rest])
    return (
        np.concatenate([firsts[first], rest]),
        np.concatenate([firsts[second], nearest[groups]]),
        np.concatenate([values, least[groups]]),
    )


def _boruvka(collection: Collection, form: Form, workers: int | None, progress: bool) -> Edges:
    count = len(collection)
    if count < 2:
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    request = Request(form, min(_LISTED, count - 1))
    base = Base(collection, collection, request, workers)
    order = base.put_in_order(workers).astype(np.int32, copy=False)
    values, neighbours = search(base, None, request, workers, progress)
    forest = Forest(neighbours)

    def plant(span: slice) -> None:
        _check_found(neighbours[span, -1].max() < count)
        forest.plant(span)

    def from_all(work: Callable[[slice], Array]) -> list[Array]:
        return _clusters.share_out(work, count, _ROW_WORK, workers)

    def search_apart(rows: Array, limits: Array | None) -> Array:
        """Offer the forest each row's nearest in another tree, and return their values."""
        queries = base.collection._taken(rows, workers)
        collector, keys, indices = nearest_collector(
            queries, base.collection, form, 1, workers, own=rows, parents=forest.roots, bests=limits
        )
        base.job(queries, collector, workers).run(collector, progress)
        forest.renew(rows, keys[:, 0], indices[:, 0])
        return keys[:, 0]

    _clusters.share_out(plant, count, 0, workers)
    trees = count
    while trees > 1:
        forest.rest_largest()
        forest.offer(np.concatenate(from_all(lambda span: forest.look(values, span))))
        stale = np.concatenate(from_all(forest.stale))
        if isinstance(base.route, Tree) and len(stale) > max(count // 8, _FEWEST_PROBES * _STRIDE):
            probes = stale[stale & (_STRIDE - 1) == _STRIDE // 2]
            far = search_apart(probes, None)
            _clear_around(forest, base.collection, form, probes, far, workers)
            stale = np.concatenate(from_all(forest.stale))
        if len(stale):
            search_apart(stale, forest.limits)
        forest.hook_in_turn(np.concatenate(from_all(forest.hook)))
        before, trees = trees, sum(map(len, from_all(forest.flatten)))
        _check_found(trees < before)
    ends, heights = np.empty((2, count - 1), np.int32), np.empty(count - 1)
    _clusters.share_out(
        lambda span: forest.write(order, ends, heights, span), count - 1, 0, workers
    )
    return ends[0], ends[1], heights


def _check_found(has_found: bool | np.bool_) -> None:
    """A search's bounds can rule out every row, if the rows are not the unit vectors they claim."""
    if not has_found:
        raise ValueError("A is damaged, as its values contradict each other; build it again")


def _clear_around(
    forest: Forest, rows: Collection, form: Form, probes: Array, far: Array, workers: int | None
) -> None:
    """Bound the rows beside each probe by the triangle inequality, allowing for every rounding."""
    relative, absolute = _clusters.distance_errors(rows)
    distances = np.sqrt(far, dtype=np.float64) if form == "squared" else far.astype(np.float64)
    clearances = np.where(far < np.inf, distances * (1 - 3 * relative) - 4 * absolute, 0)
    options = _STRIDE // 2, 1 + 2 * relative, form == "squared"
    _clusters.share_out(
        lambda some: forest.raise_lows(rows._rows, probes[some], clearances[some], *options),
        len(probes),
        _STRIDE * (rows.shape[1] + 32),
        workers,
    )
