"""Geometry in a collection's inner product, in double precision."""

from typing import Any

import numpy as np

from dissim import _inner
from dissim._directions import Directions
from dissim._kernels.screen import orthonormalize
from dissim._types import Array

EPS = float(np.finfo(np.float64).eps)


def widened(rows: Array) -> Array:
    return rows.astype(np.promote_types(rows.dtype, np.float64), copy=False)


def narrowed(factor: Array, rows: Any) -> Array:
    """A factor that will not widen dense rows when it multiplies them."""
    return factor.astype(rows.dtype, copy=False) if isinstance(rows, np.ndarray) else factor


def squares(rows: Array) -> Array:
    """The plain squared length of each row."""
    lengths: Array = np.vecdot(rows, rows).real
    return lengths


def above_rounding(sizes: Array) -> Array:
    """Which singular values, or eigenvalues, are more than the greatest one's rounding."""
    return sizes > 8 * len(sizes) * EPS * max([0.0, *sizes.tolist()])


def spanning(rows: Array) -> Array:
    """Plainly orthonormal rows, or zeros, that span these and perhaps their rounding."""
    if rows.dtype.kind == "c":
        return np.linalg.qr(rows.T).Q.T
    basis = np.array(rows, order="C")
    orthonormalize(basis)
    return basis


class Space:
    """The product ⟨u, v⟩ = uᴴ M v on rows in the coordinates of `Directions._unit`."""

    def __init__(self, collection: Directions) -> None:
        self.matrix = _inner.matrix_of(collection._settings["inner"])
        # Rounding errors in ⟨u, u⟩ are in proportion to |u|ᵀ |M| |u|, at most this times uᴴu.
        self.growth = 1.0 if self.matrix is None else float(abs(self.matrix).sum(axis=1).max())

    def dual(self, rows: Array) -> Array:
        return rows if self.matrix is None else (self.matrix @ rows.T).T

    def paired(self, a: Array, b: Array) -> Array:
        products: Array = np.vecdot(a, self.dual(b))
        return products

    def coordinates(self, basis: Array, rows: Any) -> Array:
        """⟨basis[k], rows[i]⟩ at [i, k]."""
        products: Array = rows @ self.dual(basis).conj().T
        return products

    def orthonormal(self, rows: Array) -> Array:
        """Orthonormal rows with the same span, less any direction that is only rounding."""
        columns, sizes, _ = np.linalg.svd(rows.T, full_matrices=False)
        return self.straightened(columns.T[above_rounding(sizes)])

    def straightened(self, basis: Array) -> Array:
        """Rows that are plainly orthonormal, made so in this product."""
        if self.matrix is not None:
            for _ in range(2):  # the second pass mends what an ill-conditioned matrix left
                values, vectors = np.linalg.eigh(self.coordinates(basis, basis).T)
                kept = above_rounding(values)
                basis = (vectors[:, kept] / np.sqrt(values[kept])).T @ basis
        return basis
