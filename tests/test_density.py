"""`dbscan`, `outliers`, `canopies` and the spanning tree, against the full matrix."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from search_oracle import KINDS, SIMILARITIES, paired_matrix, ranking, rows_of
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs

from dissim import Directions, Uncertain, canopies, dbscan, linkage, outliers
from dissim._linkage.spanning import spanning_tree

few = settings(max_examples=15)


@st.composite
def cases(draw, forms=("squared", "root", "sine", "cos", "abscos")):
    """A collection, a form, its matrix, and a generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, features = draw(st.integers(12, 200)), draw(st.sampled_from([2, 3, 9, 40]))
    dtype, form = draw(st.sampled_from([np.float32, np.float64])), draw(st.sampled_from(forms))
    rows = rows_of(draw(st.sampled_from(KINDS)), rng, count, features, dtype)
    if form in ("squared", "root"):
        A = Uncertain(rows, trace=draw(st.sampled_from([0, 0.1])) * rng.integers(3, size=count))
    else:
        if form != "cos" and draw(st.booleans()):
            rows = rows + 1j * rows[::-1]
        A = Directions(rows, undefined="orthogonal")
    return A, form, paired_matrix(A, A, form), rng


def neighbours_at(matrix, form, threshold):
    return (matrix >= threshold if form in SIMILARITIES else matrix <= threshold) | np.eye(
        len(matrix), dtype=bool
    )


@few
@given(cases(), st.integers(1, 8))
def test_dbscan_and_outliers(route, isa, case, least):
    A, form, matrix, rng = case
    threshold = rng.choice(ranking(matrix, form, None)[0][:, 4])
    near = neighbours_at(matrix, form, threshold)
    limit = {"min_cos" if form in SIMILARITIES else "radius": threshold, "form": form}
    theirs = DBSCAN(0.5, min_samples=least, metric="precomputed").fit_predict(1.0 - near)
    assert np.array_equal(dbscan(A, min_samples=least, **limit), theirs)
    for most_rows in (0, len(A)):
        with mock.patch("dissim._search.base._FEW_TO_COUNT", most_rows):
            found = outliers(A, min_neighbors=least - 1, **limit)
        assert np.array_equal(found, near.sum(axis=1) < least)


@pytest.mark.parametrize(("features", "eps"), [(2, 0.15), (2, 2), (20, 4.2), (20, 9)])
def test_dbscan_equals_scikit_learn_on_any_workers(features, eps):
    x, _ = make_blobs(5000, features, centers=6, random_state=1)
    theirs = DBSCAN(eps, min_samples=9).fit_predict(x)
    for workers in (1, 4):
        assert np.array_equal(
            dbscan(Uncertain(x), radius=eps, min_samples=9, form="root", workers=workers), theirs
        )


def test_dbscan_in_many_spans_and_windows(monkeypatch, rng):
    x = rng.random((70_000, 2))
    monkeypatch.setattr("dissim._density._BORDER_PAIRS", 100_000)
    theirs = DBSCAN(0.005, min_samples=7).fit(x)
    for workers in (1, 64):
        ours = dbscan(Uncertain(x), radius=0.005, min_samples=7, form="root", workers=workers)
        assert np.array_equal(ours, theirs.labels_)


