"""How k-means sees its rows.

Every answer of a source can be merged with those of others, so rows may be spread over machines.
"""

from __future__ import annotations

from typing import Protocol

from dissim._collection import Collection
from dissim._kmeans.sums import Statistics
from dissim._types import Array


class Source(Protocol):
    """Rows, each with a label and a gap: its squared distance to the nearest centre so far."""

    @property
    def labels(self) -> Array: ...

    def assign(self, centres: Collection) -> Statistics:
        """Label each row with its nearest centre. Merged by `Statistics.merge`."""

    def moved(
        self, centres: Collection, statistics: Statistics, clusters: Array, is_last: bool
    ) -> tuple[Collection, Array]:
        """The centres, with the listed ones moved to their rows' mean or leading eigenvector.

        Some lines take one step of the power method instead, and those are returned too.
        """

    def solved(self, centres: Collection, clusters: Array) -> tuple[Collection, Array]:
        """Likewise for lines that took such a step: those returned need Lanczos' method."""

    def times_scatter(self, vectors: Array, clusters: Array) -> Array:
        """Each listed cluster's scatter matrix, up to a factor, times its vector."""

    def cost(self, centres: Collection) -> float:
        """The weighted squared values between rows and their centres. Merged by adding."""

    def measure_gaps(self, centres: Collection | None) -> None:
        """Set the gaps to the rows' own centres; without centres, to 1."""

    def total_gap(self) -> float:
        """The weighted sum of the gaps. Merged by adding."""

    def rows_at(self, positions: Array) -> Collection:
        """The rows in whose weighted gaps, laid end to end, these positions fall."""

    def widest_gap(self) -> tuple[float, Collection]:
        """The first of the rows with the widest gap, among those with weight."""

    def gaps_with(self, candidates: Collection) -> Array:
        """The total gap if each candidate were a centre too. Merged by adding."""

    def add_centre(self, centre: Collection, is_first: bool = False) -> None:
        """Narrow the gaps to this one centre."""
