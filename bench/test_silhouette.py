"""Silhouette scores of 20,000 rows, from raw arrays."""

import clustered
import pytest
from sklearn.metrics import silhouette_samples

from dissim import Directions, Uncertain, silhouette

N, K = 20_000, 10


@pytest.mark.parametrize("d", [3, 128])
@pytest.mark.parametrize(
    ("make", "form"),
    [(Uncertain, "root"), (Uncertain, "squared"), (Directions, "sine"), (Directions, "squared")],
)
def test_silhouette(compare, make, form, d, dtype, rng):
    x, labels = clustered.rows("blobs", rng, N, d, K, dtype), rng.integers(K, size=N)
    # The nearest measures that scikit-learn has; neither costs it more than ours would.
    options = {"metric": "cosine"} if make is Directions else {"squared": form == "squared"}
    compare(
        lambda: silhouette(make(x), labels, form=form),
        {"scikit-learn": lambda: silhouette_samples(x, labels, **options)},
        3,
    )
