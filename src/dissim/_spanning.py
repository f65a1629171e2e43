"""A minimum spanning tree in linear memory, by Borůvka's algorithm on the search pipeline.

One search lists each row's few nearest, and most rounds need nothing else. A row searches again
only when all of its list is in its own tree, and a row beyond the list could still be that
tree's cheapest way out.
"""

from __future__ import annotations

import numpy as np

from dissim._collection import Collection
from dissim._kernels.boruvka import Forest
from dissim._search.base import Base
from dissim._search.copies import find_copies
from dissim._search.job import nearest_collector
from dissim._search.nearest import search
from dissim._search.request import Request
from dissim._search.verbs import knn
from dissim._types import Array, Form

_LISTED = 6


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
    if count < 2:
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    request = Request(form, min(_LISTED, count - 1))
    base = Base(collection, collection, request, workers)
    order = base.put_in_order(workers)
    forest = Forest(*search(base, None, request, workers, progress))
    while forest.count > 1:
        stale = forest.choose()
        if len(stale):
            queries = base.collection[stale]
            collector, keys, indices = nearest_collector(
                queries,
                base.collection,
                form,
                1,
                workers,
                own=stale.astype(np.int32),
                parents=np.array(forest.roots, np.int32),
                bests=np.array(forest.bests),
            )
            base.job(queries, collector, workers).run(collector, progress)
            forest.renew(stale, keys[:, 0].astype(float), indices[:, 0])
        forest.join()
    return order[forest.first], order[forest.second], np.asarray(forest.heights)
