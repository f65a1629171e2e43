"""The sufficient statistics of a Lloyd step: sums per cluster that never round.

Each term is cut into a few parts that lie on fixed grids, so coarse that no sum of one part per
row can round. Sums therefore have the same bits in any order, on any workers and over any
chunks, and a row that leaves a cluster is taken out without a trace.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from dissim import _clusters, _memory, _sparse
from dissim._collection import Collection
from dissim._kernels import lloyd
from dissim._kmeans import space
from dissim._types import Array
from dissim._uncertain import Uncertain
from dissim._unit import as_reals

# Terms this many binary orders below the largest no longer count in full.
_MOST_BITS = 280
# Those before a step and after it, and as much again for centres and their updates.
_COPIES_OF_SUMS = 4
# Up to these sizes, each cluster of lines keeps its scatter matrix.
WIDEST_SCATTER, _MOST_SCATTER_ENTRIES = 64, 1 << 18


class Extent(NamedTuple):
    """The number of rows, and the range of the nonzero magnitudes of their values and weights."""

    rows: int
    least: float
    most: float
    lightest: float
    heaviest: float

    @classmethod
    def of(cls, A: Collection, weights: Array | None, workers: int | None) -> Extent:
        ranges = [(math.inf, 0.0)]
        if not isinstance(A, Uncertain) and A._fields["dual"] is None is A._fields.get("fills"):
            ranges.append((1.0, 1.0))
        elif A._is_sparse:
            values = as_reals(_sparse.shifted(A._fields, A._settings["inner"]).data)
            ranges += [(1.0, 1.0), lloyd.magnitudes(values)]
        else:
            vectors = space.vectors_of(A)
            _clusters.share_out(
                lambda rows: ranges.append(lloyd.magnitudes(vectors[rows])),
                len(A),
                vectors.shape[1],
                workers,
            )
        leasts, mosts = zip(*ranges, strict=True)
        lightest, heaviest = (1.0, 1.0) if weights is None else lloyd.magnitudes(weights)
        return cls(len(A), min(leasts), max(mosts), lightest, heaviest)

    def merge(self, other: Extent) -> Extent:
        return Extent(
            self.rows + other.rows,
            min(self.least, other.least),
            max(self.most, other.most),
            min(self.lightest, other.lightest),
            max(self.heaviest, other.heaviest),
        )


class Grid(NamedTuple):
    """What is summed and how; every chunk of one collection uses the same."""

    terms: str  # "rows", "scatter" or "products"
    size: int  # terms per row
    rounders: Array
    scale: float  # of the terms
    weight_scale: float

    @classmethod
    def covering(cls, extent: Extent, like: Collection, k: int) -> Grid:
        width = like.shape[1] * (2 if like.dtype.kind == "c" else 1)
        precision = np.finfo(like.dtype)
        top = max(_exponent(extent.most), -1000)
        bits = precision.nmant + 2 + _exponent(extent.heaviest) - _exponent(extent.lightest)
        if isinstance(like, Uncertain):
            if 2 * extent.most * math.sqrt(width) > math.sqrt(precision.max):
                raise ValueError(
                    f"A has a mean of {extent.most:.3g}, whose squared distances can overflow "
                    f"{like.dtype}; divide the features by a common scale="
                )
            terms, size = "rows", width
            bits += top - _exponent(min(extent.least, extent.most))
        else:
            top, bits = 2 * max(top, 1), bits + 8
            is_narrow = width <= WIDEST_SCATTER and k * width**2 <= _MOST_SCATTER_ENTRIES
            terms, size = "products", width
            if is_narrow:
                terms, size = "scatter", scatter_places(width).item(-1) // 16 * 16 + 16
        step = min(52 - extent.rows.bit_length(), 50)
        folds = math.ceil(min(bits, _MOST_BITS) / step)
        check_centres_fit(k, size, _COPIES_OF_SUMS * folds)
        weight_scale = 2.0 ** -max(_exponent(extent.heaviest), -1000)
        return cls(terms, size, _rounders(step, folds), 2.0**-top, weight_scale)

    def zeros(self, clusters: int) -> Array:
        """Each fold of a cluster takes whole cache lines, and ends with the sum of the weights."""
        return lloyd.aligned_zeros(clusters, len(self.rounders), self.size // 8 * 8 + 8)

    def averages(
        self, sums: Array, clusters: Array, workers: int | None, into: Array | None = None
    ) -> Array:
        """The listed clusters' mean terms; for lines, only up to a factor.

        They go `into` their own rows of an array for all the clusters, if there is one.
        """
        out = np.empty((len(clusters), self.size)) if into is None else into
        places = np.arange(len(clusters), dtype=np.int64) if into is None else clusters
        work = functools.partial(lloyd.averages, self, sums, clusters, places, out)
        _clusters.share_out(work, len(clusters), self.size * len(self.rounders), workers)
        return out


@functools.cache
def _rounders(step: int, folds: int) -> Array:
    return np.array([math.ldexp(1.5, 52 - step * fold) for fold in range(1, folds + 1)])


@functools.cache
def scatter_places(width: int) -> Array:
    """Where each entry of a scatter matrix lies among the terms: a triangle of 4 × 4 blocks."""
    features = np.arange(width)
    row, col = np.maximum.outer(features, features), np.minimum.outer(features, features)
    places: Array = (row // 4 * (row // 4 + 1) // 2 + col // 4) * 16 + row % 4 * 4 + col % 4
    return places


def check_centres_fit(k: int, width: int, copies: int) -> None:
    if (size := 8 * k * width * copies) > _memory.machine_bytes():  # wording takes a while
        _memory.check_fits(
            size,
            f"kmeans with k = {k:,} dense centres of {width:,} values",
            "use fewer clusters, or drop the columns that few rows use",
        )


def _exponent(value: float) -> int:
    """An e with value ≤ 2**e, and no more than twice too large."""
    mantissa, exponent = math.frexp(value)
    return exponent - (mantissa == 0.5)


class Statistics(NamedTuple):
    """Per cluster, the grid's sums and whether a row came or went."""

    sums: Array
    changed: Array

    def merge(self, other: Statistics) -> Statistics:
        return Statistics(self.sums + other.sums, self.changed | other.changed)
