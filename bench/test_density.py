"""Clusterings on the search pipeline, from raw arrays to result."""

import fastcluster
import hardware
import pytest
import quitefastmst
from sklearn.cluster import DBSCAN

import dissim


def points(kind, rng, count, d):
    rows = rng.standard_normal((count, d))
    if kind == "blobs":
        rows += rng.uniform(-30, 30, (20, d))[rng.integers(20, size=count)]
    return rows


@pytest.mark.parametrize(("kind", "eps"), [("normal", 0.08), ("blobs", 0.3), ("blobs", 1.0)])
def test_dbscan(compare, kind, eps, rng):
    x = points(kind, rng, 100_000, 3)
    compare(
        lambda: dissim.dbscan(dissim.Uncertain(x), radius=eps, min_samples=10, form="root"),
        {"scikit-learn": lambda: DBSCAN(eps, min_samples=10, n_jobs=hardware.WORKERS).fit(x)},
        3,
    )


@pytest.mark.parametrize(("count", "d"), [(200_000, 3), (50_000, 8), (20_000, 16), (10_000, 128)])
@pytest.mark.parametrize("kind", ["normal", "blobs"])
def test_single_linkage(compare, kind, count, d, rng):
    x = points(kind, rng, count, d)
    quitefastmst.omp_set_num_threads(hardware.WORKERS)
    peers = {"quitefastmst": lambda: quitefastmst.mst_euclid(x)}
    if count <= 20_000:
        peers["fastcluster"] = lambda: fastcluster.linkage_vector(x, "single")
    compare(lambda: dissim.linkage(dissim.Uncertain(x), "single", form="root"), peers, 2)
