"""k-means and k-lines from raw arrays, with the same start and number of iterations."""

import clustered
import faiss
import numpy as np
import pytest
from pycrostates.cluster import ModKMeans
from sklearn.cluster import KMeans

from dissim import Directions, Uncertain, kmeans

ITERATIONS = 20


@pytest.mark.parametrize("kind", ["noise", "blobs"])
@pytest.mark.parametrize(
    ("n", "d", "k", "target"),
    [
        (200_000, 20, 70, 2),
        (500_000, 3, 10, None),
        (20_000, 256, 200, None),
        (20_000, 1000, 5, None),
        (1000, 10, 5, None),
    ],
)
def test_kmeans(compare, n, d, k, target, kind, dtype, rng):
    x = clustered.rows(kind, rng, n, d, k, dtype)
    options = {"init": x[:k], "max_iter": ITERATIONS, "tol": 0}

    def ours():
        return kmeans(Uncertain(x), k, **options)

    def with_faiss(iterations=ours().n_iter):  # noqa: B008
        model = faiss.Kmeans(d, k, niter=iterations, max_points_per_centroid=n)
        model.train(x, init_centroids=x[:k])
        return model.assign(x)

    peers = {
        "scikit-learn": lambda: KMeans(k, **options).fit(x),
        "scikit-learn, Elkan": lambda: KMeans(k, algorithm="elkan", **options).fit(x),
    }
    compare(ours, peers | ({"faiss": with_faiss} if dtype is np.float32 else {}), target)


def test_kmeans_seeding(compare, dtype, rng):
    x = clustered.rows("blobs", rng, 200_000, 20, 70, dtype)
    compare(
        lambda: kmeans(Uncertain(x), 70, max_iter=1, rng=0),
        {"scikit-learn": lambda: KMeans(70, max_iter=1, random_state=0).fit(x)},
    )


def compare_lines(compare, x, k, target):
    # pycrostates draws its start like this, and with this tol it never stops early.
    start = x[np.random.RandomState(0).choice(len(x), k, replace=False)]
    channels = np.ascontiguousarray(x.T)

    def ours():
        return kmeans(Directions(x), k, init=start, max_iter=ITERATIONS, tol=0)

    def theirs(iterations=ours().n_iter):  # noqa: B008
        return ModKMeans._kmeans(channels, k, iterations, np.random.RandomState(0), -np.inf)

    compare(ours, {"pycrostates": theirs}, target)


@pytest.mark.parametrize("kind", ["noise", "blobs"])
@pytest.mark.parametrize(("n", "d", "k", "target"), [(60_000, 32, 6, 5), (20_000, 256, 8, None)])
def test_k_lines(compare, n, d, k, target, kind, dtype, rng):
    x = clustered.rows(kind, rng, n, d, k, dtype) * rng.standard_normal((n, 1), dtype)
    compare_lines(compare, x, k, target)


def test_k_lines_on_eeg(compare, data):
    compare_lines(compare, np.load(data / "eeg.npz")["microvolts"].astype(np.float64), 6, 5)
