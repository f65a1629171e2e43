"""Data frames, xarray objects, tensors and sparse samples; alignment by the features' names."""

import datetime
import pickle
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from dissim import (
    Accumulator,
    Directions,
    Index,
    Uncertain,
    cdist,
    kmeans,
    knn,
    paired,
    silhouette,
    within,
)
from dissim.estimators import NearestNeighbors

LIBRARIES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}
CELLS = {
    "x": [0, 2, 7, 5],
    "kind": ["b", "b", "a", "a"],
    "y": [1.5, 1.5, 0.0, 4.0],
    "w": [1, 3, 1, 1],
}


@pytest.fixture(params=LIBRARIES.values(), ids=LIBRARIES)
def frame(request):
    return request.param


def assert_same_moments(U, V):
    np.testing.assert_allclose(U.mean, V.mean, rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(U.trace, V.trace, rtol=1e-11)
    assert np.array_equal(U.count, V.count)


def test_samples_from_columns(frame):
    U = Uncertain.from_samples(frame(CELLS), groups="kind", weights="w", scale={"y": 2, "x": 1})
    assert U.labels.tolist() == ["a", "b"]
    assert U.features.tolist() == ["x", "y"]
    assert U.mean.tolist() == [[6, 1], [1.5, 0.75]]
    assert U.trace.tolist() == [2, 0.75]


def test_groups_and_weights_as_series(frame):
    table, wanted = frame(CELLS), Uncertain.from_samples(frame(CELLS), groups="kind", weights="w")
    numbers = frame({"x": CELLS["x"], "y": CELLS["y"]})
    for rows in (numbers, np.column_stack([CELLS["x"], CELLS["y"]])):
        assert_same_moments(
            Uncertain.from_samples(rows, groups=table["kind"], weights=table["w"]), wanted
        )


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_tables_own_column_as_the_groups_is_no_feature(make):
    table = make({"id": [10, 10, 99], "x": [1, 3, 5]})
    assert Uncertain.from_samples(table, groups=table["id"]).mean.tolist() == [[2], [5]]


def test_groups_of_every_kind(frame):
    days = [datetime.datetime(2020, 1, day) for day in (2, 1, 2, 1)]
    table = frame({"day": days, "site": ["n", "s", "n", "n"], "x": [1, 2, 3, 4]})
    U = Uncertain.from_samples(table, groups=["site", "day"])
    assert [(site, pd.Timestamp(day).day) for site, day in U.labels] == [
        ("n", 1),
        ("n", 2),
        ("s", 1),
    ]
    assert U.mean.ravel().tolist() == [4, 2, 2]
    U = Uncertain.from_samples(frame({"day": days, "x": [1, 2, 3, 4]}), groups=["day"])
    assert pd.DatetimeIndex(U.labels).day.tolist() == [1, 2]
    assert U.mean.ravel().tolist() == [3, 2]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"g": pd.Categorical(list("zaz"), categories=list("zua")), "x": [1, 5, 3]}),
        pd.DataFrame({"x": [1, 5, 3]}, index=pd.Index(list("zaz"), name="g")),
        pl.DataFrame({"g": pl.Series(list("zaz"), dtype=pl.Enum(list("zua"))), "x": [1, 5, 3]}),
        pl.DataFrame({"g": pl.Series(list("zaz"), dtype=pl.Categorical), "x": [1, 5, 3]}),
        pa.record_batch(
            {"g": pa.DictionaryArray.from_arrays([0, 2, 0], list("zua")), "x": [1, 5, 3]}
        ),
    ],
)
def test_unused_categories_are_dropped(table):
    U = Uncertain.from_samples(table, groups="g")
    assert (U.labels.tolist(), U.mean.ravel().tolist()) == (["a", "z"], [5, 2])


