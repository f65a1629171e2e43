"""Centres from the merged statistics of a Lloyd step."""

from __future__ import annotations

import numpy as np

from dissim._collection import Collection
from dissim._kernels.lloyd import leading_eigenvectors
from dissim._kmeans import space
from dissim._kmeans.chunk import Source
from dissim._kmeans.lanczos import leading_vectors
from dissim._kmeans.sums import Grid, Statistics, scatter_places
from dissim._types import Array


def from_statistics(
    centres: Collection, statistics: Statistics, grid: Grid, clusters: Array
) -> Collection:
    """The centres, with those of the listed clusters moved to their rows.

    That is to their mean or leading eigenvector. Lines too wide for a scatter matrix take one
    step of the power method instead, and `refined` takes them the rest of the way.
    """
    if not len(clusters):
        return centres
    vectors = grid.averages(statistics.sums[clusters])
    if grid.terms == "scatter":
        vectors = _best_lines(vectors, centres)
    elif grid.terms == "products":
        space.centred(centres, vectors)
        is_stuck = ~vectors.any(axis=1)  # at right angles to every row
        vectors[is_stuck] = space.vectors_of(centres)[clusters[is_stuck]]
    return space.replaced(centres, clusters, space.from_vectors(centres, vectors))


def _best_lines(terms: Array, like: Collection) -> Array:
    """Solves S M c = λ c, for each scatter matrix S and the inner product's M."""
    width = space.vectors_of(like).shape[1]
    scatter = terms.take(scatter_places(width), axis=1)
    if like.dtype.kind == "c":  # a row u stands for iu too
        re, im = scatter[:, ::2], scatter[:, 1::2]
        re[..., ::2] = im[..., 1::2] = re[..., ::2] + im[..., 1::2]
        im[..., ::2] -= re[..., 1::2]
        re[..., 1::2] = -im[..., ::2]
    metric = space.metric_of(like)
    if metric is not None:
        scatter = metric(scatter.reshape(-1, width)).reshape(scatter.shape)
    return leading_eigenvectors(scatter)


def refined(centres: Collection, source: Source, clusters: Array) -> Collection:
    """The centres, with the listed lines at the leading eigenvectors of their rows."""

    def times_scatter(vectors: Array, which: Array) -> Array:
        sums = source.products(space.centred(centres, vectors), clusters[which])
        return space.centred(centres, source.grid.averages(sums))

    vectors = leading_vectors(
        times_scatter,
        space.vectors_of(centres)[clusters].astype(np.float64),
        space.metric_of(centres),
        16 * float(np.finfo(centres.dtype).eps),
    )
    return space.replaced(centres, clusters, space.from_vectors(centres, vectors))


def refilled(centres: Collection, source: Source, empty: Array) -> tuple[Collection, bool]:
    """Move the centres of empty clusters to the rows that are farthest from their own.

    Also returns whether any row was left to move one to.
    """
    source.measure_gaps(centres)
    rows: list[Collection] = []
    for _ in empty:
        gap, row = source.widest_gap()
        if not gap > space.resolution(row)[0] ** 2:
            break
        source.add_centre(row)
        rows.append(row)
    # The rest copy a centre in use, so that rounding cannot draw rows back and forth.
    in_use = np.setdiff1d(np.arange(len(centres)), empty)[0]
    copies = centres[np.full(len(empty) - len(rows), in_use)]
    return space.replaced(centres, empty, centres.concat([*rows, copies])), bool(rows)
