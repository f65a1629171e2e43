"""`knn`, `within` and `Index` give exactly what sorting `paired` does, along every route."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from oracles import DIRECTION_FORMS, hard_rows
from scipy.sparse.csgraph import connected_components
from search_oracle import KINDS, assert_knn, assert_within, check_searches, paired_matrix, rows_of
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from dissim import Directions, Index, Uncertain, _memory, knn, paired, within, within_blocks
from dissim._search import base, threshold
from dissim._search.scan import Scan
from dissim._search.tree import Tree

sizes = {
    "kind": st.sampled_from(KINDS),
    "count": st.integers(4, 150),
    "features": st.sampled_from([1, 2, 3, 7, 16, 31, 64, 65, 130]),
    "seed": st.integers(0, 2**32),
}


@given(
    form=st.sampled_from(["squared", "root"]), spread=st.sampled_from([0, 1e-3, 1, 1e7]), **sizes
)
def test_uncertain(route, isa, dtype, form, spread, kind, count, features, seed):
    rng = np.random.default_rng(seed)
    traces = spread * (rng.integers(1, 3, count) if seed % 2 else rng.uniform(size=count))
    check_searches(Uncertain(rows_of(kind, rng, count, features, dtype), trace=traces), form, rng)


@given(form=st.sampled_from(DIRECTION_FORMS), center=st.booleans(), **sizes)
def test_directions(route, isa, dtype, form, center, kind, count, features, seed):
    rng = np.random.default_rng(seed)
    rows = rows_of(kind, rng, count, features, dtype)
    rows[rng.uniform(size=count) < 0.03] = 0
    check_searches(Directions(rows, center=center, undefined="orthogonal"), form, rng)


@pytest.mark.parametrize("route", ["exhaustive", "scan", "projected"], indirect=True)
@given(
    form=st.sampled_from(DIRECTION_FORMS),
    space=st.sampled_from(["complex", "matrix", "complex matrix", "stiff matrix"]),
    **sizes,
)
def test_complex_and_matrix_inner(route, isa, dtype, form, space, kind, count, features, seed):
    rng = np.random.default_rng(seed)
    if "complex" in space:
        dtype, form = (
            np.result_type(dtype, 1j),
            form.replace("cos", "abscos") if form == "cos" else form,
        )
    diagonal = 2.001 if "stiff" in space else 4.0
    inner = sp.diags_array([-1, diagonal, -1], offsets=[-1, 0, 1], shape=(features, features))
    rows = rows_of(kind, rng, count, features, dtype)
    L = Directions(rows, inner=inner if "matrix" in space else None, undefined="orthogonal")
    check_searches(L, form, rng)


@pytest.mark.parametrize("route", ["scan", "projected"], indirect=True)
@pytest.mark.parametrize("features", [1024, 1025, 3001])
@pytest.mark.parametrize("kind", ["isotropic", "flat", "grid"])
def test_long_rows(route, isa, features, kind, rng):
    rows = rows_of(kind, rng, 70, features, np.float32)
    check_searches(Uncertain(rows), "squared", rng)
    check_searches(Directions(rows), "abscos", rng)


@pytest.mark.parametrize("route", ["scan"], indirect=True)
def test_rounding_that_all_goes_one_way(route, isa, rng):
    """Rows just short of half a step in every feature attain the screen's error bound."""
    signs = rng.choice([-1, 1], (40, 30))
    rows = np.vstack([signs * 10.499, signs * 10.501, signs * 10.0, -signs * 10.499])
    rows = np.column_stack([rows, np.full(160, 90)])
    check_searches(Uncertain(np.vstack([rows, -rows, np.zeros((1, 31))])), "squared", rng)


def decaying(rng, count, features):
    rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
    return np.float32(
        rng.standard_normal((count, features)) * 0.8 ** np.arange(features) @ rotation
    )


@pytest.mark.parametrize(
    ("data", "route", "most_bounded", "most_verified"),
    [
        (lambda rng: rng.standard_normal((9000, 3)), Tree, 0.1, 0.01),
        (
            lambda rng: rng.standard_normal((9000, 2)) @ rng.standard_normal((2, 20)),
            Tree,
            0.1,
            0.01,
        ),
        (lambda rng: rng.standard_normal((9000, 20)) + 1e6, Scan, 1, 0.02),
        (lambda rng: rng.standard_normal((9000, 200)), Scan, 1, 0.04),
        (lambda rng: decaying(rng, 9000, 200), "projected", 1, 0.03),
    ],
)
def test_the_route_is_chosen_for_the_data_and_prunes(
    data, route, most_bounded, most_verified, monkeypatch, rng
):
    forks, run = [], base.Job.run
    monkeypatch.setattr(base.Job, "run", lambda *a: forks.extend(run(*a)))
    rows = data(rng)
    index = Index(Uncertain(rows))
    values, indices = index.knn(k=5)
    assert isinstance(index._bases[None].route, Scan if route == "projected" else route)
    bounded, projected, verified = np.sum([fork.tally for fork in forks], axis=0)
    assert bounded <= most_bounded * 9000**2
    assert verified <= most_verified * 9000**2
    assert (projected > bounded / 2) == (route == "projected")
    if route is not Tree:
        assert bounded == 9000 * 8999 // 2  # each pair once
    some = np.arange(0, 9000, 450)
    matrix = paired_matrix(index.collection[some], index.collection, None)
    assert_knn((values[some], indices[some]), matrix, "squared", own=some)


