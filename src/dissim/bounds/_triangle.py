"""How much longer a detour is than the direct sine."""

import functools
from typing import Any, NamedTuple

import numpy as np

from dissim import _gate
from dissim import _parameters as check
from dissim._directions import Directions
from dissim._kernels.bounds import split_detours
from dissim._operands import operands
from dissim._types import Array
from dissim.bounds._space import EPS, Space, widened
from dissim.bounds._sparse_rows import dense


class TriangleError(NamedTuple):
    """The excess of a detour through Y, whose projection on the span of W and X is Y*.

    Attributes
    ----------
    total : ndarray
        d(W,Y) + d(Y,X) − d(W,X): the sum of the next two, neither of which is negative.
    out_of_plane : ndarray
        What going through Y adds to going through Y*.
    in_plane : ndarray
        d(W,Y*) + d(Y*,X) − d(W,X), which is (factor − 1) d(W,X).
    height : ndarray
        The sine between Y and the span: the paper's "raise".
    factor : ndarray
        |α| + |β| for the unit vector Y* = αW + βX.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.triangle_error([1, 0], [1, 1], [0, 1]).factor.round(4)
    array([1.4142])
    """

    total: Array
    out_of_plane: Array
    in_plane: Array
    height: Array
    factor: Array


def triangle_error(w: Any, y: Any, x: Any) -> TriangleError:
    """Split d(W,Y) + d(Y,X) − d(W,X) into its parts out of and in the span of W and X.

    This is section 4 of the paper, and Property 4.1. If Y is orthogonal to the span, or W and X
    are one line, the whole error is out of the plane.

    Parameters
    ----------
    w, y, x : Directions or array_like
        Triangles, row by row. A single row or vector stands for all rows. Plain arrays take the
        ``center`` and ``inner`` of a collection beside them.

    Returns
    -------
    TriangleError
        Five float64 vectors, with one entry for each triangle.

    Examples
    --------
    >>> from dissim import bounds
    >>> error = bounds.triangle_error([1, 0, 0], [[1, 1, 0], [1, 0, 1]], [0, 1, 0])
    >>> error.in_plane.round(4), error.out_of_plane.round(4)
    (array([0.4142, 0.    ]), array([0.    , 0.7071]))
    """
    given = {"w": w, "y": y, "x": x}
    like = next((each for each in given.values() if isinstance(each, Directions)), None)
    if like is None:
        first = _gate.as_numbers(w, "w", allow_complex=True)
        like = _plain(first.shape[-1] if first.ndim else 1, first.dtype.kind == "c")
    space, eps, rows = Space(like), EPS, []
    for name, each in given.items():
        if type(each) is np.ndarray and each.dtype.kind == "f" and like.dtype.char == "d":
            each = widened(each)  # rows of the collection's own dtype are read sooner
        corner: Any = each if hasattr(each, "_key") else like._like(each, name)
        eps = max(eps, float(np.finfo(corner.dtype).eps))
        corner = operands(like, corner, "triangle_error", None)[1]
        if np.count_nonzero(corner.undefined):
            check.require(~corner.undefined, name, "has no direction; drop the row")
        rows.append(dense(corner))
    counts = list(map(len, rows))
    several = set(counts) - {1}
    if len(several) > 1:
        raise ValueError(f"w, y and x must have the same number of rows, or one, not {counts}")
    dtype = np.result_type(*rows)
    rows = [np.ascontiguousarray(each, dtype) for each in rows]
    duals = [np.ascontiguousarray(space.dual(each)) for each in rows]
    fields = np.empty((5, max(several, default=1)))
    split_detours(rows, duals, 4 * eps, space.growth, fields)
    return TriangleError(*fields)


@functools.lru_cache(maxsize=8)
def _plain(features: int, is_complex: bool) -> Directions:
    """What plain arrays are read like, when no collection is beside them."""
    return Directions(np.empty((0, features), complex if is_complex else float))
