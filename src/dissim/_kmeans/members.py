"""Lines straight from their rows, where those take little more room than the sums would.

Each cluster is one task, which reads its rows in order, so no sum needs to be exact.
"""

from __future__ import annotations

import numpy as np

from dissim import _clusters
from dissim._collection import Collection
from dissim._directions import Directions
from dissim._kernels import lloyd
from dissim._kernels.lines import cluster_lines
from dissim._kmeans import space
from dissim._kmeans.chunk import Chunk
from dissim._kmeans.sums import WIDEST_SCATTER, Statistics
from dissim._types import Array

# Dask fetches such rows whole, and Ctrl-C waits for a cluster.
_ROWS_PER_CENTRE, _MOST_VALUES = 32, 1 << 25
# Scatter matrices of so few products, and more for each value, are quicker to make than to keep.
_LITTLE_WORK, _VALUE_WORK = 40_000, 9
_TASKS_PER_WORKER = 4


def suits(like: Collection, values: int, k: int) -> bool:
    """Whether rows like these, which store so many values, should be `Members`."""
    width = like.shape[1]
    most = max(_ROWS_PER_CENTRE * k * width, _LITTLE_WORK // (width + _VALUE_WORK))
    return (
        isinstance(like, Directions)
        and values <= min(most, _MOST_VALUES)
        and like.dtype.kind == "f"
        and like._fields["dual"] is None is like._fields.get("fills")
    )


class Members(Chunk):
    """A chunk that has every row, and lists them by cluster instead of summing them."""

    def assign(self, centres: Collection) -> Statistics:
        changed = self._nearest.follow(centres)
        labels = self.labels if self._pull is None else np.where(self._pull > 0, self.labels, -1)
        self._listed, self._ends = lloyd.by_cluster(labels, len(centres))
        self._counts = self._ends[1:] - self._ends[:-1]
        return Statistics(self._counts.astype(np.float64).reshape(-1, 1, 1), changed)

    def moved(
        self, centres: Collection, statistics: Statistics, clusters: Array, is_last: bool
    ) -> tuple[Collection, Array]:
        return self._moved(centres, clusters, is_last)

    def solved(self, centres: Collection, clusters: Array) -> tuple[Collection, Array]:
        return self._moved(centres, clusters, is_last=True)

    def _moved(
        self, centres: Collection, clusters: Array, is_last: bool
    ) -> tuple[Collection, Array]:
        count, width = self._points.shape
        if width <= WIDEST_SCATTER:
            most, behind = width, clusters[:0]
        else:
            # Only sparse rows can be more, and they take the steps that they would if dense.
            most = WIDEST_SCATTER * (is_last or count <= _ROWS_PER_CENTRE * len(centres))
            behind = clusters[self._counts[clusters] > most]
        lines = space.values_to_change(centres, clusters)
        self._multiply(clusters, most, centres._values, lines, True)
        if centres._settings["center"]:
            vectors = space.centred(centres, lines[clusters].astype(np.float64, copy=False))
            return space.replaced(centres, clusters, space.fields_from(centres, vectors)), behind
        return space.with_values(centres, "unit", lines), behind

    def times_scatter(self, vectors: Array, clusters: Array) -> Array:
        out = np.empty(vectors.shape)
        self._multiply(clusters, 0, np.ascontiguousarray(vectors, self._points.dtype), out, False)
        return out

    def _multiply(
        self, clusters: Array, most_solved: int, vectors: Array, out: Array, are_centres: bool
    ) -> None:
        rows = self._points._rows
        members = rows, self._listed, self._ends, self._pull

        def work(span: slice) -> None:
            own = (vectors, out) if are_centres else (vectors[span], out[span])
            cluster_lines(*members, clusters[span], most_solved, *own, are_centres)

        each = rows.shape[1] + 2 * rows.values.size // len(self._counts)
        _clusters.share_out(work, len(clusters), each, self._workers, _TASKS_PER_WORKER)
