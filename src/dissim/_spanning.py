"""A minimum spanning tree in linear memory, by Borůvka's algorithm on the search pipeline.

One search lists each row's few nearest, and most rounds need nothing else. A row searches again
only when all of its list is in its own tree, and a row beyond the list could still be that
tree's cheapest way out.
"""

from __future__ import annotations

import numpy as np

from dissim._collection import Collection
from dissim._kernels import boruvka
from dissim._search.base import Base
from dissim._search.copies import find_copies
from dissim._search.job import nearest_collector
from dissim._search.nearest import search
from dissim._search.request import Request
from dissim._search.verbs import knn
from dissim._types import Array, Form

_LISTED = 8


def spanning_tree(
    collection: Collection, form: Form, workers: int | None, progress: bool
) -> tuple[Array, Array, Array]:
    """The two ends and the value of each edge, in no order. `form` is a dissimilarity."""
    copies = find_copies(collection, workers)
    if copies is None:
        return _boruvka(collection, form, workers, progress)
    # A copy opens no path that the first of its group does not, so it hangs from its nearest.
    firsts, rest = np.flatnonzero(copies.rank == 0), np.flatnonzero(copies.rank)
    first, second, values = _boruvka(collection[firsts], form, workers, progress)
    nearest_values, nearest = knn(collection, k=1, form=form, workers=workers)
    return (
        np.concatenate([firsts[first], rest]),
        np.concatenate([firsts[second], nearest[rest, 0]]),
        np.concatenate([values, nearest_values[rest, 0]]),
    )


def _boruvka(
    collection: Collection, form: Form, workers: int | None, progress: bool
) -> tuple[Array, Array, Array]:
    count = len(collection)
    edges = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    if count < 2:
        return edges[0]
    request = Request(form, min(_LISTED, count - 1))
    base = Base(collection, collection, request, workers)
    values, neighbours = search(base, None, request, workers, progress)
    floors = values[:, -1].astype(np.float64)  # no unlisted row of another tree is nearer
    roots, cursors = np.arange(count), np.zeros(count, np.uint8)
    bests, choosers = np.empty(count), np.empty(count, np.int64)

    while roots.any():
        boruvka.choose_edges(values, neighbours, roots, cursors, bests, choosers)
        spent = np.flatnonzero(cursors == request.k)
        trees = roots[spent]
        is_stale = (floors[spent] < bests[trees]) | (choosers[trees] < 0)
        if is_stale.any():
            # The largest tree sits the round out; the others' edges are progress enough.
            largest = np.bincount(roots).argmax()
            stale = spent[is_stale & (trees != largest)]
            found, rows = _nearest_outside(base, stale, roots, bests, form, workers, progress)
            floors[stale] = np.maximum(floors[stale], bests[roots[stale]])
            # Only a tree's best is certain: the others depend on when its bound fell.
            is_best = (found == bests[roots[stale]]) & (rows < count)
            renewed = stale[is_best]
            values[renewed, -1], neighbours[renewed, -1] = found[is_best], rows[is_best]
            cursors[renewed] -= 1
            boruvka.choose_edges(values, neighbours, roots, cursors, bests, choosers)
            choosers[largest] = -1
        first = choosers[choosers >= 0]
        second, value = neighbours[first, cursors[first]], values[first, cursors[first]]
        taken = np.empty(len(first), bool)
        boruvka.join(first, second, roots, taken.view(np.uint8))
        edges.append((first[taken], second[taken], value[taken]))
    first, second, value = map(np.concatenate, zip(*edges, strict=True))
    return first, second, value


def _nearest_outside(
    base: Base,
    rows: Array,
    roots: Array,
    bests: Array,
    form: Form,
    workers: int | None,
    progress: bool,
) -> tuple[Array, Array]:
    """Each row's nearest in another tree, if that is within its tree's best, which this lowers."""
    queries = base.collection[rows]
    collector, keys, indices = nearest_collector(
        queries,
        base.collection,
        form,
        1,
        workers,
        own=rows.astype(np.int32),
        parents=roots.astype(np.int32),
        bests=bests.copy(),
    )
    base.job(queries, collector, workers).run(collector, progress)
    np.minimum.at(bests, roots[rows], keys[:, 0].astype(np.float64))
    return keys[:, 0], indices[:, 0]