@pytest.mark.parametrize("route", ["scan"], indirect=True)
@pytest.mark.parametrize("make", [Uncertain, Directions])
@pytest.mark.parametrize("is_self", [False, True])
def test_clusters_too_tight_for_bytes_are_sifted(route, make, is_self, monkeypatch, dtype, rng):
    forks, run = [], base.Job.run
    monkeypatch.setattr(base.Job, "run", lambda *a: forks.extend(run(*a)))
    rows = rng.standard_normal((2, 40))[rng.integers(2, size=3000)]
    A = make((rows + rng.standard_normal((3000, 40)) / 1000).astype(dtype))
    values, indices = knn(A, None if is_self else A, k=3, workers=1)
    assert sum(fork.tally[2] for fork in forks) < 0.05 * 3000**2  # the screen would pass half
    some = np.arange(0, 3000, 61)
    found, own = (values[some], indices[some]), some if is_self else None
    assert_knn(found, paired_matrix(A[some], A, None), "squared", own)


@pytest.mark.parametrize("features", [3, 40])
@pytest.mark.parametrize("k", [1, 7, 60])
def test_the_same_for_any_workers(features, k, rng):
    L = Directions(hard_rows("duplicates", rng, 900, features, np.float32))
    big = Directions(rng.standard_normal((60_000, features), np.float32))
    matrix, thin = paired_matrix(L, L, "sine"), paired_matrix(L[:9], big, "sine")
    for workers in (1, 2, 5):
        assert_knn(knn(L, k=k, workers=workers), matrix, "sine", np.arange(900))
        assert_knn(knn(L[:9], big, k=k, workers=workers), thin, "sine")
        assert_knn(knn(L[:2], big, k=k, workers=workers), thin[:2], "sine")
        assert_within(within(L, radius=0.8, workers=workers), matrix, "sine", 0.8, np.arange(900))


@pytest.mark.parametrize("features", [2, 20])
@pytest.mark.parametrize("k", [1, 8, 700])
def test_many_copies(features, k, rng):
    rows = rng.integers(2, size=(1200, features)) * (rng.uniform(size=(1200, 1)) < 0.5)
    U = Uncertain(rows, trace=rng.integers(2, size=1200))
    V = Uncertain(rng.standard_normal((1200, features)))
    matrix, index = paired_matrix(U, U, None), Index(U)
    for found in (knn(U, k=k), index.knn(k=k)):
        assert_knn(found, matrix, "squared", np.arange(1200))
    assert_knn(index.knn(U, k=k), matrix, "squared")
    across = paired_matrix(U, V, None)
    assert_knn(knn(U, V, k=k), across, "squared")
    assert_knn(knn(V, U, k=k), across.T, "squared")


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_rows_are_copies_only_if_their_duals_are_too(layout, rng):
    rows = rng.integers(1, 3, (3000, 2)) * rng.uniform(1, 2, (3000, 1))
    inner = np.array([[2, 0.7], [0.7, 3]])
    L, queries = Directions(layout(rows), inner=inner), rng.standard_normal((80, 2))
    matrix = paired_matrix(Directions(queries, inner=inner), L, "cos2")
    assert_knn(knn(queries, L, k=5, form="cos2"), matrix, "cos2")
    assert_knn(knn(L, queries, k=5, form="cos2"), matrix.T, "cos2")


