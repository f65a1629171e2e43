"""Linkage on the matrix.

Under these methods, two clusters that are each other's nearest merge sooner or later, whatever
happens elsewhere. A round merges all such pairs in one pass along the rows, on every worker. A
chain finds them one at a time and reads columns too, but its work is quadratic on any data.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from dissim import _memory, _pool, _tiling
from dissim._collection import Collection
from dissim._kernels import chain, rounds
from dissim._linkage.merges import STRETCH, Edges, percent_bar
from dissim._matrix import cdist, pdist
from dissim._operands import value_dtype
from dissim._types import Array, Form

_FEWEST_FOR_A_ROUND = 256
# A round is worth its pass if it merges a pair for every so many clusters. Ward's chains,
# with their roots and divisions, are the slowest, so its rounds go on for longer.
_CLUSTERS_PER_MERGE = {"complete": 12, "weighted": 12, "average": 16, "ward": 32}


def by_chains(A: Collection, method: str, form: Form, workers: int | None, progress: bool) -> Edges:
    n = len(A)
    _memory.check_fits(
        n * (n - 1) // 2 * value_dtype(A, form).itemsize + 8 * chain.store_size(n),
        f"{method} linkage of {n:,} rows",
        "single linkage needs no matrix, nor do average (squared) and Ward on Uncertain; "
        "or reduce the rows with kmeans first",
    )
    condensed = pdist(A, form=form, workers=workers, progress=progress)
    rows = np.arange(n, dtype=np.int64)
    starts = rows * (2 * n - rows - 3) // 2 - 1
    with percent_bar(progress, n - 1) as report:
        return _follow_chains(
            method, condensed, starts, False, np.ones(n), lambda left: report(n - left)
        )


def by_rounds(A: Collection, method: str, form: Form, workers: int | None, progress: bool) -> Edges:
    n, dtype = len(A), value_dtype(A, form)
    if 8 * (n**2 + chain.store_size(n)) > 0.75 * _memory.machine_bytes():
        return by_chains(A, method, form, workers, progress)
    square = _memory.output(None, (n, n), np.dtype(np.float64))
    cdist(A, form=form, out=square.view(dtype)[:, :n], workers=workers, progress=progress)
    nearest, sizes = np.empty(n, np.int64), np.ones(n)
    _on_every_row(
        functools.partial(rounds.open_rows, square, dtype.itemsize == 4, nearest), n, workers
    )
    # Each cluster lives in the row of one of its leaves.
    values, leaves, found = square.ravel(), np.arange(n, dtype=np.int64), []
    with percent_bar(progress, n - 1) as report:
        while len(leaves) >= _FEWEST_FOR_A_ROUND:
            clusters = np.arange(len(leaves))
            is_mutual = (nearest[nearest] == clusters) & (nearest >= 0)
            firsts = np.flatnonzero(is_mutual & (clusters < nearest))
            if len(firsts) * _CLUSTERS_PER_MERGE[method] < len(leaves):
                break
            seconds = nearest[firsts]
            heights = square[leaves[firsts], seconds]
            found.append((leaves[firsts], leaves[seconds], heights))
            kept = np.concatenate([firsts, clusters[~is_mutual]])
            step = rounds.Round(
                rounds.METHODS[method], values, leaves * n, sizes, kept, seconds, heights
            )
            _on_every_row(step.run, len(kept), workers)
            leaves, sizes, nearest = leaves[kept], step.sizes, step.nearest
            report(n - len(leaves))
        firsts, seconds, heights = _follow_chains(
            method, values, leaves * n, True, sizes, lambda left: report(n - left)
        )
    found.append((leaves[firsts], leaves[seconds], heights))
    firsts, seconds, heights = map(np.concatenate, zip(*found, strict=True))
    return firsts, seconds, heights


def _on_every_row(work: Callable[[int, int], None], count: int, workers: int | None) -> None:
    tasks, threads = _tiling.uneven_spans(count, count, 16, workers)
    _pool.run(lambda rows: work(rows.start, rows.stop), tasks, threads)


def _follow_chains(
    method: str,
    values: Array,
    starts: Array,
    is_square: bool,
    sizes: Array,
    report_left: Callable[[int], None],
) -> Edges:
    """If a value overflows, the merges that are left have infinite heights."""
    n = len(starts)
    pairs, heights = np.zeros((n - 1, 2), np.int64), np.full(n - 1, np.inf)
    state = chain.Chain(rounds.METHODS[method], starts, is_square, sizes, pairs, heights)
    while state.merged < n - 1 and state.run(values, max(STRETCH // n, 1)):
        report_left(n - state.merged)
    return pairs[:, 0], pairs[:, 1], heights