@pytest.mark.parametrize("features", [3, 200])
def test_a_large_table_equals_its_array(features, frame, rng):
    rows, groups = (
        rng.standard_normal((600_000 // features, features)),
        rng.integers(50, size=600_000 // features),
    )
    table = frame({"g": groups.astype(str)} | {f"f{k}": rows[:, k].copy() for k in range(features)})
    assert_same_moments(
        Uncertain.from_samples(table, groups="g"),
        Uncertain.from_samples(rows, groups=groups.astype(str)),
    )


@pytest.mark.parametrize("letters", ["ab", "a0zé", "aΩ\U0001f600"])
@pytest.mark.parametrize("longest", [9, 80])
def test_many_texts_come_out_sorted(letters, longest, frame, rng):
    texts = [
        "id " + "".join(rng.choice(list(letters), rng.integers(longest + 1))) for _ in range(900)
    ]
    groups, x = rng.choice(texts + [each + "b" for each in texts], 5000), rng.random(5000)
    wanted = sorted(set(groups.tolist()))
    means = [x[groups == each].mean() for each in wanted]
    for U in (
        Uncertain.from_samples(frame({"g": groups.tolist(), "x": x}), groups="g"),
        Uncertain.from_samples(x[:, None], groups=groups.astype(groups.dtype.newbyteorder())),
    ):
        assert U.labels.tolist() == wanted
        np.testing.assert_allclose(U.mean[:, 0], means)


def test_texts_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda series: pl.Series(np.zeros(len(series), "u8")))
    table = pl.DataFrame({"g": list("zaz") * 900, "x": [1, 5, 3] * 900})
    U = Uncertain.from_samples(table, groups="g")
    assert (U.labels.tolist(), U.mean.ravel().tolist()) == (["a", "z"], [5, 2])


def test_nulls_text_and_missing_groups(frame):
    table = frame({"g": ["a", "a", "a"], "x": [1, None, 3], "b": [True, False, True]})
    with pytest.raises(ValueError, match="NaN in row 1"):
        Uncertain.from_samples(table, groups="g")
    assert Uncertain.from_samples(table, groups="g", nan_policy="omit").mean.tolist() == [[2, 1]]
    for call in (Uncertain, Directions, lambda t: Uncertain.from_samples(t, groups="x")):
        with pytest.raises(TypeError, match=r"column 'kind' of \w+ must hold numbers"):
            call(frame(CELLS))
    with pytest.raises(ValueError, match=r"column 'g'\) has no value in row 1"):
        Uncertain.from_samples(frame({"g": ["a", None], "x": [1, 2]}), groups="g")
    for groups in ("knd", ["w", "knd"]):
        with pytest.raises(ValueError, match=r"'knd', which is no column.*'x', 'kind'"):
            Uncertain.from_samples(frame(CELLS), groups=groups)
    with pytest.raises(ValueError, match="pass groups="):
        Uncertain.from_samples(frame({"x": [1, 2]}))


def test_dtypes_of_columns(frame):
    narrow = np.float32([1.5, 2.5])
    assert Uncertain(frame({"a": narrow, "b": narrow})).dtype == np.float32
    assert Uncertain(frame({"a": narrow, "b": np.int16([1, 2])})).dtype == np.float64
    assert Uncertain(frame({"a": [Decimal("1.5"), Decimal(2)]})).mean.ravel().tolist() == [1.5, 2]


def test_values_with_errors(frame):
    values = frame({"x": [0, 3], "y": [0, 4]})
    for errors in ({"e_x": [1, 0], "e_y": [4, 2]}, {"y": [4, 2], "x": [1, 0]}):
        U = Uncertain(values, std=frame(errors), scale={"y": 2, "x": 1})
        assert U.trace.tolist() == [5, 1]
        assert U.features.tolist() == ["x", "y"]


def test_a_pandas_index_labels_and_must_agree():
    values = pd.DataFrame({"x": [0, 3], "y": [0, 4]}, index=["p", "q"])
    assert Uncertain(values).labels.tolist() == Directions(values + 1).labels.tolist() == ["p", "q"]
    assert Uncertain(values, labels=[1, 2]).labels.tolist() == [1, 2]
    assert Uncertain(values.set_index("x", append=True)).labels.tolist() == [("p", 0), ("q", 3)]
    assert Uncertain(values, var=pd.Series({"y": 1, "x": 8}), scale=[2, 1]).trace.tolist() == [3, 3]
    cov = pd.DataFrame([[1, 0], [0, 8]], index=["y", "x"], columns=["y", "x"])
    assert Uncertain(values, cov=cov, scale=pd.Series({"y": 1, "x": 2})).trace.tolist() == [3, 3]
    with pytest.raises(
        ValueError, match=r"mean and std have different labels in row 0 \(p and q\)"
    ):
        Uncertain(values, std=values[::-1])
    with pytest.raises(ValueError, match="samples and groups have different labels"):
        Uncertain.from_samples(values, groups=pd.Series([1, 2], index=["q", "p"]))
    with pytest.raises(ValueError, match="different labels in row 0"):
        paired(Uncertain(values), values[::-1])


BUILDERS = [
    lambda table: Uncertain(table, scale={"a": 1, "b": 2, "c": 5}),
    lambda table: Directions(table, center=True, inner={"a": 1, "b": 2, "c": 5}),
    lambda table: Directions(
        table, inner=pd.DataFrame(np.diag([2, 3, 4]) + 1, list("abc"), list("abc"))
    ),
]


@pytest.mark.parametrize("make", BUILDERS)
def test_every_meeting_aligns_by_name(make, frame, rng):
    x, y = ({name: rng.standard_normal(40) for name in "abc"} for _ in range(2))
    A, B, turned = make(frame(x)), make(frame(y)), frame({name: y[name] for name in "cab"})
    for other in (make(turned), turned, pickle.loads(pickle.dumps(make(turned)))):
        np.testing.assert_allclose(cdist(A, other), cdist(A, B), atol=1e-13)
        np.testing.assert_allclose(cdist(other, A), cdist(B, A), atol=1e-13)
        np.testing.assert_allclose(paired(A, other), paired(A, B), atol=1e-13)
        assert np.array_equal(Index(A).knn(other, k=2)[1], knn(B, A, k=2)[1])
        assert within(A, other, radius=0.4).nnz == within(A, B, radius=0.4).nnz
        found = kmeans(A, 3, rng=0)
        assert np.array_equal(found.predict(other), found.predict(B))
    joined = type(A).concat([A, make(turned)])
    assert joined[5:].features.tolist() == list("abc")
    np.testing.assert_allclose(cdist(joined[40:], A), cdist(B, A), atol=1e-13)


def test_one_row_of_a_frame_is_aligned_too():
    table = pd.DataFrame({"x": [0, 3], "y": [0, 4]})
    assert cdist(Uncertain(table), table[["y", "x"]].iloc[1]).ravel().tolist() == [25, 0]


def test_different_names_are_listed(frame):
    U, other = Uncertain(frame({"a": [1], "b": [2]})), frame({"a": [1], "c": [2], "d": [3]})
    for B in (other, Uncertain(other)):
        with pytest.raises(ValueError, match=r"has 'b', and only B has 'c', 'd'"):
            cdist(U, B)
    with pytest.raises(ValueError, match="only the data has 'c', 'd'"):
        Uncertain(other, scale={"a": 2})
    with pytest.raises(TypeError, match="have no names"):
        Uncertain([[1]], scale={"a": 2})
    assert cdist(U, [[1, 2]]) == cdist(Uncertain([[1, 2]]), U) == 0


def test_repeated_names_cannot_be_aligned():
    U, V = (Uncertain(pd.DataFrame([[1, 2, 3]], columns=list(names))) for names in ("aab", "aba"))
    assert cdist(U, U[:]) == 0
    with pytest.raises(ValueError, match="name is repeated"):
        cdist(U, V)


def test_batches_and_merges_align_by_name(frame):
    scale, turned = {"y": 2, "x": 1}, frame(dict(reversed(CELLS.items())))
    for own_scale in (None, scale):
        wanted = Uncertain.from_samples(frame(CELLS), groups="kind", weights="w", scale=own_scale)
        running = Accumulator(scale=own_scale).update(frame(CELLS), "kind", "w")
        other = Accumulator(scale=own_scale and dict(reversed(scale.items()))).update(
            turned, "kind", "w"
        )
        running = pickle.loads(pickle.dumps(running.update(turned, "kind", "w"))).merge(other)
        assert running.result().count.tolist() == [6, 6]
        np.testing.assert_allclose(paired(running.result(), wanted), 2 * wanted.trace)
        with pytest.raises(ValueError, match="only rows has 'w'"):
            running.update(turned, "kind")
        assert len(running.update(turned[:0], "kind", "w")) == 2


def test_a_table_for_each_object(frame):
    tables = {
        "p": frame({"x": [0, 4], "y": [5, 5], "w": [3, 1]}),
        "q": frame({"w": [1], "y": [7], "x": [1]}),
    }
    U = Uncertain.from_samples(tables, weights="w")
    assert (U.labels.tolist(), U.features.tolist()) == (["p", "q"], ["x", "y"])
    assert U.mean.tolist() == [[1, 5], [1, 7]]


@pytest.fixture
def forecasts(rng):
    coords = {"model": ["m", "n"], "station": list("pqr"), "variable": ["rain", "wind"]}
    return xr.DataArray(
        rng.standard_normal((2, 2, 3, 5)), coords, ["model", "variable", "station", "member"]
    )


def test_xarray_by_dimension_name(forecasts):
    weights = xr.DataArray([3, 1], {"model": ["n", "m"]})
    plain = forecasts.transpose("station", "model", "member", "variable").values.reshape(3, 10, 2)
    wanted = Uncertain.from_samples(plain, weights=np.repeat([1, 3], 5), scale=[1, 2])
    for samples in (forecasts, forecasts.T, forecasts.to_dataset("variable")):
        U = Uncertain.from_samples(
            samples,
            object_axis="station",
            sample_axis=("model", "member"),
            weights=weights,
            scale={"wind": 2, "rain": 1},
        )
        assert (U.labels.tolist(), U.features.tolist()) == (list("pqr"), ["rain", "wind"])
        assert_same_moments(U, wanted)
    U = Uncertain.from_samples(forecasts, object_axis=("station", "model"), sample_axis="member")
    assert U.labels[:2].tolist() == [("p", "m"), ("p", "n")]
    with pytest.raises(ValueError, match=r"no dimension 'run', only 'model'"):
        Uncertain.from_samples(forecasts, object_axis="station", sample_axis="run")


def test_xarray_features_survive_transposing_and_flipping(forecasts):
    U, V = (
        Uncertain.from_samples(each, object_axis="station", sample_axis="member")
        for each in (forecasts, forecasts[::-1].T)
    )
    np.testing.assert_allclose(paired(U, V), 2 * U.trace)


def test_xarray_means_spreads_and_groups(forecasts):
    mean, std = (each[0].T for each in (forecasts.mean("member"), forecasts.std("member")))
    U = Uncertain(mean, std=std.T[::-1], scale=[1, 2])
    wanted = Uncertain.from_samples(
        forecasts[0], object_axis="station", sample_axis="member", scale=[1, 2]
    )
    np.testing.assert_allclose(paired(U, wanted), 2 * wanted.trace)
    table = mean.assign_coords(region=("station", list("nsn"))).T
    assert Uncertain.from_samples(table, groups="region").count.tolist() == [2, 1]


def test_anything_that_numpy_can_convert():
    class Tensor:
        dtype = "float32"

        def __init__(self, has_gradient):
            self.has_gradient = has_gradient

        def detach(self):
            return Tensor(False)

        def __array__(self, dtype=None, copy=None):
            assert not self.has_gradient
            return np.float32([[0, 0], [3, 4]])

    assert cdist(Uncertain(Tensor(True), logvar=0))[0, 1] == 29
    assert Uncertain(memoryview(np.eye(2))).mean.tolist() == [[1, 0], [0, 1]]


def exact_moments(rows, weights):
    rows, weights = (np.vectorize(Fraction, "O")(each) for each in (rows, weights))
    mean = weights @ rows / weights.sum()
    return mean.astype(float), float(weights @ ((rows - mean) ** 2).sum(axis=1) / weights.sum())


@given(
    seed=st.integers(0, 2**32),
    offset=st.sampled_from([0, 1e9]),
    density=st.sampled_from([0.2, 0.97, 1]),
    store=st.sampled_from([sp.csr_array, sp.csc_matrix, sp.coo_array]),
    batch=st.sampled_from([20, 10**6]),
)
def test_sparse_samples(monkeypatch, seed, offset, density, store, batch):
    monkeypatch.setattr("dissim._samples.table._BATCH_VALUES", 8 * batch)
    rng = np.random.default_rng(seed)
    rows = (rng.standard_normal((40, 4)) + offset) * (rng.uniform(size=(40, 4)) < density)
    groups, weights = np.arange(40) % 3, 10 ** rng.uniform(rng.choice([-9, -60]), 0, 40)
    U = Uncertain.from_samples(store(rows), groups=groups, weights=weights, scale=[1, 2, 4, 8])
    for group in range(3):
        mean, trace = exact_moments(rows[groups == group] / [1, 2, 4, 8], weights[groups == group])
        np.testing.assert_allclose(U.mean[group], mean, rtol=1e-14, atol=1e-14)
        assert U.trace[group] == pytest.approx(trace, rel=1e-10, abs=0)


def test_sparse_samples_at_the_edges():
    constant = Uncertain.from_samples(sp.csr_array([[0.7, 0, 1e308]] * 7), groups=[0] * 7)
    assert (constant.mean.tolist(), constant.trace.tolist()) == ([[0.7, 0, 1e308]], [0])
    repeated = sp.csr_array((np.uint8([200, 100]), [0, 0], [0, 2, 2]), (2, 1))
    assert Accumulator().update(repeated, ["a", "a"]).update([[0]], ["a"]).result().mean == 100
    assert repeated.data.tolist() == [200, 100]
    holed = sp.csr_array([[1, 0], [np.nan, 5], [3, 0]])
    with pytest.raises(ValueError, match="NaN in row 1"):
        Uncertain.from_samples(holed, groups=[0, 0, 0])
    U = Uncertain.from_samples(holed, groups=[0, 0, 0], nan_policy="omit")
    assert (U.mean.tolist(), U.trace.tolist(), U.count.tolist()) == ([[2, 0]], [1], [2])
    with pytest.raises(ValueError, match=r"weights holds -1\.0 in row 1"):
        Uncertain.from_samples(repeated, groups=[0, 0], weights=[1, -1])


def test_sparse_samples_are_never_densified(rng):
    count = 200_000
    rows = sp.csr_array(
        (np.ones(count), rng.integers(count, size=count), np.arange(count + 1)), (count, count)
    )
    tracemalloc.start()
    U = Uncertain.from_samples(rows, groups=np.arange(count) % 2, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(U.trace, 1 - (U.mean**2).sum(axis=1))
    assert peak < 1e8


POINTS, TURNED = (
    pd.DataFrame({"x": [0.0, 10, 0], "y": [0.0, 0, 10]}),
    pd.DataFrame({"y": [10.0], "x": [0.0]}),
)


def test_an_index_does_not_learn_names_from_its_queries():
    index = Index(Uncertain(POINTS.to_numpy(np.float32)))
    index.knn(Uncertain(POINTS), k=1)
    assert (
        index.knn(Uncertain(TURNED), k=1)[1]
        == knn(Uncertain(TURNED), index.collection, k=1)[1]
        == 1
    )


def test_estimators_fitted_on_a_frame_align_by_name():
    fitted = NearestNeighbors(1, n_jobs=-2).fit(POINTS)
    assert fitted.kneighbors(TURNED)[1] == fitted.kneighbors(Uncertain(TURNED))[1] == 2


def test_an_index_stored_in_arrow_gives_labels():
    U = Uncertain(pa.Table.from_pandas(POINTS.iloc[[2, 0, 1]]))
    assert (U.features.tolist(), U.labels.tolist()) == (["x", "y"], [2, 0, 1])


def test_columns_named_by_integers():
    U = Uncertain(pd.DataFrame([[10, 1]], columns=[1, 0]), scale=pd.Series({0: 1, 1: 10}))
    assert U.mean.tolist() == [[1, 1]]
    assert (
        Uncertain.from_samples(pd.DataFrame([[0, 1, 5], [0, 3, 7]]), groups=0, weights=1).mean
        == 6.5
    )


def test_rows_given_as_series():
    assert not cdist(Uncertain([POINTS.iloc[1], POINTS.iloc[1][::-1]])).any()
    with pytest.raises(ValueError, match="only B has 'y'"):
        cdist(Uncertain(POINTS[["x"]]), POINTS.iloc[1])


@pytest.mark.parametrize(
    "call",
    [
        lambda series: Uncertain(POINTS)[series > 0],
        lambda series: Uncertain(POINTS, labels=series),
        lambda series: kmeans(Uncertain(POINTS), 1, weights=series),
        lambda series: silhouette(Uncertain(POINTS), series),
        lambda series: Uncertain.from_samples([POINTS], weights=[series]),
        lambda series: Uncertain(
            POINTS, cov=xr.DataArray(np.ones((3, 2, 2)), {"o": series.index}, list("oij"))
        ),
    ],
)
def test_nothing_labelled_in_another_order_goes_by_position(call):
    with pytest.raises(ValueError, match="different labels in row 0"):
        call(pd.Series([1, 0, 0], index=[2, 1, 0]))


def test_awkward_groups_and_labels():
    moments = pa.array([1, 2, 1001], pa.timestamp("ns"))
    for table in (
        arrow := pa.table({"t": moments, "s": list("aaa"), "x": [1, 2, 3]}),
        pl.from_arrow(arrow),
    ):
        assert len(Uncertain.from_samples(table, groups=["t", "s"])) == 3
        assert len(Uncertain.from_samples(np.ones(3), groups=table["t"])) == 3
    with pytest.raises(ValueError, match="no value in row 1"):
        Uncertain.from_samples(
            pl.DataFrame({"g": [1.0, np.nan], "h": [1, 1], "x": [1, 2]}), groups=["g", "h"]
        )
    U = Uncertain([1, 2], labels=["a", pd.NA])
    assert not paired(U, U[:]).any()
    day = np.datetime64("2020-01-01", "ns")
    assert Uncertain.concat([U, Uncertain([3], labels=[day])]).labels[2] == day


def test_sparse_matrices_that_scipy_would_misread():
    repeated = sp.coo_array((np.uint8([200, 100]), ([0, 0], [0, 0])), (1, 1))
    assert Uncertain.from_samples(repeated, groups=[0]).mean == 300
    stray = sp.csc_array((np.ones(1), [10**9], [0, 1]), (2, 1))
    for call in (Directions, lambda rows: Uncertain.from_samples(rows, groups=[0, 0])):
        with pytest.raises(ValueError, match="damaged"):
            call(stray)
