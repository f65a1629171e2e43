"""The costs that large, easy inputs hide: a call, an import, accuracy, and a second worker."""

import subprocess
import sys

import hardware
import numpy as np
import pytest
from scipy.spatial import distance
from sweeps.dense import Expected, Sines

from dissim import Directions, Uncertain, cdist, dbscan, kmeans, knn, pdist, silhouette, within

N = 3000


def test_tiny_prepared(compare, rng):
    x, y = rng.standard_normal((2, 10, 3))
    A, B = Uncertain(x), Uncertain(y)
    compare(
        lambda: [cdist(A, B) for _ in range(1000)],
        {"SciPy (1,000 calls)": lambda: [distance.cdist(x, y, "sqeuclidean") for _ in range(1000)]},
        1 / 2,
    )


@pytest.mark.parametrize("shape", [(2338, 324), (200_000, 10), (30, 100_000)], ids=str)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_building(compare, make, order, shape, dtype, rng):
    """A collection owns its rows, so a plain copy is the limit."""
    x = np.asarray(rng.standard_normal(shape, dtype), order=order)
    compare(lambda: make(x, workers=1), {"a plain copy": lambda: x.copy("K")})


def test_import(compare):
    def importing(module):
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    compare(
        importing("dissim"),
        {"NumPy alone": importing("numpy")},
        limit=lambda: hardware.best_time(importing("numpy")) + 0.03,
        within_limit=1,
    )


@pytest.mark.parametrize("d", [16, 128, 768])
@pytest.mark.parametrize("clusters", [1, 2, 8])
@pytest.mark.parametrize("measure", [Expected(None, None), Sines(False, None)], ids=["asg", "sine"])
def test_accurate_path(compare, measure, clusters, d, dtype, rng):
    """Rows within a cluster are so near that the product formula keeps no digit."""
    centres = rng.standard_normal((clusters, d))[rng.integers(clusters, size=2 * N)]
    rows = centres + np.finfo(dtype).eps ** 0.5 * rng.standard_normal(centres.shape)
    x, y = np.split(rows.astype(dtype), 2)
    compare(
        lambda: cdist(measure.collection(x), y),
        {"NumPy's formula": lambda: measure.by_product(x, y)},
        1 / 1.25,
    )


CALLS = {
    "cdist": lambda x, **options: cdist(Directions(x[:4000], **options), x[-4000:], **options),
    "pdist": lambda x, **options: pdist(Uncertain(x[:6000], **options), **options),
    "knn": lambda x, **options: knn(Uncertain(x, **options), k=10, **options),
    "tree": lambda x, **options: knn(Uncertain(x.reshape(-1, 8)[:100_000]), k=10, **options),
    "within": lambda x, **options: within(Directions(x, **options), min_cos=0.2, **options),
    "kmeans": lambda x, **options: kmeans(Uncertain(x), 300, init="random", rng=0, **options),
    "dbscan": lambda x, **options: dbscan(Uncertain(x), radius=380, min_samples=5, **options),
    "silhouette": lambda x, **options: silhouette(Directions(x), x[:, 0] > 0, **options),
}


@pytest.mark.parametrize("verb", CALLS)
def test_second_worker(compare, verb, rng):
    x = rng.standard_normal((20_000, 256), np.float32)
    call = CALLS[verb]
    compare(lambda: call(x, workers=2), {"one worker": lambda: call(x, workers=1)}, 1.7)
