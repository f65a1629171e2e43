"""The leading eigenvectors of several operators at once, by Lanczos' method.

One pass over the rows multiplies a vector by every cluster's scatter matrix, so all the
clusters take their steps together. The arithmetic avoids BLAS, whose threads are not ours.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dissim._kernels.lloyd import leading_eigenvectors
from dissim._types import Array

# Multiplies one vector by each of the operators that are listed.
Operators = Callable[[Array, Array], Array]

_BASIS_BYTES, _FEWEST_STEPS, _MOST_STEPS = 1 << 28, 6, 24
# Only eigenvalues too close for their order to matter need more.
_MOST_RESTARTS = 40
_NUDGE = 1e-3


def leading_vectors(
    operators: Operators, start: Array, metric: Callable[[Array], Array] | None, tolerance: float
) -> Array:
    """Improve each row of `start`, until its residual is within `tolerance` of its eigenvalue.

    The operators are positive semidefinite under the inner product ``x · metric(y)``.
    """

    def inner(x: Array, y: Array) -> Array:
        products: Array = np.einsum("kd,kd->k", x, y if metric is None else metric(y))
        return products[:, np.newaxis]

    def unit(x: Array) -> Array:
        lengths = np.sqrt(inner(x, x))
        scaled: Array = x / np.where(lengths > 0, lengths, 1)
        return scaled

    # A start at right angles to the leading vector would never find it. The nudge goes through
    # the operator, so that it stays within the span of the rows.
    pending = np.arange(len(start))
    noise = np.random.default_rng(0).standard_normal(start.shape[1])
    nudge = unit(operators(unit(np.tile(noise, (len(start), 1))), pending))
    vectors = unit(unit(operators(start, pending)) + _NUDGE * nudge)
    for _ in range(_MOST_RESTARTS):
        if len(pending):
            pending = _improve(operators, vectors, pending, inner, tolerance)
            vectors = unit(vectors)
    return np.where(vectors.any(axis=1, keepdims=True), vectors, start)


def _improve(
    operators: Operators,
    vectors: Array,
    pending: Array,
    inner: Callable[[Array, Array], Array],
    tolerance: float,
) -> Array:
    """One run of the recurrence, changing `vectors` in place; returns those still pending."""
    steps = min(max(_BASIS_BYTES // vectors.nbytes, _FEWEST_STEPS), _MOST_STEPS)
    basis = [vectors[pending]]
    tridiagonal = np.zeros((len(pending), steps + 1, steps + 1))
    for step in range(steps):
        residual = operators(basis[-1], pending)
        if step:
            residual -= tridiagonal[:, step, step - 1, np.newaxis] * basis[-2]
        diagonal = inner(residual, basis[-1])
        residual -= diagonal * basis[-1]
        length = np.sqrt(abs(inner(residual, residual)))
        tridiagonal[:, step, step] = diagonal[:, 0]
        tridiagonal[:, step, step + 1] = tridiagonal[:, step + 1, step] = length[:, 0]
        mixes = leading_eigenvectors(tridiagonal[:, : step + 1, : step + 1].copy())
        scale = tridiagonal.max(axis=(1, 2)) * abs(mixes).max(axis=1)
        is_done = length[:, 0] * abs(mixes[:, -1]) <= tolerance * scale
        ready = is_done | (step == steps - 1)
        if ready.any():
            parts = zip(mixes[ready].T, basis, strict=True)
            vectors[pending[ready]] = sum(mix[:, np.newaxis] * axis[ready] for mix, axis in parts)
        if ready.all():
            break
        if is_done.any():
            basis = [axis[~is_done] for axis in basis]
            pending, tridiagonal = pending[~is_done], tridiagonal[~is_done]
            residual, length = residual[~is_done], length[~is_done]
        basis.append(residual / length)
    unfinished: Array = pending[~is_done]
    return unfinished
