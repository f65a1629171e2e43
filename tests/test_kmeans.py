"""`kmeans` against a plain Lloyd iteration, and its promises on hard input."""

import functools
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from oracles import HARD_KINDS, TOLERANCE, angles, hard_rows
from sklearn.cluster import KMeans

from dissim import Directions, KMeansResult, Uncertain, cdist, kmeans, paired
from dissim._kmeans import fit
from dissim._kmeans.centres import FromSums
from dissim._kmeans.chunk import Chunk
from dissim._kmeans.sums import Extent, Grid, Statistics

ANY_DTYPE = [np.float32, np.float64, np.complex64, np.complex128]


def nearest_by_pairs(A, centres):
    repeated = (centres[np.full(len(A), j)] for j in range(len(centres)))
    return np.argmin([paired(A, each, form="squared") for each in repeated], axis=0)


def noisy_lines(rng, n, d, k, dtype=np.float64, noise=0.5):
    axes = hard_rows("isotropic", rng, k, d, dtype)
    lengths = hard_rows("isotropic", rng, n, 1, dtype)
    return lengths * (axes[np.arange(n) % k] + noise * hard_rows("isotropic", rng, n, d, dtype))


def best_line(x, weights=None, center=False, inner=None):
    """The first singular vector of the unit rows, in coordinates where the product is plain."""
    x, d = x.astype(np.result_type(x, float)), x.shape[1]
    inner = np.eye(d) if inner is None else np.diag(inner) if inner.ndim == 1 else inner
    root = scipy.linalg.cholesky(inner)
    y, one = x @ root.T, root.sum(axis=1)
    if center:
        y = y - np.outer(y @ one.conj(), one) / np.vdot(one, one)
    y /= np.linalg.norm(y, axis=1, keepdims=True)
    y *= 1 if weights is None else np.sqrt(weights)[:, None]
    return np.linalg.solve(root, np.linalg.svd(y, full_matrices=False)[2][0])


@pytest.mark.parametrize(
    ("n", "d", "k"), [(3000, 2, 25), (2000, 20, 70), (300, 600, 5), (90, 70, 2)]
)
@pytest.mark.parametrize("max_iter", [1, 4, 300])
def test_uk_means_is_k_means_of_the_means(n, d, k, max_iter, isa, rng):
    x, traces, weights = rng.standard_normal((n, d)), rng.random(n), rng.random(n)
    options = {"init": x[:k], "max_iter": max_iter, "tol": 0}
    found = kmeans(Uncertain(x, trace=traces), k, weights=weights, **options)
    wanted = KMeans(k, **options).fit(x, sample_weight=weights)
    np.testing.assert_array_equal(found.labels, wanted.labels_)
    np.testing.assert_allclose(found.centers, wanted.cluster_centers_, atol=1e-13)
    assert found.cost == pytest.approx(wanted.inertia_ + weights @ traces, rel=1e-12)
    assert found.n_iter == wanted.n_iter_


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_k_lines_follows_the_plain_iteration(dtype, isa, rng):
    x = noisy_lines(rng, 400, 7, 4, dtype, noise=1)
    centres = x[:5]
    for _ in range(6):
        labels = angles(x, centres).argmin(axis=1)
        centres = np.array([best_line(x[labels == j]) for j in range(5)])
    found = kmeans(Directions(x), 5, init=x[:5], max_iter=6, tol=0)
    np.testing.assert_array_equal(found.labels, angles(x, centres).argmin(axis=1))
    assert paired(Directions(found.centers), centres).max() < 1e-13