def test_dbscan_without_rows_or_cores():
    assert dbscan(Uncertain(np.empty((0, 2))), radius=1).shape == (0,)
    assert dbscan(Uncertain([0, 1, 9]), radius=1, min_samples=3).tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    ("count", "features", "jitter"), [(100_000, 3, 0), (100_000, 3, 0.01), (10_000, 40, 0.01)]
)
def test_dense_neighbourhoods_take_linear_memory(count, features, jitter, rng):
    U = Uncertain(jitter * rng.standard_normal((count, features)))
    tracemalloc.start()
    labels = dbscan(U, radius=1, min_samples=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 5 * U.mean.nbytes


def test_the_signed_criterion_keeps_opposites_apart():
    L = Directions([[1, 0], [1, 0.01], [-1, 0], [-1, 0.01], [0, 1]])
    assert dbscan(L, min_cos=0.9, min_samples=2).tolist() == [0, 0, 1, 1, -1]
    assert dbscan(L, min_cos=0.9, min_samples=2, form="abscos").tolist() == [0, 0, 0, 0, -1]
    assert outliers(L, min_cos=0.9, min_neighbors=2).all()
    assert canopies(L, loose=0.8, tight=0.9, form="cos").centers.tolist() == [0, 2, 4]
    assert canopies(L, loose=0.8, tight=0.9, form="abscos").centers.tolist() == [0, 4]


@few
@given(cases(), st.sampled_from([-1e9, -4e5, 1e9]))
def test_canopies(route, case, credit):
    A, form, matrix, rng = case
    tight, loose = rng.choice(ranking(matrix, form, None)[0])[[2, 9]]
    centres, covered = [], np.zeros(len(A), bool)
    for row, near in enumerate(neighbours_at(matrix, form, tight)):
        if not covered[row]:
            centres.append(row)
            covered |= near
    with pytest.MonkeyPatch.context() as patch:  # by searches, by both, and by passes
        patch.setattr("dissim._canopies._SEARCH_WORK", credit)
        result = canopies(A, loose=loose, tight=tight, form=form)
    assert result.centers.tolist() == centres
    assert result.members.dtype == bool
    assert np.array_equal(result.members.toarray(), neighbours_at(matrix, form, loose)[centres])


def test_canopies_compute_few_inner_products():
    x, groups = make_blobs(6000, 200, centers=60, random_state=0)
    result = canopies(Directions(x), loose=0.8, tight=0.9, form="cos")
    assert np.array_equal(result.members.toarray(), groups[result.centers, None] == groups)
    assert result.members.nnz - 60 <= result.inner_products < 6000 * 5999 / 2 / 20
    assert repr(result).startswith("<Canopies: 60 over 6000 rows")


@pytest.mark.parametrize(
    "damage",
    [
        lambda members, starts, rows: (members + 2**30, starts, rows),
        lambda members, starts, rows: (members - 1, starts, rows),
        lambda members, starts, rows: (members, starts * 1000, rows),
        lambda members, starts, rows: (members, starts[::-1], rows),
        lambda members, starts, rows: (members, starts, 2),
    ],
)
def test_stored_canopies(damage):
    result = canopies(Uncertain([0, 1, 3, 9]), loose=4, tight=1)
    loaded = pickle.loads(pickle.dumps(result))
    assert (repr(loaded), loaded.centers.tolist()) == (repr(result), [0, 2, 3])
    assert np.array_equal(loaded.members.toarray(), result.members.toarray())
    state = result.__getstate__()
    with pytest.raises(ValueError, match="stored Canopies is damaged"):
        loaded.__setstate__(state | {"members": damage(*state["members"])})


def assert_spanning(A, form, matrix, **options):
    first, second, values = spanning_tree(A, form, options.get("workers"), False)
    assert np.array_equal(values, matrix[first, second])
    assert (
        connected_components(coo_array((np.ones(len(first)), (first, second)), matrix.shape))[0]
        == 1
    )
    condensed = np.minimum(squareform(matrix, checks=False).astype(float), np.finfo(float).max)
    heights = hierarchy.linkage(condensed, "single")[:, 2]
    assert np.array_equal(np.sort(np.minimum(values, np.finfo(float).max)), heights)
    return first, second


@few
@given(cases(["squared", "root", "sine"]))
def test_spanning_tree(route, isa, case):
    assert_spanning(*case[:3])


@pytest.mark.parametrize("features", [2, 30])
@pytest.mark.parametrize("step", [1e-9, 4])
def test_spanning_tree_of_separate_clusters_and_copies(features, step, rng):
    x, _ = make_blobs(1300, features, centers=25, cluster_std=0.1, random_state=2)
    U = Uncertain(np.round(x / step) * step, trace=rng.integers(2, size=1300) * (step > 1) * 20)
    matrix = paired_matrix(U, U, "squared")
    trees = [assert_spanning(U, "squared", matrix, workers=workers) for workers in (1, 4)]
    assert np.array_equal(*trees)


@pytest.mark.parametrize("form", ["squared", "root", "sine"])
@pytest.mark.parametrize("step", [1e-9, 0.05])
def test_spanning_tree_with_probes(form, step, dtype, monkeypatch, rng):
    monkeypatch.setattr("dissim._linkage.spanning._STRIDE", 8)
    x, _ = make_blobs(1100, 3, centers=12, cluster_std=0.4, random_state=2)
    x = (np.round(x / step) * step).astype(dtype)
    A = Directions(x) if form == "sine" else Uncertain(x, trace=rng.integers(2, size=1100) / 50)
    matrix = paired_matrix(A, A, form)
    assert np.array_equal(*(assert_spanning(A, form, matrix, workers=w) for w in (1, 4)))


@pytest.mark.parametrize("features", [3, 20])
def test_single_linkage_of_large_separate_clusters(features):
    x, _ = make_blobs(7000, features, centers=4, center_box=(-99, 99), random_state=3)
    ours, theirs = linkage(Uncertain(x), "single", form="root"), hierarchy.linkage(x, "single")
    np.testing.assert_allclose(ours, theirs, rtol=1e-11)


def test_no_rows_and_one():
    for count in (0, 1):
        U = Uncertain(np.ones((count, 2)))
        assert dbscan(U, radius=1, min_samples=1).tolist() == [0] * count
        assert dbscan(U, radius=1, min_samples=10**30).tolist() == [-1] * count
        assert outliers(U, radius=1, min_neighbors=3).tolist() == [True] * count
        assert canopies(U, loose=2, tight=1).members.shape == (count, count)


U3, L3 = Uncertain(np.eye(3)), Directions(np.eye(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dbscan(U3, radius=-1), "radius must be at least 0"),
        (lambda: dbscan(U3, radius=1, min_samples=0), "min_samples must be at least 1"),
        (lambda: dbscan(np.eye(3), radius=1), r"dissim.dbscan\(dissim.Uncertain"),
        (lambda: outliers(L3, radius=1, min_neighbors=1, form="cos"), "pass min_cos="),
        (lambda: outliers(L3, radius=1, min_neighbors=0.5), "min_neighbors must be an integer"),
        (lambda: canopies(U3, loose=1, tight=2), "tight must be at most loose"),
        (lambda: canopies(L3, loose=0.9, tight=0.5, form="cos"), "tight must be at least loose"),
        (lambda: canopies(U3, loose=1, tight=1, workers=0), "workers must be"),
        (lambda: canopies(U3, loose=-1, tight=-2), "loose must be at least 0"),
        (lambda: canopies(L3, loose=0.5, tight=2, form="abscos"), "tight must be between"),
    ],
)
def test_impossible_requests(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
