"""Finds the leading principal directions, if projecting on them would speed a search up.

Only speed depends on anything here: the bound holds for any orthonormal basis.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.screen import Frame, orthonormalize
from dissim._matrix import cdist
from dissim._products import products
from dissim._search.job import vector_speed, verify_cycles
from dissim._search.request import Request
from dissim._types import Array

_RANKS = (16, 32, 48, 64, 96, 128, 192, 256)
_SAMPLE_ROWS, _SAMPLE_QUERIES, _GLANCE_ROWS = 1024, 24, 48
# A search for k neighbours spends most of its time with a reach that holds a few times as many.
_STREAMING = 3
# The screen's error, as a share of the product of the two lengths.
_SCREEN_ERROR = 0.03


class Placement(NamedTuple):
    """The arguments of a `Frame` that come before its basis."""

    centre: Array | None
    aligns: bool
    scale: float
    least_trace: float


def screen_cycles(features: int) -> float:
    return 0.5 + features / (50 * vector_speed())


def scattered(count: int, wanted: int) -> Array:
    """Distinct rows, spread evenly but with no period that the data might share."""
    if count <= wanted:
        return np.arange(count)
    cells = np.arange(wanted)
    return cells * count // wanted + (cells * 0.6180339887 % 1 * (count // wanted)).astype(np.int64)


def basis_for(
    base: Collection,
    queries: Collection,
    request: Request,
    placement: Placement,
    workers: int | None,
) -> Array | None:
    width = base._rows.shape[1]
    ranks = [rank for rank in _RANKS if 2.5 * rank <= width]
    pairs = len(base) * len(queries) / (2 if queries is base else 1)
    # Finding the basis, and projecting, must cost a small part of the plain scan.
    while ranks and pairs * screen_cycles(width) < ranks[-1] * width * (
        (len(base) + len(queries)) / 8 + 4 * _SAMPLE_ROWS + 16 * ranks[-1]
    ):
        ranks.pop()
    if not ranks or request.k * _STREAMING * 16 > len(base):
        return None
    frame = Frame(base._rows, *placement)
    glance = _unit(frame.embed(base._rows, False, scattered(len(base), _GLANCE_ROWS)))
    # Random unit rows that span d dimensions evenly have a mean squared cosine of 1 / d.
    cos2 = np.square(products(glance, glance, 1))[np.triu_indices(len(glance), 1)].mean()
    if cos2 * min(width / 3, 1.5 * ranks[-1]) < 1:
        return None

    chosen = scattered(len(base), _SAMPLE_ROWS)
    basis = _leading_directions(_unit(frame.embed(base._rows, False, chosen)), ranks[-1], workers)
    *shares, inevitable = _surviving_shares(
        base, chosen, queries, request, placement, basis, ranks, workers
    )
    costs = [
        screen_cycles(rank) + (share - inevitable) * verify_cycles(width)
        for rank, share in zip(ranks, shares, strict=True)
    ]
    if min(costs) > 0.75 * screen_cycles(width):
        return None
    rank = ranks[np.argmin(costs)]
    # Bytes serve best when every coordinate is about as large, which a random rotation sees to.
    rotation = np.random.default_rng(0).standard_normal((rank, rank))
    orthonormalize(rotation)
    return products(rotation, basis[:rank].T, workers).astype(np.float32)


def _unit(lines: Array) -> Array:
    with np.errstate(all="ignore"):
        unit: Array = lines / np.sqrt(np.einsum("ij,ij->i", lines, lines))[:, np.newaxis]
    unit[~np.isfinite(unit).all(axis=1)] = 0
    return unit


def _leading_directions(sample: Array, rank: int, workers: int | None) -> Array:
    """Subspace iteration. Each leading part of the result spans a good subspace of its own size."""
    transposed = np.ascontiguousarray(sample.T)
    basis = sample[scattered(len(sample), rank)]
    for _ in range(2):
        weights = products(basis.astype(np.float32), sample, workers)
        basis = products(weights, transposed, workers).astype(np.float64)
        orthonormalize(basis)
    return np.pad(basis, ((0, rank - len(basis)), (0, 0)))


def _surviving_shares(
    base: Collection,
    chosen: Array,
    queries: Collection,
    request: Request,
    placement: Placement,
    basis: Array,
    ranks: list[int],
    workers: int | None,
) -> list[float]:
    """Estimates of the share of pairs let through at each rank, and lastly without projecting."""
    probes = queries[scattered(len(queries), _SAMPLE_QUERIES)]
    keys = np.full(len(probes), request.limit, base._values.dtype)
    if request.k:
        values = cdist(probes, base, form=request.form, workers=workers)
        keys[:] = np.partition(request.keys(values), _STREAMING * request.k)[
            :, _STREAMING * request.k
        ]
    collector = Collector(probes._rows, base._rows, request.form, "nearest", k=1, keys=keys)
    reach = np.array([collector.reach(i) for i in range(len(probes))])

    frame = Frame(base._rows, *placement)
    others = np.setdiff1d(scattered(len(base), 2 * _SAMPLE_ROWS - 1), chosen)[:_SAMPLE_ROWS]
    x = frame.embed(probes._rows, True, np.arange(len(probes)))
    x = x[:: len(x) // len(probes)]
    y = frame.embed(base._rows, False, others if len(others) else chosen)
    with np.errstate(all="ignore"):
        x2, y2 = (np.einsum("ij,ij->i", lines, lines) for lines in (x, y))
        zx, zy = (products(lines, basis.astype(np.float32), workers) for lines in (x, y))
        lengths = x2[:, np.newaxis] + y2 if placement.centre is not None else 2
        room = (reach - placement.least_trace) * placement.scale * placement.scale
        needed = (lengths - room[:, np.newaxis]) / 2 - _SCREEN_ERROR * np.sqrt(np.outer(x2, y2))
        shares = []
        for left, right in [*((zx[:, :rank], zy[:, :rank]) for rank in ranks), (x, y)]:
            lost = np.outer(
                np.maximum(x2 - np.square(left).sum(axis=1), 0),
                np.maximum(y2 - np.square(right).sum(axis=1), 0),
            )
            product = products(left, right, 1)
            largest = np.sqrt(lost) + (abs(product) if request.ignores_sign(base) else product)
            shares.append(1 - float((largest < needed).mean()))
    return shares
