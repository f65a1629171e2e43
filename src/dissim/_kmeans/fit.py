"""Seeding and Lloyd's iteration, on any `Source` of rows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dissim._collection import Collection
from dissim._kmeans import centres as moves
from dissim._kmeans import space
from dissim._kmeans.chunk import Nearest, Source
from dissim._operands import tolerance
from dissim._uncertain import Uncertain


def seeds(
    source: Source, k: int, is_greedy: bool, rng: np.random.Generator, advance: Callable[[], object]
) -> Collection:
    """k rows, drawn by weight.

    Greedy k-means++ draws each in proportion to its squared distance from those before it, too,
    and keeps the best of a few draws.
    """
    source.measure_gaps(None)
    if not is_greedy:
        drawn = source.rows_at(rng.random(2 * k + 16) * source.total_gap())
        firsts: dict[bytes, int] = {}
        rows = enumerate(space.vectors_of(drawn))
        is_repeat = [firsts.setdefault(row.tobytes(), place) != place for place, row in rows]
        return drawn[np.argsort(is_repeat, kind="stable")[:k]]
    chosen = [source.rows_at(rng.random(1) * source.total_gap())]
    source.add_centre(chosen[0], is_first=True)
    for _ in range(k - 1):
        total = source.total_gap()
        if total == 0:
            chosen.append(chosen[0])
            continue
        candidates = source.rows_at(rng.random(2 + int(math.log(k))) * total)
        totals = source.gaps_with(candidates)
        # Exact ties are common, and rounding must not decide them.
        best = np.argmax(totals <= totals.min() * (1 + tolerance(candidates) / 16))
        chosen.append(candidates[best])
        source.add_centre(chosen[-1])
        advance()
    return chosen[0].concat(chosen)


def iterate(
    source: Source, centres: Collection, max_iter: int, tol: float, advance: Callable[[], object]
) -> tuple[Collection, int, int]:
    """Lloyd's iteration, leaving the rows labelled by the last centres.

    Returns those, the number of iterations, and the number of clusters left empty.
    """
    is_exact = source.grid.terms != "products"
    is_behind = np.ones(len(centres), bool)  # the centre is not yet the best for its rows
    for n_iter in range(1, max_iter + 1):
        statistics, before = source.assign(centres), centres
        empty = np.flatnonzero(statistics.is_empty)
        is_behind |= statistics.changed
        is_behind[empty] = False
        behind = np.flatnonzero(is_behind)
        centres = moves.from_statistics(centres, statistics, source.grid, behind)
        is_settled = _is_settled(before, centres, tol)
        if is_exact:
            is_behind[:] = False
        elif len(behind) and (is_settled or n_iter == max_iter or not statistics.changed.any()):
            centres, is_behind[:] = moves.refined(centres, source, behind), False
            is_settled = _is_settled(before, centres, tol)
        if len(empty):
            centres, has_moved = moves.refilled(centres, source, empty)
            is_settled = is_settled and not has_moved
        advance()
        if is_settled:
            break
    # Each refill lowers the cost, but may empty another cluster.
    has_moved = True
    while len(empty := np.flatnonzero(source.assign(centres).is_empty)) and has_moved:
        centres, has_moved = moves.refilled(centres, source, empty)
    return centres, n_iter, len(empty)


def _is_settled(before: Collection, after: Collection, tol: float) -> bool:
    """Whether no centre moved by more than `tol` of the way to its nearest neighbour."""
    shifts = space.distances(before, after)
    if not isinstance(after, Uncertain):
        shifts[shifts < space.resolution(after)] = 0  # eigenvectors are only so exact
    if not (tol and shifts.any() and len(after) > 1):
        return not shifts.any()
    # Any other centre bounds the distance to the nearest, which usually decides it.
    others = after[np.roll(np.arange(len(after)), 1)]
    if (shifts > tol * space.distances(after, others)).any():
        return False
    among_themselves = Nearest(after, 1)
    among_themselves.follow(after)
    return bool((shifts <= tol * among_themselves.margins.clip(0)).all())
