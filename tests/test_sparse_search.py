"""Searches with a sparse side, against sorting `paired`."""

import contextlib
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DIRECTION_FORMS, angles, assert_angles
from scipy.sparse.csgraph import connected_components
from search_oracle import (
    SIMILARITIES,
    assert_knn,
    assert_within,
    check_searches,
    paired_matrix,
    ranking,
)
from sparse_data import KINDS, SETTINGS, settings_for, sparse_rows

from dissim import (
    Directions,
    Index,
    canopies,
    cdist,
    dbscan,
    knn,
    linkage,
    outliers,
    paired,
    within,
    within_blocks,
)
from dissim._search import inverted
from dissim._search.base import Base
from dissim._search.copies import find_copies
from dissim._search.job import nearest_collector
from dissim._search.request import Request
from dissim._search.threshold import Join

CASES = {
    "kind": st.sampled_from(KINDS),
    "setting": st.sampled_from(SETTINGS),
    "dtype": st.sampled_from([np.float32, np.float64, np.complex64, np.complex128]),
    "form": st.sampled_from(DIRECTION_FORMS),
    "seed": st.integers(0, 1000),
}


@contextlib.contextmanager
def through(route):
    """Make few plain rows take this route: "small", as they would, "panels" or "postings"."""
    with pytest.MonkeyPatch.context() as patch:
        if route == "panels":
            patch.setattr("dissim._search.base.is_quickest_at_once", lambda *rows: False)
            patch.setattr(inverted, "_probing_cycles", lambda *search: 1e18)
        elif route == "postings":
            patch.setattr(inverted, "panel_cycles", lambda *rows: np.inf)
        yield


@pytest.fixture
def postings():
    with through("postings"):
        yield


@pytest.fixture(params=["small", "panels", "postings"])
def each_route(request):
    with through(request.param):
        yield


def case(kind, setting, dtype, form, seed):
    rng = np.random.default_rng(seed)
    x = sparse_rows(kind, rng, rng.integers(40, 150), rng.integers(20, 90), dtype)
    x[rng.integers(len(x), size=seed % 3)] = 0
    options = settings_for(setting, rng, x.shape[1]) | {"undefined": "orthogonal"}
    form = "abscos" if form == "cos" and x.dtype.kind == "c" else form
    return Directions(sp.csr_array(x), **options), Directions(x, **options), form, rng


def zipf_rows(rng, count, length=12, features=3000, signed=False):
    """Rows like short texts, a third of them edited copies of others."""
    columns = (features ** rng.random((count, length))).astype(int) - 1
    copies = count // 3
    columns[-copies:, 2:] = columns[rng.integers(count - copies, size=copies), 2:]
    values = np.log(columns + 2.0) * (rng.choice([-1, 1], (count, 1)) if signed else 1)
    starts = np.arange(count + 1) * length
    return sp.csr_array((values.ravel(), columns.ravel(), starts), (count, features))


@settings(max_examples=60)
@given(**CASES)
def test_sparse_searches_equal_sorting_paired(isa, kind, setting, dtype, form, seed):
    S, _, form, rng = case(kind, setting, dtype, form, seed)
    with through("postings"):
        check_searches(S, form, rng)


@pytest.mark.parametrize("route", ["small", "panels"])
@settings(max_examples=20)
@given(**CASES | {"setting": st.just("plain"), "dtype": st.sampled_from([np.float32, np.float64])})
def test_searches_through_panels_equal_sorting_paired(isa, route, kind, setting, dtype, form, seed):
    S, _, form, rng = case(kind, setting, dtype, form, seed)
    with through(route):
        check_searches(S, form, rng)


@pytest.mark.parametrize("k", [1, 24, 25, 150, 2500])
def test_nearest_rows_from_several_windows_of_panels(k, dtype, rng):
    L = Directions(zipf_rows(rng, 4300, length=3, features=100_000).astype(dtype))
    matrix = cdist(L[:20], L, form="cos")
    assert_array_equal(matrix[:3], paired_matrix(L[:3], L, "cos"))
    with through("panels"):
        for workers in 1, 2:
            found = knn(L[np.arange(200) % 20], L, k=k, form="cos", workers=workers)
            assert_knn([each[100:120] for each in found], matrix, "cos")


