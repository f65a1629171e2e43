"""Rows for the clustering benchmarks."""


def rows(kind, rng, n, d, clusters, dtype):
    """Plain "noise", on which bounds prune least, or Gaussian "blobs"."""
    x = rng.standard_normal((n, d), dtype)
    if kind == "blobs":
        x += 3 * rng.standard_normal((clusters, d), dtype)[rng.integers(clusters, size=n)]
    return x