@pytest.mark.parametrize("dtype", ANY_DTYPE)
@pytest.mark.parametrize("d", [6, 70])
@pytest.mark.parametrize("product", ["plain", "weights", "matrix"])
@pytest.mark.parametrize("center", [False, True])
def test_centres_are_leading_eigenvectors(dtype, d, product, center, rng):
    x, weights = noisy_lines(rng, 240, d, 3, dtype), rng.random(240)
    root = hard_rows("isotropic", rng, d, d, np.result_type(dtype, float))
    matrix = root @ root.conj().T / d + np.eye(d)
    inner = {"plain": None, "weights": rng.uniform(0.2, 5, d), "matrix": matrix}[product]
    geometry = {"center": center, "inner": inner}
    L = Directions(x, **geometry)
    found = kmeans(L, 3, weights=weights, tol=0, rng=0)
    tolerance = TOLERANCE[np.finfo(dtype).dtype]
    assert found.centers.dtype == dtype
    groups = (found.labels == j for j in range(3))
    wanted = np.array([best_line(x[rows], weights[rows], **geometry) for rows in groups])
    assert angles(found.centers, wanted, **geometry).diagonal().max() < tolerance
    squared = angles(x, found.centers, "squared", **geometry)
    np.testing.assert_array_equal(found.labels, squared.argmin(axis=1))
    assert found.cost == pytest.approx(weights @ squared.min(axis=1), rel=tolerance)
    duals = found.centers * inner if product == "weights" else found.centers
    duals = duals @ matrix.T if product == "matrix" else duals
    np.testing.assert_allclose((found.centers.conj() * duals).sum(axis=1), 1, rtol=tolerance)
    np.testing.assert_array_equal(found.predict(x), found.labels)
    again = kmeans(L, 3, init=found.centers, weights=weights)
    assert again.n_iter == 1
    np.testing.assert_allclose(again.centers, found.centers, atol=tolerance)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n", "d"), [(12, 3), (90, 7), (40, 30), (90, 70), (12, 1100)])
@pytest.mark.parametrize("inner", [None, "weights"])
def test_few_rows_follow_the_plain_iteration(form, n, d, inner, dtype, isa, rng):
    x, weights = noisy_lines(rng, n, d, 3, dtype, noise=1), rng.random(n)
    x[:, 1:] *= rng.random((n, d - 1)) < 0.8
    weights[-1], inner = 0, inner and rng.uniform(0.2, 5, d)
    centres = start = x[[0, 1, 2]]
    for _ in range(2):
        labels = angles(x, centres, inner=inner).argmin(axis=1)
        groups = (labels == j for j in range(3))
        centres = np.array([best_line(x[rows], weights[rows], inner=inner) for rows in groups])
    L = Directions(form(x), inner=inner)
    found = kmeans(L, 3, init=start, weights=1e-300 * weights, max_iter=2, tol=0)
    assert angles(found.centers, centres, inner=inner).diagonal().max() < TOLERANCE[x.dtype]
    np.testing.assert_array_equal(found.labels, nearest_by_pairs(L, found._centres))


@pytest.mark.parametrize(("form", "center"), [(np.asarray, True), (sp.csr_array, False)])
def test_one_large_cluster_among_few_rows(form, center, dtype, isa, rng):
    x = noisy_lines(rng, 2000, 300, 20, dtype)[np.r_[1:20, 21:40, :2000:20]]
    L = Directions(form(x), center=center)
    found = kmeans(L, 20, init=x[:39][np.r_[38, :19]], tol=0)
    assert np.bincount(found.labels)[0] == 100
    wanted = np.array([best_line(x[found.labels == j], center=center) for j in range(20)])
    assert angles(found.centers, wanted).diagonal().max() < TOLERANCE[x.dtype]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [10, 200])
def test_lines_of_many_equal_rows_do_not_drift(form, d, dtype, isa, rng):
    x = rng.random((2, d), dtype)
    with pytest.warns(UserWarning, match="only 2 distinct rows"):
        found = kmeans(Directions(form(x.repeat(3000, 0))), 200, init="random", max_iter=3, rng=0)
    assert found.n_iter == 1
    assert angles(x, found.centers[found.labels[[0, -1]]]).trace() < 8 * np.finfo(dtype).eps


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_few_rows_give_the_same_bytes_on_any_workers(form, dtype, rng):
    L = Directions(form(noisy_lines(rng, 150, 9000, 2, dtype, noise=3)))
    assert len({pickle.dumps(kmeans(L, 5, rng=2, workers=w)) for w in (1, 2, 5)}) == 1


