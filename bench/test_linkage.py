"""Linkage from raw arrays. The peer is fed by the fastest matrix there is, which is ours."""

import clustered
import fastcluster
import numpy as np
import pytest

from dissim import Directions, Uncertain, linkage, pdist


@pytest.mark.parametrize("method", ["average", "complete", "ward"])
@pytest.mark.parametrize("make", [Uncertain, Directions])
@pytest.mark.parametrize(
    ("n", "d", "kind"), [(7000, 3, "noise"), (7000, 128, "noise"), (20_000, 16, "blobs")]
)
def test_linkage(compare, n, d, kind, make, method, rng):
    x = clustered.rows(kind, rng, n, d, 30, np.float64)
    spread = {"trace": rng.random(n)} if make is Uncertain else {}
    form = "root" if method == "ward" and make is Uncertain else None

    def theirs():
        return fastcluster.linkage(
            pdist(make(x, **spread), form=form), method, preserve_input=False
        )

    compare(lambda: linkage(make(x, **spread), method), {"fastcluster": theirs}, 2)