def test_identical_rows_do_not_take_quadratic_time():
    values, indices = knn(Uncertain(np.ones((300_000, 2))), k=2)
    assert not values.any()
    assert indices[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert (indices[3:] == [0, 1]).all()


def test_ties_go_to_the_lower_index():
    cross = Uncertain([[1, 0], [0, 1], [-1, 0], [0, -1]])
    assert knn([[0, 0]], cross, k=2)[1].tolist() == [[0, 1]]
    assert knn(Uncertain([5, 5, 9]), k=1)[1].tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("copies", [1, 20, 1025])
def test_cancellation(route, copies):
    points = Uncertain(np.float32([[8192, 0], [8192, 0.5], [8192, 2], [-8192, 0]]))
    values, indices = knn([[8192, 0.375]] * copies, points, k=3)
    assert (indices == [1, 0, 2]).all()
    assert (values == [0.015625, 0.140625, 2.640625]).all()


def test_a_neighbours_value_as_the_radius(route, dtype, rng):
    U = Uncertain(rng.standard_normal((50, 9)).astype(dtype), std=0.1)
    radius = knn(U[0], U, k=5)[0][0, -1]
    for included in (radius, float(radius)):
        assert within(U[0], U, radius=included).nnz == 5
    for excluded in (np.nextafter(radius, 0), np.nextafter(np.float64(radius), 0)):
        assert within(U[0], U, radius=excluded).nnz == 4


def test_a_python_radius_is_compared_as_numpy_would():
    U = Uncertain(np.float32([0, 0.1]))
    assert paired(U[0], U[1], form="root") <= 0.1
    assert within(U, radius=0.1, form="root").nnz == 2


def test_results_feed_scipy_and_scikit_learn(rng):
    graph = within(Uncertain([100, 0, 0]), radius=1)
    assert graph.data.tolist() == [0, 0]
    assert connected_components(graph)[1].tolist() == [0, 1, 1]
    assert DBSCAN(1, min_samples=2, metric="precomputed").fit_predict(graph).tolist() == [-1, 0, 0]
    points = rng.standard_normal((2000, 3))
    graph = within(Uncertain(points), radius=0.3, form="root")
    ours = DBSCAN(0.3, metric="precomputed").fit_predict(graph)
    assert np.array_equal(ours, DBSCAN(0.3).fit_predict(points))
    theirs = NearestNeighbors(n_neighbors=4).fit(points).kneighbors(return_distance=False)
    assert np.array_equal(knn(Uncertain(points), k=4)[1], theirs)


def test_min_cos_is_signed_unless_the_form_says_otherwise():
    L = Directions([[1, 0], [-1, 0.1], [1, 0.1]])
    assert within(L, min_cos=0.9).nnz == 2
    assert within(L, min_cos=0.9, form="abscos").nnz == 6
    assert knn(L[0], L[1:], k=2, form="cos")[1].tolist() == [[1, 0]]


def test_nothing(route):
    U = Uncertain(np.eye(3))
    assert [part.shape for part in knn(U[:0], U, k=2)] == [(0, 2), (0, 2)]
    assert within(U[:0], U, radius=1).shape == (0, 3)
    assert within(U[:1], radius=1).nnz == 0


def test_an_empty_base_and_no_features():
    U = Uncertain(np.eye(3))
    assert Index(U[:0]).within(U, radius=1).shape == (3, 0)
    assert knn(Uncertain(np.empty((500, 0)), trace=np.arange(500)), k=1)[1][:3].tolist() == [
        [1],
        [0],
        [0],
    ]


U3, L3 = Uncertain(np.eye(3)), Directions(np.eye(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knn(U3, k=3), "only 2 candidates, as a row is not its own"),
        (lambda: knn(U3, U3, k=4), "k is 4, but there are only 3"),
        (lambda: knn(U3, k=0), "k must be at least 1"),
        (lambda: knn(U3, k=1.0), "k must be an integer"),
        (lambda: knn(U3, k=np.array([1, 2])), "k must be an integer"),
        (lambda: knn(np.eye(3), k=1), "needs a collection"),
        (lambda: Index(np.eye(3)), r"dissim.Index\(dissim.Uncertain"),
        (lambda: Index(U3).knn([[1, 2]], k=1), "3 features and A has 2"),
        (lambda: knn(Directions(1j * np.eye(3)), k=1, form="cos"), "no order.*abscos"),
        (lambda: within(Directions(1j * np.eye(3)), min_cos=0.5), "no order.*abscos"),
        (lambda: within(U3), "give either radius"),
        (lambda: within(L3, radius=1, min_cos=1), "not both"),
        (lambda: within(U3, radius=-1), "at least 0"),
        (lambda: within(U3, radius=np.nan), "at least 0"),
        (lambda: within(U3, radius=[1, 2]), "one real number"),
        (lambda: within(U3, min_cos=0.5), "for Directions"),
        (lambda: within(L3, min_cos=90), "between -1 and 1"),
        (lambda: within(L3, radius=0.5, form="cos"), "pass min_cos="),
        (lambda: within(L3, min_cos=0.5, form="sine"), "pass radius="),
        (lambda: within_blocks(U3, radius=1, memory=-1), "positive number of bytes"),
    ],
)
def test_impossible_requests(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_result_too_large_is_refused_early():
    U = Uncertain(np.arange(1_000_000.0))
    with pytest.raises(MemoryError, match=r"GB.*within_blocks"):
        within(U, radius=1e11)
    with pytest.raises(MemoryError, match="lower k"):
        knn(U, k=900_000)


def test_a_result_too_large_that_the_probes_miss(monkeypatch):
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 100_000)
    with pytest.raises(MemoryError, match=r"at least.*within_blocks"):
        within(Uncertain(np.r_[np.zeros(200), 10 * np.arange(1.0, 3000)]), radius=1)


