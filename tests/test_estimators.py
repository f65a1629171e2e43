"""The scikit-learn classes."""

import io
import pickle

import numpy as np
import pytest
from sklearn import cluster, neighbors
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import dissim
from dissim.estimators import (
    DBSCAN,
    AgglomerativeClustering,
    KMeans,
    KNeighborsTransformer,
    NearestNeighbors,
)
from dissim.estimators._cluster import _stable_order

CLASSES = [KMeans, AgglomerativeClustering, DBSCAN, NearestNeighbors, KNeighborsTransformer]
X, GROUPS = make_blobs(240, 4, centers=3, random_state=0)


@pytest.mark.filterwarnings("ignore:A has only")
@parametrize_with_checks([make() for make in CLASSES])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def same_partition(first, second):
    return adjusted_rand_score(first, second) == 1


def test_plain_arrays_agree_with_scikit_learn():
    ours, theirs = KMeans(3, init=X[:3], form="root").fit(X), cluster.KMeans(3, init=X[:3]).fit(X)
    assert np.array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    for weights in (None, 2, np.arange(50)):
        assert ours.score(X[:50], None, weights) == pytest.approx(
            theirs.score(X[:50], None, weights)
        )

    for cut in ({"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 6}):
        ours, theirs = (
            AgglomerativeClustering(**cut).fit(X),
            cluster.AgglomerativeClustering(**cut).fit(X),
        )
        assert same_partition(ours.labels_, theirs.labels_)
        assert ours.n_clusters_ == theirs.n_clusters_

    ours, theirs = DBSCAN(1.1, form="root").fit(X), cluster.DBSCAN(1.1).fit(X)
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert np.array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)

    ours, theirs = NearestNeighbors(form="root").fit(X), neighbors.NearestNeighbors().fit(X)
    for queries in (None, X[:9] + 0.1):
        np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
        assert not (ours.kneighbors_graph(queries) != theirs.kneighbors_graph(queries)).nnz
        found, wanted = (
            ours.radius_neighbors(queries),
            theirs.radius_neighbors(queries, sort_results=True),
        )
        assert all(map(np.array_equal, found[1], wanted[1]))

    for mode in ("distance", "connectivity"):
        ours = KNeighborsTransformer(mode=mode, form="root").fit_transform(X)
        theirs = neighbors.KNeighborsTransformer(mode=mode).fit_transform(X)
        assert np.array_equal(ours.indices, theirs.indices)
        np.testing.assert_allclose(ours.data, theirs.data)


@pytest.mark.parametrize("measure", ["sine", "pearson"])
def test_a_measure_by_name_is_that_collection(measure):
    L = dissim.Directions(X, center=measure == "pearson")
    for estimator in (KMeans(3, random_state=0), AgglomerativeClustering(3), DBSCAN(0.1)):
        given = estimator.fit_predict(L)
        assert np.array_equal(estimator.set_params(measure=measure).fit_predict(X), given)
    found = NearestNeighbors(measure=measure, form="cos").fit(X).kneighbors(X[:5])
    assert np.array_equal(found, dissim.knn(X[:5], L, k=5, form="cos"))


def test_pipelines_and_grid_searches_on_arrays():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    grid = {"kmeans__n_clusters": [2, 3, 6], "kmeans__measure": ["expected", "pearson"]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=3).fit(X, GROUPS)
    assert search.best_params_["kmeans__n_clusters"] == 3
    assert search.best_score_ > 0.95


def test_pipelines_and_grid_searches_on_a_collection():
    U = dissim.Uncertain(X, std=0.3)
    pipeline = make_pipeline(
        KNeighborsTransformer(n_neighbors=9), neighbors.KNeighborsClassifier(metric="precomputed")
    )
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [1, 9]}, cv=3)
    assert search.fit(U, GROUPS).best_score_ > 0.95
    assert not pipeline[0].fit_transform(U).diagonal().any()
    search = GridSearchCV(KMeans(random_state=0), {"n_clusters": [1, 3]}, cv=2).fit(U)
    assert same_partition(search.predict(X), GROUPS)


@pytest.mark.parametrize("distinct", [3, 10**9])
def test_the_seeding_order_is_stable(distinct):
    values = np.random.default_rng(0).integers(distinct, size=1000).astype(np.float32)
    assert _stable_order(values).tolist() == sorted(range(1000), key=values.__getitem__)


def test_tied_heights_still_give_the_clusters_asked_for():
    labels = AgglomerativeClustering(3, linkage="single").fit_predict(np.arange(8.0)[:, None])
    assert len(set(labels)) == 3


@pytest.mark.parametrize(
    ("field", "damage"),
    [("mean", lambda x: x[:1]), ("mean", lambda x: x[:, :1].copy()), ("trace", lambda x: x[:1])],
)
@pytest.mark.parametrize("make", [KMeans, NearestNeighbors, KNeighborsTransformer])
def test_a_damaged_pickle_is_refused(make, field, damage):
    class Damaging(pickle.Pickler):
        def persistent_id(self, value):
            return field if value is target else None

    class Damaged(pickle.Unpickler):
        def persistent_load(self, _):
            return damage(target)

    model, stored = make().fit(X), io.BytesIO()
    target = getattr(model._result._centres if make is KMeans else model.index_.collection, field)
    Damaging(stored).dump(model)
    method = "kneighbors" if make is NearestNeighbors else "transform"
    with pytest.raises(ValueError, match=r"damaged|must agree|features"):
        getattr(Damaged(io.BytesIO(stored.getvalue())).load(), method)(X)


@pytest.mark.parametrize(
    ("estimator", "rows", "message"),
    [
        (DBSCAN(measure="cosine"), X, "measure must be one of 'expected', 'sine', 'pearson'"),
        (DBSCAN(), np.ma.masked_greater(X, 5), "masked cells"),
        (AgglomerativeClustering(5), X[:3], "only 3 rows"),
        (AgglomerativeClustering(distance_threshold=1), X, "the other to None"),
        (AgglomerativeClustering(None, distance_threshold=np.nan), X, "at least 0, not nan"),
    ],
)
def test_impossible_requests(estimator, rows, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(rows)


def test_only_searches_take_no_rows():
    with pytest.raises(TypeError, match="not None"):
        KMeans(2).fit(X).score(None)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_a_graph_needs_a_neighbour(mode):
    with pytest.raises(ValueError, match="n_neighbors must be at least 1, not 0"):
        KNeighborsTransformer(n_neighbors=0, mode=mode).fit_transform(X)


def test_results_are_sorted_when_asked_as_in_scikit_learn():
    ours, theirs = (
        search.fit(X).radius_neighbors(X[:1], 2.0, sort_results=True)[1][0]
        for search in (NearestNeighbors(form="root"), neighbors.NearestNeighbors())
    )
    assert ours.tolist() == theirs.tolist()
