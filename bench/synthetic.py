"""Synthetic rows for the search benchmarks."""

import numpy as np


def isotropic(rng, count, d, dtype=np.float32):
    return rng.standard_normal((count, d), dtype)


def embedding_like(rng, count, d, dtype=np.float32, decay=0.5):
    """Topics with noise around them, a common offset, and standard deviations of k^-decay."""
    topics = rng.standard_normal((count // 100, d), dtype)
    rows = topics[rng.integers(len(topics), size=count)] + 0.7 * isotropic(rng, count, d, dtype)
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0] * np.arange(1, d + 1) ** -decay
    return rows @ rotation.T.astype(dtype) + dtype(1 / np.sqrt(d))
