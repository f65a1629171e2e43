"""The leading eigenvectors of several operators at once, by Lanczos' method.

One pass over the rows multiplies a vector by every cluster's scatter matrix, so all the
clusters take their steps together. The arithmetic avoids BLAS, whose threads are not ours.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from dissim import _clusters
from dissim._kernels.lines import add_multiples, leading_eigenvectors
from dissim._types import Array

# Multiplies one vector by each of the operators that are listed.
Operators = Callable[[Array, Array], Array]
Metric = Callable[[Array], Array] | None

_BASIS_BYTES, _FEWEST_STEPS, _MOST_STEPS = 1 << 28, 6, 24
# Only eigenvalues too close for their order to matter need more.
_MOST_RESTARTS = 40
_NUDGE = 1e-3


def leading_vectors(
    operators: Operators, start: Array, metric: Metric, tolerance: float, workers: int | None
) -> Array:
    """Improve each row of `start`, until its residual is within `tolerance` of its eigenvalue.

    The operators are positive semidefinite under the inner product ``x · metric(y)``.
    """
    # A start at right angles to the leading vector would never find it. The nudge goes through
    # the operator, so that it stays within the span of the rows.
    pending = np.arange(len(start))
    noise = _unit(np.random.default_rng(0).random((1, start.shape[1])) - 0.5, metric)
    nudge = _unit(operators(np.broadcast_to(noise, start.shape).copy(), pending), metric)
    vectors = _unit(operators(start, pending), metric)
    add_multiples(vectors, np.full(len(start), _NUDGE), nudge, pending)
    del nudge
    for _ in range(_MOST_RESTARTS):
        if len(pending):
            pending = _improve(
                operators, _unit(vectors, metric), pending, metric, tolerance, workers
            )
    return np.where(vectors.any(axis=1, keepdims=True), vectors, start)


def _inner(x: Array, y: Array, metric: Metric) -> Array:
    products: Array = np.einsum("kd,kd->k", x, y if metric is None else metric(y))
    return products


def _normalise(x: Array, metric: Metric) -> Array:
    """Bring the rows that are not zero to length 1, in place; return their lengths."""
    lengths: Array = np.sqrt(abs(_inner(x, x, metric)))
    x *= 1 / np.where(lengths > 0, lengths, 1)[:, np.newaxis]
    return lengths


def _unit(x: Array, metric: Metric) -> Array:
    _normalise(x, metric)
    return x


def _improve(
    operators: Operators,
    vectors: Array,
    pending: Array,
    metric: Metric,
    tolerance: float,
    workers: int | None,
) -> Array:
    """One run of the recurrence, changing `vectors` in place; returns those still pending."""
    steps = min(max(_BASIS_BYTES // vectors.nbytes, _FEWEST_STEPS), _MOST_STEPS)
    # Each step's vectors, and the operators that they belong to.
    basis = [(vectors[pending], pending)]
    tridiagonal = np.zeros((len(pending), steps + 1, steps + 1))
    for step in range(steps):
        residual = operators(basis[-1][0], pending)
        recur = functools.partial(_recur, residual, basis, tridiagonal, metric)
        _clusters.share_out(recur, len(pending), 4 * vectors.shape[1], workers)
        mixes = leading_eigenvectors(tridiagonal[:, : step + 1, : step + 1].copy())
        scale = tridiagonal.max(axis=(1, 2)) * abs(mixes).max(axis=1)
        is_done = tridiagonal[:, step, step + 1] * abs(mixes[:, -1]) <= tolerance * scale
        is_ready = is_done | (step == steps - 1)
        if is_ready.any():
            ready = pending[is_ready]
            mixed = np.zeros((len(ready), vectors.shape[1]))
            for mix, (axes, owners) in zip(mixes[is_ready].T, basis, strict=True):
                add_multiples(mixed, mix, axes, owners.searchsorted(ready))
            vectors[ready], pending = mixed, pending[~is_done]
            if is_ready.all():
                break
            tridiagonal, residual = tridiagonal[~is_done], residual[~is_done]
        basis.append((residual, pending))
    return pending


def _recur(
    residual: Array,
    basis: list[tuple[Array, Array]],
    tridiagonal: Array,
    metric: Metric,
    part: slice,
) -> None:
    """Turn some of the last vectors' products into the next vectors, noting the coefficients."""
    step, (last, pending) = len(basis) - 1, basis[-1]
    residual, last, tridiagonal = residual[part], last[part], tridiagonal[part]
    if step:
        earlier, owners = basis[-2]
        places = owners.searchsorted(pending[part])
        add_multiples(residual, -tridiagonal[:, step, step - 1], earlier, places)
    tridiagonal[:, step, step] = diagonal = _inner(residual, last, metric)
    add_multiples(residual, -diagonal, last, np.arange(len(last)))
    tridiagonal[:, step, step + 1] = tridiagonal[:, step + 1, step] = _normalise(residual, metric)