@settings(max_examples=40)
@given(**CASES)
def test_sparse_against_dense_in_either_order(isa, kind, setting, dtype, form, seed):
    S, D, form, rng = case(kind, setting, dtype, form, seed)
    for A, B in (S, D), (D, S), (D[:2], S):
        matrix = paired_matrix(A, B, form)
        assert_knn(knn(A, B, k=rng.choice([1, 5, 30]), form=form), matrix, form)
        if form != "cos2":
            threshold = rng.choice(ranking(matrix, form, None)[0][:, 5])
            limit = {"min_cos" if form in SIMILARITIES else "radius": threshold}
            assert_within(within(A, B, form=form, **limit), matrix, form, threshold)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("form", ["cos", "sine"])
@pytest.mark.usefixtures("postings")
def test_a_base_longer_than_a_span(form, center, dtype, rng):
    L = Directions(zipf_rows(rng, 70_000, signed=True).astype(dtype), center=center)
    queries = L[[5, 30_000, 66_000, 68_000, 69_999]]
    matrix, index = paired_matrix(queries, L, form), Index(L)
    for k in 1, 40:
        assert_knn(index.knn(queries, k=k, form=form), matrix, form)
    for threshold in 0.3, 0.8:
        limit = {"min_cos" if form == "cos" else "radius": threshold}
        assert_within(index.within(queries, form=form, **limit), matrix, form, threshold)


def test_a_self_join_filters_and_verifies_each_pair_once(rng):
    L = Directions(zipf_rows(rng, 3000))
    request = Request("cos", limit=-0.8)
    base = Base(L, L, request, 1)
    collector = Join(base, None, request, 1).collector("pairs", counts=np.zeros(len(L), np.int64))
    (fork,) = base.job(L, collector, 1).run(collector, False)
    graph = within(L, min_cos=0.8, workers=3)
    assert_array_equal(
        graph.toarray() > 0, (cdist(L, form="cos") >= 0.8) & ~np.eye(len(L), dtype=bool)
    )
    bounded, _, verified = fork.tally
    assert 500 < graph.nnz // 2 == fork.found <= verified < 1.2 * fork.found
    assert bounded < 0.05 * len(L) ** 2 / 2


def verified_by_knn(L, k):
    collector, _, _ = nearest_collector(L, None, "sine", k, 1)
    (fork,) = Base(L, L, Request("sine", k), 1).job(L, collector, 1).run(collector, False)
    return fork.tally[2]


def test_knn_verifies_few_more_pairs_than_it_returns(rng):
    assert verified_by_knn(Directions(zipf_rows(rng, 5000)), 5) < 3 * 5 * 5000


@pytest.mark.usefixtures("each_route")
def test_no_overlap():
    values, indices = knn(Directions(sp.csr_array([[1, 0]])), sp.csr_array([[0, 1]]), k=1)
    assert (values.tolist(), indices.tolist()) == ([[1]], [[0]])