@pytest.mark.parametrize("make", [Uncertain, Directions])
@pytest.mark.parametrize(("n", "d", "k"), [(37, 3, 5), (9000, 40, 11), (9000, 4, 11), (9, 9000, 3)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_predict_settles_close_calls_in_plain_arrays(make, n, d, k, order, dtype, isa, rng):
    centres = rng.standard_normal((k, d))
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    centres[-1] = centres[0]
    x = centres[rng.integers(k, size=(2, n))].mean(axis=0)
    x += rng.standard_normal((n, d)) * 10 ** rng.uniform(-18, 0, (n, 1))
    found = KMeansResult(make(centres.astype(dtype)), np.arange(k), 0, 1)
    x = x.astype(dtype, order)
    np.testing.assert_array_equal(found.predict(x), nearest_by_pairs(make(x), found._centres))
    x[n - 2, 1] = np.nan
    with pytest.raises(ValueError, match=f"B .* row {n - 2}"):
        found.predict(x)


@pytest.mark.parametrize("d", [3, 100])
def test_a_start_at_right_angles_to_the_best_line(d):
    found = kmeans(Directions(np.eye(d)[[0, 1, 1]]), 1, init=np.eye(d)[:1])
    np.testing.assert_allclose(found.centers, np.eye(d)[1:2], atol=1e-13)
    assert found.cost == pytest.approx(1)


def test_close_eigenvalues_in_many_dimensions(rng):
    x = rng.standard_normal((600, 150))
    found = kmeans(Directions(x), 1, max_iter=1, rng=0)
    assert paired(Directions(found.centers), best_line(x)[None]) < 1e-11


@pytest.mark.filterwarnings("ignore:A has only")
@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_labels_are_exact_where_products_cancel(kind, make, dtype, isa, rng):
    A = make(hard_rows(kind, rng, 600, 21, dtype))
    found = kmeans(A, 50, init="random", max_iter=5, rng=1)
    np.testing.assert_array_equal(found.labels, nearest_by_pairs(A, found._centres))
    np.testing.assert_array_equal(found.predict(A), found.labels)


@pytest.mark.filterwarnings("ignore:A has only")
@given(
    n=st.integers(1, 60),
    d=st.integers(1, 4),
    make=st.sampled_from([Uncertain, Directions]),
    data=st.data(),
)
def test_ties_go_to_the_first_centre_and_no_cluster_is_empty_without_need(n, d, make, data):
    x = np.random.default_rng(n).choice([-2, -1, 1, 2], (n, d))
    A, k = make(x), data.draw(st.integers(1, n))
    found = kmeans(A, k, init=data.draw(st.sampled_from(["random", "k-means++"])), rng=d)
    np.testing.assert_array_equal(found.labels, nearest_by_pairs(A, found._centres))
    distinct = len(np.unique(cdist(A) < 1e-9, axis=0))
    assert len(set(found.labels)) == min(k, distinct)
    assert found.n_iter < 50


@pytest.mark.parametrize("copies", [1, 20, 1025])
def test_cancellation_after_centring(copies):
    base = np.float32([[8192, 0], [8192, 0.5], [8192, 2], [-8192, 0]])
    found = kmeans(Uncertain(base), 4, init=base)
    assert found.predict(np.float32([[8192, 0.375]] * copies)).tolist() == [1] * copies


@pytest.mark.parametrize("power", [-1, -0.9, -0.3, 0, 0.3, 0.9])
@pytest.mark.parametrize("d", [7, 300])
def test_the_screen_leaves_near_ties_to_the_pair_kernel(power, d, dtype, isa, rng):
    """Rows at every distance from the plane between two centres, at any magnitude."""
    scale = float(np.finfo(dtype).max) ** (power / 2)
    centres = (rng.standard_normal((40, d)) + 5) * scale
    first, second = centres[rng.integers(40, size=(2, 900))]
    leaning = rng.choice([-1, 1], (900, 1)) * 10 ** rng.uniform(-17, -1, (900, 1))
    x = (first + second) / 2 + leaning * (first - second)
    x[::50] *= 10 ** rng.uniform(0, 30 if power < 0 else 2, (18, 1))
    found = KMeansResult(Uncertain(centres.astype(dtype)), np.arange(40), 0, 1)
    A = Uncertain(x.astype(dtype))
    np.testing.assert_array_equal(found.predict(A), nearest_by_pairs(A, found._centres))


@pytest.mark.parametrize(("make", "d"), [(Uncertain, 90), (Directions, 12), (Directions, 90)])
def test_large_sums_are_shared_out_by_cluster(make, d, monkeypatch, rng):
    A, weights = make(noisy_lines(rng, 6000, d, 5, noise=3)), rng.random(6000)
    options = {"init": "random", "weights": weights, "max_iter": 4, "rng": 0}
    wanted = pickle.dumps(kmeans(A, 5, **options))
    monkeypatch.setattr("dissim._kmeans.chunk._MOST_PRIVATE_BYTES", 0)
    monkeypatch.setattr("dissim._kmeans.chunk._PRIVATE_BYTES_PER_ROW", 0)
    assert {pickle.dumps(kmeans(A, 5, workers=w, **options)) for w in (1, 9)} == {wanted}


def test_means_are_correctly_rounded_beside_a_huge_outlier(rng):
    x = np.r_[1e9 + rng.standard_normal(500), 1e-9 * rng.standard_normal(500), 1e30]
    found = kmeans(Uncertain(x), 3, init=[1e9, 0, 1e30])
    exact = [float(sum(map(Fraction, part)) / len(part)) for part in np.split(x, [500, 1000])]
    assert found.centers.ravel().tolist() == exact


def test_float32_sums_do_not_drift():
    found = kmeans(Uncertain(np.full(300_000, 0.1, np.float32)), 1)
    assert (found.centers.dtype, found.centers[0, 0], found.cost) == (
        np.float32,
        np.float32(0.1),
        0,
    )


@pytest.mark.parametrize(
    "A",
    [Uncertain([0, 0, 7, 7]), Uncertain([0.1] * 3 + [0.7] * 7), Directions(np.eye(2)[[0, 0, 1]])],
)
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_few_distinct_rows(A, init):
    with pytest.warns(UserWarning, match="only 2 distinct rows") as caught:
        found = kmeans(A, 3, init=init, n_init=3, rng=0)
    assert (len(caught), found.cost, len(set(found.labels))) == (1, 0, 2)
    assert np.isfinite(found.centers).all()


@pytest.mark.parametrize("max_iter", [1, 300])
def test_empty_clusters_move_to_far_rows(max_iter):
    U = Uncertain([0, 0, 10, 10, 20, 20, 30, 30])
    found = kmeans(U, 4, init=[15, 1e3, 1e3, 1e4], max_iter=max_iter)
    assert np.bincount(found.labels).tolist() == [2] * 4


@pytest.mark.parametrize("make", [Uncertain, Directions])
@pytest.mark.parametrize("factor", [1, 1e-200, 1e200])
def test_weights_count_as_copies(make, factor, rng):
    x, copies = rng.standard_normal((200, 4)), rng.integers(4, size=200)
    weighted = kmeans(make(x), 5, init=x[:5], weights=copies * factor, tol=0)
    repeated = kmeans(make(x.repeat(copies, axis=0)), 5, init=x[:5], tol=0)
    np.testing.assert_allclose(weighted.centers, repeated.centers, atol=1e-13)
    assert weighted.cost == pytest.approx(repeated.cost * factor, rel=1e-12, abs=0)


def test_a_row_without_weight_is_never_a_centre():
    for seed in range(10):
        found = kmeans(Uncertain([0, 1, 1e6]), 2, weights=[1, 1, 0], rng=seed)
        assert sorted(found.centers.ravel()) == [0, 1]


@pytest.mark.parametrize("d", [5, 80])
def test_rows_without_a_direction_only_add_to_the_cost(d, rng):
    x = noisy_lines(rng, 90, d, 3)
    L = Directions(np.r_[x, np.zeros((400, d))], undefined="orthogonal")
    found, wanted = kmeans(L, 3, rng=0), kmeans(Directions(x), 3, rng=0)
    np.testing.assert_array_equal(found.labels, np.r_[wanted.labels, np.zeros(400)])
    np.testing.assert_allclose(found.centers, wanted.centers, atol=1e-12)
    assert found.cost == pytest.approx(wanted.cost + 400)


def test_seeding_finds_small_far_clusters(rng):
    x = np.r_[rng.standard_normal((5000, 2)), 1e4 * rng.standard_normal((6, 2))]
    for seed in range(5):
        assert sorted(np.bincount(kmeans(Uncertain(x), 7, rng=seed).labels)) == [1] * 6 + [5000]


def test_restarts_keep_the_least_cost(rng):
    U, generator = Uncertain(rng.random((300, 2))), np.random.default_rng(3)
    costs = [kmeans(U, 12, rng=generator).cost for _ in range(6)]
    assert kmeans(U, 12, n_init=6, rng=3).cost == min(costs) < max(costs)


def test_tol_is_a_share_of_the_distance_between_centres(rng):
    x = np.r_[rng.random((20_000, 2)), [[1e9, 1e9]]]
    U, start = Uncertain(x), x[-9:]
    loose, tight = (kmeans(U, 9, init=start, tol=tol) for tol in (0.01, 0))
    assert 3 < loose.n_iter < tight.n_iter
    before = kmeans(U, 9, init=start, max_iter=loose.n_iter - 1).centers
    apart = np.sort(cdist(Uncertain(loose.centers), form="root"))[:, 1]
    assert (np.linalg.norm(loose.centers - before, axis=1) <= 0.01 * apart).all()


def test_centres_come_back_in_the_units_given(rng):
    x = rng.standard_normal((200, 2)) * [1, 1000]
    U = Uncertain(x, scale=[1, 1000], labels=np.arange(200))
    found = kmeans(U, 4, rng=0)
    np.testing.assert_allclose(found.centers, [x[found.labels == j].mean(axis=0) for j in range(4)])
    np.testing.assert_array_equal(found.predict(x), found.labels)
    assert kmeans(U, 4, init=found.centers).n_iter == 1


@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_init_and_predict_take_collections_of_either_dtype(make, dtype, rng):
    x = noisy_lines(rng, 100, 4, 3, np.float32)
    A = make(x.astype(dtype))
    wanted = kmeans(A, 3, init=x[:3])
    for other in (np.float32, np.float64):
        found = kmeans(A, 3, init=make(x[:3].astype(other), labels=list("abc")))
        np.testing.assert_array_equal(found.predict(make(x.astype(other))), wanted.labels)
        assert found.centers.dtype == dtype
    assert wanted.predict(np.empty((0, 4))).shape == (0,)


@pytest.mark.parametrize(("make", "d"), [(Uncertain, 20), (Directions, 20), (Directions, 70)])
def test_the_same_bytes_on_any_workers(make, d, dtype, rng):
    A = make(noisy_lines(rng, 9000, d, 9, dtype))
    results = (kmeans(A, 9, max_iter=5, rng=2, workers=w) for w in (1, 2, 5))
    assert len(set(map(pickle.dumps, results))) == 1


class Scattered(FromSums):
    """A source that merges the answers of several chunks, as one spread over machines would."""

    def __init__(self, parts, k):
        extent = functools.reduce(Extent.merge, (Extent.of(A, w, 1) for A, w in parts))
        self.grid = Grid.covering(extent, parts[0][0], k)
        self.chunks = [Chunk(A, w, self.grid, 1) for A, w in parts]

    def __getattr__(self, name):
        merge = {
            "assign": functools.partial(functools.reduce, Statistics.merge),
            "measure_gaps": list,
            "add_centre": list,
            "widest_gap": functools.partial(max, key=lambda answer: answer[0]),
        }.get(name, sum)
        return lambda *args, **named: merge(getattr(c, name)(*args, **named) for c in self.chunks)

    def products(self, *args):
        return sum(chunk.products(*args) for chunk in self.chunks)

    def rows_at(self, positions):
        starts = np.cumsum([0] + [chunk.total_gap() for chunk in self.chunks])
        owners = np.searchsorted(starts, positions, "right") - 1
        pairs = zip(owners, positions - starts[owners], strict=True)
        rows = [self.chunks[owner].rows_at([position]) for owner, position in pairs]
        return rows[0].concat(rows)


@pytest.mark.parametrize(("make", "d"), [(Uncertain, 20), (Directions, 20), (Directions, 70)])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_the_same_bytes_over_any_chunks(make, d, init, dtype, rng):
    A, weights = make(noisy_lines(rng, 1000, d, 9, dtype)), rng.random(1000) ** 40
    wanted = kmeans(A, 30, init=init, weights=weights, max_iter=4, rng=5)
    pieces = np.split(np.arange(1000), [1, 1, 40, 500])
    source = Scattered([(A[rows], weights[rows]) for rows in pieces], 30)
    start = fit.seeds(source, 30, init == "k-means++", np.random.default_rng(5), lambda: None)
    centres, *_ = fit.iterate(source, start, 4, 1e-4, lambda: None)
    assert pickle.dumps(centres) == pickle.dumps(wanted._centres)
    np.testing.assert_array_equal(np.concatenate([c.labels for c in source.chunks]), wanted.labels)
    assert source.cost(centres) == pytest.approx(wanted.cost, rel=1e-14)


def test_pickles(rng):
    x = noisy_lines(rng, 50, 4, 2)
    found = kmeans(Directions(x, center=True, inner=[1, 2, 3, 4]), 2, rng=0)
    loaded = pickle.loads(pickle.dumps(found))
    assert repr(loaded) == repr(found)
    np.testing.assert_array_equal(loaded.centers, found.centers)
    np.testing.assert_array_equal(loaded.predict(x), found.labels)
    with pytest.raises(ValueError, match="upgrade dissim"):
        loaded.__setstate__(found.__getstate__() | {"format": 99})


@pytest.mark.parametrize(
    "damage",
    [
        {"centres": Directions(np.eye(3))[:0], "labels": np.empty(0, int)},
        {"centres": Directions(sp.csr_array(np.eye(3)))},
        {"centres": Directions(np.zeros((3, 3)), undefined="orthogonal")},
        {"centres": Uncertain(np.eye(3), trace=1)},
        {"centres": np.eye(3)},
        {"centres": None},
        {"labels": np.array([0, 1, 2**40])},
        {"labels": np.array([0, 1, -2])},
        {"labels": None},
    ],
)
def test_a_damaged_result_is_refused(damage):
    found = kmeans(Directions(np.eye(3)), 3, rng=0)
    with pytest.raises(ValueError, match="stored KMeansResult is damaged"):
        found.__setstate__(found.__getstate__() | damage)


def test_progress(capsys):
    kmeans(Uncertain([0, 1, 5]), 2, progress=True).predict([1], progress=True)
    assert capsys.readouterr().err.count("\n") == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 4}, ValueError, "at most the 3 rows of A, not 4"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"n_init": 0}, ValueError, "n_init must be at least 1"),
        ({"max_iter": 0}, ValueError, "max_iter must be at least 1"),
        ({"tol": -1}, ValueError, "tol must be finite and not negative"),
        ({"tol": "small"}, TypeError, "tol must be a number"),
        ({"init": "kmeans"}, ValueError, "init must be one of"),
        ({"init": np.eye(3)}, ValueError, "init must have k = 2 rows, not 3"),
        ({"init": np.eye(2)}, ValueError, "init has 2"),
        ({"init": np.eye(3)[:2], "n_init": 5}, ValueError, "drop n_init"),
        ({"init": [[1, 0, 0], [0, 0, 0]]}, ValueError, "init has no direction in row 1"),
        ({"init": [[1, 0, 0], [0, np.nan, 0]]}, ValueError, "init holds NaN in row 1"),
        ({"init": 1j * np.eye(3)[:2]}, TypeError, "init must be real"),
        ({"init": Uncertain(np.eye(3)[:2])}, TypeError, "cannot compare"),
        ({"weights": [1, 1]}, ValueError, "one value for each of the 3 rows"),
        ({"weights": [1, -1, 1]}, ValueError, "weights row 1 is negative"),
        ({"weights": [1, 1, np.nan]}, ValueError, "weights holds NaN in row 2"),
        ({"weights": [0, 0, 0]}, ValueError, "weights are zero"),
        ({"workers": 0}, ValueError, "workers must be"),
        ({"A": np.eye(3)}, TypeError, "needs a collection"),
        ({"A": Uncertain([])}, ValueError, "at most the 0 rows"),
        ({"A": Uncertain([1e200, 0])}, ValueError, "overflow float64"),
        ({"A": Directions(np.zeros((2, 2)), undefined="orthogonal")}, ValueError, "no row of A"),
    ],
)
def test_impossible_requests(options, error, message):
    with pytest.raises(error, match=message):
        kmeans(**{"A": Directions(np.eye(3), undefined="orthogonal"), "k": 2} | options)
