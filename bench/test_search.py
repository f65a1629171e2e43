"""Searches from raw arrays: every contender's building is included, unless the case says not."""

import faiss
import hardware
import numpy as np
import pytest
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors
from synthetic import embedding_like, isotropic

from dissim import Directions, Index, Uncertain, knn, within

QUERIES, BASE = 4000, 40_000


def searched(index, base, queries, k):
    index.add(base)
    return index.search(queries, k)


def panorama(base, queries, k):
    """Panorama prunes only after a rotation that puts the energy first."""
    d = base.shape[1]
    rotation = faiss.PCAMatrix(d, d)
    rotation.train(base[: 8 * d])
    return searched(
        faiss.IndexFlatL2Panorama(d, 8), rotation.apply(base), rotation.apply(queries), k
    )


@pytest.mark.parametrize("d", [32, 128, 768])
@pytest.mark.parametrize("kind", [isotropic, embedding_like])
def test_knn(compare, kind, d, dtype, rng):
    x, y = np.split(kind(rng, QUERIES + BASE, d, dtype), [QUERIES])
    if dtype is np.float32:
        peers = {"faiss flat": lambda: faiss.knn(x, y, 10), "Panorama": lambda: panorama(y, x, 10)}
    else:
        brute = NearestNeighbors(n_neighbors=10, algorithm="brute")
        peers = {"scikit-learn": lambda: brute.fit(y).kneighbors(x)}
    compare(
        lambda: knn(Uncertain(x), Uncertain(y), k=10),
        peers,
        2 if dtype is np.float32 else 4,
        lambda: hardware.multiply_adds(QUERIES * BASE * d, dtype),
    )


def unit(rows):
    rows = rows.copy()
    faiss.normalize_L2(rows)
    return rows


@pytest.mark.parametrize("d", [64, 384])
def test_knn_cosine(compare, d, rng):
    x, y = np.split(embedding_like(rng, QUERIES + BASE, d), [QUERIES])
    compare(
        lambda: knn(Directions(x), Directions(y), k=10, form="cos"),
        {"faiss flat": lambda: faiss.knn(unit(x), unit(y), 10, faiss.METRIC_INNER_PRODUCT)},
        2,
    )


@pytest.mark.parametrize("d", [2, 3, 5, 8])
@pytest.mark.parametrize("spread", ["certain", "varied"])
def test_knn_few_dimensions(compare, spread, d, rng):
    x = rng.uniform(size=(200_000, d))
    # Standard deviations comparable to the distance between neighbours.
    trace = (rng.uniform(size=len(x)) * len(x) ** (-1 / d)) ** 2 * (spread == "varied")

    def kd_tree():
        tree = cKDTree(np.column_stack([x, np.sqrt(trace)]), balanced_tree=False)
        return tree.query(np.column_stack([x, 0 * trace]), 11, workers=hardware.WORKERS)

    compare(lambda: knn(Uncertain(x, trace=trace), k=10), {"cKDTree": kd_tree}, 2)


def faiss_range(rows, least):
    """faiss has no absolute cosine. It is given the signed search alone, half of the job."""
    index, rows = faiss.IndexFlatIP(rows.shape[1]), unit(rows)
    index.add(rows)
    return index.range_search(rows, least)


def blocked_numpy(rows, least, step=1000):
    rows, found = unit(rows), []
    for top in range(0, len(rows), step):
        block = rows[top : top + step] @ rows[top:].T
        at = np.flatnonzero(np.abs(block, out=block) >= least)
        found.append((at, block.ravel()[at]))
    return found


@pytest.mark.parametrize(("count", "d"), [(20_000, 256), (30_000, 768)])
@pytest.mark.parametrize("decay", [0.5, 1.0])
def test_join_decaying(compare, decay, count, d, rng):
    x = embedding_like(rng, count, d, decay=decay)
    compare(
        lambda: within(Directions(x), min_cos=0.9, form="abscos"),
        {"faiss range": lambda: faiss_range(x, 0.9)},
        5,
    )


@pytest.mark.parametrize(("d", "least"), [(256, 0.9), (256, 0.16), (32, 0.45)])
def test_join_isotropic(compare, d, least, rng):
    """No projection prunes here. At the low thresholds 1% of all pairs are results."""
    x = isotropic(rng, 20_000, d)
    compare(
        lambda: within(Directions(x), min_cos=least, form="abscos"),
        {"blocked NumPy": lambda: blocked_numpy(x, least), "faiss": lambda: faiss_range(x, least)},
        1,
    )


@pytest.mark.parametrize(("count", "d"), [(BASE, 32), (BASE, 128), (BASE, 768), (1_000_000, 64)])
def test_one_query_prepared(compare, count, d, rng):
    x, y = np.split(embedding_like(rng, 50 + count, d), [50])
    ours, theirs = Index(Uncertain(y)), faiss.IndexFlatL2(d)
    theirs.add(y)
    compare(
        lambda: [ours.knn(query, k=10) for query in x[:, None]],
        {"faiss flat (50 calls each)": lambda: [theirs.search(query, 10) for query in x[:, None]]},
        2,
    )


@pytest.mark.parametrize("d", [32, 128, 768])
def test_knn_500(compare, d, rng):
    x, y = np.split(isotropic(rng, QUERIES + BASE, d), [QUERIES])
    compare(
        lambda: knn(Uncertain(x), Uncertain(y), k=500),
        {"faiss flat": lambda: faiss.knn(x, y, 500)},
        1.5,
    )
