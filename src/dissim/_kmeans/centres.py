"""Centres from the merged statistics of a Lloyd step."""

from __future__ import annotations

import abc

import numpy as np

from dissim import _clusters
from dissim._collection import Collection
from dissim._kernels.lines import leading_eigenvectors
from dissim._kmeans import space
from dissim._kmeans.lanczos import leading_vectors
from dissim._kmeans.source import Source
from dissim._kmeans.sums import Grid, Statistics, scatter_places
from dissim._types import Array


class FromSums(abc.ABC):
    """The part of a `Source` that takes centres from sums on a grid."""

    grid: Grid
    _workers: int | None = 1

    @abc.abstractmethod
    def products(self, vectors: Array, clusters: Array) -> Array:
        """For each listed cluster and its vector v, the sums of w u ⟨u, v⟩. Merged by adding."""

    def moved(
        self, centres: Collection, statistics: Statistics, clusters: Array, is_last: bool
    ) -> tuple[Collection, Array]:
        grid, sums, workers = self.grid, statistics.sums, self._workers
        if grid.terms == "rows":
            means = grid.averages(
                sums, clusters, workers, space.values_to_change(centres, clusters)
            )
            return space.with_values(centres, "mean", means), clusters[:0]
        behind = clusters if grid.terms == "products" else clusters[:0]
        return _moved_lines(centres, sums, grid, clusters, workers), behind

    def solved(self, centres: Collection, clusters: Array) -> tuple[Collection, Array]:
        return centres, clusters

    def times_scatter(self, vectors: Array, clusters: Array) -> Array:
        every = np.arange(len(clusters), dtype=np.int64)
        return self.grid.averages(self.products(vectors, clusters), every, self._workers)


def _moved_lines(
    centres: Collection, sums: Array, grid: Grid, clusters: Array, workers: int | None
) -> Collection:
    vectors = grid.averages(sums, clusters, workers)
    if grid.terms == "scatter":
        vectors = _best_lines(vectors, centres, workers)
    else:
        space.centred(centres, vectors)
    fields = space.fields_from(centres, vectors, workers)
    if fields["undefined"].any():  # at right angles to every row
        is_moved = ~fields["undefined"]
        fields = {name: None if rows is None else rows[is_moved] for name, rows in fields.items()}
        clusters = clusters[is_moved]
    return space.replaced(centres, clusters, fields)


def _best_lines(terms: Array, like: Collection, workers: int | None) -> Array:
    """Solves S M c = λ c, for each scatter matrix S and the inner product's M."""
    width, metric = space.vectors_of(like).shape[1], space.metric_of(like)
    lines = np.empty((len(terms), width))

    def solve(clusters: slice) -> None:
        scatter = terms[clusters].take(scatter_places(width), axis=1)
        if like.dtype.kind == "c":  # a row u stands for iu too
            re, im = scatter[:, ::2], scatter[:, 1::2]
            re[..., ::2] = im[..., 1::2] = re[..., ::2] + im[..., 1::2]
            im[..., ::2] -= re[..., 1::2]
            re[..., 1::2] = -im[..., ::2]
        if metric is not None:
            scatter = metric(scatter.reshape(-1, width)).reshape(scatter.shape)
        lines[clusters] = leading_eigenvectors(scatter)

    _clusters.share_out(solve, len(terms), 2 * width**3, workers)
    return lines


def refined(
    centres: Collection, source: Source, clusters: Array, workers: int | None
) -> Collection:
    """The centres, with the listed lines at the leading eigenvectors of their rows."""
    centres, clusters = source.solved(centres, clusters)
    if not len(clusters):
        return centres

    def times_scatter(vectors: Array, which: Array) -> Array:
        vectors = space.centred(centres, vectors)
        return space.centred(centres, source.times_scatter(vectors, clusters[which]))

    vectors = leading_vectors(
        times_scatter,
        space.vectors_of(centres)[clusters].astype(np.float64, copy=False),
        space.metric_of(centres),
        16 * _clusters.precision_of(centres.dtype)[0],
        workers,
    )
    return space.replaced(centres, clusters, space.fields_from(centres, vectors, workers))


def refilled(centres: Collection, source: Source, empty: Array) -> tuple[Collection, bool]:
    """Move the centres of empty clusters to the rows that are farthest from their own.

    Also returns whether any row was left to move one to.
    """
    source.measure_gaps(centres)
    rows: list[Collection] = []
    for _ in empty:
        gap, row = source.widest_gap()
        if not gap > space.resolution(row) ** 2:
            break
        source.add_centre(row)
        rows.append(row)
    # The rest copy a centre in use, so that rounding cannot draw rows back and forth.
    in_use = np.count_nonzero(empty == np.arange(len(empty)))
    copies = centres[np.full(len(empty) - len(rows), in_use)]
    return space.replaced(centres, empty, centres.concat([*rows, copies])._fields), bool(rows)
