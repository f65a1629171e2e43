"""Searches done the slow way: every pair through `paired`, then a stable sort."""

import numpy as np
from oracles import HARD_KINDS, hard_rows

from dissim import knn, paired, within

SIMILARITIES = ("cos", "abscos", "cos2")


def paired_matrix(A, B, form):
    A, B = A.with_labels(None), B.with_labels(None)
    i, j = np.indices((len(A), len(B))).reshape(2, -1)
    parts = [slice(at, at + 50_000) for at in range(0, len(i), 50_000)]
    return np.concatenate([paired(A[i[p]], B[j[p]], form=form) for p in parts]).reshape(len(A), -1)


def ranking(matrix, form, own):
    order = np.argsort(-matrix if form in SIMILARITIES else matrix, axis=1, kind="stable")
    if own is not None:
        order = order[order != own[:, None]].reshape(len(matrix), -1)
    return np.take_along_axis(matrix, order, axis=1), order


def assert_knn(found, matrix, form, own=None):
    values, indices = found
    all_values, order = ranking(matrix, form, own)
    k = values.shape[1]
    np.testing.assert_array_equal(indices, order[:, :k])
    assert values.tobytes() == all_values[:, :k].tobytes()


def assert_within(graph, matrix, form, threshold, own=None):
    values, order = ranking(matrix, form, own)
    wanted = values >= threshold if form in SIMILARITIES else values <= threshold
    assert graph.shape == matrix.shape
    np.testing.assert_array_equal(np.diff(graph.indptr), wanted.sum(axis=1))
    np.testing.assert_array_equal(graph.indices, order[wanted])
    assert graph.data.tobytes() == values[wanted].tobytes()


def check_searches(A, form, rng):
    """Both searches, of A with itself and of a part of A with the whole, at thresholds that tie."""
    matrix, count = paired_matrix(A, A, form), len(A)
    part = rng.integers(1, count)
    k = min(count - 1, rng.choice([1, 3, 10, 30]))
    assert_knn(knn(A, k=k, form=form), matrix, form, np.arange(count))
    assert_knn(knn(A[:part], A, k=k, form=form), matrix[:part], form)
    if form == "cos2":
        return
    threshold = rng.choice(ranking(matrix, form, None)[0][:, k])
    limit = {"min_cos" if form in SIMILARITIES else "radius": threshold}
    assert_within(within(A, form=form, **limit), matrix, form, threshold, np.arange(count))
    assert_within(within(A[:part], A, form=form, **limit), matrix[:part], form, threshold)


KINDS = (*HARD_KINDS, "grid", "huge", "tiny")


def rows_of(kind, rng, count, features, dtype):
    if kind == "grid":
        return rng.integers(-1, 2, (count, features)).astype(dtype)
    if kind in ("huge", "tiny"):  # some squares overflow, or underflow
        limits = np.finfo(dtype)
        size = np.sqrt(limits.max if kind == "huge" else limits.tiny)
        rows = hard_rows("isotropic", rng, count, features, dtype)
        rows[::2] *= (size * 10 ** rng.uniform(-4, 1, (count, 1)))[::2].astype(limits.dtype)
        return rows
    return hard_rows(kind, rng, count, features, dtype)