def test_rows_with_no_column_in_common_tie_without_all_being_verified():
    L = Directions(sp.eye_array(5000))
    values, indices = knn(L, k=2)
    assert (values == 1).all()
    assert indices[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert (indices[3:] == [0, 1]).all()
    assert verified_by_knn(L, 2) == 2 * 5000


@pytest.mark.usefixtures("each_route")
def test_strangers_come_before_negative_cosines():
    base = sp.csr_array([[-1, 0, 0], [0, 0, 1], [-1, 1, 0], [1, 1, 0], [0, 1, 0]])
    query = Directions(sp.csr_array([[1, 0, 0]]))
    assert knn(query, base, k=5, form="cos")[1].tolist() == [[3, 1, 4, 2, 0]]
    assert within(query, base, min_cos=0).indices.tolist() == [3, 1, 4]
    assert within(query, base, min_cos=1e-300).indices.tolist() == [3]
    assert within(query, base, min_cos=-0.8).indices.tolist() == [3, 1, 4, 2]


@pytest.mark.usefixtures("each_route")
def test_a_radius_from_a_neighbour_includes_it_and_the_next_float_does_not(dtype, rng):
    L = Directions(zipf_rows(rng, 300).astype(dtype))
    values, indices = knn(L[0], L, k=3)
    assert indices[0, 2] in within(L[0], L, radius=values[0, 2]).indices
    assert indices[0, 2] not in within(L[0], L, radius=np.nextafter(values[0, 2], dtype(0))).indices


@pytest.mark.parametrize("heaviest", [1e12, 1e90])
def test_offsets_that_dwarf_the_rows(heaviest, dtype, rng):
    x = sparse_rows("uniform", rng, 60, 30, dtype)
    x[::2, 0] = 1
    L = Directions(sp.csr_array(x), center=True, inner=np.r_[heaviest, np.ones(29)])
    check_searches(L, "cos", rng)


@pytest.mark.parametrize("setting", ["plain", "both"])
def test_a_float32_index_with_float64_queries(setting, rng):
    x, options = sparse_rows("binary", rng, 100, 30, np.float32), settings_for(setting, rng, 30)
    for base in sp.csr_array(x), x:
        B, A = Directions(base, **options), Directions(sp.csr_array(x, dtype=float), **options)
        assert_knn(Index(B).knn(A, k=7, form="cos"), paired_matrix(A, B, "cos"), "cos")


def test_an_index_serves_both_layouts_and_pickles(rng):
    x = sparse_rows("zipf", rng, 300, 40, float)
    for base in sp.csr_array(x), x:
        L = Directions(base, center=True)
        index = pickle.loads(pickle.dumps(Index(L)))
        for queries in x[:20], sp.coo_array(x[:20]):
            matrix = paired_matrix(Directions(queries, center=True), L, "sine")
            assert_knn(index.knn(queries, k=4), matrix, "sine")
        assert_array_equal(index.knn(x[7], k=1)[1], [[7]])
    assert knn(sp.csr_array((0, 40)), L, k=3)[1].shape == (0, 3)


def test_within_blocks_make_up_within(rng):
    L = Directions(zipf_rows(rng, 2000))
    whole = within(L, min_cos=0.4)
    parts = [block for _, block in within_blocks(L, min_cos=0.4, memory=4000)]
    assert len(parts) > 3
    assert_array_equal(np.concatenate([part.indices for part in parts]), whole.indices)
    assert_array_equal(np.concatenate([part.data for part in parts]), whole.data)


@pytest.mark.parametrize("center", [False, True])
def test_many_copies(center, rng):
    x = zipf_rows(rng, 30)
    x.data[:12], x.indices[:12] = x.data[12:24], x.indices[12:24] + 1  # equal values elsewhere
    distinct, picks = Directions(x, center=center), rng.integers(30, size=1500)
    L = distinct[picks]
    assert_array_equal(picks[find_copies(L, None).first], picks)
    matrix = paired_matrix(distinct, distinct, "sine")[np.ix_(picks, picks)]
    assert_knn(knn(L, k=60), matrix, "sine", np.arange(1500))


@pytest.mark.usefixtures("each_route")
def test_linking_and_counting_until_enough(rng):
    L = Directions.concat(
        [Directions(zipf_rows(rng, 9))[[0] * 2100], Directions(zipf_rows(rng, 900))]
    )
    request = Request("cos", limit=-0.6)
    join, graph = Join(Base(L, L, request, 2), None, request, 2), within(L, min_cos=0.6)
    assert_array_equal(np.minimum(join.counts(enough=3), 3), np.minimum(np.diff(graph.indptr), 3))
    parents = np.arange(len(L), dtype=np.int32)
    join.run("link", False, parents=parents)
    forest = sp.coo_array((np.ones(len(L)), (np.arange(len(L)), parents)), graph.shape)
    assert_array_equal(connected_components(forest)[1], connected_components(graph)[1])


@pytest.mark.parametrize("center", [False, True])
def test_two_billion_columns_need_no_scratch_of_that_width(center, rng):
    x = zipf_rows(rng, 150)
    columns = np.linspace(0, 2**31 + 4, 3000).astype(np.int64)[::-1][x.indices]
    L = Directions(sp.csr_array((x.data, columns, x.indptr), (150, 2**31 + 5)), center=center)
    tracemalloc.start()
    values, indices = knn(L, k=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    assert_array_equal(values[:, 0], paired(L, L[indices[:, 0]]))
    check_searches(L, "cos", rng)


@pytest.mark.parametrize("center", [False, True])
def test_the_clusterings_match_those_of_dense_rows(center, rng):
    x = zipf_rows(rng, 600, length=5, features=1500, signed=True)
    x.data *= rng.uniform(0.9, 1.1, x.nnz)
    S, D = Directions(x, center=center), Directions(x.toarray(), center=center)
    labels = dbscan(S, radius=0.7, min_samples=3)
    assert labels.max() > 5
    assert_array_equal(labels, dbscan(D, radius=0.7, min_samples=3))
    assert_array_equal(*(outliers(L, min_cos=0.4, min_neighbors=2) for L in (S, D)))
    assert_array_equal(*(canopies(L, loose=0.9, tight=0.7).members.toarray() for L in (S, D)))
    assert_allclose(*(linkage(L, "single")[:, 2] for L in (S, D)), rtol=1e-10)


def test_single_linkage_of_rows_with_nothing_in_common():
    tree = linkage(Directions(sp.kron(sp.eye_array(100), np.triu(np.ones((20, 20))))), "single")
    assert (tree[:, 2] == 1).sum() == 99


@given(**CASES)
def test_a_few_rows_against_many(isa, kind, setting, dtype, form, seed):
    rng = np.random.default_rng(seed)
    x = sparse_rows(kind, rng, 1500, 60, dtype)
    options, few = settings_for(setting, rng, 60), 1 + seed % 5
    S = Directions(sp.csr_array(x), **options)
    exact = angles(x[:few], x, form, **options)
    assert_angles(cdist(S[:few], S, form=form), exact, form, 3 if setting == "matrix" else 1)
    form = "abscos" if form == "cos" and x.dtype.kind == "c" else form
    matrix = paired_matrix(S[:few], S, form)
    for workers in 1, 3:
        assert_knn(knn(S[:few], S, k=1 + seed, form=form, workers=workers), matrix, form)
    if form != "cos2":
        threshold = ranking(matrix, form, None)[0][0, seed]
        limit = {"min_cos" if form in SIMILARITIES else "radius": threshold}
        assert_within(within(S[:few], S, form=form, **limit), matrix, form, threshold)


@pytest.mark.usefixtures("each_route")
def test_a_few_rows_among_a_million_columns(rng):
    x = zipf_rows(rng, 90, features=60)
    hashed = rng.choice(2**20, 60, replace=False)[x.indices]
    wide, narrow = Directions(sp.csr_array((x.data, hashed, x.indptr), (90, 2**20))), Directions(x)
    assert_allclose(cdist(wide[:40], wide), cdist(narrow[:40], x.toarray()), atol=1e-12)
    check_searches(wide, "cos", rng)


def test_an_index_answers_one_query_through_its_postings(monkeypatch, rng):
    L = Directions(zipf_rows(rng, 10_000))
    index, matrix = Index(L), paired_matrix(L[0], L, "sine")
    monkeypatch.setattr("dissim._kernels.small.nearest", None)
    monkeypatch.setattr(inverted.Inverted, "_panel_job", None)
    assert_knn(index.knn(L[0], k=3), matrix, "sine")