@pytest.mark.parametrize("features", [2, 20])
def test_pairs_beyond_the_room_to_keep_them(features, monkeypatch, rng):
    U = Uncertain(rng.standard_normal((1500, features)))
    monkeypatch.setattr(threshold, "_LEAST_ROOM", 1000)
    tracemalloc.start()
    graph = within(U, radius=2 * features, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * (graph.data.nbytes + graph.indices.nbytes)
    assert_within(graph, paired_matrix(U, U, None), "squared", 2 * features, np.arange(1500))


@pytest.mark.parametrize("features", [2, 20])
def test_within_blocks(features, monkeypatch, rng):
    monkeypatch.setattr(threshold, "_WINDOW", 170)
    L = Directions(rng.standard_normal((400, features)))
    for B in (None, L[:300]):
        whole, parts = (
            within(L, B, min_cos=0.3),
            list(within_blocks(L, B, min_cos=0.3, memory=30_000)),
        )
        assert [rows.start for rows, _ in parts] == [0, *(rows.stop for rows, _ in parts[:-1])]
        assert all(p.data.nbytes + p.indices.nbytes + p.indptr.nbytes <= 30_000 for _, p in parts)
        joined = sp.vstack([part for _, part in parts], format="csr")
        assert all(
            np.array_equal(getattr(joined, f), getattr(whole, f))
            for f in ("data", "indices", "indptr")
        )


@pytest.mark.parametrize("features", [4, 64])
def test_working_memory_is_at_most_twice_the_input(features, rng):
    U = Uncertain(rng.standard_normal((1_600_000 // features, features), np.float32), std=0.01)
    tracemalloc.start()
    results = knn(U, k=2, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - sum(part.nbytes for part in results) < 2 * (U.mean.nbytes + U.trace.nbytes)


@pytest.mark.parametrize("features", [3, 50])
def test_an_index_serves_threads_pickles_and_wider_queries(features, rng):
    rows, queries = rng.standard_normal((2, 600, features), np.float32)
    L = Directions(rows, center=True, labels=range(600))
    index = pickle.loads(pickle.dumps(Index(L)))
    assert (
        repr(index)
        == f"<Index of Directions: 600 rows, {features} features, float32, centred, labelled>"
    )
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda query: index.knn(query, k=3), queries))
    together = [np.vstack(part) for part in zip(*answers, strict=True)]
    assert_knn(together, paired_matrix(Directions(queries, center=True), L, None), "sine")
    wide = Directions(queries[:20].astype(float), center=True)
    for _ in range(2):
        assert_knn(index.knn(wide, k=3), paired_matrix(wide, L, None), "sine")
    with pytest.raises(ValueError, match="format 99"):
        index.__setstate__(index.__getstate__() | {"format": 99})


@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_progress_while_preparing(make, capsys, rng):
    rows = rng.standard_normal((20_000, 50))
    Index(make(rows), workers=2)
    assert not capsys.readouterr().err
    A = make(rows, workers=2, progress=True)
    assert "100%" in capsys.readouterr().err
    Index(A, workers=2, progress=True)
    assert "100%" in capsys.readouterr().err


def test_progress(capsys):
    knn(U3, k=1, progress=True)
    within(U3, radius=1, progress=True)
    assert capsys.readouterr().err.count("100%") >= 2


@pytest.mark.parametrize("route", ["exhaustive"], indirect=True)
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("form", ["sine", "squared"])
def test_sines_that_differ_only_in_their_last_digits(route, isa, dtype, parts, form, rng):
    """Rows at nearly right angles, where tiles may discard all but a sliver past the limit."""
    noise = rng.standard_normal((80, 200 * parts)).view(complex if parts == 2 else float)
    rows = np.eye(80, 200) + np.finfo(dtype).eps ** 0.5 * noise
    rows = rows @ np.linalg.qr(rng.standard_normal((200, 200))).Q
    stored = np.result_type(dtype, 1j) if parts == 2 else dtype
    check_searches(Directions(rows.astype(stored)), form, rng)


@pytest.mark.parametrize("workers", [1, 3])
def test_an_index_sifts_for_many_neighbours(workers, dtype, rng, monkeypatch):
    A = Directions(rows_of("grid", rng, 700, 200, dtype))
    monkeypatch.setattr(base, "_route", lambda *arguments: Scan(*arguments))
    monkeypatch.setattr(Scan, "job", None)
    index, matrix = Index(A), paired_matrix(A, A, "sine")
    assert_knn(index.knn(k=100, workers=workers), matrix, "sine", np.arange(700))
    assert_knn(index.knn(A[:300], k=100, workers=workers), matrix[:300], "sine")
