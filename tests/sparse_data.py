"""Sparse rows that are hard on products and on filters, and the settings to try them under."""

import numpy as np
import scipy.sparse as sp

KINDS = ("uniform", "zipf", "binary", "duplicates", "lonely", "offset", "signed")
SETTINGS = ("plain", "centred", "weighted", "both", "matrix")


def sparse_rows(kind, rng, count, features, dtype):
    """As a dense array, in which no row is zero or constant."""
    shape = (count, features)
    values = rng.standard_normal(shape) if kind in ("signed", "duplicates") else rng.random(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    share = {"zipf": 0.9 / np.arange(1, features + 1), "lonely": 0}.get(kind, 0.06)
    stored = rng.random(shape) < share
    stored[np.arange(count), rng.integers(features - 1, size=count)] = True
    if kind == "binary":
        values = np.ones(shape)
    elif kind == "offset":  # full and nearly full rows, whose mean dwarfs the rest
        stored[::3], stored[1::6, :-1] = True, True
        values += 1 / np.sqrt(np.finfo(dtype).eps)
    rows = values * stored
    if kind == "duplicates":
        tiny = np.finfo(dtype).eps ** rng.uniform(0.1, 1, (count, 1))
        rows[::7] = rows[0]
        rows[3::5] = (-rows[0] + tiny * rows)[3::5]
    return rows.astype(dtype)


def settings_for(name, rng, features):
    weights = 10 ** rng.uniform(-2, 2, features)
    band = sp.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(features, features))
    inner = {"weighted": weights, "both": weights, "matrix": band.toarray()}.get(name)
    return {"center": name in ("centred", "both"), "inner": inner}
