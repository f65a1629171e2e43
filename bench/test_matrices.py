"""Whole matrices from raw arrays: construction and a fresh output are included."""

import faiss
import hardware
import numpy as np
import pytest
from scipy.spatial import distance
from sklearn.metrics.pairwise import euclidean_distances

from dissim import Directions, Uncertain, cdist, pdist

N, M = 4000, 4000
NARROW, WIDE = [2, 8, 16, 32], [33, 64, 128, 512, 2048]
WITHIN_TEN_PERCENT = 1 / 1.1


def sides(rng, d, dtype):
    return [rng.standard_normal((count, d), dtype) for count in (N, M)]


def limit(pairs, d, dtype):
    """The same cores clear the fresh pages and do the arithmetic, so the two add up."""
    size = pairs * np.dtype(dtype).itemsize
    return lambda: hardware.first_touch(size) + hardware.multiply_adds(pairs * d, dtype)


def numpy_sine(x, y):
    u = x / np.linalg.norm(x, axis=1, keepdims=True)
    matrix = u @ (u if y is x else y / np.linalg.norm(y, axis=1, keepdims=True)).T
    np.square(matrix, out=matrix)
    np.subtract(1, matrix, out=matrix)
    np.maximum(matrix, 0, out=matrix)
    return np.sqrt(matrix, out=matrix)


@pytest.mark.parametrize("d", NARROW + WIDE)
def test_asg(compare, d, dtype, rng):
    x, y = sides(rng, d, dtype)
    s, t = rng.random(N, dtype), rng.random(M, dtype)

    def with_traces(matrix):
        matrix += s[:, None]
        matrix += t
        return matrix

    peers = {"A @ B.T": lambda: x @ y.T}
    if d in NARROW:
        peers = (
            {"faiss": lambda: with_traces(faiss.pairwise_distances(x, y))}
            if dtype is np.float32
            else {}
        )
        peers |= {
            "SciPy": lambda: with_traces(distance.cdist(x, y, "sqeuclidean")),
            "scikit-learn": lambda: with_traces(euclidean_distances(x, y, squared=True)),
        }
    compare(
        lambda: cdist(Uncertain(x, trace=s), Uncertain(y, trace=t)),
        peers,
        2 if d in NARROW else WITHIN_TEN_PERCENT,
        limit(N * M, d, dtype),
    )


@pytest.mark.parametrize("d", NARROW + WIDE)
def test_sine(compare, d, dtype, rng):
    x, y = sides(rng, d, dtype)
    compare(
        lambda: cdist(Directions(x), Directions(y)),
        {"NumPy": lambda: numpy_sine(x, y)} if d in NARROW else {"A @ B.T": lambda: x @ y.T},
        2.5 if d in NARROW else WITHIN_TEN_PERCENT,
        limit(N * M, d, dtype),
    )


@pytest.mark.parametrize("d", [2, 16, 128])
@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_pdist(compare, make, d, dtype, rng):
    x = rng.standard_normal((N, d), dtype)
    peers = {
        "product, squareform": lambda: distance.squareform(x @ x.T, checks=False),
        "general product, squareform": lambda: distance.squareform(x @ x.copy().T, checks=False),
        "SciPy": lambda: distance.pdist(x, "sqeuclidean" if make is Uncertain else "cosine"),
    }
    compare(lambda: pdist(make(x)), peers, 3, limit(N * (N - 1) // 2, d, dtype))


@pytest.mark.parametrize("d", [4, 64, 512])
def test_self_sine(compare, d, dtype, rng):
    x = rng.standard_normal((N, d), dtype)
    peers = {"NumPy": lambda: numpy_sine(x, x), "NumPy, general": lambda: numpy_sine(x, x.copy())}
    compare(lambda: cdist(Directions(x)), peers, None, limit(N * N, d / 2, dtype))


@pytest.mark.parametrize("d", [16, 256])
def test_weighted(compare, d, dtype, rng):
    (x, y), weights = sides(rng, d, dtype), rng.uniform(0.1, 1, d)
    compare(
        lambda: cdist(Directions(x, inner=weights), Directions(y, inner=weights)),
        {"unweighted": lambda: cdist(Directions(x), Directions(y))},
        WITHIN_TEN_PERCENT,
    )


@pytest.mark.parametrize("d", [64, 256])
@pytest.mark.parametrize("form", ["sine", "cos"])
def test_complex(compare, form, d, dtype, rng):
    x, y = (side.view(np.result_type(dtype, 1j)) for side in sides(rng, 2 * d, dtype))
    conjugate = x.conj()
    compare(
        lambda: cdist(Directions(x), Directions(y), form=form),
        {"complex A @ B.T": lambda: conjugate @ y.T},
        1 / 1.2,
        limit(N * M, 4 * d, dtype),
    )
