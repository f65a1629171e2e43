"""All the pairs within a threshold, from the pairs of each two parts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import TaskRef
from scipy.sparse import csr_array, vstack

from dissim import _memory
from dissim._collection import Collection
from dissim._operands import operands as meeting
from dissim._search.base import Base, check_size
from dissim._search.nearest import sort_rows
from dissim._search.request import Request, threshold_request
from dissim._search.threshold import Join
from dissim._types import Array, Form
from dissim.dask._graph import Graph
from dissim.dask._nearest import ordering
from dissim.dask._operands import operands, search_parts


class Pairs(NamedTuple):
    """Rows of the whole queries and base, and their values."""

    rows: Array
    columns: Array
    values: Array


def within(
    A: Any,
    B: Any = None,
    *,
    radius: float | None = None,
    min_cos: float | None = None,
    form: Form | None = None,
    compute: bool = True,
    progress: bool = False,
) -> Any:
    """`dissim.within` for lazy collections: the same pairs, in the same order, to the bit.

    Parameters
    ----------
    A, B : Uncertain or Directions, lazy or in memory
        One may be a plain or Dask array. Without B, A is joined with itself.
    radius, min_cos, form, progress
        As in memory.
    compute : bool
        If False, return a lazy Dask array whose blocks are CSR arrays of whole rows.

    Returns
    -------
    scipy.sparse.csr_array, (len(A), len(B))
        Zeros are stored, and each row is sorted nearest first.

    Examples
    --------
    >>> import dask.array as da
    >>> import dissim.dask
    >>> dissim.dask.within(dissim.dask.Uncertain(da.asarray([0, 1, 5])), radius=1).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    meta, a, b = operands(A, B, "within")
    count, dtype = len(a if b is None else b), meta._values.dtype
    check_size(max(len(a), count))
    request = threshold_request(meta, radius, min_cos, form)
    queries, base = search_parts(a, b)
    graph = Graph(queries.results, base.results)
    lefts = list(zip(base.results.references, base.starts, strict=True))
    found: list[list[TaskRef]] = [[] for _ in queries.sizes]
    for i, top in enumerate(zip(queries.results.references, queries.starts, strict=True)):
        for j in range(i if b is None else 0, len(lefts)):
            is_own = b is None and i == j
            pairs = graph.add(_pairs, request, *top, None if is_own else lefts[j][0], lefts[j][1])
            found[i].append(pairs)
            if b is None and not is_own:
                found[j].append(graph.add(_mirrored, pairs))
    blocks = [
        graph.add(_as_rows, request, graph.tree(_joined, each), start, (size, count))
        for each, start, size in zip(found, queries.starts, queries.sizes, strict=True)
    ]
    if not compute:
        return graph.array(
            "within", blocks, [queries.sizes, [count]], csr_array((0, 0), dtype=dtype)
        )
    held = graph.results(blocks).hold(progress)
    graph = Graph(held)
    sizes = graph.results(graph.add(getattr, each, "nnz") for each in held.references).gather()
    _memory.check_fits(
        2 * sum(sizes) * (dtype.itemsize + 4),
        f"joining a result of {sum(sizes):,} pairs",
        "tighten the threshold, or pass compute=False and use its blocks where they are",
    )
    return vstack(held.gather(), format="csr")


def _pairs(
    request: Request, a: Collection, a_start: int, b: Collection | None, b_start: int
) -> Pairs:
    a, b = meeting(a, b, "within", 1)
    base, queries = (a, None) if b is None else (b, a)
    block = Join(Base(base, a, request, 1), queries, request, 1).matrix(False)
    rows = np.repeat(np.arange(a_start, a_start + len(a), dtype=np.int32), np.diff(block.indptr))
    return Pairs(rows, block.indices.astype(np.int32, copy=False) + b_start, block.data)


def _mirrored(pairs: Pairs) -> Pairs:
    return Pairs(pairs.columns, pairs.rows, pairs.values)


def _joined(*parts: Pairs) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _as_rows(request: Request, pairs: Pairs, start: int, shape: tuple[int, int]) -> csr_array:
    block = csr_array((request.keys(pairs.values), (pairs.rows - start, pairs.columns)), shape)
    collector = ordering(shape[0], block.data, block.indices)
    starts = block.indptr.astype(np.int64)
    sort_rows(collector, starts, block.nnz, int(np.diff(starts).max(initial=0)), 1)
    return csr_array((request.keys(block.data), block.indices, block.indptr), shape)
