"""Sparse rows, from a SciPy matrix to the result. The peers are handed rows of unit length."""

import hardware
import numpy as np
import pytest
import texts
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import safe_sparse_dot
from sparse_dot_topn import sp_matmul, sp_matmul_topn

from dissim import Directions, Index, cdist, knn, paired, within

MAKERS = {"names": texts.name_trigrams, "documents": texts.documents}


def top(x, y, count, threshold=None):
    return sp_matmul_topn(x, y.T, count, threshold, sort=True, n_threads=hardware.WORKERS)


@pytest.mark.parametrize(
    ("kind", "count", "threshold"),
    [
        ("names", 40_000, 0.8),
        ("names", 100_000, 0.8),
        ("names", 40_000, 0.5),
        ("documents", 10_000, 0.5),
    ],
)
def test_self_join(compare, kind, count, threshold, dtype, rng):
    x = MAKERS[kind](rng, count, dtype)
    # The peer is told the least top_n that loses no pair.
    most = int(np.diff(within(Directions(x), min_cos=threshold).indptr).max()) + 1
    compare(
        lambda: within(Directions(x), min_cos=threshold),
        {"sparse_dot_topn": lambda: top(x, x, most, threshold)},
        3 if threshold == 0.8 else 1,
    )


@pytest.mark.parametrize(("kind", "count"), [("names", 40_000), ("documents", 20_000)])
def test_knn(compare, kind, count, dtype, rng):
    rows = MAKERS[kind](rng, count + 4000, dtype)
    x, y = rows[:4000], rows[4000:]
    brute = NearestNeighbors(n_neighbors=10, metric="cosine", n_jobs=hardware.WORKERS)
    compare(
        lambda: knn(x, Directions(y), k=10, form="cos"),
        {
            "sparse_dot_topn": lambda: top(x, y, 10),
            "scikit-learn": lambda: brute.fit(y).kneighbors(x),
        },
        1,
    )


def test_one_query(compare, rng):
    rows = texts.name_trigrams(rng, 100_001, np.float32)
    query, index, columns = rows[:1], Index(Directions(rows[1:])), rows[1:].T.tocsr()
    compare(
        lambda: index.knn(query, k=10, form="cos"),
        {"sparse_dot_topn": lambda: sp_matmul_topn(query, columns, 10, sort=True)},
    )


@pytest.mark.parametrize("kind", MAKERS)
def test_cdist(compare, kind, dtype, rng):
    rows = MAKERS[kind](rng, 8000, dtype)
    x, y = rows[:4000], rows[4000:]
    compare(
        lambda: cdist(Directions(x), y, form="cos"),
        {
            "scikit-learn": lambda: safe_sparse_dot(x, y.T, dense_output=True),
            "sparse_dot_topn": lambda: sp_matmul(x, y.T, n_threads=hardware.WORKERS).toarray(),
            "SciPy": lambda: (x @ y.T).toarray(),
        },
        1,
    )


@pytest.mark.parametrize("order", ["sparse_first", "dense_first"])
def test_cdist_with_dense(compare, order, dtype, rng):
    x = texts.documents(rng, 20_000, dtype, vocabulary=10_000)
    centres = rng.random((200, x.shape[1]), dtype)
    a, b = (x, centres) if order == "sparse_first" else (centres, x)
    compare(
        lambda: cdist(Directions(a), b, form="cos"),
        {"SciPy": lambda: a @ b.T, "scikit-learn": lambda: cosine_similarity(a, b)},
        1,
    )


def test_knn_of_dense_queries(compare, dtype, rng):
    x = texts.documents(rng, 20_000, dtype, vocabulary=10_000)
    queries = rng.random((500, x.shape[1]), dtype)
    compare(
        lambda: knn(queries, Directions(x), k=10, form="cos"),
        {"SciPy": lambda: np.argpartition(queries @ x.T, -10)},
        1,
    )


def test_paired(compare, rng):
    rows = texts.documents(rng, 40_000, np.float64)
    x, y = rows[:20_000], rows[20_000:]
    compare(
        lambda: paired(Directions(x), y, form="cos"), {"SciPy": lambda: x.multiply(y).sum(axis=1)}
    )
